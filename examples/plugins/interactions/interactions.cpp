// An operator with sparse storage: the pairwise term of a factorization machine. For csr examples
// its gradient is row_sparse, so a training step touches only the features that the batch has.
#include <opdock/plugin.hpp>

using namespace opdock;

namespace {

// Calls body(feature, value) for one row of X, which is dense or csr.
template <class Body>
void for_each_feature(const Tensor& x, int64_t row, Body body) {
  if (x.storage() == Storage::dense) {
    const int64_t width = x.dim(1);
    for (int64_t f = 0; f < width; ++f) body(f, x.data<float>()[row * width + f]);
    return;
  }
  const int64_t* offsets = x.offsets().data<int64_t>();
  for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
    body(x.indices().data<int64_t>()[at], x.values().data<float>()[at]);
  }
}

// The sum over all pairs is half of (the square of the sum, less the sum of the squares).
void run_forward(const RunContext& c) {
  const Tensor x = c.input(0);
  const float* v = c.in<float>(1);
  const int64_t factors = c.input(1).dim(1);
  float* y = c.out<float>(0);
  c.parallel_for(c.output(0).count(), 256, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      double sum = 0;
      double squares = 0;
      for_each_feature(x, i / factors, [&](int64_t f, double value) {
        const double term = value * v[f * factors + i % factors];
        sum += term;
        squares += term * term;
      });
      y[i] = static_cast<float>((sum * sum - squares) / 2);
    }
  });
}

// The kernel sizes a sparse output. Its rows are X's columns, ascending and without repeats.
std::span<const int64_t> allocate_used_rows(const RunContext& c) {
  const std::span<const int64_t> columns = c.input(0).indices().elements<int64_t>();
  int64_t* first = c.scratch<int64_t>(std::ssize(columns));
  int64_t* last = std::copy(columns.begin(), columns.end(), first);
  std::sort(first, last);
  last = std::unique(first, last);
  const MutableTensor dv = c.allocate(0, c.input(1).shape(), last - first);
  std::copy(first, last, dv.indices().data<int64_t>());
  return {first, last};
}

void run_gradient(const RunContext& c) {
  const Tensor x = c.input(0);
  const float* v = c.in<float>(1);
  const float* dy = c.in<float>(2);
  const int64_t factors = c.input(1).dim(1);
  const bool is_sparse = x.storage() == Storage::csr;
  const auto rows = is_sparse ? allocate_used_rows(c) : std::span<const int64_t>();
  const MutableTensor stored = is_sparse ? c.output(0).values() : c.output(0);
  float* dv = stored.data<float>();
  std::fill_n(dv, stored.count(), 0.0F);  // outputs arrive uncleared

  for (int64_t i = 0; i < c.input(2).count(); ++i) {
    const int64_t k = i % factors;
    double sum = 0;
    for_each_feature(x, i / factors,
                     [&](int64_t f, double value) { sum += value * v[f * factors + k]; });
    for_each_feature(x, i / factors, [&](int64_t f, double value) {
      const int64_t row = is_sparse ? std::ranges::lower_bound(rows, f) - rows.begin() : f;
      const double others = sum - value * v[f * factors + k];
      dv[row * factors + k] += static_cast<float>(dy[i] * value * others);
    });
  }
}

Shape checked_result_shape(const InferContext& c) {
  c.expect_rank(0, 2);
  c.expect_shape(1, {c.shape(0)[1], kUnknown});
  return {c.shape(0)[0], c.shape(1)[1]};
}

// X may be csr. Whatever else is sparse, the host makes dense, under the fallback policy.
Dispatch infer_storage(const StorageContext& c) {
  for (int i = 1; i < c.input_count(); ++i) {
    if (c.input(i) != Storage::dense) return Dispatch::densify;
  }
  return c.input(0) == Storage::csr ? Dispatch::sparse : c.dense_or_densify();
}

// As a layer of a job, it has V as a parameter, with as many factors as the layer's size.
void declare_factors(const LayerContext& c) {
  c.parameter("factors", {c.input(0).dim(1), c.size()}, "GaussianFill", {{"std", 0.3}});
}

void add_operators(Registry& registry) {
  registry
      .define("example::Interactions", "Y[n, k] = sum over i < j of X[n,i] X[n,j] V[i,k] V[j,k].")
      .input("X", "Examples by features, dense or csr. It gets no gradient.")
      .input("V", "Features by factors.")
      .output("Y", "Examples by factors.")
      .infer([](const InferContext& c) { c.output(0, c.dtype(1), checked_result_shape(c)); })
      .storage(infer_storage)
      .parameters(declare_factors)
      .gradient([](const GradientContext& g) {
        g.emit("example::InteractionsGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(1)});
      });
  registry.kernel<run_forward>("example::Interactions", {kFloat32}).dense_and_sparse();

  registry.define("example::InteractionsGradient", "The gradient of Interactions for V.")
      .input("X", "Examples by features, dense or csr.")
      .input("V", "Features by factors.")
      .input("dY", "Examples by factors.")
      .output("dV", "The shape of V; row_sparse if X is csr.")
      .infer([](const InferContext& c) {
        c.expect_shape(2, checked_result_shape(c));
        c.output_like(0, 1);
      })
      .storage([](const StorageContext& c) {
        const Dispatch dispatch = infer_storage(c);
        if (dispatch == Dispatch::sparse) c.output(0, Storage::row_sparse);
        return dispatch;
      });
  registry.kernel<run_gradient>("example::InteractionsGradient", {kFloat32}).dense_and_sparse();
}

}  // namespace

OPDOCK_PLUGIN("interactions", "1.0", add_operators)
