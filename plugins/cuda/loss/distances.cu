// Operators that compare two matrices row by row.
#include "compute/row_teams.hpp"
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/loss.hpp"

namespace opdock::cuda {
namespace {

enum class Measure { dot, squared_distance, cosine };

template <class T>
struct Pairs {
  Measure measure;
  RowTeams teams;
  int64_t width;
  const T* a;
  const T* b;

  // The whole block calls it. For the distance, `a` is first replaced by the difference.
  __device__ RowProducts products(int64_t row) const {
    RowProducts sums{};
    for (const int64_t i : teams.items(row)) {
      const double y = widen(b[row * width + i]);
      const double x = widen(a[row * width + i]) - (measure == Measure::squared_distance ? y : 0);
      sums = sums + RowProducts{x * x, y * y, x * y};
    }
    return teams.reduce(sums);
  }
};

template <class T>
__global__ void measure_kernel(Pairs<T> pairs, T* y) {
  for (const int64_t row : pairs.teams.rows()) {
    const RowProducts p = pairs.products(row);
    double value = pairs.measure == Measure::squared_distance ? p.aa / 2 : p.ab;
    if (pairs.measure == Measure::cosine) value = p.cosine();
    if (pairs.teams.leads(row)) y[row] = narrow<T>(value);
  }
}

template <class T>
__global__ void measure_gradient_kernel(Pairs<T> pairs, const T* dy, T* da, T* db) {
  for (const int64_t row : pairs.teams.rows()) {
    DistanceSlopes s =
        pairs.measure == Measure::dot ? DistanceSlopes{0, 0, 1} : DistanceSlopes{1, 1, -1};
    if (pairs.measure == Measure::cosine) s = pairs.products(row).cosine_slopes();
    for (const int64_t i : pairs.teams.items(row)) {
      const int64_t at = row * pairs.width + i;
      const float a = widen(pairs.a[at]);
      const float b = widen(pairs.b[at]);
      const float seed = widen(dy[row]);
      if (da != nullptr) da[at] = narrow<T>(seed * (s.own_a * a + s.other * b));
      if (db != nullptr) db[at] = narrow<T>(seed * (s.own_b * b + s.other * a));
    }
  }
}

// The gradient is the operator that has a third input.
void run_measure(const RunContext& c, Measure measure) {
  const Rows rows = compared_rows(c.input(0).shape());
  const RowTeams teams(rows.count, rows.width);
  visit_floats(c.input(0).dtype(), [&]<class T>(T) {
    const Pairs<T> pairs{measure, teams, rows.width, in<T>(c, 0), in<T>(c, 1)};
    if (c.input_count() == 2)
      return launch(c, measure_kernel<T>, teams.blocks(c), pairs, out<T>(c, 0));
    launch(c, measure_gradient_kernel<T>, teams.blocks(c), pairs, in<T>(c, 2), out<T>(c, 0),
           out<T>(c, 1));
  });
}

template <Measure M>
void run(const RunContext& c) {
  run_measure(c, M);
}

template <Measure M>
void add_measure(Registry& r, const char* name, const char* gradient) {
  add_kernel<run<M>>(r, name, {kFloats}).capturable();
  add_kernel<run<M>>(r, gradient, {kFloats}).capturable().skips_unread_outputs();
}

}  // namespace

void add_distances(Registry& r) {
  add_measure<Measure::dot>(r, "DotProduct", "DotProductGradient");
  add_measure<Measure::squared_distance>(r, "SquaredL2Distance", "SquaredL2DistanceGradient");
  add_measure<Measure::cosine>(r, "CosineSimilarity", "CosineSimilarityGradient");
}

}  // namespace opdock::cuda
