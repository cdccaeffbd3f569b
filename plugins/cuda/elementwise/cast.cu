#include "opdock/standard/cast.hpp"

#include "opdock/cuda/map.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

template <class Visitor>
__device__ void visit_on_device(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::float16: return visitor(Half{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::int8: return visitor(int8_t{});
    case DType::int16: return visitor(int16_t{});
    case DType::int32: return visitor(int32_t{});
    case DType::int64: return visitor(int64_t{});
    case DType::uint8: return visitor(uint8_t{});
    case DType::uint16: return visitor(uint16_t{});
    case DType::uint32: return visitor(uint32_t{});
    case DType::uint64: return visitor(uint64_t{});
    case DType::bfloat16: return visitor(BFloat16{});
    default: return visitor(bool{});
  }
}

// One kernel for all pairs of dtypes. `Exact` holds any value of the input.
template <class Exact>
__global__ void cast_any(int64_t count, DType from, const void* x, DType to, void* y) {
  for (const int64_t i : grid_range(count)) {
    Exact value = 0;
    visit_on_device(from, [&]<class From>(From) {
      const From element = static_cast<const From*>(x)[i];
      if constexpr (std::is_same_v<From, BFloat16>) {
        value = convert<Exact>(element);
      } else {
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
        value = static_cast<Exact>(widen(element));
      }
    });
    visit_on_device(to, [&]<class To>(To) {
      using Step = std::conditional_t<std::is_same_v<To, Half>, Exact, To>;
      if constexpr (std::is_same_v<To, BFloat16>) {
        static_cast<To*>(y)[i] = convert<To>(value);
      } else {
        static_cast<To*>(y)[i] = narrow<To>(cast_element<Step>(value));
      }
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
