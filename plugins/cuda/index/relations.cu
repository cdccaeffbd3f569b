// Comparisons, logic and choices. The operation is a flag, as memory limits their speed.
#include "compute/dtypes.hpp"
#include "elementwise/broadcast_map.hpp"
#include "opdock/cuda/reduce.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cuda {
namespace {

// An input as `dtype`, with the rank of the output.
Array operand(const RunContext& c, int index, DType dtype) {
  const Tensor x = c.input(index);
  return {address_of(x), dtype, Shape::filled(c.output(0).rank() - x.rank(), 1).append(x.shape())};
}

template <class Out, class T, class Function>
void map_pairs(const RunContext& c, const Function& function) {
  const Array a = operand(c, 0, kDTypeOf<T>);
  const Array b = operand(c, 1, kDTypeOf<T>);
  broadcast_map(c, function, static_cast<Out*>(address_of(c.output(0))), c.output(0).shape(),
                Operand<T>(a), Operand<T>(b));
}

// Which outcomes give true.
struct Comparison {
  bool if_less;
  bool if_equal;
  bool if_greater;

  template <class T>
  __device__ bool operator()(T a, T b) const {
    return (if_less && a < b) || (if_equal && a == b) || (if_greater && a > b);
  }
};

template <bool IfLess, bool IfEqual, bool IfGreater>
void compare(const RunContext& c) {
  visit_numbers(c.input(0).dtype(), [&]<class T>(T) {
    map_pairs<bool, T>(c, Comparison{IfLess, IfEqual, IfGreater});
  });
}

struct Extreme {
  bool is_larger;

  template <class T>
  __device__ T operator()(T a, T b) const {
    return is_larger ? Larger()(a, b) : Smaller()(a, b);
  }
};

template <bool IsLarger>
void take_extreme(const RunContext& c) {
  visit_numbers(c.input(0).dtype(), [&]<class T>(T) { map_pairs<T, T>(c, Extreme{IsLarger}); });
}

enum class Logic { both, either, one };

struct CombineBits {
  Logic logic;

  template <class T>
  __device__ T operator()(T a, T b) const {
    if (logic == Logic::both) return a & b;
    return logic == Logic::either ? a | b : a ^ b;
  }
};

template <Logic Kind>
void combine_bits(const RunContext& c) {
  visit_word(c.input(0).dtype(),
             [&]<class Word>(Word) { map_pairs<Word, Word>(c, CombineBits{Kind}); });
}

struct RemainderOf {
  bool is_floored;
  Fault zero_divisor;

  // Not inlined: a pack would hold many copies of a long division.
  template <class T>
  __device__ __attribute__((noinline)) T operator()(T a, T b) const {
    if (std::is_floating_point_v<T> || b != 0) return remainder_of(a, b, is_floored);
    if (zero_divisor.claim()) zero_divisor.describe(0);
    return 0;
  }
};

struct Remainder {
  explicit Remainder(const KernelSetup& setup) : is_floored(!setup.flag("fmod")) {}

  void run(const RunContext& c) const {
    visit_among<float, double, int32_t, int64_t>(c.input(0).dtype(), [&]<class T>(T) {
      map_pairs<T, T>(c, RemainderOf{is_floored, Fault(c, "integer division by zero")});
    });
  }

  bool is_floored;
};

struct Choice {
  template <class Word>
  __device__ Word operator()(uint8_t holds, Word x, Word y) const {
    return holds != 0 ? x : y;
  }
};

void choose(const RunContext& c) {
  visit_word(c.output(0).dtype(), [&]<class Word>(Word) {
    const Array holds = operand(c, 0, DType::uint8);
    const Array x = operand(c, 1, kDTypeOf<Word>);
    const Array y = operand(c, 2, kDTypeOf<Word>);
    broadcast_map(c, Choice{}, static_cast<Word*>(address_of(c.output(0))), c.output(0).shape(),
                  Operand<uint8_t>(holds), Operand<Word>(x), Operand<Word>(y));
  });
}

}  // namespace

void add_relations(Registry& r) {
  add_kernel<compare<false, true, false>>(r, "EQ@2", {kNumbers}).capturable();
  add_kernel<compare<true, false, false>>(r, "LT@2", {kNumbers}).capturable();
  add_kernel<compare<true, true, false>>(r, "LE@2", {kNumbers}).capturable();
  add_kernel<compare<false, false, true>>(r, "GT@2", {kNumbers}).capturable();
  add_kernel<compare<false, true, true>>(r, "GE@2", {kNumbers}).capturable();
  add_kernel<take_extreme<true>>(r, "Maximum@2", {kNumbers}).capturable();
  add_kernel<take_extreme<false>>(r, "Minimum@2", {kNumbers}).capturable();
  add_kernel<combine_bits<Logic::both>>(r, "And@2", {kIntegers | DType::boolean}).capturable();
  add_kernel<combine_bits<Logic::either>>(r, "Or@2", {kIntegers | DType::boolean}).capturable();
  add_kernel<combine_bits<Logic::one>>(r, "Xor@2", {kIntegers | DType::boolean}).capturable();
  add_kernel<Remainder>(r, "Remainder@2", {kFloat32 | kFloat64 | kIndex}).capturable();
  add_kernel<choose>(r, "Where@2", {DType::boolean, kElements}).capturable();
}

}  // namespace opdock::cuda
