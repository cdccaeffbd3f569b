// Growing a case in as many dimensions as its operator allows, all by one whole factor. That keeps
// its proportions, what divides what, and lengths that sum to a count.
#pragma once

#include "conformance/resize.hpp"
#include "host/core/function_ref.hpp"

namespace opdock::speed {

// The sample must outlive it.
class Growth {
 public:
  // Finds the dimensions by trial. Those of size 1 stay, as they may broadcast or be scalars.
  Growth(host::Allocator& memory, const conformance::Case& sample,
         host::FunctionRef<bool(const conformance::Case&)> works);

  // The greatest at which no input that grows has more elements, but at least 1.
  int64_t factor_for(int64_t elements) const;
  conformance::Case grown(int64_t factor) const { return grown(groups_, factor); }

 private:
  using Groups = std::vector<conformance::DimensionGroup>;

  int64_t size_of(const conformance::DimensionGroup& group) const;
  conformance::Case grown(const Groups& groups, int64_t factor) const;

  host::Allocator& memory_;
  const conformance::Case& sample_;
  Groups groups_;  // no two share a dimension
};

}  // namespace opdock::speed
