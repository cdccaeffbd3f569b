#pragma once

#include <string>

#include "conformance/case.hpp"

namespace opdock::conformance {

// Says how the two differ, or nothing if they match. Types, indices, integers and values that are
// not finite must be equal.
std::string difference(const host::Value& actual, const host::Value& expected, Tolerance tolerance);

// A dense copy of a dense or sparse tensor.
host::Value densified(host::Allocator& allocator, const host::Value& value);

// The elements of its dense form.
std::vector<double> numbers_of(host::Allocator& allocator, const host::Value& value);
// The largest magnitude that is finite.
double largest_of(std::span<const double> numbers);

}  // namespace opdock::conformance
