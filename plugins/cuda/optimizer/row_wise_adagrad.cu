// The one rule that needs a whole row at once. A warp takes all the steps of one row.
#include "compute/tables.hpp"
#include "opdock/cuda/fault.hpp"
#include "opdock/cuda/reduce.hpp"
#include "optimizer/formulas.hpp"
#include "optimizer/rule.hpp"

namespace opdock::cuda {
namespace {

// Returns the row's next history.
__device__ float step_row(const AdagradSettings& s, const float* gradient, float share,
                          int64_t width, float history, float* weights) {
  float squares = 0;
  for (const int64_t column : lane_range(width)) {
    const float grad =
        formulas::with_decay(s.weight_decay, weights[column], share * gradient[column]);
    squares = fmaf(grad, grad, squares);
  }
  squares = warp_reduce(squares);
  history += squares / static_cast<float>(width);
  const float rate = squares == 0 ? 0 : s.rate / (sqrtf(history) + s.epsilon);
  for (const int64_t column : lane_range(width)) {
    weights[column] +=
        rate * formulas::with_decay(s.weight_decay, weights[column], share * gradient[column]);
  }
  return history;
}

__global__ void row_wise_adagrad_kernel(AdagradSettings settings, const float* rate,
                                        const opd_run_record* record,
                                        const __grid_constant__ EachTable<RowUpdate> tables) {
  const Operands& operands = tables.own().operands;
  const RowWalk& walk = tables.own().walk;
  if (__any_sync(kAllLanes, has_fault(record)) != 0) return;
  settings.rate = *rate;
  const auto* gradient = static_cast<const float*>(operands.gradient);
  for (const int64_t first : warp_range(walk.count)) {
    const int64_t key = walk.rows[first];
    if (first > 0 && walk.rows[first - 1] == key) continue;
    const int64_t row = key - walk.row_base;
    float history = __shfl_sync(kAllLanes, lane_index() == 0 ? operands.out[1][row] : 0, 0);
    for (int64_t entry = first; entry < walk.count && walk.rows[entry] == key; ++entry) {
      history = step_row(settings, gradient + walk.positions[entry] * walk.width,
                         walk.share(walk.positions[entry]), walk.width, history,
                         operands.out[0] + row * walk.width);
    }
    if (lane_index() == 0) operands.out[1][row] = history;
  }
}

class RowWiseAdagrad final : public Rule {
 public:
  explicit RowWiseAdagrad(const Node& node) : settings_(node) {}

  void update_all(const RunContext& /*c*/, const Schedule& /*schedule*/,
                  std::span<const Operands> /*parameters*/) const override {
    fail("row-wise Adagrad needs indices");
  }

  void update_rows(const RunContext& c, const Schedule& schedule,
                   std::span<const RowUpdate> list) const override {
    EachTable<RowUpdate> tables{};
    for (const RowUpdate& update : list) {
      if (update.walk.width > 0)
        tables.add(update, blocks_for(c, update.walk.count, kWarpsPerBlock));
    }
    launch(c, row_wise_adagrad_kernel, tables.grid(), settings_, schedule.rate, record_of(c),
           tables);
  }

 private:
  AdagradSettings settings_;
};

}  // namespace

std::unique_ptr<Rule> make_row_wise_adagrad(const Node& node) {
  return std::make_unique<RowWiseAdagrad>(node);
}

}  // namespace opdock::cuda
