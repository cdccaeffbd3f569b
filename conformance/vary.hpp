// Other values for inputs of the same shapes.
#pragma once

#include "conformance/case.hpp"
#include "host/core/function_ref.hpp"

namespace opdock::conformance {

// Dense floats, and at least one.
bool is_real(const host::Value& value);

// Gives each element of a real tensor the value change(element, position).
using Change = host::FunctionRef<double(double, int64_t)>;
void edit(host::Value& real, Change change);

// Copies in which the listed inputs are changed.
Feeds edited(host::Allocator& memory, const Feeds& feeds, std::span<const size_t> inputs,
             Change change);
Feeds with_element(host::Allocator& memory, const Feeds& feeds, size_t input, int64_t position,
                   double value);

// Puts a dense tensor's elements in reverse order.
void reverse(host::Value& dense);
// Copies with each input's floats in reverse order.
Feeds scrambled(host::Allocator& memory, const Feeds& feeds);

// Copies in which all floats are float64.
Feeds widened(host::Allocator& memory, const Feeds& feeds);

}  // namespace opdock::conformance
