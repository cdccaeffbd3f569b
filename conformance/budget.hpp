// Shares out the suite's time among cases.
#pragma once

#include "conformance/effort.hpp"
#include "conformance/results.hpp"

namespace opdock::conformance {

class Budget {
 public:
  Budget(size_t operator_count, std::span<const Case> cases);

  // An operator's first cases get the most.
  Effort effort_for(const Case& c, const Target& target) const;
  // For a case that has reached a kernel under test.
  void count(const Case& c, const Target& target) {
    counts_[key_of(c, target)] += c.refusal.empty() ? 1 : 0;
  }

 private:
  std::string key_of(const Case& c, const Target& target) const;

  size_t operator_count_;
  bool is_small_;
  std::set<std::string> with_nan_;  // operators
  std::map<std::string, int> counts_;
};

}  // namespace opdock::conformance
