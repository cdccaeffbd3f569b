// Exact products of bytes on x86 without VNNI, with pmaddubsw. That saturates for large factors,
// but activations mostly lie near their zero point. So A is clamped to a window in which no sum can
// saturate, and what that cuts off the few other elements is multiplied apart. Where those are too
// many, A is widened to 16 bits. All ways give the same sums.
//
// Highway includes this once for each target.
#if defined(OPDOCK_CPU_WINDOWED_BYTES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_WINDOWED_BYTES_INL
#undef OPDOCK_CPU_WINDOWED_BYTES_INL
#else
#define OPDOCK_CPU_WINDOWED_BYTES_INL
#endif

#include <algorithm>
#include <bit>
#include <span>

#include "simd/byte_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

#ifdef OPDOCK_X86_VECTORS

inline constexpr hn::ScalableTag<uint8_t> kByteTag;
inline constexpr int64_t kVectorBytes = 4 * kLanes;

// Two products of up to 128 and a weight fit 16 bits, and so do four of up to 64.
inline constexpr int kWideWindow = 128;
inline constexpr int kNarrowWindow = 64;

// What has been cut off one element.
struct Excess {
  int32_t weights;  // where its quad is in a panel
  int32_t row;
  int32_t quad;   // its size, in its own place
  int32_t signs;  // 1 or -1 in each half
  int32_t kept;   // a mask for the sum so far, which is 0 for a row's first
};

// The rows of A, as they lie in the scratch memory from one block of columns to the next.
class WindowedRows {
 public:
  static int64_t words(int64_t rows, int64_t quads) {
    return tile_words(rows, quads) + kHeaderWords + rows * kPanelWidth + 2 * rows +
           rows * 2 * stride_for(quads) / 4 + 2 * kLanes +
           most_excesses(rows, quads) * static_cast<int64_t>(sizeof(Excess) / 4);
  }

  explicit WindowedRows(const ByteProduct& p)
      : quads(p.segments * p.quads),
        stride(stride_for(quads)),
        header(reinterpret_cast<Header*>(p.scratch + tile_words(p.rows, quads))),
        corrections(reinterpret_cast<int32_t*>(header) + kHeaderWords),
        bytes(reinterpret_cast<uint8_t*>(corrections + p.rows * kPanelWidth)),
        offsets(reinterpret_cast<int64_t*>(bytes + p.rows * 2 * stride + 2 * kVectorBytes)),
        excesses(reinterpret_cast<Excess*>(offsets + p.rows)) {
    if (!p.repeats_rows) header->has_sums = false;
    if (p.zero_points != nullptr && !std::exchange(header->has_sums, true))
      sum_rows<uint8_t>(p, p.scratch);
    if (p.repeats_rows) return;
    std::fill_n(corrections, p.rows * kPanelWidth, 0);
    header->window = choose_window(p);
    if (header->window != 0 && !clamp_rows(p)) header->window = 0;
    if (header->window == 0) widen_rows(p);
  }

  struct Header {
    int window;  // 0 if the rows have been widened
    int least;
    int64_t excess_count;
    bool has_sums;
  };

  int64_t quads;
  int64_t stride;  // in elements
  Header* header;
  int32_t* corrections;  // for each row, on the current panel
  uint8_t* bytes;
  int64_t* offsets;  // of widened rows
  Excess* excesses;

 private:
  static constexpr int64_t kHeaderWords = 16;
  using Bytes = hn::Vec<decltype(kByteTag)>;

  static int64_t stride_for(int64_t quads) { return (quads + 1) / 2 * 8; }
  // A row may pass the limit that is checked after it.
  static int64_t most_excesses(int64_t rows, int64_t quads) { return rows * quads / 3 + 4 * quads; }
  static int least_for(const ByteProduct& p, int window) {
    return std::clamp(p.a_zero_point - window / 2, 0, 255 - window);
  }

