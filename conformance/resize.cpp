#include "conformance/resize.hpp"

#include <cmath>
#include <map>

#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

// Returns the end of what it has written.
std::byte* write_tiles(const std::byte* source, const Shape& from, const Shape& to, int axis,
                       int64_t element_size, std::byte* target) {
  const std::byte* start = target;
  const int64_t step = from.count(axis + 1) * element_size;
  if (axis + 1 == from.rank()) target = std::copy_n(source, from[axis] * step, target);
  for (int64_t i = 0; axis + 1 < from.rank() && i < from[axis]; ++i)
    target = write_tiles(source + i * step, from, to, axis + 1, element_size, target);
  const int64_t size = target - start;
  for (int64_t copy = 1; copy < to[axis] / from[axis]; ++copy)
    target = std::copy_n(start, size, target);
  return target;
}

}  // namespace

host::Value tiled(host::Allocator& memory, const host::Value& dense, const Shape& shape) {
  host::Value value;
  if (shape == dense.shape()) return value.assign(memory, dense), std::move(value);
  value = host::Value(memory, dense.type().dtype, shape);
  if (shape.count() > 0) {
    write_tiles(dense.tensor().bytes(), dense.shape(), shape, 0, size_of(dense.type().dtype),
                value.tensor().bytes());
  }
  return value;
}

host::Value refilled(host::Allocator& memory, const host::Value& sample, const Shape& shape,
                     uint64_t seed) {
  const DType dtype = sample.type().dtype;
  host::Value value;
  visit(dtype, [&]<class T>(T) {
    const std::span<const T> given = sample.elements<T>();
    if constexpr (std::is_integral_v<T>) {
      value = host::Value(memory, dtype, shape);
      for (int64_t i = 0; i < shape.count(); ++i)
        value.data<T>()[i] = given.empty() ? T{} : given[i % std::ssize(given)];
    } else {
      double low = INFINITY;
      double high = -low;
      for (const T element : given) {
        const auto number = convert<double>(element);
        if (std::isfinite(number)) low = std::min(low, number), high = std::max(high, number);
      }
      value = random_tensor(memory, host::ValueType::tensor(dtype, shape), seed,
                            low <= high ? low : 0, low <= high ? high : 1);
    }
  });
  return value;
}

std::vector<DimensionGroup> dimension_groups(std::span<const NamedValue> inputs) {
  std::map<int64_t, DimensionGroup> by_size;
  std::map<std::pair<int, int64_t>, DimensionGroup> by_axis;
  std::vector<DimensionGroup> alone;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const host::ValueType& type = inputs[input].value.type();
    for (int axis = 0; type.is_dense() && axis < type.shape.rank(); ++axis) {
      if (type.shape[axis] == 0) continue;
      by_size[type.shape[axis]].emplace_back(input, axis);
      by_axis[{axis, type.shape[axis]}].emplace_back(input, axis);
      alone.push_back({{input, axis}});
    }
  }
  std::vector<DimensionGroup> groups;
  const auto add = [&](const DimensionGroup& group) {
    if (std::ranges::count(groups, group) == 0) groups.push_back(group);
  };
  for (const auto& entry : by_axis) add(entry.second);
  for (const auto& entry : by_size) add(entry.second);
  std::ranges::for_each(alone, add);
  return groups;
}

int64_t size_for(const Case& sample, const DimensionGroup& group, int64_t elements) {
  double size = static_cast<double>(elements);
  for (const auto& [input, axis] : group) {
    const Shape& shape = sample.inputs[input].value.shape();
    const auto times =
        static_cast<double>(std::ranges::count(group, input, &DimensionGroup::value_type::first));
    const double growth =
        static_cast<double>(elements) / static_cast<double>(std::max<int64_t>(shape.count(), 1));
    size = std::min(size, static_cast<double>(shape[axis]) * std::pow(growth, 1 / times));
  }
  return static_cast<int64_t>(size) | 1;
}

Case resized(host::Allocator& memory, const Case& sample, const DimensionGroup& group,
             int64_t size) {
  Case c = inputs_alone(memory, sample);
  for (size_t input = 0; input < c.inputs.size(); ++input) {
    host::Value& value = c.inputs[input].value;
    Shape shape = value.shape();
    for (const auto& [member, axis] : group) {
      if (member == input) shape[axis] = size;
    }
    if (shape != value.shape()) value = refilled(memory, value, shape, mix_bits(size) + input);
  }
  return c;
}

Case squared(host::Allocator& memory, const Case& sample) {
  DimensionGroup all;
  for (const DimensionGroup& group : dimension_groups(sample)) {
    const auto [input, axis] = group.front();
    if (sample.inputs[input].value.shape()[axis] > 1)
      all.insert(all.end(), group.begin(), group.end());
  }
  return resized(memory, sample, all, 4);
}

host::Value random_tensor(host::Allocator& memory, const host::ValueType& type, uint64_t seed,
                          double low, double high) {
  host::Value value(memory, type.dtype, type.shape);
  const RandomStream stream(seed);
  visit_among<float, double, Half, BFloat16>(type.dtype, [&]<class T>(T) {
    T* elements = value.data<T>();
    for (int64_t i = 0; i < value.tensor().count(); ++i)
      elements[i] = convert<T>(std::lerp(low, high, stream.uniform(i)));
  });
  return value;
}

}  // namespace opdock::conformance
