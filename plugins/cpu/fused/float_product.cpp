// The product with float weights. They are packed in 16 bits if that loses nothing, as for a model
// that was trained so, or if the caller allows rounding.
#include "compute/conversion.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "fused/product_blocks.hpp"
#include "inference/panels.hpp"
#include "simd/narrowing.hpp"

namespace opdock::cpu {
namespace {

bool rounds_left(const KernelSetup& setup) {
  return setup.allows_bfloat16() && product_loops().has_rounded;
}

class FloatWeights {
 public:
  FloatWeights(const KernelSetup& setup, int part) {
    const int input = input_of(part, kWeights);
    const Tensor w = setup.input(input);
    if (!w.is_constant()) decline("its weights must be constants");
    const bool is_transposed = setup.flag("trans_b");
    const int64_t depth = w.dim(is_transposed ? 1 : 0);
    format_ = choose_format(setup, input, depth);
    depth_ = format_ == PanelFormat::float32 ? depth : ceil_div(depth, 2);
    size_ = packed_size(depth_, w.dim(is_transposed ? 0 : 1));
    panels_ = setup.derived<float>(
        input, concat("panels in format ", static_cast<int>(format_), is_transposed ? "T" : ""),
        size_ + 1, [&](float* panels) { pack_weights(w, is_transposed, panels); });
  }

  bool is_worth_widening(int64_t rows) const {
    constexpr int64_t kLeastRows = 48;
    return left_words(format_) == 2 && rows >= kLeastRows && !narrowing_loops().widens_freely;
  }

  // `rooms` has one for each worker, if that is worth it for any block.
  void multiply(const ProductBlock& b, const float* left, const float* bias, float* rooms) const {
    const int64_t stride = depth_ * left_words(format_);
    multiply_streaming({.rows = b.rows,
                        .columns = b.columns,
                        .depth = depth_,
                        .a = left + b.row * stride,
                        .a_stride = stride,
                        .panels = panels_ + b.column * depth_,
                        .c = b.c,
                        .c_stride = b.stride,
                        .bias = b.from_column(bias),
                        .format = format_},
                       panels_ + size_,
                       is_worth_widening(b.rows) ? rooms + b.worker * kMostBlockFloats : nullptr);
  }

 private:
  static PanelFormat choose_format(const KernelSetup& setup, int input, int64_t depth) {
    // Fewer weights stay in the cache anyway.
    constexpr int64_t kLeastNarrowed = 16384;
    const Tensor w = setup.input(input);
    if (rounds_left(setup)) return PanelFormat::rounded;
    if (depth % 2 != 0 || w.count() < kLeastNarrowed) return PanelFormat::float32;
    if (setup.allows_bfloat16() || w.dtype() == DType::bfloat16) return PanelFormat::bfloat16;
    const bool has_float16 = product_loops().has_float16;
    if (w.dtype() == DType::float16)
      return has_float16 ? PanelFormat::float16 : PanelFormat::float32;
    return *setup.derived<PanelFormat>(input, "format", 1, [&](PanelFormat* format) {
      const auto fits = [&](PanelFormat narrow) {
        return narrowing_loops().fit(narrow, w.data<float>(), w.count());
      };
      *format = has_float16 && fits(PanelFormat::float16) ? PanelFormat::float16
                : fits(PanelFormat::bfloat16)             ? PanelFormat::bfloat16
                                                          : PanelFormat::float32;
    });
  }

  // In strips of columns, so that no more than one is ever held in another format.
  void pack_weights(const Tensor& w, bool is_transposed, float* panels) const {
    const int64_t depth = w.dim(is_transposed ? 1 : 0);
    const int64_t columns = w.dim(is_transposed ? 0 : 1);
    const int64_t strip = is_transposed ? product_loops().panel_width : 64;
    const bool is_short = w.dtype() != DType::float32;
    std::vector<float> widened(is_short ? depth * strip : 0);
    std::vector<float> packed(format_ == PanelFormat::float32 ? 0 : depth * strip);
    const CastLoop widen = cast_loop(w.dtype(), DType::float32);
    for (int64_t first = 0; first < columns; first += strip) {
      const int64_t count = std::min(strip, columns - first);
      Matrix b{widened.data(), is_transposed ? count : depth, is_transposed ? depth : count,
               w.dim(1)};
      const int64_t start = is_transposed ? first * depth : first;
      for (int64_t row = 0; is_short && row < b.rows; ++row)
        widen(w.bytes() + (start + row * b.stride) * 2, &widened[row * b.columns], b.columns);
      is_short ? void(b.stride = b.columns) : void(b.data = w.data<float>() + start);
      float* target = panels + first * depth_;
      pack(b.transposed(is_transposed), packed.empty() ? target : packed.data());
      if (!packed.empty()) narrow_panels(format_, packed.data(), depth, count, target);
    }
  }

  PanelFormat format_;
  int64_t depth_;  // in words
  int64_t size_;
  const float* panels_;
};

class FloatProduct {
 public:
  explicit FloatProduct(const KernelSetup& setup)
      : program_(program_after_product(setup)),
        parts_(parts_of<FloatWeights>(setup)),
        rounds_left_(rounds_left(setup)) {}

  static void infer(const InferContext& c, int part) {
    require(is_floating(c.dtype(input_of(part, kWeights))), "its weights should be floats");
    infer_weighted_product(c, part, shape_by_matrix(c, part));
  }

  void run(const RunContext& c) const {
    const int64_t depth = c.input(kLeft).dim(-1);
    const float* left = rounds_left_ && depth > 0 ? rounded_left(c, depth) : c.in<float>(kLeft);
    const bool widens = std::ranges::any_of(parts_, [&](const FloatWeights& part) {
      return part.is_worth_widening(c.input(kLeft).count() / std::max<int64_t>(depth, 1));
    });
    float* rooms = widens ? c.scratch<float>(kMostBlockFloats * c.thread_count()) : nullptr;
    ProductBlocks(c, depth).run(program_, [&](const ProductBlock& b) {
      parts_[b.part].multiply(b, left, c.in<float>(input_of(b.part, kProductBias)), rooms);
    });
  }

 private:
  static const float* rounded_left(const RunContext& c, int64_t depth) {
    const int64_t rows = c.input(kLeft).count() / depth;
    const int64_t words = ceil_div(depth, 2);
    auto* left = c.scratch<float>(rows * words);
    const auto round_row = narrowing_loops().round_row;
    for_each_row(c, rows, depth / 4, [&](int64_t row) {
      round_row(c.in<float>(kLeft) + row * depth, depth, left + row * words);
    });
    return left;
  }

  Program program_;
  std::vector<FloatWeights> parts_;
  bool rounds_left_;
};

}  // namespace

void add_float_product(Registry& r) {
  define_weighted_product(
      r, kFloatProduct,
      "MatMul with a constant matrix, and the operators after it. A rewrite makes it.")
      .attribute("trans_b", 0, "W is transposed.")
      .infer(infer_parts<FloatProduct::infer>);
  const DTypes weights = kFloat32 | kFloat16 | DType::bfloat16;
  r.kernel<FloatProduct>(
      kFloatProduct, {kFloat32, weights, kFloat32, kFloat32, kFloat32, kFloat32, weights | kBytes});
}

}  // namespace opdock::cpu
