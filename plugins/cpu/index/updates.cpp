#include "index/updates.hpp"

#include "compute/dtypes.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {
namespace {

enum class Update { replace, add, multiply, maximum, minimum, mean };

Update update_of(const Node& node) {
  return static_cast<Update>(
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

template <Update U, class T>
void apply_updates(const std::byte* updates, std::byte* target, int64_t count) {
  using Number = std::conditional_t<ShortFloat<T>, float, T>;
  auto* held = reinterpret_cast<T*>(target);
  for (int64_t i = 0; i < count; ++i) {
    const T update = reinterpret_cast<const T*>(updates)[i];
    const auto a = convert<Number>(held[i]);
    const auto b = convert<Number>(update);
    if constexpr (U == Update::add || U == Update::multiply) {
      held[i] = convert<T>(compute(U == Update::add ? Operation::add : Operation::multiply, a, b));
    } else if (U == Update::replace || (U == Update::maximum ? b > a : b < a) ||
               b != b) {  // NOLINT(misc-redundant-expression): NaN
      held[i] = update;
    }
  }
}

void expand_scatter(const Expansion& e) {
  if (compute_on_string_numbers(e, 1) || update_of(e) != Update::mean) return;
  const DType dtype = e.input(0).dtype();
  const DType wide =
      is_floating(dtype) ? DType::float64 : (dtype == DType::uint64 ? dtype : DType::int64);
  const auto add = [&](const char* data, const char* updates) {
    return e.emit(e.abi()->type, {data, e.in(1), updates}, 1, {{"reduction", "add"}}, true).front();
  };
  const auto ones = [&](const char* like) {
    return e.compute("Expand@2", {scalar(e, 1, wide), e.compute("Shape", {like})});
  };
  const char* sums = add(converted(e, e.in(0), wide), converted(e, e.in(2), wide));
  const char* counts = add(ones(e.in(0)), ones(e.in(2)));
  if (!is_floating(dtype))
    sums = e.compute("Sub", {sums, e.compute("Remainder@2", {sums, counts})});
  e.output(0, converted(e, e.compute("Div", {sums, counts}), dtype));
}

}  // namespace

UpdateLoop update_loop(const Node& scatter, DType dtype) {
  UpdateLoop loop = nullptr;
  visit(dtype, [&]<class T>(T) {
    constexpr std::array kLoops{apply_updates<Update::replace, T>, apply_updates<Update::add, T>,
                                apply_updates<Update::multiply, T>,
                                apply_updates<Update::maximum, T>,
                                apply_updates<Update::minimum, T>};
    loop = kLoops.at(static_cast<size_t>(update_of(scatter)));
  });
  return loop;
}

void declare_scatter(Definition& definition) {
  definition.input("updates", "The dtype of data.")
      .output("Y", "A copy of data, with the updates applied in their order.")
      .attribute(
          "reduction", "none",
          "none replaces. add, mul, max, min and mean combine the updates with the old value.")
      .may_run_in_place(0, 0)
      .expand(expand_scatter);
}

}  // namespace opdock::cpu
