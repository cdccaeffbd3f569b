#include "host/passes/given_fill.hpp"

#include <cmath>

#include "host/core/text.hpp"

namespace opdock::host {
namespace {

// An attribute holds int64 or float32 numbers.
Attribute values_of(const Tensor& tensor) {
  Attribute values = is_floating(tensor.dtype()) ? Attribute::reals("values", {})
                                                 : Attribute::integers("values", {});
  visit(tensor.dtype(), [&]<class T>(T) {
    const std::span<const T> elements = tensor.elements<T>();
    if constexpr (std::is_integral_v<T>) {
      values.ints.assign(elements.begin(), elements.end());
    } else {
      values.floats.reserve(elements.size());
      for (const T element : elements) {
        const auto wide = convert<double>(element);
        values.floats.push_back(convert<float>(element));
        require(values.floats.back() == wide || std::isnan(wide), "an init net cannot hold ", wide,
                " exactly; a bundle can");
      }
    }
  });
  return values;
}

}  // namespace

Operator given_fill(const Registry& registry, const std::string& name, const Tensor& tensor,
                    DType dtype) {
  Operator fill = operator_for_role(registry, OPD_ROLE_GIVEN_FILL, {}, name);
  fill.set(Attribute::integers("shape", {tensor.dims().begin(), tensor.dims().end()}));
  fill.set(located([&] { return "'" + name + "'"; }, [&] { return values_of(tensor); }));
  if (dtype != DType::float32) fill.set(Attribute::integer("dtype", netdef_number(dtype)));
  return fill;
}

}  // namespace opdock::host
