#include <cmath>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/rows.hpp"
#include "simd/normalization.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

class RmsNorm {
 public:
  explicit RmsNorm(const KernelSetup& setup)
      : axis_(setup.integer("axis")), epsilon_(setup.real("epsilon")) {}

  static void infer(const InferContext& c) {
    c.expect_shape(1, c.shape(0).slice(canonical_axis(c.integer("axis"), c.input(0).rank())));
    c.output_like(0, 0);
  }

  static void expand(const Expansion& e) {
    const Shape shape = e.input(0).shape();
    const int axis = canonical_axis(e.integer("axis"), shape.rank());
    const bool is_a_row = agree(e.input(1).shape(), shape.slice(axis)) && e.input(1).count() > 1;
    if (is_a_row && e.has_kernel()) return;
    const DType wide = wider_float(e.input(0).dtype());
    const char* x = converted(e, e.in(0), wide);
    const char* scale = converted(e, e.in(1), wide);
    const char* y = nullptr;
    if (is_a_row && (x != e.in(0) || scale != e.in(1))) {
      y = e.emit("RMSNorm@2", {x, scale}, 1, {}, true).front();
    } else {
      const char* mean = e.compute("ReduceMean@2",
                                   {e.compute("Sqr", {x}), e.list(axis_range(axis, shape.rank()))});
      const char* size =
          e.compute("Sqrt", {e.compute("Add", {mean, scalar(e, e.real("epsilon"), wide)})});
      y = e.compute("Mul", {e.compute("Div", {x, size}), scale});
    }
    e.output(0, converted(e, y, e.input(1).dtype()));
  }

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis_, c.input(0).shape());
    const auto deviations = row_loops().deviations;
    const ScalarLoop finish = normalization_loops().scaled_product;
    for_each_row(c, rows.count, rows.width, [&](int64_t row) {
      const float* x = c.in<float>(0) + row * rows.width;
      const double mean = deviations(x, 0, rows.width).squares / static_cast<double>(rows.width);
      map(finish, {static_cast<float>(1 / std::sqrt(mean + epsilon_))}, {x, c.in<float>(1)},
          {c.out<float>(0) + row * rows.width}, rows.width);
    });
  }

 private:
  int64_t axis_;
  float epsilon_;
};

// With n = x / size: dx = (g - n mean(g n)) / size, where g = dy scale.
void differentiate_rms_norm(const Backward& b) {
  const DType dtype = b.value(b.x()).dtype();
  const auto wide = [&](const char* blob) { return converted(b, blob, wider_float(dtype)); };
  const int rank = b.rank(b.x());
  const char* axes = b.list(axis_range(canonical_axis(b.integer("axis"), rank), rank));
  const char* x = wide(b.x());
  const char* size = b("Sqrt", b("Add", b("ReduceMean@2", b("Sqr", x), axes),
                                 scalar(b, b.real("epsilon"), wider_float(dtype))));
  const char* normal = b("Div", x, size);
  const char* g = b.sum_like(b("Mul", wide(b.dy()), wide(b.x(1))), x);
  const char* along = b("Mul", normal, b("ReduceMean@2", b("Mul", g, normal), axes));
  b.give(0, converted(b, b("Div", b("Sub", g, along), size), dtype));
  if (b.wants(1)) b.give(1, b.cast(b.sum_like(b("Mul", wide(b.dy()), normal), wide(b.x(1)))));
}

}  // namespace

void add_rms_norm(Registry& r) {
  r.define("RMSNorm@2", "Divides each row by the root of its mean square, and then scales it.")
      .input("X", "Any shape.")
      .input("scale", "It broadcasts to X.")
      .output("Y", "The shape of X, and the dtype of the scale.")
      .attribute("axis", -1, "Everything from this axis on is one row.")
      .attribute("epsilon", 1e-5, "Added to the mean square.")
      .may_run_in_place(0, 0)
      .expand(RmsNorm::expand)
      .infer(RmsNorm::infer)
      .gradient(backward<differentiate_rms_norm>);
  r.kernel<RmsNorm>("RMSNorm@2", {kFloat32});
}

}  // namespace opdock::cpu
