// The product with weights of 4 bits, which have a scale for each block of a column.
#include "compute/dtypes.hpp"
#include "fused/product_blocks.hpp"
#include "simd/integer_product.hpp"
#include "simd/product.hpp"

namespace opdock::cpu {
namespace {

// Of eight neighbours, the first four go to the bytes' low halves, and the others to the high ones.
uint32_t interleave_nibbles(uint32_t word) {
  const auto widened = [](uint32_t four) {
    four = (four | four << 8) & 0x00FF00FFU;
    return (four | four << 4) & 0x0F0F0F0FU;
  };
  return widened(word & 0xFFFFU) | widened(word >> 16) << 4;
}

// It follows from the number of scales.
template <class Context>
int64_t columns_of(const Context& c, int part) {
  return c.input(input_of(part, kScale)).count() /
         ceil_div(c.integer("K"), c.integer("block_size"));
}

class NibbleWeights {
 public:
  NibbleWeights(const KernelSetup& setup, int part)
      : has_zero_points(setup.has_input(input_of(part, kWeightZero))),
        blocks_(ceil_div(setup.integer("K"), kBlockDepth)),
        width_(product_loops().panel_width),
        block_words_(width_ * words_per_block(has_zero_points)) {
    std::vector<int32_t> sources{input_of(part, kWeights), input_of(part, kScale)};
    if (has_zero_points) sources.push_back(input_of(part, kWeightZero));
    for (const int32_t input : sources) {
      if (!setup.input(input).is_constant()) decline("its weights must be constants");
    }
    panels_ = setup.derived_from<uint32_t>(
        sources, concat("blocks of ", setup.integer("K"), " by ", setup.integer("block_size")),
        ceil_div(columns_of(setup, part), width_) * blocks_ * block_words_,
        [&](uint32_t* panels) { pack(setup, part, panels); });
  }

  const uint32_t* at(int64_t column, int64_t block = 0) const {
    return panels_ + (column / width_ * blocks_ + block) * block_words_;
  }

  bool has_zero_points;

 private:
  void pack(const KernelSetup& setup, int part, uint32_t* words) const {
    const int64_t columns = columns_of(setup, part);
    const int64_t pieces = setup.integer("block_size") / kBlockDepth;
    const int64_t groups = ceil_div(blocks_, pieces);
    const std::byte* codes = setup.input(input_of(part, kWeights)).bytes();
    const auto* scales = setup.input(input_of(part, kScale)).data<float>();
    const auto* zeros =
        has_zero_points ? setup.input(input_of(part, kWeightZero)).data<uint8_t>() : nullptr;
    for (int64_t column = 0; column < round_up(columns, width_); ++column) {
      const int64_t n = std::min(column, columns - 1);
      uint32_t* word = words + column / width_ * blocks_ * block_words_ + column % width_;
      const auto put = [&](auto value) { *word = std::bit_cast<uint32_t>(value), word += width_; };
      for (int64_t block = 0; block < blocks_; ++block) {
        const int64_t group = pieces == 1 ? block : block / pieces;
        put(scales[n * groups + group]);
        if (zeros != nullptr)
          put(static_cast<float>(zeros[n * ceil_div(groups, 2) + group / 2] >> group % 2 * 4 & 15));
        std::array<uint32_t, kBlockDepth / 8> eights{};
        std::memcpy(eights.data(), codes + (n * groups * pieces + block) * sizeof eights,
                    sizeof eights);
        for (const uint32_t eight : eights) put(interleave_nibbles(eight));
      }
    }
  }

  int64_t blocks_;
  int64_t width_;
  int64_t block_words_;
  const uint32_t* panels_;
};

class BlockProduct {
 public:
  explicit BlockProduct(const KernelSetup& setup)
      : program_(program_after_product(setup)),
        parts_(parts_of<NibbleWeights>(setup)),
        rounds_left_(setup.integer("accuracy_level") == 4),
        blocks_(ceil_div(setup.integer("K"), kBlockDepth)) {}

