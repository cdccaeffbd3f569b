// Add, Sub, Mul and Div, with broadcasting.
#include "compute/broadcast.hpp"
#include "compute/dtypes.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "simd/typed.hpp"

namespace opdock::cpu {
namespace {

template <Operation Op>
class BinaryKernel {
 public:
  explicit BinaryKernel(const KernelSetup& setup) : rule_(setup) {}

  void run(const RunContext& c) const {
    const Broadcast shapes = operand_shapes(c, rule_);
    if (c.input(0).dtype() == DType::float32) {
      const ArithmeticLoops& all = arithmetic_loops();
      const BinaryLoops* loops[] = {&all.add, &all.subtract, &all.multiply, &all.divide};
      return broadcast(c, *loops[static_cast<int>(Op)], shapes, c.in<float>(0), c.in<float>(1),
                       c.out<float>(0));
    }
    visit_among<int32_t, int64_t, uint64_t, double>(c.input(0).dtype(), [&]<class T>(T) {
      if constexpr (Op == Operation::divide && std::is_integral_v<T>) {
        const std::span<const T> divisors = c.input(1).elements<T>();
        const auto position = std::ranges::find(divisors, T{0}) - divisors.begin();
        if (position != std::ssize(divisors)) fail(zero_divisor_message(concat(position)));
      }
      broadcast(c, typed_loop(Op, kDTypeOf<T>), shapes, c.input(0), c.input(1), c.output(0));
    });
  }

 private:
  BroadcastRule rule_;
};

// Takes dY, A, B, and for a division Y.
template <Operation Op>
class BinaryGradientKernel {
 public:
  explicit BinaryGradientKernel(const KernelSetup& setup) : rule_(setup) {}

  void run(const RunContext& c) const {
    const Broadcast shapes = rule_.apply(c.input(1).shape(), c.input(2).shape());
    const Shape& full = shapes.result;
    const ArithmeticLoops& loops = arithmetic_loops();
    // Where dA is dY itself, it is copied in the pass that makes dB.
    const bool is_copied =
        (Op == Operation::add || Op == Operation::subtract) && shapes.a == full && c.wants(1);
    for (const int side : {0, 1}) {
      float* gradient = c.out<float>(side);
      if (gradient == nullptr || (side == 0 && is_copied)) continue;
      const Shape& own = side == 0 ? shapes.a : shapes.b;
      const float* terms = c.in<float>(0);
      if constexpr (Op == Operation::multiply || Op == Operation::divide) {
        float* product = own == full ? gradient : c.scratch<float>(full.count());
        if (Op == Operation::multiply) {
          broadcast(c, loops.multiply, {full, side == 0 ? shapes.b : shapes.a, full}, terms,
                    c.in<float>(2 - side), product);
        } else {
          broadcast(c, loops.divide, {full, shapes.b, full}, terms, c.in<float>(2), product);
          if (side == 1) {
            parallel_map(c, loops.multiply.both, {}, {product, c.in<float>(3)}, {product},
                         full.count());
          }
        }
        terms = product;
      }
      reduce(c, Reduction::sum, terms, full, gradient, own, is_copied ? c.out<float>(0) : nullptr);
      if (side == 1 && (Op == Operation::subtract || Op == Operation::divide)) {
        parallel_map(c, loops.multiply.scalar_right, {-1}, {gradient}, {gradient}, own.count());
      }
    }
  }

 private:
  BroadcastRule rule_;
};

// Plain code, as float64 is for checking gradients.
template <Operation Op>
class WideGradientKernel {
 public:
  explicit WideGradientKernel(const KernelSetup& setup) : rule_(setup) {}

  void run(const RunContext& c) const {
    const Broadcast shapes = rule_.apply(c.input(1).shape(), c.input(2).shape());
    const BroadcastLoops loops(shapes);
    const int last = loops.innermost();
    const int64_t width = loops.sizes[last];
    for (const int side : {0, 1}) {
      double* gradient = c.out<double>(side);
      if (gradient == nullptr) continue;
      std::fill_n(gradient, c.input(1 + side).count(), 0);
      for (int64_t at = 0; at < shapes.result.count(); ++at) {
        const auto position = [&](const Shape& strides) {
          return loops.offset(at / width, strides) + at % width * strides[last];
        };
        const int64_t a = position(loops.a_strides);
        const int64_t b = position(loops.b_strides);
        double term = c.in<double>(0)[at];
        if (Op == Operation::multiply) term *= side == 0 ? c.in<double>(2)[b] : c.in<double>(1)[a];
        if (Op == Operation::divide) term /= c.in<double>(2)[b];
        if (Op == Operation::divide && side == 1) term *= -c.in<double>(3)[at];
        if (Op == Operation::subtract && side == 1) term = -term;
        gradient[side == 0 ? a : b] += term;
      }
    }
  }

