#include "attention/heads.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "simd/attention.hpp"

namespace opdock::cpu {
namespace {

struct Rotary : RotarySettings {
  using RotarySettings::RotarySettings;

  static void infer(const InferContext& c) {
    const Rotary rotary(c);
    c.expect_rank(1, 3);
    c.expect_like(2, 1);
    c.output_like(0, 0);
    const Shape tables = c.shape(1);
    if (!tables.is_known() || !c.shape(0).is_known()) return;
    const Heads x = rotary.heads_of(c.shape(0), tables);
    const int64_t rotated = 2 * rotary.pairs(tables);
    const int64_t wanted = c.integer("rotated") == 0 ? x.size : c.integer("rotated");
    require((tables[0] == 1 || tables[0] == x.batch) && tables[1] == x.length &&
                rotated <= x.size && (wanted == -1 || rotated == wanted) &&
                (!rotary.has_whole_tables || (rotated == tables[2] && !rotary.is_interleaved)),
            "the tables ", tables, " do not fit the heads ", c.shape(0));
  }

  void run(const RunContext& c) const {
    const Shape tables = c.input(1).shape();
    const Heads heads = heads_of(c.input(0).shape(), tables);
    const int64_t half = pairs(tables);
    const auto rotate = attention_loops().rotate;
    for_each_row(c, heads.batch * heads.length, heads.count * heads.size, [&](int64_t token) {
      const int64_t row = (tables[0] == 1 ? token % heads.length : token) * tables[2];
      const float* cosines = c.in<float>(1) + row;
      const float* sines = c.in<float>(2) + row;
      for (int64_t head = 0; head < heads.count; ++head) {
        const int64_t at = heads.offset(token / heads.length, head, token % heads.length);
        const float* x = c.in<float>(0) + at;
        float* y = c.out<float>(0) + at;
        if (x != y) std::copy(x + 2 * half, x + heads.size, y + 2 * half);
        if (!is_interleaved) rotate(x, cosines, sines, half, has_whole_tables ? half : 0, y);
        for (int64_t i = 0; is_interleaved && i < half; ++i) {
          const float first = x[2 * i];
          const float second = x[2 * i + 1];
          y[2 * i] = first * cosines[i] - second * sines[i];
          y[2 * i + 1] = second * cosines[i] + first * sines[i];
        }
      }
    });
  }
};

// The rotation by the opposite angles. With whole tables, an element takes its partner's sine.
void differentiate_rotary(const Backward& b) {
  const char* sines = b("Negative", b.x(2));
  if (b.flag("whole_tables")) {
    const Names halves = b.emit("Split", {sines}, 2, {{"axis", 2}});
    sines = b.join({halves[1], halves[0]}, 2);
  }
  b.give(0, b.again({b.dy(), nullptr, sines}));
}

}  // namespace

void add_rotary(Registry& r) {
  r.define("RotaryEmbedding@2",
           "Rotates pairs of each head's first elements by angles that depend on the position.")
      .input("X", "batch x heads x length x size, or batch x length x (heads x size).")
      .input("cos",
             "The angles' cosines: (batch or 1) x length x pairs. The tables get no gradient.")
      .input("sin", "Their sines.")
      .output("Y", "The shape of X.")
      .attribute("heads", 0, "How many an X of rank 3 has. By default the pairs fill a head.")
      .attribute("rotated", -1,
                 "How many elements the tables must cover; 0 is all, and -1 any number.")
      .attribute("interleaved", 0, "A pair is two neighbours, instead of one from each half.")
      .attribute("whole_tables", 0, "The tables have a value for each element, not for each pair.")
      .may_run_in_place(0, 0)
      .expand(widen_floats)
      .infer(Rotary::infer)
      .gradient(backward<differentiate_rotary>, inputs_at({0}));
  r.kernel<Rotary>("RotaryEmbedding@2", {kFloat32});
}

}  // namespace opdock::cpu
