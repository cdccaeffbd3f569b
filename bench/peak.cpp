// opdock-peak THREADS BYTES prints the best rates that plain loops reach on this machine: of
// multiply-adds, of reading that much memory, and of updating it in place.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "host/host.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kTag;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));
using V = hn::Vec<decltype(kTag)>;

// Returns the number of floating-point operations.
int64_t multiply_add(float* sink) {
  constexpr int kChains = 12;
  constexpr int64_t kRounds = 1'000'000;
  V sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(kTag, *sink + static_cast<float>(i));
  const V factor = hn::Set(kTag, 0.5F);
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (V& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (const V& sum : sums) *sink += hn::GetLane(sum);
  return kRounds * kChains * kLanes * 2;
}

// Walks several streams at once, which is how a core gets the most out of memory.
void walk(float* data, int64_t count, bool writes) {
  constexpr int64_t kStreams = 4;
  const int64_t length = count / kStreams / kLanes * kLanes;
  V sum = hn::Zero(kTag);
  for (int64_t at = 0; at < length; at += kLanes) {
#pragma GCC unroll 4
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      float* place = data + stream * length + at;
      const V value = hn::LoadU(kTag, place);
      __builtin_prefetch(place + 512, 0, 2);
      if (writes) hn::StoreU(hn::Neg(value), kTag, place);
      sum = hn::Or(sum, value);
    }
  }
  *data = hn::GetLane(sum);
}

}  // namespace opdock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock {

HWY_EXPORT(multiply_add);
HWY_EXPORT(walk);

// Of body(thread), on all threads at once.
static double best_seconds(host::Host& host, host::FunctionRef<void(int64_t)> body) {
  using Clock = std::chrono::steady_clock;
  Clock::duration best = Clock::duration::max();
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    host.pool().for_each(host.pool().size(), [&](int64_t thread, int) { body(thread); });
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

static void measure(int threads, int64_t bytes) {
  host::Host host({.threads = threads});
  const int64_t share = std::max<int64_t>(bytes / 4 / threads, 1024);
  const host::Buffer buffer = host.allocator().allocate(share * threads * 4);
  auto* data = reinterpret_cast<float*>(buffer.data());
  std::fill_n(data, share * threads, 1.0F);

  const auto flops = static_cast<double>(HWY_DYNAMIC_DISPATCH(multiply_add)(data) * threads);
  const double arithmetic = best_seconds(host, [&](int64_t i) {
    HWY_DYNAMIC_DISPATCH(multiply_add)
    (data + i * share);
  });
  const auto rate = [&](bool writes) {
    const double seconds = best_seconds(host, [&](int64_t i) {
      HWY_DYNAMIC_DISPATCH(walk)(data + i * share, share, writes);
    });
    return static_cast<double>(share * threads * (writes ? 8 : 4)) / seconds;
  };
  std::printf("{\"flops\": %g, \"read\": %g, \"update\": %g}\n", flops / arithmetic, rate(false),
              rate(true));
}

}  // namespace opdock

int main(int argc, char** argv) try {
  opdock::require(argc == 3, "usage: opdock-peak THREADS BYTES");
  opdock::measure(std::max(std::stoi(argv[1]), 1), std::stoll(argv[2]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
#endif
