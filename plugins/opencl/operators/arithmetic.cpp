// Operators of two inputs with broadcasting, and of any number of inputs of one shape.
#include "compute/arrays.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::opencl {
namespace {

constexpr KernelName kMapIntegers{"elements.cl", "map_integers"};

// y = a `function` b, all with the dtype of output 0.
void combine(const Run& c, Function function, const Broadcast& shapes, Memory a, Memory b) {
  const DType dtype = c.output(0).dtype();
  if (dtype == DType::float32) {
    return map(c, {function}, shapes.result, c.out(0), {a, shapes.a}, {b, shapes.b});
  }
  const int64_t count = shapes.result.count();
  const auto [walk, outer_loops] = broadcast_walk(c, shapes.result, {shapes.a, shapes.b});
  c.launch(kMapIntegers, count,
           {function, count, walk, outer_loops, int{dtype == DType::int64}, a, b, c.out(0),
            c.record(), c.fault(zero_divisor_message("{0}"))});
}

template <Function F>
struct Binary {
  explicit Binary(const KernelSetup& setup) : rule(setup) {}
  void run(const Run& c) const {
    combine(c, F, rule.apply(c.input(0).shape(), c.input(1).shape()), c.in(0), c.in(1));
  }
  BroadcastRule rule;
};

// Takes dY, A, B, and for a division Y.
template <Function F>
struct BinaryGradient {
  explicit BinaryGradient(const KernelSetup& setup) : rule(setup) {}

  void run(const Run& c) const {
    const Broadcast shapes = rule.apply(c.input(1).shape(), c.input(2).shape());
    const Shape& full = shapes.result;
    const Operand dy{c.in(0), full};
    for (const int side : {0, 1}) {
      if (!c.wants(side)) continue;
      const Operand gradient{c.out(side), side == 0 ? shapes.a : shapes.b};
      if (F == kAdd || F == kSubtract) {
        reduce(c, kSum, dy, gradient, F == kSubtract && side == 1 ? -1 : 1);
        continue;
      }
      const bool repeats = gradient.shape != full;
      const Memory terms = repeats ? c.scratch<float>(full.count()) : gradient.memory;
      const Operand b{c.in(2), shapes.b};
      if (F == kDivide && side == 1) {
        map(c, {kDivisorGradient}, full, terms, dy, b, {c.in(3), full});
      } else {
        map(c, {F}, full, terms, dy, side == 0 ? b : Operand{c.in(1), shapes.a});
      }
      if (repeats) reduce(c, kSum, Operand{terms, full}, gradient);
    }
  }

  BroadcastRule rule;
};

struct SumReduceLike {
  explicit SumReduceLike(const KernelSetup& setup) : rule(setup, true) {}
  void run(const Run& c) const {
    const Broadcast shapes = rule.apply(c.input(0).shape(), c.input(1).shape());
    reduce(c, kSum, Operand{c.in(0), shapes.a}, Operand{c.out(0), shapes.b});
  }
  BroadcastRule rule;
};

class Pow {
 public:
  explicit Pow(const KernelSetup& setup) : of_two_(setup) {
    if (setup.input_count() == 2) return;
    const float exponent = setup.real("exponent");
    of_one_ = {exponent == 2 ? kSquare : exponent == 0.5F ? kSquareRoot : kConstantPower, exponent};
  }
  void run(const Run& c) const {
    c.input_count() == 2 ? of_two_.run(c) : map(c, of_one_, c.output(0).count(), c.out(0), c.in(0));
  }

 private:
  Binary<kPower> of_two_;
  MapFunction of_one_{};
};

template <Function F>
void fold(const Run& c) {
  const Shape all{c.output(0).count()};
  if (c.input_count() == 1) c.copy(c.in(0), c.out(0), c.output(0).byte_size());
  for (int i = 1; i < c.input_count(); ++i) {
    combine(c, F, {all, all, all}, i == 1 ? c.in(0) : c.out(0), c.in(i));
  }
}

MapFunction divide_among(int count) { return {kScale, 1 / static_cast<float>(count)}; }

void mean(const Run& c) {
  fold<kAdd>(c);
  map(c, divide_among(c.input_count()), c.output(0).count(), c.out(0), c.out(0));
}

void mean_gradient(const Run& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    if (c.wants(i)) map(c, divide_among(c.output_count()), c.input(0).count(), c.out(i), c.in(0));
  }
}

// Y, dY, X...
void selection_gradient(const Run& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    if (!c.wants(i)) continue;
    map(c, {kWhereEqual}, c.input(0).count(), c.out(i), c.in(0), c.in(2 + i), c.in(1));
  }
}

void weighted_sum(const Run& c) {
  const Shape all{c.output(0).count()};
  for (int i = 0; i < c.input_count(); i += 2) {
    map(c, {i == 0 ? kMultiply : kMultiplyAdd}, all, c.out(0), {c.in(i), all}, {c.in(i + 1)},
        {i == 0 ? Memory{} : c.out(0), all});
  }
}

// dY, then each term and its weight
void weighted_sum_gradient(const Run& c) {
  const Shape all{c.input(0).count()};
  const int terms = c.input_count() / 2;
  for (int term = 0; term < terms; ++term) {
    if (c.wants(term)) map(c, {kMultiply}, all, c.out(term), {c.in(0), all}, {c.in(2 + 2 * term)});
    if (c.wants(terms + term)) {
      reduce(c, kSum, {1, all[0]}, c.in(0), c.out(terms + term), 1, c.in(1 + 2 * term));
    }
  }
}

template <Function F>
void add_binary(Registry& r, const char* type) {
  add_kernel<Binary<F>>(r, type, {kFloat32 | kIndex});
  add_kernel<BinaryGradient<F>>(r, r.keep(concat(type, "Gradient")), {kFloat32})
      .skips_unread_outputs();
}

}  // namespace

void add_arithmetic(Registry& r) {
  add_binary<kAdd>(r, "Add");
  add_binary<kSubtract>(r, "Sub");
  add_binary<kMultiply>(r, "Mul");
  add_binary<kDivide>(r, "Div");
  add_kernel<SumReduceLike>(r, "SumReduceLike", {kFloat32});
  add_kernel<Pow>(r, "Pow", {kFloat32});

  add_kernel<fold<kAdd>>(r, "Sum", {kFloat32 | kIndex});
  add_kernel<fold<kMaximum>>(r, "Max", {kFloat32});
  add_kernel<fold<kMinimum>>(r, "Min", {kFloat32});
  add_kernel<mean>(r, "Mean", {kFloat32});
  add_kernel<weighted_sum>(r, "WeightedSum", {kFloat32});
  add_kernel<selection_gradient>(r, "MaxGradient", {kFloat32}).skips_unread_outputs();
  add_kernel<selection_gradient>(r, "MinGradient", {kFloat32}).skips_unread_outputs();
  add_kernel<mean_gradient>(r, "MeanGradient", {kFloat32}).skips_unread_outputs();
  add_kernel<weighted_sum_gradient>(r, "WeightedSumGradient", {kFloat32}).skips_unread_outputs();
}

}  // namespace opdock::opencl
