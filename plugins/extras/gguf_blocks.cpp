// Weights in the block formats of GGUF files, as ONNX's DequantizePacked defines them. A block
// holds a fixed number of elements, as short codes with the scales that they share.
#include <array>
#include <bit>

#include "opdock/half.hpp"
#include "opdock/plugin.hpp"

namespace opdock::extras {
namespace {

// Reads the fields of one block. Each `at` is an offset in bytes.
struct Block {
  const uint8_t* bytes;

  int byte(int at) const { return bytes[at]; }
  float signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }
  uint32_t word(int at) const { return bytes[at] | uint32_t{bytes[at + 1]} << 8U; }
  float half(int at) const {
    return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(word(at))));
  }
  float single(int at) const { return std::bit_cast<float>(word(at) | word(at + 2) << 16U); }

  // Element i of a list of short codes. They fill the lowest bits of `run` bytes, then the next
  // bits of the same bytes, and so on until those are full and the next run starts.
  int code(int at, int bits, int run, int i) const {
    const int per_byte = 8 / bits;
    const int layer = i / run;
    return byte(at + layer / per_byte * run + i % run) >> layer % per_byte * bits &
           ((1 << bits) - 1);
  }
};

float real(int number) { return static_cast<float>(number); }

// Each function with a format's name gives element i of a block.

int five_bits(Block b, int at, int i) {
  return b.code(at + 4, 4, 16, i) | b.code(at, 1, 1, i) << 4;
}

float q1_0(Block b, int i) { return b.code(2, 1, 1, i) != 0 ? b.half(0) : -b.half(0); }
float q2_0(Block b, int i) { return b.half(0) * real(b.code(2, 2, 1, i) - 1); }
float q4_0(Block b, int i) { return b.half(0) * real(b.code(2, 4, 16, i) - 8); }
float q4_1(Block b, int i) { return b.half(0) * real(b.code(4, 4, 16, i)) + b.half(2); }
float q5_0(Block b, int i) { return b.half(0) * real(five_bits(b, 2, i) - 16); }
float q5_1(Block b, int i) { return b.half(0) * real(five_bits(b, 4, i)) + b.half(2); }
float q8_0(Block b, int i) { return b.half(0) * b.signed_byte(2 + i); }
float q8_1(Block b, int i) { return b.half(0) * b.signed_byte(4 + i); }

// In the K formats, each 16 or 32 elements have a short scale of their own, which the block's
// scale multiplies. Some have an offset of the same kind.

float q2_k(Block b, int i) {
  const int own = b.byte(i / 16);
  return b.half(80) * real(own & 15) * real(b.code(16, 2, 32, i)) - b.half(82) * real(own >> 4);
}

float q3_k(Block b, int i) {
  const int scale = b.code(96, 4, 8, i / 16) | b.code(104, 2, 4, i / 16) << 4;
  const int code = b.code(32, 2, 32, i) | b.code(0, 1, 32, i) << 2;
  return b.half(108) * real(scale - 32) * real(code - 4);
}

// Eight scales and eight offsets of 6 bits share 12 bytes. The last four of each kind keep their
// high bits in the bytes of the first four.
float with_scale_and_offset(Block b, int i, int code) {
  const int part = i / 32;
  const auto six_bits = [&](int at, int shift) {
    if (part < 4) return b.byte(at + part) & 63;
    return (b.byte(8 + part) >> shift & 15) | b.byte(at + part - 4) >> 6 << 4;
  };
  return b.half(0) * real(six_bits(4, 0)) * real(code) - b.half(2) * real(six_bits(8, 4));
}

float q4_k(Block b, int i) { return with_scale_and_offset(b, i, b.code(16, 4, 32, i)); }

float q5_k(Block b, int i) {
  return with_scale_and_offset(b, i, b.code(48, 4, 32, i) | b.code(16, 1, 32, i) << 4);
}

float q6_k(Block b, int i) {
  const int code = b.code(0, 4, 64, i) | b.code(128, 2, 32, i) << 4;
  return b.half(208) * b.signed_byte(192 + i / 16) * real(code - 32);
}

float q8_k(Block b, int i) { return b.single(0) * b.signed_byte(4 + i); }

constexpr float kUnevenLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};

float iq4_nl(Block b, int i) { return b.half(0) * kUnevenLevels[b.code(2, 4, 16, i)]; }

float iq4_xs(Block b, int i) {
  const int scale = b.code(4, 4, 1, i / 32) | b.code(2, 2, 1, i / 32) << 4;
  return b.half(0) * real(scale - 32) * kUnevenLevels[b.code(8, 4, 16, i)];
}

// A byte is a fraction of 256, and its first digits in base 3 are codes. The runs have 32, 16 and
// 4 bytes.
float tq1_0(Block b, int i) {
  constexpr int kPowersOfThree[] = {1, 3, 9, 27, 81};
  const auto digit = [&](int at, int run, int index) {
    return b.byte(at + index % run) * kPowersOfThree[index / run] % 256 * 3 / 256;
  };
  const int code = i < 160   ? digit(0, 32, i)
                   : i < 240 ? digit(32, 16, i - 160)
                             : digit(48, 4, i - 240);
  return b.half(52) * real(code - 1);
}

float tq2_0(Block b, int i) { return b.half(64) * real(b.code(0, 2, 32, i) - 1); }

