// The hosts in which a worker process runs the plugins under test.
#pragma once

#include "conformance/guards.hpp"
#include "conformance/results.hpp"
#include "conformance/scripted_pool.hpp"

namespace opdock::conformance {

// The files under test: those named, and each one's NAME_emulated.so where there is one.
std::vector<std::string> files_under_test(const SuiteOptions& options);

class Rig {
 public:
  // Throws for a plugin, a device or an engine that cannot be used.
  explicit Rig(const SuiteOptions& options);

  host::Host& host() { return host_; }
  Guards& guards() { return guards_; }
  // Null if only recorded results are checked.
  ScriptedPool* pool() { return pool_; }
  // One without the plugins under test, unless they are bundled.
  host::Host& plain_host();
  bool is_under_test(const host::Plugin* plugin) const { return under_test_.contains(plugin); }
  bool tests_plugins() const { return !under_test_.empty(); }
  // Whether they could serve some other operator's case, through its gradient or a rewrite.
  bool reaches_into_others() const { return reaches_into_others_; }
  bool owns(const Target& target) const;
  // Those under test that act there.
  std::vector<std::string> rewrites_for(const Target& target) const;

  Survey survey();

 private:
  Target target_for(const std::string& kind, const std::string& engine);

  const SuiteOptions& options_;
  Guards guards_;
  ScriptedPool* pool_ = nullptr;
  host::Host host_;
  std::unique_ptr<host::Host> plain_host_;
  std::set<const host::Plugin*> under_test_;
  bool reaches_into_others_ = false;
};

}  // namespace opdock::conformance
