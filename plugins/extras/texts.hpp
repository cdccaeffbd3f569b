// What the operators on strings share.
#pragma once

#include "opdock/plugin.hpp"

namespace opdock::extras {

inline void expect_strings(const InferContext& c, int input) {
  require(c.input(input).holds_strings(), "'", c.input_name(input), "' should be strings, but is ",
          c.dtype(input));
}

template <class Strings>
void give_strings(const RunContext& c, const Shape& shape, const Strings& strings) {
  c.write_strings(0, shape, [&](int64_t at) { return std::string_view(strings[at]); });
}

}  // namespace opdock::extras
