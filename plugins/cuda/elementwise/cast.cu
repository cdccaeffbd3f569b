#include "opdock/standard/cast.hpp"

#include "compute/dtypes.hpp"
#include "opdock/cuda/map.hpp"

namespace opdock::cuda {
namespace {

// One kernel for all pairs of dtypes. `Exact` holds any value of the input.
template <class Exact>
__global__ void cast_any(int64_t count, DType from, const void* x, DType to, void* y) {
  for (const int64_t i : grid_range(count)) {
    Exact value = 0;
    visit_on_device(from, [&]<class From>(From) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
      value = static_cast<Exact>(widen(static_cast<const From*>(x)[i]));
    });
    visit_on_device(to, [&]<class To>(To) {
      using Step = std::conditional_t<ShortFloat<To>, Exact, To>;
      static_cast<To*>(y)[i] = narrow<To>(cast_element<Step>(value));
    });
  }
}

struct Unchanged {
  __device__ float operator()(float x) const { return x; }
};

// The pairs that training uses on large tensors move whole packs.
template <class From, class To>
bool cast_packed(const RunContext& c) {
  if (c.input(0).dtype() != kDTypeOf<From> || c.output(0).dtype() != kDTypeOf<To>) return false;
  map_elements(c, Unchanged{}, c.input(0).count(), out<To>(c, 0), in<From>(c, 0));
  return true;
}

void cast(const RunContext& c) {
  const Tensor x = c.input(0);
  const Tensor y = c.output(0);
  if (x.dtype() == y.dtype()) return copy_bytes(c, address_of(y), address_of(x), x.byte_size());
  if (cast_packed<float, Half>(c) || cast_packed<Half, float>(c) ||
      cast_packed<float, BFloat16>(c) || cast_packed<BFloat16, float>(c) ||
      cast_packed<uint8_t, float>(c)) {
    return;
  }
  const auto of_integers = x.dtype() == DType::uint64 ? cast_any<uint64_t> : cast_any<int64_t>;
  launch(c, is_floating(x.dtype()) ? cast_any<double> : of_integers, blocks_for(c, x.count()),
         x.count(), x.dtype(), address_of(x), y.dtype(), address_of(y));
}

}  // namespace

void add_cast(Registry& r) { add_kernel<cast>(r, "Cast", {kAnyDType}).capturable(); }

}  // namespace opdock::cuda
