#include "conformance/resize.hpp"

#include <cmath>
#include <map>

#include "opdock/random.hpp"

namespace opdock::conformance {
namespace {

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

}  // namespace

std::vector<DimensionGroup> dimension_groups(const Case& sample) {
  std::map<int64_t, DimensionGroup> by_size;
  std::map<std::pair<int, int64_t>, DimensionGroup> by_axis;
  std::vector<DimensionGroup> alone;
  for (size_t input = 0; input < sample.inputs.size(); ++input) {
    const host::ValueType& type = sample.inputs[input].value.type();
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
  Case c{.name = sample.name,
         .place = sample.place,
         .op = sample.op,
         .operators = sample.operators,
         .constants = sample.constants,
         .tolerance = sample.tolerance};
  for (size_t input = 0; input < sample.inputs.size(); ++input) {
    const auto& [name, given] = sample.inputs[input];
    Shape shape = given.shape();
    for (const auto& [member, axis] : group) {
      if (member == input) shape[axis] = size;
    }
    host::Value& value = c.inputs.emplace_back(NamedValue{name}).value;
    if (shape == given.shape()) {
      value.assign(memory, given);
    } else {
      value = refilled(memory, given, shape, mix_bits(size) + input);
    }
  }
  return c;
}

std::vector<NamedValue> scrambled(host::Allocator& memory, const std::vector<NamedValue>& inputs) {
  std::vector<NamedValue> others;
  others.reserve(inputs.size());
  for (const auto& [name, given] : inputs) {
    host::Value& value = others.emplace_back(NamedValue{name}).value;
    value.assign(memory, given);
    if (!value.type().is_dense() || !is_floating(value.type().dtype)) continue;
    visit(value.type().dtype, [&]<class T>(T) {
      std::reverse(value.data<T>(), value.data<T>() + value.tensor().count());
    });
  }
  return others;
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
