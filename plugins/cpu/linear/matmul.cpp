#include "linear/matrices.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void declare_transposes(Definition& definition) {
  definition.attribute("trans_a", 0, "Transpose A.").attribute("trans_b", 0, "Transpose B.");
}

void expect_inner_sizes(const InferContext& c, const MatrixShape& a, const MatrixShape& b) {
  require(agree(a.columns, b.rows), "the inner dimensions of '", c.input_name(0), "' ", c.shape(0),
          " and '", c.input_name(1), "' ", c.shape(1), " differ: ", a.columns, " and ", b.rows);
}

using Factor = MatMulFactor;

Matrix factor_in(const Tensor& tensor, const Factor& factor) {
  return matrix_in(tensor, factor.of(tensor.shape()));
}

class MatMul {
 public:
  explicit MatMul(const KernelSetup& setup) : a_(Factor::a(setup)), b_(Factor::b(setup)) {
    if (setup.input(1).is_constant())
      packed_ = pack_constant(setup, 1, factor_in(setup.input(1), b_));
  }

  static void infer(const InferContext& c) {
    const MatrixShape a = Factor::a(c).of(c.shape(0));
    const MatrixShape b = Factor::b(c).of(c.shape(1));
    expect_inner_sizes(c, a, b);
    const Shape product{a.rows, b.columns};
    if (c.input_count() == 3) c.expect_count(2, product.count(), "as many as the product");
    c.output(0, c.dtype(0), c.input_count() == 3 ? c.shape(2) : product);
  }

  static void gradient(const GradientContext& g) {
    const auto emit = [&](int input, const char* left, Factor l, const char* right, Factor r) {
      g.emit("MatMul", {left, right, g.input(input)}, {g.input_gradient(input)},
             {{"axis_a", l.axis},
              {"trans_a", l.is_transposed},
              {"axis_b", r.axis},
              {"trans_b", r.is_transposed}});
    };
    const Factor a = Factor::a(g);
    const Factor b = Factor::b(g);
    const Factor y{1, false};
    const char* dy = g.output_gradient(0);
    a.is_transposed ? emit(0, g.input(1), b, dy, y.flipped())
                    : emit(0, dy, y, g.input(1), b.flipped());
    b.is_transposed ? emit(1, dy, y.flipped(), g.input(0), a)
                    : emit(1, g.input(0), a.flipped(), dy, y);
  }

  void run(const RunContext& c) const {
    gemm(c, {.a = factor_in(c.input(0), a_),
             .b = factor_in(c.input(1), b_),
             .c = c.out<float>(0),
             .packed_b = packed_});
  }

 private:
  Factor a_;
  Factor b_;
  const float* packed_ = nullptr;
};

class BatchMatMul : BatchMatMulSettings {
 public:
  explicit BatchMatMul(const KernelSetup& setup)
      : BatchMatMulSettings(setup), may_round_(setup.allows_bfloat16()) {}

  static void infer(const InferContext& c) {
    c.expect_least_rank(0, 2);
    c.expect_least_rank(1, 2);
    const MatrixShape a = BatchMatMulSettings(c).a(c.shape(0));
    const MatrixShape b = BatchMatMulSettings(c).b(c.shape(1));
    expect_inner_sizes(c, a, b);
    require(c.flag("broadcast") || agree(batch_of(c.shape(0)), batch_of(c.shape(1))),
            "the batch axes of ", c.shape(0), " and ", c.shape(1),
            " differ, and broadcast is not set");
    Shape y = pairs(c.shape(0), c.shape(1)).result;
    c.output(0, c.dtype(0), y.append(a.rows).append(b.columns));
  }

  static void gradient(const GradientContext& g) {
    const auto emit = [&](int input, const char* left, bool trans_left, const char* right,
                          bool trans_right) {
      const char* product = g.flag("broadcast") ? g.temporary() : g.input_gradient(input);
      g.emit("BatchMatMul", {left, right}, {product},
             {{"trans_a", trans_left}, {"trans_b", trans_right}});
      if (g.flag("broadcast")) {
        g.emit_plain("SumReduceLike", {product, g.input(input)}, {g.input_gradient(input)});
      }
    };
    const bool trans_a = g.flag("trans_a");
    const bool trans_b = g.flag("trans_b");
    const char* dy = g.output_gradient(0);
    trans_a ? emit(0, g.input(1), trans_b, dy, true) : emit(0, dy, false, g.input(1), !trans_b);
    trans_b ? emit(1, dy, true, g.input(0), trans_a) : emit(1, g.input(0), !trans_a, dy, false);
  }

  void run(const RunContext& c) const {
    const Tensor left = c.input(0);
    const Tensor right = c.input(1);
    const Broadcast shapes = pairs(left.shape(), right.shape());
    Batch batch{
        BroadcastLoops(shapes),
        {matrix_in(left, a(left.shape())), matrix_in(right, b(right.shape())), c.out<float>(0)}};
    batch.first.may_round = may_round_;
    gemm(c, GemmBatch{shapes.result.count(), Batch::locate, &batch});
  }

 private:
  bool may_round_;

  struct Batch {
    BroadcastLoops loops;
    Gemm first;

    static Gemm locate(const void* user, int64_t index) {
      const auto& batch = *static_cast<const Batch*>(user);
      const auto position = [&](const Shape& strides) {
        const int last = batch.loops.innermost();
        if (last == 0) return index * strides[0];
        return batch.loops.offset(index / batch.loops.sizes[last], strides) +
               index % batch.loops.sizes[last] * strides[last];
      };
      Gemm g = batch.first;
      g.a.data += position(batch.loops.a_strides) * g.a.rows * g.a.columns;
      g.b.data += position(batch.loops.b_strides) * g.b.rows * g.b.columns;
      g.c += index * g.a.rows * g.b.columns;
      return g;
    }
  };
};

}  // namespace

void add_matmul(Registry& r) {
  r.define("MatMul", "The product of two matrices.")
      .input("A", "M x K.")
      .input("B", "K x N.")
      .input("like", "The result takes this shape.", kOptional | kShapeOnly)
      .output("Y", "M x N.")
      .with(declare_transposes)
      .attribute("axis_a", 1, "Everything from this axis on is one row of A.")
      .attribute("axis_b", 1, "The same for B.")
      .infer(MatMul::infer)
      .gradient(MatMul::gradient);
  r.kernel<MatMul>("MatMul", {kFloat32});

  r.define("BatchMatMul", "The products of the matrices in the last two axes.")
      .input("A", "Of rank 2 or more.")
      .input("B", "Likewise.")
      .output("Y", "A product for each pair of matrices.")
      .with(declare_transposes)
      .attribute("broadcast", 0, "Broadcast the leading axes as NumPy does.")
      .infer(BatchMatMul::infer)
      .gradient(BatchMatMul::gradient);
  r.kernel<BatchMatMul>("BatchMatMul", {kFloat32});
}

}  // namespace opdock::cpu
