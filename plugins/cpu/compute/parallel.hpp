// Runs vector loops over whole tensors.
#pragma once

#include <algorithm>
#include <array>

#include "opdock/kernel.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

// Elements for each piece of a loop that does little with each: less would not pay for the threads.
inline constexpr int64_t kGrain = 16384;

inline int64_t rows_per_piece(int64_t row_width) {
  return std::max<int64_t>(kGrain / std::max<int64_t>(row_width, 1), 1);
}

// Calls a loop on this thread.
template <class Settings>
void map(MapLoop<Settings> loop, const Settings& settings,
         std::initializer_list<const float*> inputs, std::initializer_list<float*> outputs,
         int64_t count) {
  loop(settings, inputs.begin(), outputs.begin(), count);
}

template <class Settings>
void parallel_map(const RunContext& c, MapLoop<Settings> loop, const Settings& settings,
                  std::initializer_list<const float*> inputs, std::initializer_list<float*> outputs,
                  int64_t count) {
  if (count <= kGrain) return map(loop, settings, inputs, outputs, count);
  c.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    constexpr size_t kMostOperands = 8;
    std::array<const float*, kMostOperands> in{};
    std::array<float*, kMostOperands> out{};
    const auto advanced = [begin](auto* data) { return data == nullptr ? nullptr : data + begin; };
    std::ranges::transform(inputs, in.begin(), advanced);
    std::ranges::transform(outputs, out.begin(), advanced);
    loop(settings, in.data(), out.data(), end - begin);
  });
}

// Calls body(row) for each of `rows`, which hold `width` elements each.
template <class Body>
void for_each_row(const RunContext& c, int64_t rows, int64_t width, const Body& body) {
  c.parallel_for(rows, rows_per_piece(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

// The sum of term(begin, end) over the pieces of [0, count), added in their order.
template <class Term>
double parallel_sum(const RunContext& c, int64_t count, int64_t grain, const Term& term) {
  const int64_t pieces = ceil_div(count, grain);
  auto* sums = c.scratch<double>(pieces);
  c.parallel_for(count, grain,
                 [&](int64_t begin, int64_t end) { sums[begin / grain] = term(begin, end); });
  double total = 0;
  for (int64_t piece = 0; piece < pieces; ++piece) total += sums[piece];
  return total;
}

template <class T>
void parallel_fill(const RunContext& c, T* target, int64_t count, T value) {
  c.parallel_for(count, 4 * kGrain, [&](int64_t begin, int64_t end) {
    std::fill(target + begin, target + end, value);
  });
}

// Copying a block onto itself is free.
void copy_bytes(const RunContext& c, const void* source, void* target, int64_t size);

template <class T>
void parallel_copy(const RunContext& c, const T* source, T* target, int64_t count) {
  copy_bytes(c, source, target, count * static_cast<int64_t>(sizeof(T)));
}

void parallel_zero(const RunContext& c, void* target, int64_t size);

inline void zero(const RunContext& c, const MutableTensor& tensor) {
  parallel_zero(c, tensor.bytes(), tensor.byte_size());
}

}  // namespace opdock::cpu
