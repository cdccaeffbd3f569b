// A thread sums a few columns of one bag. So that a long bag is no long loop, all entries are first
// cut into equal pieces, and those that lie within one bag are summed side by side.
#include "segment/bags.hpp"

#include "compute/tables.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/pack.hpp"
#include "segment/row_moves.hpp"
#include "segment/search.hpp"

namespace opdock::cuda {
namespace {

constexpr int kRowsInFlight = 4;
constexpr int kColumnsAtOnce = kPackWidth<float>;

struct Pieces {
  float* sums = nullptr;  // a row for each; those of pieces that span bags are never written
  int64_t count = 0;
  int size_bits = 0;

  __device__ int64_t start(int64_t piece) const { return piece << size_bits; }
};

template <class Index, int Count>
__device__ void follow(const Index* list, int64_t (&positions)[Count]) {
#pragma unroll
  for (int64_t& position : positions) position = list[position];
}

// Adds up to `Count` entries. Each stage starts all its loads before the next one needs any.
template <class T, int Count, int Width>
__device__ void add_batch(const Bags& bags, int64_t first, int64_t end, int64_t column,
                          Pack<float, Width>& sum) {
  int64_t rows[Count];
  float weights[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) rows[i] = first + i < end ? first + i : first;
  if (bags.order != nullptr) follow(bags.order, rows);
#pragma unroll
  for (int i = 0; i < Count; ++i) weights[i] = bags.weights != nullptr ? bags.weights[rows[i]] : 1;
  if (bags.indices.is_wide && bags.indices.data != nullptr) {
    follow(static_cast<const int64_t*>(bags.indices.data), rows);
  } else if (bags.indices.data != nullptr) {
    follow(static_cast<const int32_t*>(bags.indices.data), rows);
  }
  Pack<T, Width> values[Count] = {};
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (rows[i] < 0 || rows[i] >= bags.row_count) continue;
    values[i] = load_pack<Width>(static_cast<const T*>(bags.table) + rows[i] * bags.width + column);
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (first + i >= end) continue;
#pragma unroll
    for (int k = 0; k < Width; ++k) sum[k] = fmaf(weights[i], widen(values[i][k]), sum[k]);
  }
}

template <class T, int Width>
__device__ void add_entries(const Bags& bags, int64_t first, int64_t end, int64_t column,
                            Pack<float, Width>& sum) {
#pragma unroll 1
  for (; first + 1 < end; first += kRowsInFlight) {
    add_batch<T, kRowsInFlight>(bags, first, end, column, sum);
  }
  if (first < end) add_batch<T, 1>(bags, first, end, column, sum);
}

struct PiecedSums : BagSums {
  Divider packs;
  Pieces pieces;
};

template <class T, int Width>
__global__ void sum_pieces_kernel(const __grid_constant__ EachTable<PiecedSums> tables) {
  const Bags& bags = tables.own().bags;
  const int64_t count = tables.own().count;
  const Divider& packs = tables.own().packs;
  const Pieces& pieces = tables.own().pieces;
  for (const int64_t item : grid_range(pieces.count * packs.divisor())) {
    const auto [piece, pack] = packs.divide(item);
    const int64_t bag = bag_of(bags.offsets, count, pieces.start(piece));
    if (bag == count || bags.offsets[bag + 1] < pieces.start(piece + 1)) continue;
    Pack<float, Width> sum{};
    add_entries<T>(bags, pieces.start(piece), pieces.start(piece + 1), pack * Width, sum);
    store_pack(pieces.sums + item * Width, sum);
  }
}

template <class T, int Width>
__global__ void sum_bags_kernel(const __grid_constant__ EachTable<PiecedSums> tables) {
  const Bags& bags = tables.own().bags;
  const Divider& packs = tables.own().packs;
  const Pieces& pieces = tables.own().pieces;
  for (const int64_t item : grid_range(tables.own().count * packs.divisor())) {
    const auto [bag, pack] = packs.divide(item);
    const int64_t column = pack * Width;
    int64_t first = bags.offsets != nullptr ? bags.offsets[bag] : bag;
    const int64_t end = bags.offsets != nullptr ? bags.offsets[bag + 1] : bag + 1;
    const float scale = bags.is_mean && end > first ? 1 / static_cast<float>(end - first) : 1;
    const int64_t first_piece = (first + pieces.start(1) - 1) >> pieces.size_bits;
    const int64_t end_piece = end >> pieces.size_bits;
    Pack<float, Width> sum{};
    double of_pieces[Width] = {};
    if (pieces.count > 0 && first_piece < end_piece) {
      add_entries<T>(bags, first, pieces.start(first_piece), column, sum);
#pragma unroll 4
      for (int64_t piece = first_piece; piece < end_piece; ++piece) {
        const Pack<float, Width> part = load_pack<Width>(pieces.sums + piece * bags.width + column);
        for (int k = 0; k < Width; ++k) of_pieces[k] += part[k];
      }
      first = pieces.start(end_piece);
    }
    add_entries<T>(bags, first, end, column, sum);
    for (int k = 0; k < Width; ++k) sum[k] = (sum[k] + static_cast<float>(of_pieces[k])) * scale;
    store_pack(tables.own().sums + item * Width, sum);
  }
}

__global__ void list_runs_kernel(SortedIndices sorted, Runs runs, int64_t* indices,
                                 int64_t* offsets) {
  for (const int64_t at : grid_range(sorted.count)) {
    if (at == 0) offsets[runs.count] = sorted.count;
    if (!sorted.starts_run(at)) continue;
    indices[runs.earlier[at]] = sorted.indices[at];
    offsets[runs.earlier[at]] = at;
  }
}

// Their size is near a quarter of the root of the entries' number, which keeps both loops short.
Pieces pieces_for(const RunContext& c, const Bags& bags) {
  constexpr int kLeastSizeBits = 6;
  constexpr int kMostSizeBits = 11;  // a longer float32 sum loses digits
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(bags.entry_count)));
  const int size_bits = std::clamp(bits / 2 - 1, kLeastSizeBits, kMostSizeBits);
  const int64_t count = bags.entry_count >> size_bits;
  if (bags.offsets == nullptr || count < 2) return {};
  return {scratch<float>(c, count * bags.width), count, size_bits};
}

