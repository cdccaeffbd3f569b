#include "elementwise/operations.hpp"

#include "elementwise/broadcast_map.hpp"

namespace opdock::cuda {
namespace {

// Memory limits the speed, so choosing the operation at run time costs none.
struct Arithmetic {
  Operation operation;
  template <class T>
  __device__ T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      if (operation == Operation::divide && b == 0) return 0;  // the run has failed already
    }
    return compute(operation, a, b);
  }
};

struct Scaled {
  float factor;
  __device__ float operator()(float x) const { return factor * x; }
};

struct WhereEqual {
  __device__ float operator()(float x, float a, float b) const { return a == b ? x : 0; }
};

}  // namespace

void combine(const RunContext& c, Operation operation, const Array& a, const Array& b,
             const Array& y) {
  visit_among<float, Half, BFloat16, double, int32_t, int64_t>(a.dtype, [&]<class T>(T) {
    const auto into = [&](auto* result) {
      broadcast_map(c, Arithmetic{operation}, result, y.shape, Operand<T>(a), Operand<T>(b));
    };
    y.dtype == a.dtype ? into(y.data<T>()) : into(y.data<Wide<T>>());
  });
}

void expand(const RunContext& c, const Array& x, float factor, const Array& y) {
  broadcast_floats(c, Scaled{factor}, y, x);
}

void keep_where_equal(const RunContext& c, const Array& x, const Array& a, const Array& b,
                      const Array& y) {
  broadcast_floats(c, WhereEqual{}, y, x, a, b);
}

}  // namespace opdock::cuda
