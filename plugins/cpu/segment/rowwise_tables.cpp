// Tables in 8 or 4 bits a number: making them, reading them back, and their embedding bags.
#include <cmath>

#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"
#include "simd/quantized_bags.hpp"

namespace opdock::cpu {
namespace {

// Caffe2's arithmetic, so that the bytes are the same.
template <int Bits>
void quantize_row(const float* numbers, int64_t width, uint8_t* row) {
  using Row = FusedRow<Bits>;
  constexpr float kLargestCode = (1 << Bits) - 1;
  float least = width == 0 ? 0 : numbers[0];
  float most = least;
  bool has_nan = false;
  for (int64_t i = 0; i < width; ++i) {
    least = std::min(least, numbers[i]), most = std::max(most, numbers[i]);
    has_nan |= std::isnan(numbers[i]);
  }
  typename Row::Factors factors;
  factors.bias = static_cast<typename Row::Factor>(least);
  least = static_cast<float>(factors.bias);
  factors.scale = static_cast<typename Row::Factor>((most - least) / kLargestCode);
  require(!has_nan && std::isfinite(least + static_cast<float>(factors.scale)),
          "a row has NaN, or a range that ", kDTypeOf<typename Row::Factor>, " cannot hold");
  float inverse = kLargestCode / (most - least + 1e-8F);
  if constexpr (Bits == 4) {
    if (static_cast<float>(factors.scale) == 0) factors.scale = Half(1.0F);
    inverse = 1 / static_cast<float>(factors.scale);
  }
  const auto code_of = [&](int64_t i) {
    // Adding 2^23 rounds to the even integer, without a call.
    return static_cast<int>(std::clamp((numbers[i] - least) * inverse, 0.0F, kLargestCode) +
                            0x1p23F - 0x1p23F);
  };
  for (int64_t i = 0; i < width / Row::kPerByte; ++i)
    row[i] =
        static_cast<uint8_t>(Bits == 8 ? code_of(i) : code_of(2 * i) | code_of(2 * i + 1) << 4);
  std::memcpy(row + width / Row::kPerByte, &factors, sizeof factors);
}

template <int Bits>
void quantize_rows(const RunContext& c) {
  const int64_t width = c.input(0).dim(-1);
  const int64_t bytes = FusedRow<Bits>::bytes(width);
  for_each_row(c, c.output(0).count() / bytes, width, [&](int64_t row) {
    quantize_row<Bits>(c.in<float>(0) + row * width, width, c.out<uint8_t>(0) + row * bytes);
  });
}

// Without indices, each row is a bag of its own.
void sum_fused_rows(const RunContext& c, int bits, Bags bags) {
  if (c.output(0).count() == 0) return;
  bags.table = c.input(0).bytes();
  bags.width = c.output(0).dim(-1);
  const int64_t count = c.output(0).count() / bags.width;
  const int64_t rows = c.input(0).count() / c.input(0).dim(-1);
  c.parallel_for(count, bags_per_piece(bags, count), [&](int64_t begin, int64_t end) {
    sum_quantized_bags(bits, bags, rows, begin, end, c.out<float>(0) + begin * bags.width);
  });
}

template <int Bits>
void dequantize_rows(const RunContext& c) {
  sum_fused_rows(c, Bits, {});
}

class FusedBags {
 public:
  explicit FusedBags(const KernelSetup& setup)
      : bits_(setup.type().find("4Bit") == std::string_view::npos ? 8 : 4),
        is_mean_(setup.type().starts_with("SparseLengthsMean")) {}

  void run(const RunContext& c) const {
    const LookupInputs in = LookupInputs::of_forward(c.input_count());
    Bags bags{.indices = checked_indices(c.input(in.indices), c.input(0).dim(0), "index")};
    bags.offsets = offsets_from_lengths(c, c.input(in.lengths), bags.indices.count);
    bags.weights = in.weights >= 0 ? c.in<float>(in.weights) : nullptr;
    bags.is_mean = is_mean_;
    sum_fused_rows(c, bits_, bags);
  }