  // Calls visit(position, vector) along a row. Beyond a segment's end, it holds the zero point.
  template <class Visit>
  static HWY_INLINE void for_each_of_row(const ByteProduct& p, int64_t row, const Visit& visit) {
    const int64_t length = 4 * p.quads;
    const Words blank =
        hn::BitCast(kWordTag, hn::Set(kByteTag, static_cast<uint8_t>(p.a_zero_point)));
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const auto* a =
          reinterpret_cast<const float*>(p.a + p.row_offsets[row] + p.segment_offsets[segment]);
      for_each_vector(p.quads, [&](int64_t at, auto lanes) HWY_ATTR {
        Words four = hn::BitCast(kWordTag, lanes.read(a + at));
        if (lanes.count < kLanes)
          four =
              hn::IfThenElse(hn::FirstN(kWordTag, static_cast<size_t>(lanes.count)), four, blank);
        visit(segment * length + 4 * at, hn::BitCast(kByteTag, four));
      });
    }
  }

  static HWY_INLINE Bytes clamped(Bytes x, int least, int window) {
    return hn::Min(hn::Max(x, hn::Set(kByteTag, static_cast<uint8_t>(least))),
                   hn::Set(kByteTag, static_cast<uint8_t>(least + window)));
  }

  // From a sample of the rows. An excess takes as long as about eight elements in the window.
  int choose_window(const ByteProduct& p) const {
    int64_t seen = 0;
    int64_t beyond_narrow = 0;
    int64_t beyond_wide = 0;
    for (int64_t row = p.rows / 2 % 7; row < p.rows; row += 7, seen += 4 * quads) {
      for_each_of_row(p, row, [&](int64_t, Bytes x) HWY_ATTR {
        const auto beyond = [&](int window) HWY_ATTR {
          return kVectorBytes - static_cast<int64_t>(hn::CountTrue(
                                    kByteTag, x == clamped(x, least_for(p, window), window)));
        };
        beyond_narrow += beyond(kNarrowWindow);
        beyond_wide += beyond(kWideWindow);
      });
    }
    if ((beyond_narrow - beyond_wide) * 28 <= seen && beyond_narrow * 16 <= seen)
      return kNarrowWindow;
    return beyond_wide * 24 <= seen ? kWideWindow : 0;
  }

  // False if too many elements lie outside the window.
  bool clamp_rows(const ByteProduct& p) const {
    const int window = header->window;
    const int least = header->least = least_for(p, window);
    // The order in which WideningDot wants a quad's weights.
    alignas(16) static constexpr uint8_t kPlaces[] = {0, 2,  1, 3,  4,  6,  5,  7,
                                                      8, 10, 9, 11, 12, 14, 13, 15};
    const Bytes places = hn::LoadDup128(kByteTag, kPlaces);
    Excess* next = excesses;
    for (int64_t row = 0; row < p.rows; ++row) {
      uint8_t* target = bytes + row * stride;
      int32_t kept = 0;
      for_each_of_row(p, row, [&](int64_t at, Bytes given) HWY_ATTR {
        const Bytes x = hn::TableLookupBytes(given, places);
        const Bytes inside = clamped(x, least, window);
        hn::StoreU(inside - hn::Set(kByteTag, static_cast<uint8_t>(least)), kByteTag, target + at);
        uint64_t outside = 0;
        hn::StoreMaskBits(kByteTag, x != inside, reinterpret_cast<uint8_t*>(&outside));
        if (outside == 0) return;
        uint8_t values[kVectorBytes];
        hn::StoreU(x, kByteTag, values);
        for (; outside != 0; outside &= outside - 1) {
          const int i = std::countr_zero(outside);
          const int excess = values[i] - std::clamp<int>(values[i], least, least + window);
          *next++ = {static_cast<int32_t>((at + i) / 4 * kPanelWidth),
                     static_cast<int32_t>(row * kPanelWidth), std::abs(excess) << i % 4 * 8,
                     excess > 0 ? 0x10001 : -1, std::exchange(kept, -1)};
        }
      });
      std::fill(target + 4 * quads, target + stride, 0);
      if (next - excesses > p.rows * quads / 3) return false;
    }
    header->excess_count = next - excesses;
    return true;
  }

  void widen_rows(const ByteProduct& p) const {
    constexpr hn::ScalableTag<int16_t> kWide;
    constexpr hn::Half<decltype(kByteTag)> kHalf;
    for (int64_t row = 0; row < p.rows; ++row) {
      offsets[row] = 2 * row * stride;
      auto* target = reinterpret_cast<int16_t*>(bytes + offsets[row]);
      for_each_of_row(p, row, [&](int64_t at, Bytes x) HWY_ATTR {
        hn::StoreU(hn::PromoteTo(kWide, hn::LowerHalf(kHalf, x)), kWide, target + at);
        hn::StoreU(hn::PromoteTo(kWide, hn::UpperHalf(kHalf, x)), kWide,
                   target + at + kVectorBytes / 2);
      });
    }
  }
};

// Without a branch for each row, which would be mispredicted.
HWY_NOINLINE inline void multiply_excesses(const WindowedRows& a, const int32_t* weights) {
  Words sums[kTileVectors] = {};
  int32_t* corrections = a.corrections;
  for (const Excess& excess : std::span(a.excesses, static_cast<size_t>(a.header->excess_count))) {
    const Words quad = splat_word(&excess.quad);
    const Words signs = splat_word(&excess.signs);
    const Words kept = splat_word(&excess.kept);
    const int32_t* b = weights + excess.weights;
    int32_t* target = corrections + excess.row;
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v) {
      sums[v] = (sums[v] & kept) +
                multiply_shorts(NibbleDot::start(quad, load_words(b + v * kLanes)), signs);
      hn::StoreU(sums[v], kWordTag, target + v * kLanes);
    }
  }
}

