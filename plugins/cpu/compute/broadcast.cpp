#include "compute/broadcast.hpp"

#include "compute/words.hpp"

namespace opdock::cpu {

void broadcast(const RunContext& c, const BinaryLoops& loops, const Broadcast& shapes,
               const float* a, const float* b, float* result) {
  for_each_run(c, shapes, a, b, [&](const BroadcastRun<float>& run) {
    float* target = result + run.result;
    if (run.repeats_b) return map(loops.scalar_right, {*run.b}, {run.a}, {target}, run.count);
    if (run.repeats_a) return map(loops.scalar_left, {*run.a}, {run.b}, {target}, run.count);
    map(loops.both, {}, {run.a, run.b}, {target}, run.count);
  });
}

void broadcast(const RunContext& c, TypedLoop loop, const Broadcast& shapes, const Tensor& a,
               const Tensor& b, const MutableTensor& result) {
  const int64_t result_size = size_of(result.dtype());
  with_word_of(size_of(a.dtype()), [&]<class T>(T) {
    for_each_run(c, shapes, words<T>(a), words<T>(b), [&](const BroadcastRun<T>& run) {
      loop(run.a, run.repeats_a, run.b, run.repeats_b, result.bytes() + run.result * result_size,
           run.count);
    });
  });
}

void expand(const RunContext& c, const float* source, const Shape& from, float factor,
            float* target, const Shape& to) {
  const ArithmeticLoops& loops = arithmetic_loops();
  // The target stands in for the second operand, and is not read.
  for_each_run<float>(c, {from, to, to}, source, target, [&](const BroadcastRun<float>& run) {
    run.repeats_a
        ? loops.fill(factor * *run.a, target + run.result, run.count)
        : map(loops.multiply.scalar_right, {factor}, {run.a}, {target + run.result}, run.count);
  });
}

}  // namespace opdock::cpu
