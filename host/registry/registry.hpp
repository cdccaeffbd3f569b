// All that one host's plugins have registered.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "host/registry/entries.hpp"

namespace opdock::host {

// What one plugin offers. Lists, so that entries keep their addresses.
struct Offerings {
  std::list<OperatorEntry> operators;
  std::list<KernelEntry> kernels;
  std::list<TypeEntry> types;
  std::list<DeviceEntry> devices;
  std::list<RewriteEntry> rewrites;
  std::list<ReaderEntry> readers;
  std::list<WriterEntry> writers;
  std::vector<std::pair<std::string, std::string>> properties;
};

// An index over offerings, which must outlive it. The order in which they are added does not show.
class Registry {
 public:
  // Throws at a clash, naming both plugins, and is then not to be used.
  void add(const Offerings& offerings);

  // The newest version up to the one named; the oldest if none is named. Null if there is none.
  const OperatorEntry* find(const OperatorKey& key) const;
  // Throws for an unknown name, with near ones.
  const OperatorEntry& at(std::string_view type) const;
  const OperatorEntry& for_role(opd_role role) const;
  // By falling priority.
  std::vector<const KernelEntry*> kernels_for(const OperatorEntry& definition) const;
  // Throws unless some kernel has this engine, or it is the default.
  void require_engine(const std::string& engine) const;
  const TypeEntry& type(std::string_view name) const;
  // Null if there is no such kind.
  const DeviceEntry* find_device(std::string_view kind) const {
    const auto found = devices_.find(kind);
    return found == devices_.end() ? nullptr : found->second;
  }

  std::vector<const OperatorEntry*> operators() const;
  std::vector<std::string> operator_names() const;
  std::vector<const DeviceEntry*> devices() const;
  // In running order.
  std::vector<const RewriteEntry*> rewrites() const;
  std::vector<std::string> rewrite_names() const;
  // By falling priority.
  std::vector<const ReaderEntry*> readers() const;
  // Throws if there is none.
  const WriterEntry& writer(std::string_view format) const;

 private:
  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;

  ByName<std::map<int64_t, const OperatorEntry*>> operators_;
  ByName<std::vector<const KernelEntry*>> kernels_;
  std::map<opd_role, const OperatorEntry*> roles_;
  ByName<const TypeEntry*> types_;
  ByName<const DeviceEntry*> devices_;
  ByName<const RewriteEntry*> rewrites_;
  ByName<const ReaderEntry*> readers_;
  ByName<const WriterEntry*> writers_;
};

}  // namespace opdock::host