// Adds two quads of one row, for two vectors of columns.
template <bool IsNarrow>
HWY_INLINE void add_quads(Words& first, Words& second, const uint8_t* a,
                          const Words (&b)[2][kTileVectors], int64_t v) {
#if HWY_TARGET == HWY_AVX2
  // A tile takes every register, which GCC does not manage by itself.
  alignas(32) static constexpr int16_t kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  Words x;
  Words y;
  Words s;
  Words t;
  if constexpr (IsNarrow) {
    asm volatile(
        "vpbroadcastd %[a0], %[x]\n vpbroadcastd %[a1], %[y]\n"
        "vpmaddubsw %[b00], %[x], %[s]\n vpmaddubsw %[b10], %[y], %[t]\n"
        "vpmaddubsw %[b01], %[x], %[x]\n vpmaddubsw %[b11], %[y], %[y]\n"
        "vpaddw %[t], %[s], %[s]\n vpaddw %[y], %[x], %[x]\n"
        "vpmaddwd %[ones], %[s], %[s]\n vpmaddwd %[ones], %[x], %[x]\n"
        "vpaddd %[s], %[first], %[first]\n vpaddd %[x], %[second], %[second]"
        : [first] "+x"(first.raw), [second] "+x"(second.raw), [x] "=&x"(x.raw), [y] "=&x"(y.raw),
          [s] "=&x"(s.raw), [t] "=&x"(t.raw)
        : [a0] "m"(*reinterpret_cast<const uint8_t(*)[4]>(a)),
          [a1] "m"(*reinterpret_cast<const uint8_t(*)[4]>(a + 4)), [b00] "x"(b[0][v].raw),
          [b01] "x"(b[0][v + 1].raw), [b10] "x"(b[1][v].raw), [b11] "x"(b[1][v + 1].raw),
          [ones] "m"(kOnes));
    return;
  }
#endif
  const auto add = [&](Words & sum, int64_t column) __attribute__((always_inline)) HWY_ATTR {
    Words shorts = NibbleDot::start(splat_word(a), b[0][column]);
    if (IsNarrow) shorts = NibbleDot::add(shorts, splat_word(a + 4), b[1][column]);
    sum = in_order(sum + NibbleDot::finish(shorts));
  };
  add(first, v);
  add(second, v + 1);
}

// In the narrow window it takes two quads at once, and may read one beyond the panel.
template <int64_t Rows, bool IsNarrow>
HWY_NOINLINE void multiply_window_tile(const ByteProduct& p, const WindowedRows& left,
                                       const BytePanel& panel, int64_t row, int64_t rows,
                                       Upcoming upcoming) {
  constexpr int64_t kQuads = IsNarrow ? 2 : 1;
  Words sums[kTileVectors][Rows];
  const uint8_t* a[Rows];
#pragma GCC unroll 8
  for (int64_t r = 0; r < Rows; ++r) {
    const int64_t index = row + HWY_MIN(r, rows - 1);
    a[r] = left.bytes + index * left.stride;
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v)
      sums[v][r] =
          panel.starts[v] + load_words(left.corrections + index * kPanelWidth + v * kLanes);
  }
  const int32_t* b = panel.weights;
  for (int64_t at = 0, end = 4 * left.quads; at < end;
       at += 4 * kQuads, b += kQuads * kPanelWidth) {
    upcoming.fetch<Rows == 1 ? kQuads * 4 * kPanelWidth : 64>();
    Words right[2][kTileVectors];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kQuads * kTileVectors; ++i)
      right[i / kTileVectors][i % kTileVectors] = load_words(b + i * kLanes);
#pragma GCC unroll 8
    for (int64_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 2
      for (int64_t v = 0; v < kTileVectors; v += 2)
        add_quads<IsNarrow>(sums[v][r], sums[v + 1][r], a[r] + at, right, v);
    }
  }
  finish_byte_tile(p, panel, row, rows, sums);
}

template <bool IsNarrow>
void multiply_window(const ByteProduct& p, const WindowedRows& left) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kQuads = IsNarrow ? 2 : 1;
  const int64_t tiles = (p.rows + kRows - 1) / kRows;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    const BytePanel panel = open_panel(p, column, p.a_zero_point - left.header->least);
    multiply_excesses(left, panel.weights);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t rows = HWY_MIN(p.rows - tile * kRows, kRows);
      (rows == 1
           ? multiply_window_tile<1, IsNarrow>
           : multiply_window_tile<kRows, IsNarrow>)(p, left, panel, tile * kRows, rows,
                                                    Upcoming(panel.weights, left.quads / kQuads,
                                                             kQuads * 4 * kPanelWidth, tile,
                                                             tiles));
    }
  }
}

inline void multiply_windowed(const ByteProduct& p) {
  const WindowedRows left(p);
  if (left.header->window == kNarrowWindow) return multiply_window<true>(p, left);
  if (left.header->window == kWideWindow) return multiply_window<false>(p, left);
  static constexpr int64_t kWholeRow = 0;
  ByteProduct wide = p;
  wide.a = reinterpret_cast<const std::byte*>(left.bytes);
  wide.row_offsets = left.offsets;
  wide.segment_offsets = &kWholeRow;
  wide.segments = 1;
  wide.quads = left.quads;
  multiply_bytes<WideningDot>(wide);
}

#endif

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