 private:
  int bits_;
  bool is_mean_;
};

// The shape of the numbers that a fused table stands for.
template <int Bits>
Shape unfused_shape(const InferContext& c) {
  c.expect_least_rank(0, 1);
  const int64_t bytes = c.input(0).dim(-1);
  if (bytes == kUnknown) return c.shape(0);
  require(bytes >= FusedRow<Bits>::kTrailer, "a row of ", bytes,
          " bytes has no room for its scale and bias");
  return c.shape(0).with(c.input(0).rank() - 1,
                         dim_product(bytes - FusedRow<Bits>::kTrailer, FusedRow<Bits>::kPerByte));
}

template <int Bits>
void infer_fused(const InferContext& c) {
  c.expect_least_rank(0, 1);
  const int64_t width = c.input(0).dim(-1);
  require(width == kUnknown || width % FusedRow<Bits>::kPerByte == 0,
          "rows of 4 bits need an even width, not ", width);
  c.output(0, DType::uint8,
           c.shape(0).with(c.input(0).rank() - 1,
                           width == kUnknown ? kUnknown : FusedRow<Bits>::bytes(width)));
}

template <int Bits>
void infer_fused_bags(const InferContext& c) {
  const LookupInputs in = LookupInputs::of_forward(c.input_count());
  c.expect_rank(0, 2);
  c.expect_rank(in.lengths, 1);
  if (in.weights >= 0)
    c.expect_count(in.weights, c.input(in.indices).count(), "one weight for each index");
  c.output(0, DType::float32, unfused_shape<Bits>(c).with(0, c.input(in.lengths).count()));
}

using Inference = void (*)(const InferContext&);

void add_fused_bags(Registry& r, int bits, const char* layout, Inference infer) {
  for (const std::string_view kind : {"Sum", "Mean", "WeightedSum"}) {
    const char* name = r.keep(concat("SparseLengths", kind, "Fused", bits, "BitRowwise@2"));
    const bool has_weights = kind == "WeightedSum";
    Definition& definition =
        r.define(name, r.keep(concat("SparseLengths", kind, " in a table of ", bits, " bits.")))
            .input("data", layout);
    if (has_weights) definition.input("weights", "One for each index.");
    definition.input("indices", "The rows of all bags, one bag after another.")
        .input("lengths", "Each bag's number of indices.")
        .output("Y", "A float32 row for each bag; 0 for an empty one.")
        .infer(infer)
        .forbid_gradient();
    r.kernel<FusedBags>(name, {DType::uint8, has_weights ? kFloat32 : kIndex, kIndex})
        .runs_when_empty();
  }
}

template <int Bits>
void add_format(Registry& r, const char* layout) {
  const char* name = r.keep(concat("FloatToFused", Bits, "BitRowwiseQuantized@2"));
  r.define(name, "Quantizes each row between its own least and largest number, which are finite.")
      .input("X", "Its last axis is a row.")
      .output("Y", layout)
      .infer(infer_fused<Bits>)
      .no_gradient();
  r.kernel<quantize_rows<Bits>>(name, {kFloat32});

  name = r.keep(concat("Fused", Bits, "BitRowwiseQuantizedToFloat@2"));
  r.define(name, "The numbers of quantized rows: code x scale + bias.")
      .input("X", layout)
      .output("Y", "float32.")
      .infer([](const InferContext& c) { c.output(0, DType::float32, unfused_shape<Bits>(c)); })
      .no_gradient();
  r.kernel<dequantize_rows<Bits>>(name, {DType::uint8});

  add_fused_bags(r, Bits, layout, infer_fused_bags<Bits>);
}

}  // namespace

void add_rowwise_tables(Registry& r) {
  add_format<8>(r, "uint8. Each row has its codes, and then its scale and bias as float32.");
  add_format<4>(r,
                "uint8. Each row has two codes in a byte, the first in the low bits, and then its "
                "scale and bias as float16.");

  r.define("GatherFused8BitRowwise@2", "Gather from a table of 8 bits, as float32.")
      .input("data", "As from FloatToFused8BitRowwiseQuantized.")
      .input("indices", "The rows to take.")
      .output("Y", "A row for each index.")
      .infer([](const InferContext& c) {
        c.expect_rank(0, 2);
        c.output(0, DType::float32, c.shape(1).append(unfused_shape<8>(c)[1]));
      })
      .expand([](const Expansion& e) {
        const char* rows = e.compute("Gather", {e.in(0), e.in(1)}, {{"wrap_indices", 0}});
        e.output(0, e.compute("Fused8BitRowwiseQuantizedToFloat@2", {rows}));
      })
      .forbid_gradient();
}

}  // namespace opdock::cpu
