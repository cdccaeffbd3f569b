#pragma once

#include <string>

#include "conformance/case.hpp"

namespace opdock::conformance {

// Says how the two differ, or nothing if they match. Types, indices, integers and values that are
// not finite must be equal.
std::string difference(const host::Value& actual, const host::Value& expected, Tolerance tolerance);

// A dense copy of a dense or sparse tensor.
host::Value densified(host::Allocator& allocator, const host::Value& value);

}  // namespace opdock::conformance
