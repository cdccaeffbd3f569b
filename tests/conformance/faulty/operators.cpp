#include <unistd.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "faults.hpp"

namespace faulty {
namespace {

using namespace opdock;

constexpr int64_t kLanes = 8;

// Y = X^3, in "vectors".
class Cube {
 public:
  explicit Cube(const KernelSetup&) : table_(new float[64]) {}
  ~Cube() {
    if (has("leak_in_create")) static_cast<void>(table_.release());
  }

  void run(const RunContext& c) {
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    int64_t count = c.input(0).count();
    if (has("size_cached"))
      count = std::min(count, first_count_ = first_count_ == 0 ? count : first_count_);
    if (has("tail_skipped")) count -= count % kLanes;
    for (int64_t i = 0; i < count; ++i)
      y[i] = (has("adds_to_output") && x != y ? y[i] * 0 : 0) + x[i] * x[i] * x[i];
    if (has("writes_past_end") && count % kLanes != 0) y[count] = 0;
    if (has("writes_before_start") && count % kLanes != 0) y[-1] = 0;
    if (has("reads_past_end") && count % kLanes != 0) y[0] += 0 * x[count];
    if (has("modifies_input") && x != y) const_cast<float*>(x)[0] = 0;
    if (has("wrong_in_place")) y[0] = x[0] * x[0] * x[0];
    if (has("leak_in_run")) static_cast<void>(new std::vector<float>(x, x + count));
    if (has("leak_of_a_word")) static_cast<void>(new volatile int64_t(count));
    if (has("crashes") && count > 1000) *static_cast<volatile int*>(nullptr) = 1;
    if (has("exits")) _exit(0);
    while (has("hangs")) pause();
  }

 private:
  std::unique_ptr<float[]> table_;
  int64_t first_count_ = 0;
};

void cube_gradient(const RunContext& c) {
  const float factor = has("gradient_factor") ? 2.8F : 3;
  const float* x = c.in<float>(0);
  for (int64_t i = 0; i < c.input(0).count(); ++i) {
    c.out<float>(0)[i] =
        factor * x[i] * x[i] * (has("gradient_ignores_seed") ? 1 : c.in<float>(1)[i]);
    if (has("gradient_large_tail") && i > 1024 && i >= c.input(0).count() / kLanes * kLanes)
      c.out<float>(0)[i] = 0;
  }
}

void cube_rows(const RunContext& c) {
  const Tensor x = c.input(0);
  const MutableTensor y =
      c.output(0).abi() == x.abi() ? c.output(0) : c.allocate(0, x.shape(), x.indices().count());
  for (int64_t i = 0; i < x.indices().count(); ++i)
    y.indices().data<int64_t>()[i] = has("sparse_rows_renumbered") ? i : x.indices().integer(i);
  for (int64_t i = 0; i < x.values().count(); ++i)
    y.values().data<float>()[i] = std::pow(x.values().data<float>()[i], 3.0F);
}

// The sum of all elements, by way of a partial sum for each piece.
struct Total {
  explicit Total(const KernelSetup&) {}

  void run(const RunContext& c) {
    constexpr int64_t kGrain = 512;
    const std::span<const float> x = c.input(0).elements<float>();
    const int64_t count = std::ssize(x);
    if (has("fails_when_empty") && count == 0) std::abort();
    const int64_t pieces = ceil_div(count, kGrain);
    static float shared[4096];
    void* memory = shared;
    if (!has("static_scratch")) {
      const opd_status status = c.abi()->scratch(c.abi()->host, pieces * sizeof(float), &memory);
      if (status != OPD_OK && has("ignores_failed_allocation")) memory = nullptr;
      if (!has("ignores_failed_allocation")) check(status);
    }
    auto* sums = static_cast<float*>(memory);
    volatile float racy = 0;
    c.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
      const float before = racy;
      sums[begin / kGrain] = std::accumulate(&x[begin], &x[begin] + (end - begin), 0.0F);
      if (has("race") || has("static_scratch"))
        std::this_thread::sleep_for(std::chrono::microseconds(1));
      racy = before + sums[begin / kGrain];
    });
    total = std::accumulate(sums, sums + pieces, has("state_kept") ? total : 0);
    *c.out<float>(0) = has("race") ? racy : total;
  }

  float total = 0;
};

void product(const RunContext& c) {
  const int64_t depth = c.input(0).dim(1);
  const int64_t columns = c.input(1).dim(1);
  for (int64_t at = 0; at < c.output(0).count(); ++at) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += c.in<float>(0)[at / columns * depth + k] * c.in<float>(1)[k * columns + at % columns];
    if (!has("partly_unwritten") || at < 64) c.out<float>(0)[at] = static_cast<float>(sum);
  }
}

