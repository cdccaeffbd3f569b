#include "conformance/vary.hpp"

#include "conformance/compare.hpp"

namespace opdock::conformance {

bool is_real(const host::Value& value) {
  return value.type().is_dense() && is_floating(value.type().dtype) && value.shape().count() > 0;
}

void edit(host::Value& real, Change change) {
  visit_among<float, double, Half, BFloat16>(real.type().dtype, [&]<class T>(T) {
    T* elements = real.data<T>();
    for (int64_t i = 0, count = real.shape().count(); i < count; ++i)
      elements[i] = convert<T>(change(convert<double>(elements[i]), i));
  });
}

Feeds edited(host::Allocator& memory, const Feeds& feeds, std::span<const size_t> inputs,
             Change change) {
  Feeds others = copied(memory, feeds);
  for (const size_t input : inputs) edit(others[input].value, change);
  return others;
}

Feeds with_element(host::Allocator& memory, const Feeds& feeds, size_t input, int64_t position,
                   double value) {
  return edited(memory, feeds, {&input, 1},
                [&](double x, int64_t i) { return i == position ? value : x; });
}

void reverse(host::Value& dense) {
  visit(dense.type().dtype, [&]<class T>(T) {
    std::reverse(dense.data<T>(), dense.data<T>() + dense.shape().count());
  });
}

Feeds scrambled(host::Allocator& memory, const Feeds& feeds) {
  Feeds others = copied(memory, feeds);
  for (NamedValue& other : others) {
    if (is_real(other.value)) reverse(other.value);
  }
  return others;
}

Feeds widened(host::Allocator& memory, const Feeds& feeds) {
  Feeds others = copied(memory, feeds);
  for (NamedValue& other : others) {
    if (!other.value.type().is_dense() || !is_floating(other.value.type().dtype)) continue;
    const std::vector<double> numbers = numbers_of(memory, other.value);
    other.value = host::Value(memory, DType::float64, Shape(other.value.shape()));
    std::ranges::copy(numbers, other.value.data<double>());
  }
  return others;
}

}  // namespace opdock::conformance
