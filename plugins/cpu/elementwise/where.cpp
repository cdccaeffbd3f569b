#include "compute/dtypes.hpp"
#include "compute/walk.hpp"
#include "compute/words.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/broadcast.hpp"

namespace opdock::cpu {
namespace {

// With constant steps and no branch, the compiler vectorises it.
template <int64_t XStep, int64_t YStep, class T>
void choose(const uint8_t* holds, const T* x, const T* y, T* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T a = x[i * XStep];
    const T b = y[i * YStep];
    result[i] = holds[i] != 0 ? a : b;
  }
}

void where(const RunContext& c) {
  const Shape shape = c.output(0).shape();
  const auto strides = [&](int input) {
    return broadcast_strides(c.input(input).shape(), shape.rank());
  };
  const Walk<3> walk(shape, {strides(0), strides(1), strides(2)});
  with_word_of(size_of(c.output(0).dtype()), [&]<class T>(T) {
    constexpr std::array kLoops{choose<0, 0, T>, choose<0, 1, T>, choose<1, 0, T>, choose<1, 1, T>};
    const auto loop = kLoops[2 * walk.step(1) + walk.step(2)];
    walk.in_parallel(c, [&](int64_t position, const auto& at, int64_t count) {
      const uint8_t* holds = words<uint8_t>(c.input(0)) + at[0];
      T* result = words<T>(c.output(0)) + position;
      if (walk.step(0) != 0)
        return loop(holds, words<T>(c.input(1)) + at[1], words<T>(c.input(2)) + at[2], result,
                    count);
      const int chosen = *holds != 0 ? 1 : 2;
      const T* source = words<T>(c.input(chosen)) + at[chosen];
      walk.step(chosen) == 0 ? std::fill_n(result, count, *source)
                             : std::copy_n(source, count, result);
    });
  });
}

void differentiate_where(const Backward& b) {
  const char* zero = b.number(0);
  if (b.wants(1)) b.give(1, b.sum_like(b("Where@2", b.x(), b.dy(), zero), b.x(1)));
  if (b.wants(2)) b.give(2, b.sum_like(b("Where@2", b.x(), zero, b.dy()), b.x(2)));
}

}  // namespace

void add_where(Registry& r) {
  r.define("Where@2", "X where the condition holds, and Y elsewhere.")
      .input("condition", "Bools.")
      .input("X", "Any dtype.")
      .input("Y", "The dtype of X.")
      .output("Z", "The shape that all three broadcast to.")
      .expand(move_strings)
      .infer([](const InferContext& c) {
        c.expect_dtype(2, c.dtype(1));
        const Shape both = BroadcastRule::as_numpy(c.shape(1), c.shape(2)).result;
        c.output(0, c.dtype(1), BroadcastRule::as_numpy(c.shape(0), both).result);
      })
      .gradient(backward<differentiate_where>, inputs_at({1, 2}));
  r.kernel<where>("Where@2", {kBool, kElements});
}

}  // namespace opdock::cpu
