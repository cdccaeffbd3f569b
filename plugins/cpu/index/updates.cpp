#include "index/updates.hpp"

#include "compute/dtypes.hpp"

namespace opdock::cpu {
namespace {

template <ScatterUpdate U, class T>
void apply_updates(const std::byte* updates, std::byte* target, int64_t count) {
  auto* held = reinterpret_cast<T*>(target);
  using Number = std::conditional_t<ShortFloat<T>, float, T>;
  for (int64_t i = 0; i < count; ++i) {
    const T update = reinterpret_cast<const T*>(updates)[i];
    if constexpr (U == ScatterUpdate::replace) {
      held[i] = update;
    } else {
      held[i] = convert<T>(updated(U, convert<Number>(held[i]), convert<Number>(update)));
    }
  }
}

void expand_scatter(const Expansion& e) {
  if (compute_on_string_numbers(e, 1) || scatter_update(e) != ScatterUpdate::mean) return;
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
    constexpr std::array kLoops{
        apply_updates<ScatterUpdate::replace, T>, apply_updates<ScatterUpdate::add, T>,
        apply_updates<ScatterUpdate::multiply, T>, apply_updates<ScatterUpdate::maximum, T>,
        apply_updates<ScatterUpdate::minimum, T>};
    loop = kLoops.at(static_cast<size_t>(scatter_update(scatter)));
  });
  return loop;
}

void differentiate_scatter(const Backward& b, const char* gather) {
  using Blob = Backward::Blob;
  const auto pick = [&](Blob data) { return b.emit(gather, {data, b.x(1)}, 1, {}, true).front(); };
  const auto put = [&](Blob data, Blob updates, const char* how) {
    return b.again({data, nullptr, updates}, {{"reduction", how}});
  };
  const std::string_view reduction = b.text("reduction");
  const Blob updates = b.x(2);
  Blob of_data = b.dy();
  Blob of_updates = nullptr;
  if (reduction == "none") {
    // Of several updates of one place, only the last counts.
    const Blob numbers = b.places_in(updates);
    const Blob last =
        put(b("Expand@2", scalar(b, -1, DType::int64), b("Shape", b.x())), numbers, "none");
    of_data = put(b.dy(), b.filled(0, updates), "none");
    of_updates = b.only(b("EQ@2", pick(last), numbers), pick(b.dy()));
  } else if (reduction == "mul") {
    // An update's slope is the product of the others, which a zero must not be divided out of.
    const Blob is_zero = b.is_zero(updates);
    const Blob factors = b("Where@2", is_zero, b.number(1), updates);
    const Blob zeros = pick(put(b.filled(0, b.x()), b.cast(is_zero), "add"));
    of_data = put(b.dy(), updates, "mul");
    of_updates = b.only(b("EQ@2", zeros, b.cast(is_zero)),
                        b("Div", pick(b("Mul", b.dy(), put(b.x(), factors, "mul"))), factors));
  } else if (reduction == "add") {
    of_updates = pick(b.dy());
  } else {
    // All terms of a mean share the gradient, and so do the winners of max and min.
    const bool is_mean = reduction == "mean";
    const Blob old = is_mean ? b.filled(1, b.x()) : b.cast(b("EQ@2", b.x(), b.y()));
    const Blob added = is_mean ? b.filled(1, updates) : b.cast(b("EQ@2", updates, pick(b.y())));
    const Blob shares = b("Div", b.dy(), put(old, added, "add"));
    of_data = b("Mul", shares, old);
    of_updates = b("Mul", pick(shares), added);
  }
  b.give(0, of_data);
  b.give(2, of_updates);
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