template <class T, int Width>
void sum_in_packs(const RunContext& c, std::span<const BagSums> list) {
  EachTable<PiecedSums> tables{};
  unsigned piece_blocks = 0;
  for (const BagSums& one : list) {
    if (one.count == 0 || one.bags.width == 0) continue;
    const int64_t packs = one.bags.width / Width;
    const Pieces pieces = pieces_for(c, one.bags);
    tables.add({one, Divider(packs), pieces}, blocks_for(c, one.count * packs));
    piece_blocks = std::max(piece_blocks, blocks_for(c, pieces.count * packs));
  }
  launch(c, sum_pieces_kernel<T, Width>, dim3(piece_blocks, tables.count), tables);
  launch(c, sum_bags_kernel<T, Width>, tables.grid(), tables);
}

}  // namespace

Bags rows_of(const Tensor& dense) {
  return {.table = address_of(dense),
          .row_count = dense.dim(0),
          .width = dense.shape().count(1),
          .is_half = dense.dtype() == DType::float16,
          .entry_count = dense.dim(0)};
}

Bags rows_of(const RunContext& c, const Tensor& table, const IndexList& indices) {
  Bags bags = rows_of(stored_part(table));
  bags.indices = stored_positions(c, table, indices);
  bags.entry_count = indices.count;
  return bags;
}

void sum_bags(const RunContext& c, std::span<const BagSums> tables) {
  visit_among<float, Half>(
      tables.front().bags.is_half ? DType::float16 : DType::float32, [&]<class T>(T) {
        const bool is_packed = std::ranges::all_of(tables, [](const BagSums& one) {
          return one.bags.width % kColumnsAtOnce == 0 &&
                 can_pack<kColumnsAtOnce>(static_cast<const T*>(one.bags.table), one.sums);
        });
        (is_packed ? sum_in_packs<T, kColumnsAtOnce> : sum_in_packs<T, 1>)(c, tables);
      });
}

Bags group_by_index(const RunContext& c, Bags entries, const SortedIndices& sorted, int64_t end) {
  entries.order = sorted.positions;
  entries.offsets = offsets_of_values(c, sorted, end);
  return entries;
}

void write_merged_rows(const RunContext& c, int output, Bags entries, const SortedIndices& sorted) {
  const Runs runs = count_runs(c, sorted);
  const MutableTensor rows = c.allocate(output, c.output(output).shape(), runs.count);
  auto* offsets = scratch<int64_t>(c, runs.count + 1);
  launch(c, list_runs_kernel, blocks_for(c, sorted.count), sorted, runs,
         device_data<int64_t>(rows.indices()), offsets);
  entries.order = sorted.positions;
  entries.offsets = offsets;
  sum_bags(c, entries, runs.count, device_data<float>(rows.values()));
}

}  // namespace opdock::cuda