  static void infer(const InferContext& c, int part) {
    const int64_t block = c.integer("block_size");
    require(block > 0 && block % kBlockDepth == 0 && c.integer("K") > 0 &&
                c.has_input(input_of(part, kScale)),
            "its blocks are invalid");
    const int64_t n = columns_of(c, part);
    const int64_t blocks = ceil_div(c.integer("K"), block);
    c.expect_least_rank(kLeft, 1);
    const Shape x = c.shape(kLeft);
    c.expect_shape(kLeft, x.with(x.rank() - 1, c.integer("K")));
    c.expect_dtype(input_of(part, kWeights), DType::uint8);
    c.expect_count(input_of(part, kWeights), dim_product(n, dim_product(blocks, block / 2)),
                   "half a byte for each weight");
    c.expect_count(input_of(part, kScale), n * blocks, "one for each block");
    if (const int zeros = input_of(part, kWeightZero); c.has_input(zeros))
      c.expect_count(zeros, n * ceil_div(blocks, 2), "half a byte for each block");
    infer_weighted_product(c, part, x.with(x.rank() - 1, n));
  }

  void run(const RunContext& c) const { rounds_left_ ? run_in_integers(c) : run_in_floats(c); }

 private:
  static const float* bias_of(const RunContext& c, const ProductBlock& b) {
    return b.from_column(c.in<float>(input_of(b.part, kProductBias)));
  }

  void run_in_integers(const RunContext& c) const {
    const int64_t depth = c.input(kLeft).dim(-1);
    const int64_t rows = c.input(kLeft).count() / depth;
    auto* left = c.scratch<LeftBlock>(rows * blocks_);
    for_each_row(c, rows, depth, [&](int64_t row) {
      loops_.round_left(c.in<float>(kLeft) + row * depth, depth, left + row * blocks_);
    });
    ProductBlocks(c, depth / 3).run(program_, [&](const ProductBlock& b) {
      const NibbleWeights& weights = parts_[b.part];
      loops_.multiply_blocks({b.rows, b.columns, blocks_, left + b.row * blocks_,
                              weights.at(b.column), weights.has_zero_points, bias_of(c, b), b.c,
                              b.stride});
    });
  }

  void run_in_floats(const RunContext& c) const {
    constexpr int64_t kBlocksAtOnce = 12;
    const ProductLoops& floats = product_loops();
    const int64_t depth = c.input(kLeft).dim(-1);
    const int64_t room = kBlocksAtOnce * kBlockDepth * floats.panel_width;
    auto* memory = c.scratch<float>(room * c.thread_count());
    ProductBlocks(c, depth).run(program_, [&](const ProductBlock& b) {
      const NibbleWeights& weights = parts_[b.part];
      const float* bias = bias_of(c, b);
      float* panel = memory + b.worker * room;
      for (int64_t column = 0; column < b.columns; column += floats.panel_width) {
        const int64_t columns = std::min(floats.panel_width, b.columns - column);
        for (int64_t block = 0; block < blocks_; block += kBlocksAtOnce) {
          const int64_t blocks = std::min(kBlocksAtOnce, blocks_ - block);
          loops_.unpack_blocks(weights.at(b.column + column, block), blocks,
                               weights.has_zero_points, ceil_div(columns, floats.lanes), panel);
          floats.multiply({.rows = b.rows,
                           .columns = columns,
                           .depth = std::min(blocks * kBlockDepth, depth - block * kBlockDepth),
                           .a = c.in<float>(kLeft) + b.row * depth + block * kBlockDepth,
                           .a_stride = depth,
                           .panels = panel,
                           .c = b.c + column,
                           .c_stride = b.stride,
                           .accumulate = block > 0,
                           .bias = bias == nullptr ? nullptr : bias + column});
        }
      }
    });
  }

  Program program_;
  std::vector<NibbleWeights> parts_;
  const IntegerProductLoops& loops_ = integer_product_loops();
  bool rounds_left_;
  int64_t blocks_;
};

}  // namespace

void add_block_product(Registry& r) {
  define_weighted_product(
      r, kBlockProduct, "MatMulNBits with constant weights of 4 bits, and the operators after it.")
      .required("K", AttributeType::integer, "As for MatMulNBits.")
      .required("block_size", AttributeType::integer, "A multiple of 32.")
      .attribute("accuracy_level", 0, "4 rounds X to int8, block by block.")
      .infer(infer_parts<BlockProduct::infer>);
  r.kernel<BlockProduct>(kBlockProduct, {kFloat32, DType::uint8, kFloat32, kFloat32, DType::uint8,
                                         kFloat32, kFloat32 | kBytes});
}

}  // namespace opdock::cpu
