// The blobs that outlast a run: parameters, state and feeds.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "host/core/function_ref.hpp"
#include "host/core/value.hpp"

namespace opdock::host {

class Blob {
 public:
  const Value& value() const { return value_; }
  // For writing. A frozen blob stops being so, and the plans that relied on it are made anew.
  Value& edit();

  // Until the next edit, it stands for dense elements that the caller owns and no net may change.
  void lend(const ValueType& type, const void* data) {
    lend_at(type, {nullptr, const_cast<void*>(data)});
  }
  void lend_at(const ValueType& type, const Location& location);
  // The same with a copy, for values that are not dense.
  void lend_copy(Allocator& allocator, const Value& value);
  bool is_lent() const { return is_lent_; }

  bool is_frozen() const { return stamp_ != 0; }
  void freeze();
  // Tells a frozen blob's contents from those of every other, and from its own earlier ones. It
  // is 0 for a blob that is not frozen.
  uint64_t stamp() const { return stamp_; }
  // For keys: the type and the bytes of a small frozen tensor, or else the stamp.
  std::string identity() const;

  // What `make` computes from a frozen blob, once for each key. Thread-safe.
  std::shared_ptr<const Buffer> derived(const std::string& key, FunctionRef<Buffer()> make);
  // The same for the results of an operator on it.
  std::shared_ptr<std::deque<Blob>> folded(const std::string& key,
                                           FunctionRef<std::shared_ptr<std::deque<Blob>>()> make);
  // A frozen blob's copy in another memory, made once and itself frozen. Thread-safe.
  std::shared_ptr<Blob> replica(Allocator& allocator);

  // Puts a tensor into that memory. It stays as it was if that fails, and stays frozen if it is.
  void move_to(Allocator& allocator);

 private:
  Value value_;
  bool is_lent_ = false;
  uint64_t stamp_ = 0;
  std::mutex derived_mutex_;
  std::map<std::string, std::shared_ptr<const Buffer>> derived_;
  std::map<const Device*, std::shared_ptr<Blob>> replicas_;
  std::map<std::string, std::shared_ptr<std::deque<Blob>>> folded_;
};

// Blobs keep their addresses for its life. Not thread-safe. Its host must outlive it.
class Workspace {
 public:
  // Checks the structure of a sparse value on the CPU.
  void set(const std::string& name, Value value);
  // Its own blob of that name, which replaces a link.
  Blob& create(const std::string& name);
  // Empties its own blob and forgets the name. If that is created again, plans for it still fit.
  void withdraw(const std::string& name);

  // Nets read these two like any blob. What they write under such a name lasts for the run alone.
  // Makes a name stand for another workspace's frozen blob, which must outlive this one.
  void link(const std::string& name, Blob& shared);
  void lend(const std::string& name, const ValueType& type, const void* data) {
    create(name).lend(type, data);
  }
  bool is_read_only(std::string_view name) const;

  Blob* find(std::string_view name);
  // Throws for a name that it does not hold.
  Blob& at(std::string_view name);
  const Value& get(std::string_view name) { return at(name).value(); }

  // Changes whenever a name comes to stand for another blob.
  uint64_t version() const { return version_; }
  std::vector<std::string> names() const;
  void freeze_all();
  // Moves every tensor; plugins' objects stay on the CPU. Sessions plan anew at their next run.
  void move_to(Allocator& allocator);

  // How often a net has run here. It keys the random streams, so it belongs in a checkpoint.
  uint64_t& run_counter(const std::string& net) { return run_counters_[net]; }

 private:
  std::map<std::string, Blob, std::less<>> blobs_;
  std::map<std::string, Blob, std::less<>> withdrawn_;
  std::map<std::string, Blob*, std::less<>> links_;  // these hide blobs of the same name
  uint64_t version_ = 0;
  std::map<std::string, uint64_t> run_counters_;
};

}  // namespace opdock::host
