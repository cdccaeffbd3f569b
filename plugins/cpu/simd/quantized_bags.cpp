#include "simd/quantized_bags.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/quantized_bags.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostByteVectors = 4;

struct Strip {
  const uint8_t* table;
  const uint8_t* table_end;
  int64_t row_bytes;
  int64_t first_byte;
  int64_t last_entry;  // where prefetching must stop
};

// Sums Count vectors' worth of each row's bytes. Those past the row's numbers give lanes that
// nobody reads. With 4 bits, the sums of the high halves follow those of the low ones.
template <int Bits, int64_t Count>
HWY_NOINLINE void sum_strip(const Bags& shared, const Strip& strip, int64_t begin, int64_t end,
                            float* sums) {
  using Row = FusedRow<Bits>;
  const Bags b = shared;
  const Strip s = strip;
  const hn::Rebind<int32_t, Tag> integers;
  const hn::Rebind<uint8_t, Tag> bytes;
  V totals[Count * Row::kPerByte];
#pragma GCC unroll 8
  for (V& sum : totals) sum = zeros();
  float biases = 0;
  uint8_t spare[Count * kLanes] = {};
  for (int64_t entry = begin; entry < end; ++entry) {
    if (entry + kShortRowsAhead < s.last_entry) {
      const uint8_t* coming = s.table + b.row(entry + kShortRowsAhead) * s.row_bytes;
      prefetch_line(coming + s.first_byte);
      prefetch_line(coming + HWY_MIN(s.first_byte + 64, s.row_bytes - 1));
      prefetch_line(coming + s.row_bytes - 1);
    }
    const uint8_t* row = s.table + b.row(entry) * s.row_bytes;
    const auto [scale, bias] = Row::factors(row, s.row_bytes);
    const float weight = b.weights == nullptr ? 1 : b.weights[entry];
    const V factor = splat(weight * static_cast<float>(scale));
    biases += weight * static_cast<float>(bias);
    row += s.first_byte;
    if (HWY_UNLIKELY(s.table_end - row < Count * kLanes))
      row = static_cast<const uint8_t*>(std::memcpy(spare, row, s.table_end - row));
#pragma GCC unroll 4
    for (int64_t v = 0; v < Count; ++v) {
      auto codes = hn::PromoteTo(integers, hn::LoadU(bytes, row + v * kLanes));
      if constexpr (Bits == 4) {
        totals[Count + v] =
            hn::MulAdd(factor, hn::ConvertTo(kTag, hn::ShiftRight<4>(codes)), totals[Count + v]);
        codes = hn::And(codes, hn::Set(integers, 15));
      }
      totals[v] = hn::MulAdd(factor, hn::ConvertTo(kTag, codes), totals[v]);
    }
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < Count * Row::kPerByte; ++v)
    store(totals[v] + splat(biases), sums + v * kLanes);
}

template <int Bits>
void sum_bags_of(const Bags& b, int64_t rows, int64_t begin, int64_t end, float* sums) {
  using Row = FusedRow<Bits>;
  const auto* table = static_cast<const uint8_t*>(b.table);
  Strip s{table, table + rows * Row::bytes(b.width), Row::bytes(b.width), 0, b.start(end)};
  const int64_t number_bytes = b.width / Row::kPerByte;
  float part[2 * kMostByteVectors * kLanes];
  std::memset(sums, 0, (end - begin) * b.width * sizeof(float));
  for (int64_t bag = begin; bag < end; ++bag, sums += b.width) {
    const int64_t stop = b.start(bag + 1);
    const float share = b.is_mean ? 1 / static_cast<float>(HWY_MAX(stop - b.start(bag), 1)) : 1;
    for (int64_t first = b.start(bag); first < stop; first += kLongestSum) {
      for (s.first_byte = 0; s.first_byte < number_bytes;
           s.first_byte += kMostByteVectors * kLanes) {
        const int64_t size = HWY_MIN(number_bytes - s.first_byte, kMostByteVectors * kLanes);
        const bool is_narrow = size <= kLanes;
        (is_narrow ? sum_strip<Bits, 1>
                   : sum_strip<Bits, kMostByteVectors>)(b, s, first,
                                                        HWY_MIN(first + kLongestSum, stop), part);
        float* target = sums + s.first_byte * Row::kPerByte;
        if constexpr (Bits == 8) {
          for_each_vector(size, [&](int64_t at, auto lanes) HWY_ATTR {
            lanes.write(hn::MulAdd(splat(share), load(part + at), lanes.read(target + at)),
                        target + at);
          });
        } else {
          const float* high = part + (is_narrow ? 1 : kMostByteVectors) * kLanes;
          for (int64_t i = 0; i < size; ++i) {
            target[2 * i] += share * part[i];
            target[2 * i + 1] += share * high[i];
          }
        }
      }
    }
  }
}

void sum_any_bags(int bits, const Bags& bags, int64_t rows, int64_t begin, int64_t end,
                  float* sums) {
  (bits == 8 ? sum_bags_of<8> : sum_bags_of<4>)(bags, rows, begin, end, sums);
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(sum_any_bags);
void sum_quantized_bags(int bits, const Bags& bags, int64_t rows, int64_t begin, int64_t end,
                        float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_any_bags)(bits, bags, rows, begin, end, sums);
}
}  // namespace opdock::cpu
#endif
