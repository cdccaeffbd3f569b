// Running checks for one case, and keeping what they find.
#pragma once

#include "conformance/results.hpp"
#include "conformance/trial.hpp"

namespace opdock::conformance {

// Told what is about to run, such as "the check 'leaks'", in case the process does not survive it.
using Progress = host::FunctionRef<void(const std::string&)>;

inline std::string the_check(const std::string& name) { return concat("the check '", name, "'"); }

class Findings {
 public:
  // `definition` is null for a net.
  Findings(Result& result, const Lab& lab, const std::set<std::string>& checks,
           const host::OperatorEntry* definition, Progress progress)
      : result_(result), lab_(lab), checks_(checks), definition_(definition), progress_(progress) {}

  bool has(std::string_view check) const {
    return std::ranges::count(result_.findings, check, &Finding::check) > 0;
  }
  bool is_exempt(const std::string& check) const {
    return definition_ != nullptr && definition_->exemptions.contains(check);
  }
  // Chosen, not exempt, and not failed yet.
  bool is_on(const std::string& check) const {
    return checks_.contains(check) && !has(check) && !is_exempt(check);
  }

  void add(const std::string& check, const std::string& message) {
    if (message.empty() || has(check)) return;
    result_.verdict = Verdict::failed;
    result_.findings.push_back({check, message});
  }

  // Runs something that returns what is wrong, and then looks at the guards of all that it
  // allocated.
  void attempt(const std::string& check, host::FunctionRef<std::string()> body,
               const std::string& circumstance = "") {
    progress_(the_check(check));
    std::string report;
    try {
      report = body();
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED) report = error.what();
    }
    lab_.guards.fail_after(-1);
    lab_.guards.set_poison(Guards::kPoison);
    if (lab_.pool != nullptr) lab_.pool->act_as(0);
    const std::string damage = lab_.guards.take_damage();
    if (!damage.empty() && is_on("guards"))
      add("guards", concat(circumstance, damage, ", during ", the_check(check)));
    if (!report.empty()) add(check, circumstance + report);
  }

 private:
  Result& result_;
  const Lab& lab_;
  const std::set<std::string>& checks_;
  const host::OperatorEntry* definition_;
  Progress progress_;
};

}  // namespace opdock::conformance
