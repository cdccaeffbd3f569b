// Small numbers packed tightly into words. A group of digits is one number, and the groups follow
// each other from the low bits up.
#include <bit>

#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::extras {
namespace {

struct Packing {
  uint64_t radix;
  int64_t group;
  int64_t width = 0;  // of a group, in bits

  explicit Packing(const Node& node) {
    require(node.has("bits") != node.has("radix"), "give either bits, or radix and group_size");
    const int64_t given = node.has("bits")
                              ? int64_t{1} << std::clamp<int64_t>(node.integer("bits"), 0, 9)
                              : node.integer("radix");
    group = node.integer("group_size");
    require(given >= 2 && given <= 256 && group >= 1,
            "a digit has 1 to 8 bits, and a group at least one digit");
    radix = static_cast<uint64_t>(given);
    int64_t numbers = 1;
    for (int64_t i = 0; i < group; ++i) numbers = dim_product(numbers, given);
    width = std::bit_width(static_cast<uint64_t>(numbers - 1));
  }

  int64_t words(int64_t digits, DType dtype) const {
    return digits == kUnknown
               ? kUnknown
               : ceil_div(dim_product(ceil_div(digits, group), width), 8 * size_of(dtype));
  }
};

struct PackDigits : Packing {
  using Packing::Packing;

  static void infer(const InferContext& c) {
    const DType dtype = c.choice("to", {"uint8", "uint32"}) == 0 ? DType::uint8 : DType::uint32;
    const int64_t words = Packing(c).words(c.input(0).dim(-1), dtype);
    c.output(0, dtype, c.shape(0).with(c.input(0).rank() - 1, words));
  }

  void run(const RunContext& c) const {
    const MutableTensor y = c.output(0);
    const int64_t digits = c.input(0).dim(-1);
    std::fill_n(y.bytes(), y.byte_size(), std::byte{0});
    for (int64_t row = 0; row < y.count() / y.dim(-1); ++row) {
      std::byte* packed = y.bytes() + row * y.dim(-1) * size_of(y.dtype());
      for (int64_t first = 0, bit = 0; first < digits; first += group) {
        uint64_t number = 0;
        for (int64_t i = std::min(first + group, digits); i-- > first;)
          number = number * radix + c.in<uint8_t>(0)[row * digits + i];
        for (int64_t i = 0; i < width; ++i, ++bit)
          packed[bit / 8] |= static_cast<std::byte>((number >> i & 1U) << bit % 8);
      }
    }
  }
};

struct UnpackDigits : Packing {
  using Packing::Packing;

  static void infer(const InferContext& c) {
    require(c.dtype(0) == DType::uint8 || c.dtype(0) == DType::uint32,
            "the words should be uint8 or uint32");
    const int64_t digits = known_size(c, 1);
    require(agree(c.input(0).dim(-1), Packing(c).words(digits, c.dtype(0))), "the rows of ",
            c.shape(0), " do not hold ", digits, " digits");
    c.output(0, DType::uint8, c.shape(0).with(c.input(0).rank() - 1, digits));
  }

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const int64_t digits = c.output(0).dim(-1);
    for (int64_t row = 0; row < x.count() / x.dim(-1); ++row) {
      const std::byte* packed = x.bytes() + row * x.dim(-1) * size_of(x.dtype());
      for (int64_t first = 0, bit = 0; first < digits; first += group) {
        uint64_t number = 0;
        for (int64_t i = 0; i < width; ++i, ++bit)
          number |= (std::to_integer<uint64_t>(packed[bit / 8]) >> bit % 8 & 1U) << i;
        for (int64_t i = first; i < std::min(first + group, digits); ++i, number /= radix)
          c.out<uint8_t>(0)[row * digits + i] = static_cast<uint8_t>(number % radix);
      }
    }
  }
};

void declare_packing(Definition& definition) {
  definition.optional("bits", AttributeType::integer, "Of each digit, from 1 to 8.")
      .optional("radix", AttributeType::integer, "In place of that: the base, from 2 to 256.")
      .attribute("group_size", 1, "So many digits form one number, with the lowest first.")
      .no_gradient();
}

}  // namespace

void add_digits(Registry& r) {
  r.define("PackDigits@2", "Packs each row of digits into as few words as hold it.")
      .input("X", "uint8, each below the radix.")
      .output("Y", "The shape of X, with a shorter last axis.")
      .attribute("to", "uint8", "The words' dtype: uint8 or uint32.")
      .with(declare_packing)
      .infer(PackDigits::infer);
  r.kernel<PackDigits>("PackDigits@2", {DType::uint8});

  r.define("UnpackDigits@2", "The reverse of PackDigits.")
      .input("X", "uint8 or uint32.")
      .input("count", "How many digits a row has.", kReadByInference)
      .output("Y", "uint8.")
      .with(declare_packing)
      .infer(UnpackDigits::infer);
  r.kernel<UnpackDigits>("UnpackDigits@2", {kAnyDType, kIndex});
}

}  // namespace opdock::extras
