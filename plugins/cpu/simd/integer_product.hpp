// The tiles of products with quantized weights. Their panels are as wide as Product's, and always
// whole. A word of a panel has four weights that follow each other in one column: a quad.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opdock::cpu {

// C = (A - a_zero_point) (B - zero_points), exactly. A row of A is made of segments, which lie at
// row_offsets[r] + segment_offsets[s] bytes. The lists for the columns fill whole panels, and one
// more row of words must follow the last panel.
struct ByteProduct {
  int64_t rows;
  int64_t columns;
  const std::byte* a;
  const int64_t* row_offsets;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t quads;  // in a segment
  int32_t a_zero_point;
  const int32_t* panels;
  const int32_t* column_sums;
  const int32_t* zero_points;  // null for zeros
  const float* scales;         // C is multiplied by them. Without them, it holds int32
  const float* bias;           // may be null
  float* c;
  int64_t c_stride;
  int32_t* scratch;   // of scratch_words, on a cache line
  bool repeats_rows;  // A is as in the last call with this scratch memory
};

inline constexpr int64_t kBlockDepth = 32;

struct LeftBlock {
  std::array<int8_t, kBlockDepth> values;
  float scale;
  int32_t offset;  // -8 times the sum of the values
};

// For each block, a panel of 4-bit weights has a row of scales, maybe one of zero points as floats,
// and four rows of words. A word has one quad in the low halves of its bytes, and the next above.
constexpr int64_t words_per_block(bool has_zero_points) { return has_zero_points ? 6 : 5; }

struct NibbleProduct {
  int64_t rows;
  int64_t columns;
  int64_t blocks;
  const LeftBlock* a;
  const uint32_t* panels;
  bool has_zero_points;  // or else they are 8
  const float* bias;     // may be null
  float* c;
  int64_t c_stride;
};

struct IntegerProductLoops {
  bool is_left_signed;        // or else A is uint8
  std::array<int, 4> places;  // of a quad's weights, among the bytes of its word
  // From int8 to uint8 or back, which moves the numbers by 128.
  void (*flip_signs)(const std::byte* source, std::byte* target, int64_t count);
  int64_t (*scratch_words)(int64_t rows, int64_t quads);
  void (*multiply_bytes)(const ByteProduct& product);
  // Column i meets only element i of each segment, whose quad has one weight.
  void (*multiply_channels)(const ByteProduct& product);
  void (*round_left)(const float* x, int64_t count, LeftBlock* blocks);
  void (*multiply_blocks)(const NibbleProduct& product);
  // To a panel of Product that is `vectors` wide.
  void (*unpack_blocks)(const uint32_t* panel, int64_t blocks, bool has_zero_points,
                        int64_t vectors, float* target);
};

const IntegerProductLoops& integer_product_loops();

}  // namespace opdock::cpu
