// Operators that write rows where indices say. A repeated index is applied once for each time, in
// order.
#include <bit>
#include <cstring>
#include <unordered_map>

#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "compute/scatter_sums.hpp"
#include "opdock/plugin.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

void expect_slices(const InferContext& c, int indices, int slices) {
  c.expect_least_rank(0, 1);
  c.expect_dtype(slices, c.dtype(0));
  c.expect_count(slices, dim_product(c.input(indices).count(), c.shape(0).count(1)),
                 "a row of data for each index");
}

void scatter_assign(const RunContext& c) {
  const MutableTensor data = c.output(0);
  const IndexList indices = checked_indices(c.input(1), data.dim(0), "index");
  const int64_t size = data.shape().count(1) * size_of(data.dtype());
  for (int64_t i = 0; i < indices.count; ++i) {
    std::memcpy(data.bytes() + indices[i] * size, c.input(2).bytes() + i * size, size);
  }
}

void infer_scatter_weighted_sum(const InferContext& c) {
  require(c.input_count() % 2 == 1, "every term needs a weight");
  c.expect_count(1, 1, "a weight");
  for (int term = 3; term < c.input_count(); term += 2) {
    expect_slices(c, 2, term);
    c.expect_count(term + 1, 1, "a weight");
  }
  c.output_like(0, 0);
}

// Finds the indices that may come more than kLongestSum times, by counting them in buckets.
class FrequentIndices {
 public:
  FrequentIndices(const RunContext& c, const IndexList& indices) {
    if (indices.count <= kLongestSum) return;
    const uint64_t buckets = std::bit_ceil(static_cast<uint64_t>(indices.count / 64));
    mask_ = buckets - 1;
    counts_ = c.scratch<int64_t>(static_cast<int64_t>(buckets));
    std::fill_n(counts_, buckets, 0);
    for (int64_t i = 0; i < indices.count; ++i) ++counts_[indices[i] & mask_];
  }

  bool may_hold(int64_t index) const {
    return counts_ != nullptr && counts_[index & mask_] > kLongestSum;
  }

 private:
  uint64_t mask_ = 0;
  int64_t* counts_ = nullptr;
};

void scatter_weighted_sum(const RunContext& c) {
  const IndexList indices = checked_indices(c.input(2), c.output(0).dim(0), "index");
  const int64_t width = c.output(0).shape().count(1);
  const ArithmeticLoops& loops = arithmetic_loops();
  const auto row = [&](int64_t i) { return c.out<float>(0) + indices[i] * width; };
  for (int64_t i = 0; *c.in<float>(1) != 1 && i < indices.count; ++i) {
    map(loops.multiply.scalar_right, {*c.in<float>(1)}, {row(i)}, {row(i)}, width);
  }
  const FrequentIndices frequent(c, indices);
  std::unordered_map<int64_t, std::vector<double>> long_sums;
  for (int term = 3; term < c.input_count(); term += 2) {
    const float weight = *c.in<float>(term + 1);
    for (int64_t i = 0; i < indices.count; ++i) {
      const float* x = c.in<float>(term) + i * width;
      if (frequent.may_hold(indices[i])) {
        double* sums =
            long_sums.try_emplace(indices[i], row(i), row(i) + width).first->second.data();
        for (int64_t k = 0; k < width; ++k) sums[k] += static_cast<double>(weight) * x[k];
      } else {
        map(loops.weighted_sum, {1, weight}, {row(i), x}, {row(i)}, width);
      }
    }
  }
  for (const auto& [index, sums] : long_sums) {
    std::ranges::transform(sums, c.out<float>(0) + index * width,
                           [](double sum) { return static_cast<float>(sum); });
  }
}

void infer_sparse_to_dense(const InferContext& c) {
  c.expect_least_rank(1, 1);
  c.expect_shape(0, {c.shape(1)[0]});
  int64_t rows = c.integer("output_first_dim") > 0 ? c.integer("output_first_dim") : kUnknown;
  if (c.input_count() == 3 && rows == kUnknown) {
    c.expect_least_rank(2, 1);
    rows = c.shape(2)[0];
  }
  c.output(0, c.dtype(1), c.shape(1).with(0, rows));
}

void sparse_to_dense(const RunContext& c) {
  const int64_t rows = c.output(0).dim(0) != kUnknown ? c.output(0).dim(0)
                                                      : count_up_to_largest(index_list(c.input(0)));
  const IndexList indices = checked_indices(c.input(0), rows, "index");
  const MutableTensor y = c.allocate(0, c.input(1).shape().with(0, rows));
  const int64_t width = y.shape().count(1);
  if (y.count() == 0) return;
  if (y.dtype() == DType::float32)
    return sum_by_id(c, {c.in<float>(1), indices, width, y.data<float>(), 0, rows});
  zero(c, y);
  visit_among<int32_t, int64_t>(y.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < indices.count * width; ++i) {
      T& sum = y.data<T>()[indices[i / width] * width + i % width];
      sum = static_cast<T>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(c.in<T>(1)[i]));
    }
  });
}

}  // namespace

void add_scatter(Registry& r) {
  r.define("ScatterAssign", "Replaces rows of data. Of repeated indices the last counts.")
      .input("data", "The rows to change.")
      .input("indices", "Rows of data.")
      .input("slices", "A row for each index.")
      .output("data", "The same blob, changed.")
      .updates_in_place(0, 0)
      .infer([](const InferContext& c) {
        expect_slices(c, 1, 2);
        c.output_like(0, 0);
      })
      .forbid_gradient();
  r.kernel<scatter_assign>("ScatterAssign", {kAnyDType, kIndex, kAnyDType}).runs_when_empty();

  r.define("ScatterWeightedSum", "data[indices] = w0 data[indices] + w1 X1 + ...")
      .input("data", "The rows to change.")
      .input("w0", "One number.")
      .input("indices", "Rows of data.")
      .input("X_and_w", "Terms with a row for each index, each followed by its weight.", kVariadic)
      .output("data", "The same blob, changed.")
      .updates_in_place(0, 0)
      .infer(infer_scatter_weighted_sum)
      .forbid_gradient();
  r.kernel<scatter_weighted_sum>("ScatterWeightedSum", {kFloat32, kFloat32, kIndex, kFloat32})
      .runs_when_empty();

  r.define("SparseToDense", "Zeros, to which each row of values is added at its index.")
      .input("indices", "A row of Y for each row of values.")
      .input("values", "A row for each index.")
      .input("like", "Y has as many rows.", kOptional | kShapeOnly)
      .output("Y", "The sums, and zeros in the other rows.")
      .attribute("output_first_dim", 0, "The number of rows; by default up to the largest index.")
      .infer(infer_sparse_to_dense)
      .gradient([](const GradientContext& g) {
        g.emit_plain("Gather", {g.output_gradient(0), g.input(0)}, {g.input_gradient(1)});
      });
  r.kernel<sparse_to_dense>("SparseToDense", {kIndex, kFloat32 | kIndex, kAnyDType})
      .runs_when_empty();
}

}  // namespace opdock::cpu
