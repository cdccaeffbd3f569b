// The second version of the reductions: any dtype, and axes that are an input.
#include "compute/dtypes.hpp"
#include "compute/reduction.hpp"
#include "compute/walk.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/folds.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

void infer_fold(const InferContext& c) {
  const std::optional<Shape> axes = c.has_input(1) ? known_integers(c, 1) : Shape();
  if (axes)
    return c.output(
        0, c.dtype(0),
        folded_shape(c.shape(0), *axes, !c.flag("noop_with_empty_axes"), c.flag("keepdims")));
  const int64_t rank = c.input(0).rank() - (c.flag("keepdims") ? 0 : known_length(c, 1));
  require(rank >= 0, "there are more axes than ", c.shape(0), " has");
  c.output(0, c.dtype(0), Shape::filled(rank, kUnknown));
}

template <Fold F>
class FoldKernel {
 public:
  explicit FoldKernel(const KernelSetup& setup)
      : none_means_all_(!setup.flag("noop_with_empty_axes")) {}

  void run(const RunContext& c) const {
    const Shape from = c.input(0).shape();
    const Shape to = folded_shape(from, c.has_input(1) ? integers_in(c.input(1)) : Shape(),
                                  none_means_all_, true);
    const auto typed = [&]<class T>(T) { fold(c, c.in<T>(0), from, c.out<T>(0), to); };
    if constexpr (F == Fold::max || F == Fold::min) {
      visit_among<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                  uint64_t, bool>(c.input(0).dtype(), typed);
    } else {
      visit_wide_numbers(c.input(0).dtype(), typed);
    }
  }

 private:
  template <class T>
  static void fold(const RunContext& c, const T* x, const Shape& from, T* y, const Shape& to) {
    if constexpr (std::is_same_v<T, float> && F != Fold::product && F != Fold::min) {
      reduce(c, F == Fold::max ? Reduction::max : Reduction::sum, x, from, y, to);
    } else {
      std::fill_n(y, to.count(), neutral_element<T>(F));
      const Walk<1> walk(from, {broadcast_strides(to, from.rank())});
      walk.in_order([&](int64_t position, const auto& at, int64_t count) {
        for (int64_t i = 0, target = at[0]; i < count; ++i, target += walk.step(0))
          y[target] = fold_in(F, y[target], x[position + i]);
      });
    }
    if constexpr (F == Fold::mean) {
      const int64_t terms = std::max<int64_t>(from.count() / to.count(), 1);
      for (T& sum : std::span(y, to.count())) sum /= static_cast<T>(terms);
    }
  }

  bool none_means_all_;
};

// The first version has vector loops, gradients and kernels on devices.
template <Fold F>
void expand_fold(const Expansion& e) {
  if (compute_wider(e, wider_number) || F == Fold::product || !takes_as_it_is(e, "ReduceSum"))
    return;
  if (e.has_input(1) && !e.input(1).is_constant()) return;
  e.infer();
  const Shape axes = e.has_input(1) ? integers_in(e.input(1)) : Shape();
  if (axes.rank() == 0 && e.flag("noop_with_empty_axes")) return e.output(0, e.in(0));
  const auto mirrored = [&](const char* x) {
    return F == Fold::min ? e.compute("Negative", {x}) : x;
  };
  const char* type = F == Fold::sum ? "ReduceSum" : (F == Fold::mean ? "ReduceMean" : "ReduceMax");
  e.output(0, mirrored(e.compute(type, {mirrored(e.in(0))},
                                 {{"axes", axes}, {"keepdims", e.flag("keepdims")}})));
}

template <Fold F>
void differentiate_fold(const Backward& b) {
  const auto fold = [&](const char* type, const char* x) {
    return b.emit(type, {x, b.x(1)}, 1, {{"keepdims", 1}}, true).front();
  };
  const char* like = fold("ReduceSum@2", b.x());
  const char* dy = b("ResizeLike", b.dy(), like);
  if (F == Fold::sum || F == Fold::mean) {
    const auto count = [&](const char* blob) {
      return converted(b, b("Size", blob), DType::float64);
    };
    if (F == Fold::mean) dy = b("Mul", dy, b.cast(b("Div", count(dy), count(b.x()))));
    return b.give(0, b("Expand@2", dy, b("Shape", b.x())));
  }
  if (F == Fold::product) {
    // The slope is the product of the others, which a zero must not be divided out of.
    const char* is_zero = b.is_zero(b.x());
    const char* factors = b("Where@2", is_zero, b.number(1), b.x());
    const char* others = b("Div", b("Mul", dy, fold("ReduceProd@2", factors)), factors);
    const char* zeros = b.cast(is_zero);
    return b.give(0, b.only(b("EQ@2", fold("ReduceSum@2", zeros), zeros), others));
  }
  const char* wins = b("EQ@2", b.x(), b("ResizeLike", b.y(), like));
  b.give(0, b.only(wins, b("Div", dy, fold("ReduceSum@2", b.cast(wins)))));
}

template <Fold F>
void add_fold(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "Any shape and dtype.")
      .input("axes", "All by default.", kSkippable | kReadByInference)
      .output("Y", "X with size 1 along those axes, or without them.")
      .attribute("keepdims", 1, "Keep them, with size 1.")
      .attribute("noop_with_empty_axes", 0, "Without axes, reduce none.")
      .expand(expand_fold<F>)
      .infer(infer_fold)
      .gradient(backward<differentiate_fold<F>>, inputs_at({0}));
  r.kernel<FoldKernel<F>>(
      name, {F == Fold::max || F == Fold::min ? kReals | kIntegers | kBool : kWideNumbers, kIndex});
}

}  // namespace

void add_general_reductions(Registry& r) {
  add_fold<Fold::sum>(r, "ReduceSum@2", "The sum along some axes.");
  add_fold<Fold::mean>(r, "ReduceMean@2", "The mean along some axes; of nothing, 0.");
  add_fold<Fold::product>(r, "ReduceProd@2", "The product along some axes.");
  add_fold<Fold::max>(r, "ReduceMax@2", "The maximum along some axes. NaN wins.");
  add_fold<Fold::min>(r, "ReduceMin@2", "The minimum along some axes. NaN wins.");
}

}  // namespace opdock::cpu
