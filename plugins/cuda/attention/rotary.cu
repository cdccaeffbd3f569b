#include "compute/float_list.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/fault.hpp"
#include "opdock/cuda/ranges.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/attention.hpp"

namespace opdock::cuda {
namespace {

// A head's items are its pairs, and then the single elements that do not turn.
struct Rotation {
  Heads heads;
  Divider items;
  Divider head_count;
  Divider length;
  int64_t pairs;
  bool is_interleaved;
  int64_t table_width;
  int64_t table_samples;
  int64_t partner_in_table;  // how far the second element's angle lies from the first's
  FloatList cosines;
  FloatList sines;
};

template <class T>
__global__ void rotate_kernel(Rotation r, InPlaceGuard guard, int64_t count, const T* x, T* y) {
  if (guard.forbids_writing()) return;
  for (const int64_t number : grid_range(count)) {
    const auto [row, item] = r.items.divide(number);
    const auto [token, head] = r.head_count.divide(row);
    const auto [sample, position] = r.length.divide(token);
    const int64_t start = r.heads.offset(sample, head, position);
    if (item >= r.pairs) {
      y[start + r.pairs + item] = x[start + r.pairs + item];
      continue;
    }
    const int64_t first = start + (r.is_interleaved ? 2 * item : item);
    const int64_t second = first + (r.is_interleaved ? 1 : r.pairs);
    const int64_t angle = (r.table_samples == 1 ? position : token) * r.table_width + item;
    const int64_t other = angle + r.partner_in_table;
    const float a = widen(x[first]);
    const float b = widen(x[second]);
    y[first] = narrow<T>(a * r.cosines[angle] - b * r.sines[angle]);
    y[second] = narrow<T>(b * r.cosines[other] + a * r.sines[other]);
  }
}

struct Rotary : RotarySettings {
  using RotarySettings::RotarySettings;

  void run(const RunContext& c) const {
    const Shape tables = c.input(1).shape();
    const Heads heads = heads_of(c.input(0).shape(), tables);
    const int64_t half = pairs(tables);
    const Rotation rotation{.heads = heads,
                            .items = Divider(heads.size - half),
                            .head_count = Divider(heads.count),
                            .length = Divider(heads.length),
                            .pairs = half,
                            .is_interleaved = is_interleaved,
                            .table_width = tables[2],
                            .table_samples = tables[0],
                            .partner_in_table = has_whole_tables ? half : 0,
                            .cosines = FloatList::input(c, 1),
                            .sines = FloatList::input(c, 2)};
    const int64_t count = heads.batch * heads.length * heads.count * (heads.size - half);
    visit_floats(c.input(0).dtype(), [&]<class T>(T) {
      launch(c, rotate_kernel<T>, blocks_for(c, count), rotation,
             InPlaceGuard(c, out<T>(c, 0), in<T>(c, 0)), count, in<T>(c, 0), out<T>(c, 0));
    });
  }
};

}  // namespace

void add_rotary(Registry& r) { add_kernel<Rotary>(r, "RotaryEmbedding@2", {kFloats}).capturable(); }

}  // namespace opdock::cuda
