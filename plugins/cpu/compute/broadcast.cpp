#include "compute/broadcast.hpp"

namespace opdock::cpu {

void broadcast(const RunContext& c, const BinaryLoops& loops, const Broadcast& shapes,
               const float* a, const float* b, float* result) {
  for_each_run(c, shapes, [&](const BroadcastRun& run) {
    float* target = result + run.result;
    if (run.b_step == 0) {
      return map(loops.scalar_right, {b[run.b]}, {a + run.a}, {target}, run.count);
    }
    if (run.a_step == 0) {
      return map(loops.scalar_left, {a[run.a]}, {b + run.b}, {target}, run.count);
    }
    map(loops.both, {}, {a + run.a, b + run.b}, {target}, run.count);
  });
}

void expand(const RunContext& c, const float* source, const Shape& from, float factor,
            float* target, const Shape& to) {
  const ScalarLoop scale = arithmetic_loops().multiply.scalar_right;
  for_each_run(c, {from, to, to}, [&](const BroadcastRun& run) {
    if (run.a_step == 0) {
      std::fill_n(target + run.result, run.count, factor * source[run.a]);
    } else {
      map(scale, {factor}, {source + run.a}, {target + run.result}, run.count);
    }
  });
}

}  // namespace opdock::cpu
