// What the suite is asked to do, and what it finds.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "conformance/case.hpp"
#include "host/host.hpp"
#include "host/passes/options.hpp"

namespace opdock::conformance {

// It changes whenever a case or a check does, so that reports can be compared.
inline constexpr const char* kSuiteVersion = "2.0";

// The least tolerances for a back end that computes in reduced precision.
struct ToleranceProfile {
  const char* name;
  Tolerance least;
};
inline constexpr ToleranceProfile kProfiles[] = {{"recorded", {0, 0}},
                                                 {"tf32", {1e-2, 5e-3}},
                                                 {"float16", {2e-2, 1e-2}},
                                                 {"bfloat16", {1e-1, 5e-2}}};

struct SuiteOptions {
  host::HostOptions host;
  host::PlanOptions plan;            // an empty device or engine means all that the plugins have
  std::vector<std::string> plugins;  // the files under test; without any, all that is bundled
  std::vector<std::string>
      cases;  // files and folders; by default the installed ones and the plugins' own
  std::vector<std::string> filters;            // patterns for the cases' names
  std::set<std::string> checks;                // beyond the recorded results
  std::vector<std::string> expected_failures;  // patterns
  std::vector<std::string> required_operators;
  ToleranceProfile profile = kProfiles[0];
  double time_limit = 120;    // for each case, in seconds
  std::string required_file;  // for the command that repeats a failure
};

// A device and an engine that cases run on.
struct Target {
  std::string device;
  std::string engine;
  bool is_emulated = false;
  std::string why_dormant;

  // "cpu", "cuda:0 CUDNN", "emulated_cuda:0 (emulated)"
  std::string label() const {
    return device + (engine.empty() ? "" : " " + engine) + (is_emulated ? " (emulated)" : "");
  }
};

struct Exemption {
  std::string op;
  std::string check;
  std::string reason;
};

// What the plugins under test register.
struct Survey {
  std::vector<Target> targets;
  std::set<std::string> operators;   // that they define or have kernels for
  std::set<std::string> attributes;  // of those
  std::set<std::string> rewrites;
  std::set<std::string> readers;
  std::vector<Exemption> exemptions;
};

enum class Verdict { passed, failed, skipped, expected_failure, unrelated };

struct Finding {
  std::string check;
  std::string message;
};

// Of a case on a target, or of a check on a whole plugin or device.
struct Result {
  std::string name;
  std::string op;  // empty unless it is a case's
  std::string place;
  Target target;
  Verdict verdict = Verdict::passed;
  std::vector<Finding> findings;    // or the reason for a skip
  std::set<std::string> exercised;  // the operators that ran
  std::set<std::string> fired;      // the rewrites that changed a net
  std::set<std::string> varied;     // the attributes that were away from their defaults
  bool was_expected_to_fail = false;
  double seconds = 0;
};

struct Report {
  SuiteOptions options;
  Survey survey;
  std::vector<Result> results;
  std::vector<std::string> untested;
  std::vector<std::string> unfired;
  std::vector<std::string> unvaried;

  // Checks on whole plugins and devices count only if they fail.
  int64_t count(Verdict verdict) const {
    return std::ranges::count_if(results, [&](const Result& result) {
      return result.verdict == verdict && (!result.op.empty() || verdict == Verdict::failed);
    });
  }
};

}  // namespace opdock::conformance
