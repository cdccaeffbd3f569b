// A case's own inputs, and the other sizes and attributes that are derived from them.
#pragma once

#include "conformance/effort.hpp"
#include "conformance/findings.hpp"
#include "conformance/resize.hpp"

namespace opdock::conformance {

enum Kind : unsigned {
  kSample = 1,
  kAwkward = 2,
  kLarge = 4,
  kEmpty = 8,
  kOnes = 16,    // a dimension of 1, which may broadcast
  kHuge = 32,    // until every loop has several pieces
  kVariant = 64  // another value of an attribute
};

class Subjects {
 public:
  // `note` is shown each plan of inputs that the operator accepts.
  Subjects(const Lab& lab, const Lab* reference, const Case& sample,
           const host::OperatorEntry* definition, Findings& findings,
           host::FunctionRef<void(const host::Plan&)> note)
      : lab_(lab),
        reference_(reference),
        sample_(sample),
        definition_(definition),
        findings_(findings),
        note_(note) {}

  void derive(const Effort& effort);

  // The sample is the first, unless it does not run.
  std::vector<Subject> all;
  std::vector<Results> baselines;
  std::vector<Kind> kinds;

 private:
  void add(const Case& c, Kind kind, const std::string& variation);
  bool add_if_accepted(const Case& c, Kind kind, const std::string& variation = "");
  std::string take_gradient(const Case& c, Kind kind, std::optional<Subject>& found,
                            Results& results);
  void add_sizes(Kind kind, size_t wanted,
                 host::FunctionRef<int64_t(const DimensionGroup&, size_t)> size_of);
  void add_huge_sizes(const Effort& effort);
  void add_variants();

  const Lab& lab_;
  const Lab* reference_;
  const Case& sample_;
  const host::OperatorEntry* definition_;
  Findings& findings_;
  host::FunctionRef<void(const host::Plan&)> note_;
  std::vector<DimensionGroup> large_groups_;
};

}  // namespace opdock::conformance
