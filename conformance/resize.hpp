// Inputs of other sizes, made from a sample case without knowing its operator.
#pragma once

#include "conformance/case.hpp"

namespace opdock::conformance {

// Some of the inputs' dimensions, all of one size, as pairs of input and axis.
using DimensionGroup = std::vector<std::pair<size_t, int>>;

// Guesses at dimensions that can change together: all of one size, those on one axis, and each
// alone. The operator will refuse many of them.
std::vector<DimensionGroup> dimension_groups(std::span<const NamedValue> inputs);
inline std::vector<DimensionGroup> dimension_groups(const Case& sample) {
  return dimension_groups(sample.inputs);
}

// The size for the group at which the largest input has about so many elements.
int64_t size_for(const Case& sample, const DimensionGroup& group, int64_t elements);

// A case without outputs. An input that changes gets floats from the range of the sample's, or the
// sample's integers over again, so that values and indices stay valid as far as can be.
Case resized(host::Allocator& memory, const Case& sample, const DimensionGroup& group,
             int64_t size);

// With one size for all dimensions above 1, so that any two axes can stand for each other.
Case squared(host::Allocator& memory, const Case& sample);

// Floats from the range of the sample's, or its integers over again.
host::Value refilled(host::Allocator& memory, const host::Value& sample, const Shape& shape,
                     uint64_t seed);

// A dense tensor over again along each axis, up to a shape that is a multiple of its own.
host::Value tiled(host::Allocator& memory, const host::Value& dense, const Shape& shape);

host::Value random_tensor(host::Allocator& memory, const host::ValueType& type, uint64_t seed,
                          double low, double high);

}  // namespace opdock::conformance