 private:
  BroadcastRule rule_;
};

void infer_binary(const InferContext& c) {
  c.expect_dtype(1, c.dtype(0));
  c.output(0, c.dtype(0), BroadcastRule(c).apply(c.shape(0), c.shape(1)).result);
}

void infer_binary_gradient(const InferContext& c) {
  const Shape result = BroadcastRule(c).apply(c.shape(1), c.shape(2)).result;
  c.expect_shape(0, result);
  if (c.input_count() == 4) c.expect_shape(3, result);
  c.output_like(0, 1);
  c.output_like(1, 2);
}

template <Operation Op>
void add_binary(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("A", "Any shape.")
      .input("B", "The dtype of A.")
      .output("Y", "The shape that A and B broadcast to.")
      .with(BroadcastRule::declare)
      .may_run_in_place(0, 0)
      .may_run_in_place(1, 0)
      .elementwise()
      .infer(infer_binary)
      .expand(widen_numbers)
      .gradient([](const GradientContext& g) {
        Names inputs{g.output_gradient(0), g.input(0), g.input(1)};
        if (Op == Operation::divide) inputs.push_back(g.output(0));
        g.emit(concat(g.type(), "Gradient").c_str(), inputs, g.input_gradients());
      });
  r.kernel<BinaryKernel<Op>>(name, {kWideNumbers});

  const char* gradient_name = r.keep(concat(name, "Gradient"));
  Definition& gradient =
      r.define(gradient_name, "The gradients of both operands, summed where they were broadcast.")
          .input("dY", "The gradient of the result.")
          .input("A", "As for the forward operator.", Op == Operation::multiply ? 0 : kShapeOnly)
          .input("B", "As for the forward operator.",
                 Op == Operation::multiply || Op == Operation::divide ? 0 : kShapeOnly)
          .output("dA", "The gradient of A.")
          .output("dB", "The gradient of B.")
          .with(BroadcastRule::declare)
          .infer(infer_binary_gradient);
  if (Op == Operation::divide) gradient.input("Y", "What the forward operator gave.");
  r.kernel<BinaryGradientKernel<Op>>(gradient_name, {kFloat32}).skips_unread_outputs();
  r.kernel<WideGradientKernel<Op>>(gradient_name, {DType::float64}).skips_unread_outputs();
}

class SumReduceLike {
 public:
  explicit SumReduceLike(const KernelSetup& setup) : rule_(setup, true) {}

  static void infer(const InferContext& c) {
    BroadcastRule(c, true).apply(c.shape(0), c.shape(1));
    c.output(0, c.dtype(0), c.shape(1));
  }
  void run(const RunContext& c) const {
    const Broadcast shapes = rule_.apply(c.input(0).shape(), c.input(1).shape());
    reduce(c, Reduction::sum, c.in<float>(0), shapes.a, c.out<float>(0), shapes.b);
  }

 private:
  BroadcastRule rule_;
};

}  // namespace

void add_arithmetic(Registry& r) {
  add_binary<Operation::add>(r, "Add", "A + B.");
  add_binary<Operation::subtract>(r, "Sub", "A - B.");
  add_binary<Operation::multiply>(r, "Mul", "A times B, element by element.");
  add_binary<Operation::divide>(r, "Div",
                                "A / B. Integer division truncates, and refuses a zero divisor.");

  r.define("SumReduceLike", "Sums A over the axes along which broadcast=1 would repeat B.")
      .input("A", "The terms.")
      .input("B", "Only its shape is read.", kShapeOnly)
      .output("Y", "The shape of B.")
      .with(BroadcastRule::declare)
      .infer(SumReduceLike::infer);
  r.kernel<SumReduceLike>("SumReduceLike", {kFloat32});
}

}  // namespace opdock::cpu
