#include "compute/parallel.hpp"

#include <cstring>

namespace opdock::cpu {
namespace {

constexpr int64_t kBytesPerPiece = 8 * kGrain;

}  // namespace

void copy_rows(const RunContext& c, const void* source, int64_t source_stride, void* target,
               int64_t target_stride, int64_t rows, int64_t size) {
  if (source == target && source_stride == target_stride) return;
  c.parallel_for(rows * size, kBytesPerPiece, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / size, at = begin % size; begin < end; ++row, at = 0) {
      const int64_t length = std::min(size - at, end - begin);
      std::memcpy(static_cast<char*>(target) + row * target_stride + at,
                  static_cast<const char*>(source) + row * source_stride + at, length);
      begin += length;
    }
  });
}

void parallel_zero(const RunContext& c, void* target, int64_t size) {
  c.parallel_for(size, kBytesPerPiece, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(target) + begin, 0, end - begin);
  });
}

}  // namespace opdock::cpu
