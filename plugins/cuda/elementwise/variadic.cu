// Operators that combine any number of tensors of one shape.
#include "elementwise/operations.hpp"
#include "opdock/cuda/map.hpp"
#include "opdock/cuda/reduce.hpp"
#include "opdock/cuda/registry.hpp"
#include "reduce/reduction.hpp"

namespace opdock::cuda {
namespace {

enum class Fold { sum, mean, weighted_sum, max, min };

constexpr int kTermsPerLaunch = 32;

template <class T>
struct Terms {
  const T* x[kTermsPerLaunch];
  const T* weights[kTermsPerLaunch];  // null stands for 1
  int count;
  Fold fold;
  float final_factor;
};

template <int Width, class T>
__device__ void fold_at(const Terms<T>& terms, int64_t at, T* y) {
  float folded[Width] = {};
  for (int term = 0; term < terms.count; ++term) {
    const Pack<T, Width> x = load_pack<Width>(terms.x[term] + at);
    const float weight = terms.weights[term] == nullptr ? 1 : widen(*terms.weights[term]);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const float value = weight * widen(x[i]);
      if (term == 0) {
        folded[i] = value;
      } else if (terms.fold == Fold::max) {
        folded[i] = Larger()(folded[i], value);
      } else {
        folded[i] = terms.fold == Fold::min ? Smaller()(folded[i], value) : folded[i] + value;
      }
    }
  }
  Pack<T, Width> result;
#pragma unroll
  for (int i = 0; i < Width; ++i) result[i] = narrow<T>(terms.final_factor * folded[i]);
  store_pack(y + at, result);
}

template <class T>
__global__ void fold_terms(const __grid_constant__ Terms<T> terms, InPlaceGuard guard,
                           int64_t count, int64_t packs, T* y) {
  constexpr int kWidth = kPackWidth<T>;
  if (guard.forbids_writing()) return;
  for (const int64_t pack : grid_range(packs)) fold_at<kWidth>(terms, pack * kWidth, y);
  for (const int64_t rest : grid_range(count - packs * kWidth)) {
    fold_at<1>(terms, packs * kWidth + rest, y);
  }
}

// Each input is read once. With very many, a later launch takes the result so far as a term.
template <class T>
void fold_inputs(const RunContext& c, Fold fold) {
  const int step = fold == Fold::weighted_sum ? 2 : 1;
  const int64_t count = c.output(0).count();
  T* y = out<T>(c, 0);
  for (int input = 0; input < c.input_count();) {
    Terms<T> terms{.fold = fold, .final_factor = 1};
    if (input > 0) terms.x[terms.count++] = y;
    bool is_aligned = can_pack<kPackWidth<T>>(y);
    for (; input < c.input_count() && terms.count < kTermsPerLaunch; input += step) {
      if (fold == Fold::weighted_sum) terms.weights[terms.count] = in<T>(c, input + 1);
      terms.x[terms.count++] = in<T>(c, input);
      is_aligned = is_aligned && can_pack<kPackWidth<T>>(in<T>(c, input));
    }
    if (fold == Fold::mean && input == c.input_count()) {
      terms.final_factor = 1 / static_cast<float>(input);
    }
    const int64_t packs = is_aligned ? count / kPackWidth<T> : 0;
    launch(c, fold_terms<T>, blocks_for(c, packs > 0 ? packs : count), terms,
           InPlaceGuard(c, y, in<T>(c, 0)), count, packs, y);
  }
}

template <Fold Kind>
void fold_floats(const RunContext& c) {
  visit_floats(c.output(0).dtype(), [&]<class T>(T) { fold_inputs<T>(c, Kind); });
}

void sum_of_integers(const RunContext& c) {
  const Array y = Array::flat(c.output(0));
  if (c.input_count() == 1)
    copy_bytes(c, y.address, address_of(c.input(0)), c.input(0).byte_size());
  for (int i = 1; i < c.input_count(); ++i) {
    combine(c, Operation::add, i == 1 ? Array::flat(c.input(0)) : y, Array::flat(c.input(i)), y);
  }
}

void mean_gradient(const RunContext& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    if (!c.wants(i)) continue;
    expand(c, Array::flat(c.input(0)), 1 / static_cast<float>(c.output_count()),
           Array::flat(c.output(i)));
  }
}

// Y, dY, X...
void selection_gradient(const RunContext& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    if (!c.wants(i)) continue;
    keep_where_equal(c, Array::flat(c.input(1)), Array::flat(c.input(0)),
                     Array::flat(c.input(2 + i)), Array::flat(c.output(i)));
  }
}

// dY, then each term and its weight.
void weighted_sum_gradient(const RunContext& c) {
  const int terms = c.input_count() / 2;
  const Array dy = Array::flat(c.input(0));
  for (int term = 0; term < terms; ++term) {
    if (c.wants(term)) {
      combine(c, Operation::multiply, dy, Array::flat(c.input(2 + 2 * term)),
              Array::flat(c.output(term)));
    }
    if (!c.wants(terms + term)) continue;
    const Array products = Array::float_scratch(c, dy.shape);
    combine(c, Operation::multiply, dy, Array::flat(c.input(1 + 2 * term)), products);
    reduce(c, Reduction::sum, products, Array::flat(c.output(terms + term)));
  }
}

template <void (*Run)(const RunContext&)>
void add_gradient(Registry& r, const char* type) {
  add_kernel<Run>(r, type, {kFloats}).skips_unread_outputs().capturable();
}

}  // namespace

void add_variadic(Registry& r) {
  add_kernel<fold_floats<Fold::sum>>(r, "Sum", {kFloats}).capturable();
  add_kernel<sum_of_integers>(r, "Sum", {kIndex}).capturable();
  add_kernel<fold_floats<Fold::mean>>(r, "Mean", {kFloats}).capturable();
  add_kernel<fold_floats<Fold::weighted_sum>>(r, "WeightedSum", {kFloats}).capturable();
  add_kernel<fold_floats<Fold::max>>(r, "Max", {kFloats}).capturable();
  add_kernel<fold_floats<Fold::min>>(r, "Min", {kFloats}).capturable();
  add_gradient<mean_gradient>(r, "MeanGradient");
  add_gradient<weighted_sum_gradient>(r, "WeightedSumGradient");
  add_gradient<selection_gradient>(r, "MaxGradient");
  add_gradient<selection_gradient>(r, "MinGradient");
}

}  // namespace opdock::cuda
