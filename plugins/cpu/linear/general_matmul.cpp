// The second version of MatMul, which is NumPy's, and products with chosen matrices.
#include "compute/any_product.hpp"
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "compute/walk.hpp"
#include "fused/names.hpp"
#include "linear/matrices.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"

namespace opdock::cpu {
namespace {

void infer_general_product(const InferContext& c) {
  c.expect_dtype(1, c.dtype(0));
  const BatchMatMulSettings settings(c);
  c.output(0, c.dtype(0), product_shape(c, settings, c.shape(0), c.shape(1)));
}

// The CPU packs those without a wide copy.
bool has_short_weights(const Expansion& e) {
  constexpr int64_t kLeastWeights = 4096;
  const Tensor w = e.input(1);
  return e.device() == "cpu" && !e.has_kernel() && !e.flag("trans_a") && w.is_constant() &&
         is_short_float(w.dtype()) && w.rank() == 2 && w.count() >= kLeastWeights;
}

// A vector is a matrix whose extra axis the result lacks.
void differentiate_general_product(const Backward& g) {
  std::array<const char*, 2> matrices{};
  std::array<bool, 2> is_turned{g.flag("trans_a"), g.flag("trans_b")};
  const char* dy = g.output_gradient(0);
  for (const int i : {1, 0}) {
    matrices[i] = g.forward_input(i);
    if (g.value(matrices[i]).rank() > 1) continue;
    is_turned[i] = false;
    matrices[i] = g.compute("ExpandDims", {matrices[i]}, {{"dims", Shape{i}}});
    dy = g.compute("ExpandDims", {dy}, {{"dims", Shape{g.value(dy).rank() + i - 1}}});
  }
  const auto give = [&](int i, const char* whole) {
    const char* sum = g.sum_like(whole, matrices[i]);
    g.give(i, matrices[i] == g.forward_input(i)
                  ? sum
                  : g.compute("Squeeze", {sum}, {{"dims", Shape{i}}}));
  };
  const auto [a, b] = matrices;
  if (g.wants(0))
    give(0, is_turned[0] ? g.product(b, is_turned[1], dy, true)
                         : g.product(dy, false, b, !is_turned[1]));
  if (!g.wants(1)) return;
  // One matrix for all rows, as a layer's weights are, needs no product for each of the batch.
  const bool is_shared = g.value(b).rank() == 2 && !is_turned[0];
  const auto rows = [&](const char* blob) {
    return is_shared ? g.compute("Flatten", {blob}, {{"axis", g.value(blob).rank() - 1}}) : blob;
  };
  give(1, is_turned[1] ? g.product(rows(dy), true, rows(a), is_turned[0])
                       : g.product(rows(a), !is_turned[0], rows(dy), false));
}

// The float32 kernel is for a single right factor, and leaves the rest to BatchMatMul.
void expand_general_product(const Expansion& e) {
  const bool has_a_vector = e.input(0).rank() == 1;
  const bool has_b_vector = e.input(1).rank() == 1;
  e.infer();
  if (has_a_vector || has_b_vector) {
    const auto as_matrix = [&](int input, bool is_vector, int64_t axis) {
      return is_vector ? e.compute("ExpandDims", {e.in(input)}, {{"dims", Shape{axis}}})
                       : e.in(input);
    };
    const char* product =
        e.compute("MatMul@2", {as_matrix(0, has_a_vector, 0), as_matrix(1, has_b_vector, 1)},
                  {{"trans_a", !has_a_vector && e.flag("trans_a")},
                   {"trans_b", !has_b_vector && e.flag("trans_b")}});
    Shape added;
    if (has_a_vector) added.append(-2);
    if (has_b_vector) added.append(-1);
    return e.output(0, e.compute("Squeeze", {product}, {{"dims", added}}));
  }
  if (has_short_weights(e)) {
    const char* y = e.compute(kFloatProduct, {converted(e, e.in(0), DType::float32), e.in(1)},
                              {{"trans_b", e.flag("trans_b")}});
    return e.output(0, converted(e, y, e.input(0).dtype()));
  }
  if (!takes_as_it_is(e, "BatchMatMul")) return widen_numbers(e);
  if (e.has_kernel() && e.input(1).rank() == 2 && !e.flag("trans_a")) return;
  e.outputs(e.emit("BatchMatMul", e.inputs(), 1, {{"broadcast", 1}}, true));
}

class RowsTimesMatrix : BatchMatMulSettings {
 public:
  explicit RowsTimesMatrix(const KernelSetup& setup)
      : BatchMatMulSettings(setup), may_round_(setup.allows_bfloat16()) {
    if (setup.input(1).is_constant()) packed_ = pack_constant(setup, 1, right(setup.input(1)));
  }

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(-1, c.input(0).shape());
    gemm(c, {.a = Matrix::row_major(c.in<float>(0), rows.count, rows.width),
             .b = right(c.input(1)),
             .c = c.out<float>(0),
             .packed_b = packed_,
             .may_round = may_round_});
  }

 private:
  Matrix right(const Tensor& tensor) const { return matrix_in(tensor, b(tensor.shape())); }

  bool may_round_;
  const float* packed_ = nullptr;
};

struct PlainProducts : BatchMatMulSettings {
  using BatchMatMulSettings::BatchMatMulSettings;

