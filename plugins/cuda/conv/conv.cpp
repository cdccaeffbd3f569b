#include "conv/conv.hpp"

#include "compute/bias.hpp"
#include "compute/gemm.hpp"
#include "conv/columns.hpp"

namespace opdock::cuda {
namespace {

// The batch is taken in parts whose columns stay in a large GPU's cache, and whose filter gradients
// one thread can add up.
constexpr int64_t kMostScratchElements = int64_t{1} << 23;
constexpr int64_t kMostImages = 128;

// The matrices of a convolution, with images along the first batch axis and groups along the other.
struct Products : ConvShape {
  int64_t columns_size() const { return dim_product(groups * depth(), pixels()); }
  int64_t filters_size() const { return groups * filters * depth(); }
  // Then images are their own columns.
  bool is_pointwise() const {
    return std::ranges::all_of(window.axes, [](const WindowAxis& a) {
      return a.kernel == 1 && a.stride == 1 && a.head == 0 && a.steps == a.size;
    });
  }
  int64_t images_at_once(int64_t scratch_per_image) const {
    if (scratch_per_image == 0) return batch;
    return std::clamp<int64_t>(kMostScratchElements / scratch_per_image, 1,
                               std::min(batch, kMostImages));
  }
  Products part(int64_t first, int64_t most) const {
    Products some = *this;
    some.batch = std::min(most, batch - first);
    return some;
  }

  // A row for each pixel, and `width` columns in each group.
  Matrices by_pixel(const void* data, DType dtype, int64_t width) const {
    const int64_t image = groups * width * pixels();
    if (order == Order::nhwc)
      return {data, dtype, {pixels(), width}, groups * width, {image, width}};
    return {data, dtype, {pixels(), width, true}, pixels(), {image, width * pixels()}};
  }
  Matrices by_pixel(const Tensor& tensor, int64_t width, int64_t first) const {
    return by_pixel(address_of(tensor), tensor.dtype(), width)
        .moved(first * groups * width * pixels());
  }
  Matrices by_filter(const void* data, DType dtype, int64_t image_step = 0) const {
    return {data, dtype, {filters, depth()}, depth(), {image_step, filters * depth()}};
  }
};

// The columns of X, for `step` images at a time.
class Columns {
 public:
  Columns(const RunContext& c, const Tensor& x, const Products& all, int64_t step)
      : c_(c),
        x_(x),
        memory_(all.is_pointwise()
                    ? nullptr
                    : scratch<std::byte>(
                          c, dim_product(all.columns_size(), step * size_of(x_.dtype())))) {}

  Matrices of(const Products& part, int64_t first) const {
    if (memory_ == nullptr) return part.by_pixel(x_, part.depth(), first);
    unfold(c_, part, x_, first, memory_);
    return part.by_pixel(memory_, x_.dtype(), part.depth());
  }