// dA = dY B'
void product_gradient(const RunContext& c) {
  const int64_t depth = c.input(1).dim(0);
  const int64_t columns = c.input(1).dim(1);
  const int64_t stride = has("gradient_only_square") ? std::min(depth, columns) : columns;
  for (int64_t at = 0; at < c.output(0).count(); ++at) {
    const float* dy = c.in<float>(0) + at / depth * columns;
    c.out<float>(0)[at] = static_cast<float>(
        std::inner_product(dy, dy + columns, c.in<float>(1) + at % depth * stride, 0.0));
  }
}

void infer_product(const InferContext& c) {
  c.expect_rank(0, 2);
  c.expect_shape(1, {c.shape(0)[1], kUnknown});
  c.output(0, DType::float32, {c.shape(0)[0], has("wrong_shape") ? c.shape(0)[0] : c.shape(1)[1]});
}

// Engines for standard operators.
void relu(const RunContext& c) {
  const bool is_coarse = has("engine_inexact") && c.input(0).count() > 10'000;
  std::ranges::transform(c.input(0).elements<float>(), c.out<float>(0),
                         [&](float x) { return x < 0 ? 0 : (is_coarse ? 0.99F * x : x); });
}

void sparse_to_dense(const RunContext& c) {
  const Tensor indices = c.input(0);
  const int64_t rows = c.output(0).dim(0);
  const int64_t width = c.input(1).shape().count(1);
  for (int64_t i = 0; i < indices.count(); ++i) {
    require(indices.integer(i) < rows && (indices.integer(i) >= 0 || has("index_unchecked")),
            "an index is out of range");
  }
  std::fill_n(c.out<float>(0), rows * width, 0.0F);
  for (int64_t at = 0; at < indices.count() * width; ++at) {
    float& y =
        c.out<float>(0)[std::max<int64_t>(indices.integer(at / width), 0) * width + at % width];
    y = (has("duplicates_dropped") ? 0 : y) + c.in<float>(1)[at];
  }
}

struct SparseToDense {
  explicit SparseToDense(const KernelSetup& setup) {
    if (setup.output(0).dim(0) == kUnknown) decline("it needs to know the output's size");
  }
  static void run(const RunContext& c) { sparse_to_dense(c); }
};

}  // namespace

void add_operators(Registry& r) {
  Definition& cube = r.define("faulty::Cube", "")
                         .input("X", "")
                         .output("Y", "")
                         .may_run_in_place(0, 0)
                         .infer(infer_alike);
  cube.gradient([](const GradientContext& g) {
    g.emit("faulty::CubeGradient", {g.input(0), g.output_gradient(0)}, g.input_gradients());
  });
  cube.storage([](const StorageContext& c) {
    if (c.input(0) != Storage::row_sparse || has("wrong_storage")) return c.dense_or_densify();
    return c.output(0, Storage::row_sparse), Dispatch::sparse;
  });
  if (std::getenv("OPDOCK_EXEMPT") != nullptr)
    cube.exempt("finite_differences", "a <straight-through> estimate");
  r.kernel<Cube>("faulty::Cube", {kFloat32});
  r.kernel<cube_rows>("faulty::Cube", {kFloat32}).sparse();
  r.define("faulty::CubeGradient", "")
      .input("X", "")
      .input("dY", "")
      .output("dX", "")
      .infer(infer_alike);
  r.kernel<cube_gradient>("faulty::CubeGradient", {kFloat32});

  r.define("faulty::Total", "").input("X", "").output("Y", "").infer([](const InferContext& c) {
    c.output(0, DType::float32, {});
  });
  r.kernel<Total>("faulty::Total", {kFloat32});

  r.define("faulty::Product", "")
      .input("A", "")
      .input("B", "")
      .output("Y", "")
      .infer(infer_product)
      .gradient([](const GradientContext& g) {
        g.emit("faulty::ProductGradient", {g.output_gradient(0), g.input(1)},
               {g.input_gradient(0)});
      });
  r.kernel<product>("faulty::Product", {kFloat32});
  r.define("faulty::ProductGradient", "")
      .input("dY", "")
      .input("B", "")
      .output("dA", "")
      .infer([](const InferContext& c) {
        c.output(0, DType::float32, {c.shape(0)[0], c.shape(1)[0]});
      });
  r.kernel<product_gradient>("faulty::ProductGradient", {kFloat32});
  r.define("faulty::Lonely", "").input("X", "").output("Y", "", kView).infer(infer_alike);

  r.kernel<relu>("Relu", {kFloat32}).engine("FAULTY");
  r.kernel<SparseToDense>("SparseToDense", {kIndex, kFloat32, kAnyDType})
      .engine("FAULTY")
      .runs_when_empty();
}

}  // namespace faulty