  void run(const RunContext& c) const {
    const MatrixShape left = a(c.input(0).shape());
    const MatrixShape right = b(c.input(1).shape());
    const Broadcast batch = pairs(c.input(0).shape(), c.input(1).shape());
    const int rank = batch.result.rank();
    const Walk<2> walk(batch.result,
                       {broadcast_strides(batch.a, rank), broadcast_strides(batch.b, rank)});
    visit_among<double, int32_t, int64_t, uint64_t>(c.input(0).dtype(), [&]<class T>(T) {
      const auto matrix = [&](int input, const MatrixShape& shape, int64_t index) {
        return MatrixOf<T>{c.in<T>(input) + index * shape.count(), shape.rows, shape.columns,
                           shape.stride(), shape.is_transposed};
      };
      GemmRoom room;
      walk.in_order([&](int64_t position, const auto& at, int64_t count) {
        for (int64_t i = 0; i < count; ++i) {
          multiply_any(c, room, matrix(0, left, at[0] + i * walk.step(0)),
                       matrix(1, right, at[1] + i * walk.step(1)),
                       c.out<T>(0) + (position + i) * left.rows * right.columns);
        }
      });
    });
  }
};

// The rows that choose one matrix are gathered, and multiplied by it together.
class GroupedMatMul {
 public:
  explicit GroupedMatMul(const KernelSetup& setup) : is_transposed_(setup.flag("trans_b")) {}

  static void infer(const InferContext& c) {
    c.expect_rank(0, 2);
    c.expect_rank(1, 3);
    c.expect_dtype(1, c.dtype(0));
    const int inner = c.flag("trans_b") ? 2 : 1;
    c.expect_shape(1, c.shape(1).with(inner, c.shape(0)[1]));
    c.expect_shape(2, {c.shape(0)[0], kUnknown});
    c.output(0, c.dtype(0), c.shape(2).append(c.shape(1)[3 - inner]));
  }

  void run(const RunContext& c) const {
    const Shape w = c.input(1).shape();
    const IndexList groups = checked_indices(c.input(2), w[0], "group");
    const int64_t depth = c.input(0).dim(1);
    const int64_t width = c.output(0).dim(2);
    auto* order = c.scratch<int64_t>(groups.count);
    for (int64_t i = 0; i < groups.count; ++i) order[i] = i;
    std::stable_sort(order, order + groups.count,
                     [&](int64_t x, int64_t y) { return groups[x] < groups[y]; });
    visit_reals(c.input(0).dtype(), [&]<class T>(T) {
      T* rows = c.scratch<T>(dim_product(groups.count, depth));
      GemmRoom room;
      T* results = c.scratch<T>(groups.count * width);
      for (int64_t first = 0, last = 0; first < groups.count; first = last) {
        const int64_t group = groups[order[first]];
        for (; last < groups.count && groups[order[last]] == group; ++last)
          std::copy_n(c.in<T>(0) + order[last] / c.input(2).dim(1) * depth, depth,
                      rows + (last - first) * depth);
        const auto matrix = MatrixOf<T>::row_major(c.in<T>(1) + group * depth * width, w[1], w[2]);
        multiply_any(c, room, MatrixOf<T>::row_major(rows, last - first, depth),
                     matrix.transposed(is_transposed_), results);
        for (int64_t i = first; i < last; ++i)
          std::copy_n(results + (i - first) * width, width, c.out<T>(0) + order[i] * width);
      }
    });
  }

 private:
  bool is_transposed_;
};

void differentiate_grouped_product(const Backward& b) {
  const bool is_turned = b.flag("trans_b");
  const char* groups = b.reshape(converted(b, b.x(2), DType::int64), {b.list({-1, 1})});
  const char* dy = b.compute("Flatten", {b.dy()}, {{"axis", 2}});
  const char* by_choice = b.join({b("Shape", b.x(2)), b.sizes(b.x(), {1})});
  if (b.wants(0))
    b.give(0,
           b.sum(b.reshape(b.again({dy, nullptr, groups}, {{"trans_b", !is_turned}}), {by_choice}),
                 {1}));
  if (!b.wants(1)) return;
  // Each matrix takes all rows, as zeros where they have chosen another.
  const char* rows = b.compute(
      "Flatten", {b("Expand@2", b("ExpandDims", b.x(), b.list({1})), by_choice)}, {{"axis", 2}});
  const char* all = b("Range@2", b.list({0}), b.sizes(b.x(1), {0}), b.list({1}));
  const char* chosen = b.only(b("EQ@2", b("Reshape", all, b.list({-1, 1, 1})), groups), rows);
  b.give(1, is_turned ? b.product(dy, true, chosen, false) : b.product(chosen, true, dy, false));
}

}  // namespace

void add_general_matmul(Registry& r) {
  r.define("MatMul@2",
           "The products of the matrices in the last two axes, whose other axes broadcast.")
      .input("A", "A vector counts as one row.")
      .input("B", "The dtype of A. A vector counts as one column.")
      .output("Y", "A product for each pair of matrices, without the axis that a vector lacks.")
      .attribute("trans_a", 0, "Transpose the matrices of A.")
      .attribute("trans_b", 0, "Transpose those of B.")
      .expand(expand_general_product)
      .infer(infer_general_product)
      .gradient(backward<differentiate_general_product>);
  r.kernel<RowsTimesMatrix>("MatMul@2", {kFloat32});
  r.kernel<PlainProducts>("MatMul@2", {kFloat64 | kWideIntegers});

  r.define("GroupedMatMul@2",
           "Multiplies each row by the matrices that it chooses, as a mixture of experts does.")
      .input("X", "M x K.")
      .input("W", "G x K x N.")
      .input("groups", "M x S indices into W.")
      .output("Y", "M x S x N.")
      .attribute("trans_b", 0, "W is G x N x K.")
      .expand(widen_floats)
      .infer(GroupedMatMul::infer)
      .gradient(backward<differentiate_grouped_product>, inputs_at({0, 1}));
  r.kernel<GroupedMatMul>("GroupedMatMul@2", {kReals, kReals, kIndex});
}

}  // namespace opdock::cpu
