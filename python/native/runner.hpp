// A session whose inputs are lent for one run, and whose outputs are handed over.
#pragma once

#include "host/model/model_session.hpp"
#include "python/native/values.hpp"

namespace opdock::python {

// From the keywords that sessions, models and operators share.
host::PlanOptions plan_options(const std::optional<std::string>& device,
                               const std::optional<std::string>& engine,
                               const std::optional<std::string>& net_type,
                               const std::string& fallback,
                               const std::optional<std::string>& precision = {},
                               nb::handle disabled_rewrites = nb::none());

struct Feed {
  std::string name;
  Argument value;
  bool is_writable = false;
};

// From a mapping of names to values, or None.
std::vector<Feed> feeds_in(nb::handle mapping, Runtime& runtime);

// That of the first feed on a GPU, or null.
host::Device* gpu_of(std::span<const Feed> feeds);

// One thread at a time may use it. The workspace must outlive it.
class Runner {
 public:
  Runner(std::shared_ptr<Runtime> runtime, host::Workspace& workspace,
         std::shared_ptr<const host::Net> net, host::PlanOptions options);
  // With a workspace of its own. The model must outlive it.
  Runner(std::shared_ptr<Runtime> runtime, const host::Model& model, host::PlanOptions options,
         std::span<const host::StatePattern> state = {}, bool reads_columns = false);

  host::Workspace& workspace() { return workspace_; }
  host::SessionState& state() { return of_model_->state; }
  const Names& outputs() const { return outputs_; }
  host::Session& session() { return session_; }

  // Calls `body`, which runs the session, without the GIL. Meanwhile the feeds hide the workspace's
  // blobs of their names. That is a little quicker where those exist, even if they are empty.
  // `other_bytes` tells how much has been put into the workspace besides.
  void with_feeds(std::span<const Feed> feeds, host::FunctionRef<void()> body,
                  int64_t other_bytes = 0);
  // In that body, after the run. It is on that GPU unless it is of a kind that stays on the CPU.
  void take_output(const std::string& name, host::Value& target, host::Device* gpu);
  // The outputs, in order. They are on a GPU if a feed is.
  std::vector<host::Value> run(std::span<const Feed> feeds, int64_t other_bytes = 0);
  // From now on, a feed that the net does not read is an error.
  void refuse_unread_feeds() { refuses_unread_ = true; }
  // The same by name.
  nb::dict to_dict(std::vector<host::Value> results) const;

 private:
  void require_read(const std::string& name);

  std::shared_ptr<Runtime> runtime_;
  Names outputs_;
  std::unique_ptr<host::ModelSession> of_model_;  // it has one of these two
  std::optional<host::Session> of_net_;
  host::Workspace& workspace_;
  host::Session& session_;
  uint64_t forks_ = fork_count();
  int64_t brief_bytes_ = -1;  // of the feeds of the last run, if that was brief
  bool refuses_unread_ = false;
  std::set<std::string> known_feeds_;
};

// Runners that wait for their next call, so that each thread can have one to itself. It needs the
// GIL. An `Entry` has a `key`.
template <class Entry>
class IdleRunners {
 public:
  static constexpr size_t kMostKept = 32;

  IdleRunners() = default;
  IdleRunners(const IdleRunners&) = delete;
  IdleRunners& operator=(const IdleRunners&) = delete;

  // Null if there is none for this key.
  template <class Key>
  std::unique_ptr<Entry> take(const Key& key) {
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      if ((*--entry)->key != key) continue;
      std::unique_ptr<Entry> taken = std::move(*entry);
      entries_.erase(entry);
      return taken;
    }
    return nullptr;
  }

  void put_back(std::unique_ptr<Entry> entry) {
    if (entries_.size() == kMostKept) entries_.erase(entries_.begin());
    entries_.push_back(std::move(entry));
  }

  void clear() { entries_.clear(); }

 private:
  std::vector<std::unique_ptr<Entry>> entries_;  // the most recent last
};

}  // namespace opdock::python