 private:
  const RunContext& c_;
  Tensor x_;
  void* memory_;
};

MutableTensor writable(const Tensor& output) { return MutableTensor(output.abi()); }

void convolve(const RunContext& c, opd_precision precision, const Products& all,
              const ConvPass& pass) {
  const int64_t step = all.images_at_once(all.is_pointwise() ? 0 : all.columns_size());
  const Columns columns(c, pass.x, all, step);
  const Matrices w = all.by_filter(address_of(pass.w), pass.w.dtype());
  for (int64_t first = 0; first < all.batch; first += step) {
    const Products part = all.part(first, step);
    gemm(c, precision,
         {columns.of(part, first),
          w.transposed(),
          all.by_pixel(pass.y, all.filters, first),
          {part.batch, all.groups}});
  }
}

// Each image of a part adds to a sum of its own, which also spreads the work over the GPU.
void find_filter_gradient(const RunContext& c, opd_precision precision, const Products& all,
                          const ConvPass& pass) {
  const int64_t step = all.images_at_once(all.columns_size() + all.filters_size());
  const Columns columns(c, pass.x, all, step);
  auto* sums = scratch<float>(c, step * all.filters_size());
  for (int64_t first = 0; first < all.batch; first += step) {
    const Products part = all.part(first, step);
    gemm(c, precision,
         {all.by_pixel(pass.y, all.filters, first).transposed(),
          columns.of(part, first),
          all.by_filter(sums, DType::float32, all.filters_size()),
          {part.batch, all.groups},
          first > 0});
  }
  sum_slices(c, sums, step, writable(pass.w));
}

void find_input_gradient(const RunContext& c, opd_precision precision, const Products& all,
                         const ConvPass& pass) {
  const int64_t size = all.is_pointwise() ? 0 : all.columns_size();
  const int64_t step = all.images_at_once(size);
  auto* columns = scratch<float>(c, step * size);
  const Matrices w = all.by_filter(address_of(pass.w), pass.w.dtype());
  for (int64_t first = 0; first < all.batch; first += step) {
    const Products part = all.part(first, step);
    const Matrices target = columns == nullptr ? all.by_pixel(pass.x, all.depth(), first)
                                               : all.by_pixel(columns, DType::float32, all.depth());
    gemm(c, precision,
         {all.by_pixel(pass.y, all.filters, first), w, target, {part.batch, all.groups}});
    if (columns != nullptr) fold(c, part, columns, writable(pass.x), first);
  }
}

std::variant<ConvSettings, TransposeSettings> settings_of(const KernelSetup& setup) {
  if (setup.type().starts_with("ConvTranspose")) return TransposeSettings(setup);
  return ConvSettings(setup, setup.input(0).rank());
}

void infer_fused_conv(const InferContext& c) {
  const ConvShape shape = ConvSettings(c, c.input(0).rank()).shape_for(c.shape(0), c.shape(1));
  const ImageShape y{shape.batch, c.shape(1)[0], shape.window.output_extent()};
  if (c.has_input(2)) c.expect_count(2, y.channels, "one for each filter");
  if (c.has_input(3)) c.expect_shape(3, y.in(shape.order));
  c.output(0, c.dtype(0), y.in(shape.order));
}

}  // namespace

ConvKernel::ConvKernel(const KernelSetup& setup)
    : settings_(settings_of(setup)),
      activation_(activation_of(setup)),
      precision_(setup.precision()) {
  if (setup.type().ends_with("Gradient")) gradient_outputs_.emplace(setup);
}

void ConvKernel::run(const RunContext& c) {
  const ConvShape shape = shape_of(c);
  for (const ConvPass& pass : passes(c)) {
    const MutableTensor result = writable(pass.result());
    if (pass.is_empty()) clear_bytes(c, address_of(result), result.byte_size());
    if (pass.is_empty() || !compute(c, shape, pass))
      apply_epilogue(c, ChannelLayout::of(result.shape(), shape.order), pass.epilogue, result);
  }
  if (gradient_outputs_ && gradient_outputs_->has_bias && c.wants(1))
    sum_bias_gradient(c, ChannelLayout::of(c.input(2).shape(), shape.order), c.input(2),
                      c.output(1));
}

bool ConvKernel::compute(const RunContext& c, const ConvShape& shape, const ConvPass& pass) {
  // In the order of ConvDirection.
  constexpr std::array kPasses{convolve, find_filter_gradient, find_input_gradient};
  kPasses[static_cast<size_t>(pass.direction)](c, precision_, {shape}, pass);
  return false;
}

void add_conv(Registry& r) {
  r.define(kFusedConv, "activation(Conv(X, W, b) + residual). A rewrite makes it.")
      .input("X", "As for Conv.")
      .input("W", "As for Conv.")
      .input("b", "As for Conv.", kSkippable)
      .input("residual", "The shape of Y.", kSkippable)
      .output("Y", "As for Conv.")
      .with(ConvSettings::declare)
      .with(declare_activation)
      .infer(infer_fused_conv)
      .forbid_gradient();
  add_conv_kernels<ConvKernel>(r, kNative);
}

}  // namespace opdock::cuda
