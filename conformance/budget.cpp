#include "conformance/budget.hpp"

#include <cmath>

#include "conformance/compare.hpp"

namespace opdock::conformance {

Budget::Budget(size_t operator_count, std::span<const Case> cases)
    : operator_count_(std::max<size_t>(operator_count, 1)), is_small_(operator_count <= 24) {
  host::Allocator memory(INT64_MAX);
  for (const Case& c : cases) {
    for (const NamedValue& input : c.inputs) {
      if (!c.refusal.empty() || !input.value.type().is_dense()) continue;
      if (std::ranges::any_of(numbers_of(memory, input.value),
                              [](double x) { return std::isnan(x); }))
        with_nan_.insert(c.op.type);
    }
  }
}

std::string Budget::key_of(const Case& c, const Target& target) const {
  std::string key = concat(target.label(), " ", c.operators.empty() ? c.op.type : c.place);
  // Other dtypes are likely to have other code.
  for (size_t i = 0; is_small_ && i < std::min<size_t>(c.inputs.size(), 2); ++i)
    key += concat(" ", name_of(c.inputs[i].value.type().dtype));
  return key;
}

Effort Budget::effort_for(const Case& c, const Target& target) const {
  const auto found = counts_.find(key_of(c, target));
  const bool is_early = found == counts_.end() || found->second < 2;
  return {.varies = is_early || is_small_,
          .grows = is_early,
          .race_time = std::chrono::milliseconds(std::clamp<size_t>(400 / operator_count_, 2, 100)),
          .elements = is_small_ ? 1 << 19 : 1 << 14,
          .most_elements = is_small_ ? 1 << 22 : 1 << 17,
          .run_seconds = is_small_ ? 0.04 : 0.005,
          .groups = is_small_ ? 4U : 2U,
          .is_nan_recorded = with_nan_.contains(c.op.type)};
}

}  // namespace opdock::conformance
