#include <numeric>
#include <optional>

#include "compute/copies.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rearrange.hpp"

namespace opdock::cpu {
namespace {

void declare_slice(Definition& definition) {
  definition.optional("starts", AttributeType::integers, "The first index on each axis.")
      .optional("ends", AttributeType::integers,
                "One past the last; -1 is the end, and -2 drops one.");
}

// Empty if the bounds are inputs whose contents are not known yet.
std::optional<SliceBox> infer_box(const InferContext& c, int inputs_without_bounds) {
  if (c.input_count() == inputs_without_bounds) {
    require(c.has("starts") && c.has("ends"),
            "give 'starts' and 'ends', as attributes or as inputs");
    return SliceBox(c.shape(0), Shape(c.integers("starts")), Shape(c.integers("ends")));
  }
  require(c.input_count() == inputs_without_bounds + 2,
          "'starts' and 'ends' must be inputs both, or neither");
  c.expect_integers(1);
  c.expect_integers(2);
  if (!c.input(1).has_contents() || !c.input(2).has_contents()) return std::nullopt;
  return SliceBox(c.shape(0), integers_in(c.input(1)), integers_in(c.input(2)));
}

template <bool IsGradient>
class Slice {
 public:
  explicit Slice(const KernelSetup& setup)
      : starts_(setup.integers("starts")), ends_(setup.integers("ends")) {}

  void run(const RunContext& c) const {
    const bool has_bounds = c.input_count() > 2;
    const SliceBox box(c.input(0).shape(), has_bounds ? integers_in(c.input(1)) : starts_,
                       has_bounds ? integers_in(c.input(2)) : ends_);
    const std::byte* source = c.input(IsGradient ? c.input_count() - 1 : 0).bytes();
    std::byte* target = c.output(0).bytes();
    if (IsGradient) zero(c, c.output(0));
    if (box.sizes.count() == 0) return;
    const int64_t size = size_of(c.input(0).dtype());
    const Shape in_whole = strides_of(box.whole);
    const Shape in_part = strides_of(box.sizes);
    const int64_t start =
        size * std::inner_product(in_whole.begin(), in_whole.end(), box.starts.begin(), int64_t{0});
    IsGradient ? copy_strided(c, box.sizes, size, {source, in_part}, {target + start, in_whole})
               : copy_strided(c, box.sizes, size, {source + start, in_whole}, {target, in_part});
  }

 private:
  Shape starts_;
  Shape ends_;
};

}  // namespace

void add_slice(Registry& r) {
  r.define("Slice", "A range of each axis.")
      .input("X", "Any shape and dtype.")
      .input("starts", "In place of the attribute.", kOptional | kReadByInference)
      .input("ends", "Likewise.", kOptional | kReadByInference)
      .output("Y", "The elements in those ranges.")
      .with(declare_slice)
      .infer([](const InferContext& c) {
        const std::optional<SliceBox> box = infer_box(c, 1);
        c.output(0, c.dtype(0), box ? box->sizes : Shape::filled(c.input(0).rank(), kUnknown));
      })
      .gradient([](const GradientContext& g) {
        Names inputs = g.inputs();
        inputs.push_back(g.output_gradient(0));
        g.emit("SliceGradient", inputs, {g.input_gradient(0)});
      });
  r.kernel<Slice<false>>("Slice", {kAnyDType});

  r.define("SliceGradient", "The gradient of Slice.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .input("starts", "As for the forward operator.", kOptional | kReadByInference)
      .input("ends", "As for the forward operator.", kOptional | kReadByInference)
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(declare_slice)
      .infer([](const InferContext& c) {
        if (const std::optional<SliceBox> box = infer_box(c, 2)) {
          c.expect_shape(c.input_count() - 1, box->sizes);
        }
        c.expect_dtype(c.input_count() - 1, c.dtype(0));
        c.output_like(0, 0);
      });
  r.kernel<Slice<true>>("SliceGradient", {kAnyDType});
}

}  // namespace opdock::cpu
