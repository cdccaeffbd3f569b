#include "compute/broadcast.hpp"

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