// Twice the values of float4e2m1. The scales are halved instead, so that the largest is finite.
constexpr float kDoubledFloat4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// The scale is 2^(byte - 127), whose half is subnormal for the first two bytes.
float mxfp4(Block b, int i) {
  const int bits = b.byte(0) < 2 ? 1 << (21 + b.byte(0)) : (b.byte(0) - 1) << 23;
  return std::bit_cast<float>(bits) * kDoubledFloat4[b.code(1, 4, 16, i)];
}

// A scale is a float8e4m3fn whose sign is ignored. The code 127, its NaN, stands for 0.
float nvfp4(Block b, int i) {
  const int scale = b.byte(i / 16) == 127 ? 0 : b.byte(i / 16) & 127;
  const int steps = scale < 8 ? scale : (8 + scale % 8) << (scale / 8 - 1);
  return real(steps) * 0x1p-10F * kDoubledFloat4[b.code(4, 4, 8, i)];
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  void (*decode)(const uint8_t* block, float* elements);
};

// Each 16 elements share their scales. With that loop unrolled, and a copy of the block that no
// element can overwrite, the compiler decodes those scales once.
template <auto Element, int Elements, int Bytes>
[[gnu::flatten]] void decode_block(const uint8_t* block, float* elements) {
  std::array<uint8_t, Bytes> copy;
  std::copy_n(block, Bytes, copy.begin());
  for (int part = 0; part < Elements / 16; ++part) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) *elements++ = Element(Block{copy.data()}, part << 4 | i);
  }
}

template <auto Element, int Elements, int Bytes>
constexpr Format format(std::string_view name) {
  return {name, Elements, Bytes, decode_block<Element, Elements, Bytes>};
}

constexpr Format kFormats[] = {
    format<q1_0, 128, 18>("gguf:q1_0"),    format<q2_0, 64, 18>("gguf:q2_0"),
    format<q4_0, 32, 18>("gguf:q4_0"),     format<q4_1, 32, 20>("gguf:q4_1"),
    format<q5_0, 32, 22>("gguf:q5_0"),     format<q5_1, 32, 24>("gguf:q5_1"),
    format<q8_0, 32, 34>("gguf:q8_0"),     format<q8_1, 32, 36>("gguf:q8_1"),
    format<q2_k, 256, 84>("gguf:q2_k"),    format<q3_k, 256, 110>("gguf:q3_k"),
    format<q4_k, 256, 144>("gguf:q4_k"),   format<q5_k, 256, 176>("gguf:q5_k"),
    format<q6_k, 256, 210>("gguf:q6_k"),   format<q8_k, 256, 292>("gguf:q8_k"),
    format<iq4_nl, 32, 18>("gguf:iq4_nl"), format<iq4_xs, 256, 136>("gguf:iq4_xs"),
    format<tq1_0, 256, 54>("gguf:tq1_0"),  format<tq2_0, 256, 66>("gguf:tq2_0"),
    format<mxfp4, 32, 17>("gguf:mxfp4"),   format<nvfp4, 64, 36>("gguf:nvfp4")};

std::string format_names() {
  std::string names;
  for (const Format& known : kFormats) names += concat(names.empty() ? "" : ", ", known.name);
  return names;
}

const Format& format_of(const Node& node) {
  const std::string_view name = node.text("format");
  const Format* found = std::ranges::find(kFormats, name, &Format::name);
  if (found == std::end(kFormats))
    fail("the format '", name, "' is not supported; these are: ", format_names());
  return *found;
}

class DequantizePacked {
 public:
  explicit DequantizePacked(const KernelSetup& setup) : format_(format_of(setup)) {}

  static void infer(const InferContext& c) {
    const Format& blocks = format_of(c);
    const Shape shape(c.integers("shape"));
    require(shape.rank() >= 1 && std::ranges::min(shape) >= 0,
            "the shape should have at least one size, and no negative one");
    require(shape[shape.rank() - 1] % blocks.elements == 0, "the rows of ", shape,
            " are no whole blocks of ", blocks.name, ", which have ", blocks.elements, " elements");
    c.expect_dtype(0, DType::uint8);
    c.expect_shape(0, {dim_product(shape.count() / blocks.elements, blocks.bytes)});
    c.output(0, DType::float32, shape);
  }

  void run(const RunContext& c) const {
    constexpr int64_t kElementsPerTask = 1 << 15;
    const auto* x = c.in<uint8_t>(0);
    auto* y = c.out<float>(0);
    c.parallel_for(c.input(0).count() / format_.bytes, kElementsPerTask / format_.elements,
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i)
                       format_.decode(x + i * format_.bytes, y + i * format_.elements);
                   });
  }

 private:
  const Format& format_;
};

}  // namespace

void add_gguf_blocks(Registry& r) {
  r.define("DequantizePacked@2", "Decodes a tensor from one of GGUF's block formats.")
      .input("X", "A vector of uint8, with one block after another.")
      .output("Y", "float32.")
      .required("format", AttributeType::text, r.keep(concat("One of ", format_names(), ".")))
      .required("shape", AttributeType::integers, "That of Y. Each row is made of whole blocks.")
      .no_gradient()
      .infer(DequantizePacked::infer);
  r.kernel<DequantizePacked>("DequantizePacked@2", {DType::uint8});
}

}  // namespace opdock::extras
