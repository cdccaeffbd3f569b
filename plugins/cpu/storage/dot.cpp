// MXNet's dot, whose left factor may be csr.
#include "compute/bags.hpp"
#include "compute/gemm.hpp"
#include "compute/indices.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void infer(const InferContext& c) {
  c.expect_rank(0, 2);
  c.expect_rank(1, 2);
  const int a = c.flag("transpose_a") ? 1 : 0;
  const int b = c.flag("transpose_b") ? 1 : 0;
  require(agree(c.shape(0)[1 - a], c.shape(1)[b]), "the inner dimensions of '", c.input_name(0),
          "' ", c.shape(0), " and '", c.input_name(1), "' ", c.shape(1), " differ");
  c.output(0, DType::float32, {c.shape(0)[a], c.shape(1)[1 - b]});
}

Dispatch infer_storage(const StorageContext& c) {
  if (c.input(0) != Storage::csr || c.flag("transpose_b")) return c.dense_or_densify();
  if (!c.flag("transpose_a")) {
    return c.input(1) == Storage::csr ? Dispatch::densify : Dispatch::sparse;
  }
  if (c.input(1) != Storage::dense) return Dispatch::densify;
  c.output(0, Storage::row_sparse);
  return Dispatch::sparse;
}

void gradient(const GradientContext& g) {
  const auto emit = [&](int input, const char* left, bool transpose_left, const char* right,
                        bool transpose_right) {
    if (!g.wants(input)) return;
    g.emit("dot", {left, right}, {g.input_gradient(input)},
           {{"transpose_a", transpose_left}, {"transpose_b", transpose_right}});
  };
  const bool a = g.flag("transpose_a");
  const bool b = g.flag("transpose_b");
  const char* dy = g.output_gradient(0);
  a ? emit(0, g.input(1), b, dy, true) : emit(0, dy, false, g.input(1), !b);
  b ? emit(1, dy, true, g.input(0), a) : emit(1, g.input(0), !a, dy, false);
}

class DenseDot {
 public:
  explicit DenseDot(const KernelSetup& setup)
      : transposes_{setup.flag("transpose_a"), setup.flag("transpose_b")} {}

  void run(const RunContext& c) const {
    const auto factor = [&](int i) {
      return Matrix::row_major(c.in<float>(i), c.input(i).dim(0), c.input(i).dim(1))
          .transposed(transposes_[i]);
    };
    gemm(c, {factor(0), factor(1), c.out<float>(0)});
  }

 private:
  std::array<bool, 2> transposes_;
};

// Each row of the csr matrix is a weighted bag of the other factor's rows.
void sparse_dot(const RunContext& c) {
  const Tensor a = c.input(0);
  const IndexList columns = index_list(a.indices());
  const bool is_transposed = c.output(0).storage() == Storage::row_sparse;
  Bags bags = is_transposed ? Bags() : rows_of(c, c.input(1), columns);
  bags.offsets = a.offsets().data<int64_t>();
  bags.weights = a.values().data<float>();
  if (!is_transposed) return sum_bags(c, bags, a.dim(0), c.out<float>(0));
  write_rows(c, 0,
             merge_by_index(c, entry_gradients(c, bags, a.dim(0), rows_of(c.input(1))), columns,
                            a.dim(1)));
}

}  // namespace

void add_dot(Registry& r) {
  r.define(
       "dot",
       "The product of two matrices. csr times dense is dense; with transpose_a it is row_sparse.")
      .input("A", "Dense or csr.")
      .input("B", "Dense. Beside csr also float16, and without transpose_a also row_sparse.")
      .output("Y", "float32.")
      .attribute("transpose_a", 0, "Transpose A.")
      .attribute("transpose_b", 0, "Transpose B.")
      .infer(infer)
      .storage(infer_storage)
      .gradient(gradient);
  r.kernel<DenseDot>("dot", {kFloat32});
  r.kernel<sparse_dot>("dot", {kFloat32, kFloat32 | kFloat16}).sparse();
}

}  // namespace opdock::cpu
