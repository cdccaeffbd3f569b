#include "compute/parallel.hpp"

#include <cstring>

namespace opdock::cpu {
namespace {

constexpr int64_t kBytesPerPiece = 8 * kGrain;

}  // namespace

void copy_bytes(const RunContext& c, const void* source, void* target, int64_t size) {
  if (source == target) return;
  c.parallel_for(size, kBytesPerPiece, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(target) + begin, static_cast<const char*>(source) + begin,
                end - begin);
  });
}

void parallel_zero(const RunContext& c, void* target, int64_t size) {
  c.parallel_for(size, kBytesPerPiece, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(target) + begin, 0, end - begin);
  });
}

}  // namespace opdock::cpu
