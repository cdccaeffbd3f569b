// Two kernels for each formula: one for whole tensors, many at a time, and one for chosen rows.
#include "compute/tables.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/fault.hpp"
#include "opdock/cuda/ranges.hpp"
#include "optimizer/group.hpp"
#include "segment/search.hpp"

namespace opdock::cuda {
namespace {

constexpr int64_t kChunk = kBlockSize * kGroupSize;  // the weights that a block takes at a time

struct CheckedSchedule {
  Schedule inputs;
  bool divides_by_rate;
  const opd_run_record* record;
  Fault fault;  // for a rate of 0 or for a negative iteration; no rule minds both

  // Gives the formula this step's numbers. False if the update must do nothing.
  template <class Formula>
  __device__ bool start(Formula& formula) const {
    if (inputs.rate != nullptr) formula.rate = *inputs.rate;
    const int64_t iteration = inputs.iteration != nullptr ? *inputs.iteration : 0;
    if (has_fault(record)) return false;
    if (iteration < 0 || (divides_by_rate && formula.rate == 0)) {
      if (fault.claim()) fault.describe(iteration);
      return false;
    }
    formula.start_iteration(iteration);
    return true;
  }
};

struct Parameters {
  Operands of[kMostParameters];
  int64_t first_chunk[kMostParameters + 1];
  int count;
};

template <class Formula>
__device__ void update_group(const Formula& formula, const Operands& operands, int64_t at,
                             GroupAccess access) {
  Group<Formula> group(operands, at, access);
  group.step(formula, group.load_gradient(at), at);
  group.store();
}

template <class Formula>
__global__ void update_all_kernel(Formula formula, CheckedSchedule schedule,
                                  const __grid_constant__ Parameters parameters) {
  if (!schedule.start(formula)) return;
  int which = 0;
  for (const int64_t chunk : block_range(parameters.first_chunk[parameters.count])) {
    while (chunk >= parameters.first_chunk[which + 1]) ++which;
    const Operands& operands = parameters.of[which];
    const int64_t at =
        (chunk - parameters.first_chunk[which]) * kChunk + int64_t{threadIdx.x} * kGroupSize;
    if (at >= operands.count) continue;
    update_group(formula, operands, at, {operands.count - at, operands.is_aligned});
  }
}

// The gradient's row for an entry of the walk; -1 if it has none.
__device__ int64_t gradient_row(const RowWalk& walk, int64_t entry) {
  if (walk.places != nullptr) {
    return walk.places[entry + 1] > walk.places[entry] ? walk.places[entry] : -1;
  }
  return walk.positions != nullptr ? walk.positions[entry] : entry;
}

struct GroupedRows : RowUpdate {
  Divider groups;
};

template <class Formula>
__device__ Pack<float> gradient_at(const Group<Formula>& group, const RowWalk& walk, int64_t source,
                                   int64_t column) {
  if (source < 0) return {};
  Pack<float> gradient = group.load_gradient(source * walk.width + column);
  const float share = walk.share(source);
#pragma unroll
  for (int i = 0; i < kGroupSize; ++i) gradient[i] *= share;
  return gradient;
}

// Of the entries [first, end). In double precision, as a row may come any number of times.
template <class Formula>
__device__ Pack<float> summed_gradient(const Group<Formula>& group, const RowWalk& walk,
                                       int64_t first, int64_t end, int64_t column) {
  double sums[kGroupSize] = {};
#pragma unroll 4
  for (int64_t entry = first; entry < end; ++entry) {
    const Pack<float> gradient = gradient_at(group, walk, walk.positions[entry], column);
    for (int i = 0; i < kGroupSize; ++i) sums[i] += gradient[i];
  }
  return {narrow<float>(sums[0]), narrow<float>(sums[1]), narrow<float>(sums[2]),
          narrow<float>(sums[3])};
}

// The first entry of a repeated row takes all that row's steps.
template <class Formula>
__global__ void update_rows_kernel(Formula formula, CheckedSchedule schedule,
                                   const __grid_constant__ EachTable<GroupedRows> tables) {
  if (!schedule.start(formula)) return;
  const Operands& operands = tables.own().operands;
  const RowWalk& walk = tables.own().walk;
  const bool may_repeat = walk.positions != nullptr;
  for (const int64_t item : grid_range(walk.count * ceil_div(walk.width, kGroupSize))) {
    const auto [first, group_number] = tables.own().groups.divide(item);
    const int64_t column = group_number * kGroupSize;
    const int64_t key = walk.rows != nullptr ? walk.rows[first] : first;
    if (may_repeat && first > 0 && walk.rows[first - 1] == key) continue;
    const int64_t row = key - walk.row_base;
    // With the end known, the loads of later steps need not wait for earlier ones.
    int64_t end = first + 1;
    if (may_repeat && end < walk.count && walk.rows[end] == key)
      end += count_below(walk.rows + end, walk.count - end, key + 1);
    Group<Formula> group(operands, row * walk.width + column,
                         {walk.width - column, operands.is_aligned});
    int64_t source = gradient_row(walk, first);
    Pack<float> gradient = walk.sums_repeats ? summed_gradient(group, walk, first, end, column)
                                             : gradient_at(group, walk, source, column);
    for (int64_t next = walk.sums_repeats ? end : first + 1; next <= end; ++next) {
      const int64_t next_source = next < end ? walk.positions[next] : -1;
      const Pack<float> next_gradient = gradient_at(group, walk, next_source, column);
      group.step(formula, gradient, (walk.rows != nullptr ? source : row) * walk.width + column);
      source = next_source;
      gradient = next_gradient;
    }
    group.store();
  }
}

Operands with_alignment(Operands operands, bool rows_allow_it = true) {
  bool is_aligned = rows_allow_it &&
                    can_pack<kGroupSize>(static_cast<const float*>(operands.gradient),
                                         operands.steps[0], operands.steps[1], operands.half_copy);
  for (int k = 0; k < Operands::kMostTensors; ++k) {
    is_aligned = is_aligned && can_pack<kGroupSize>(operands.in[k], operands.out[k]);
  }
  operands.is_aligned = is_aligned;
  return operands;
}

Parameters lined_up(std::span<const Operands> list) {
  Parameters parameters{};
  for (const Operands& operands : list) {
    const int at = parameters.count++;
    parameters.of[at] = with_alignment(operands);
    parameters.first_chunk[at + 1] = parameters.first_chunk[at] + ceil_div(operands.count, kChunk);
  }
  return parameters;
}

CheckedSchedule checked(const RunContext& c, const Schedule& schedule, bool divides_by_rate) {
  static const std::string kNegativeIteration = negative_iteration_message("{0}");
  return {schedule, divides_by_rate, record_of(c),
          Fault(c, divides_by_rate ? optim::kZeroRateMessage : kNegativeIteration.c_str())};
}

// Its launches have a block even without weights, to check the schedule.
template <class Formula>
class FormulaRule final : public Rule {
 public:
  FormulaRule(const Node& node, bool divides_by_rate)
      : formula_(node), divides_by_rate_(divides_by_rate) {}

  void update_all(const RunContext& c, const Schedule& schedule,
                  std::span<const Operands> list) const override {
    const Parameters parameters = lined_up(list);
    launch(c, update_all_kernel<Formula>,
           std::max(blocks_for(c, parameters.first_chunk[parameters.count], 1), 1U), formula_,
           checked(c, schedule, divides_by_rate_), parameters);
  }

  void update_rows(const RunContext& c, const Schedule& schedule,
                   std::span<const RowUpdate> list) const override {
    EachTable<GroupedRows> tables{};
    for (const auto& [operands, walk] : list) {
      const int64_t groups = ceil_div(walk.width, kGroupSize);
      tables.add({{with_alignment(operands, walk.width % kGroupSize == 0), walk}, Divider(groups)},
                 std::max(blocks_for(c, walk.count * groups), 1U));
    }
    launch(c, update_rows_kernel<Formula>, tables.grid(), formula_,
           checked(c, schedule, divides_by_rate_), tables);
  }

 private:
  Formula formula_;
  bool divides_by_rate_;
};

template <class Formula>
std::unique_ptr<Rule> rule_of(optim::UpdateRule rule, const Node& node) {
  return std::make_unique<FormulaRule<Formula>>(node, optim::divides_by_rate(rule));
}

}  // namespace

std::unique_ptr<Rule> make_rule(optim::UpdateRule rule, const Node& node) {
  using optim::UpdateRule;
  using namespace formulas;
  switch (rule) {
    case UpdateRule::momentum_step: return rule_of<MomentumStep>(rule, node);
    case UpdateRule::momentum_update: return rule_of<MomentumUpdate>(rule, node);
    case UpdateRule::adagrad: return rule_of<Adagrad>(rule, node);
    case UpdateRule::row_wise_adagrad: return make_row_wise_adagrad(node);
    case UpdateRule::adam: return rule_of<Adam>(rule, node);
    case UpdateRule::rms_prop: return rule_of<RmsProp>(rule, node);
    case UpdateRule::adadelta: return rule_of<Adadelta>(rule, node);
    case UpdateRule::ftrl: return rule_of<Ftrl>(rule, node);
    case UpdateRule::sgd:
    case UpdateRule::master_sgd: return rule_of<Sgd>(rule, node);
    case UpdateRule::sgd_momentum:
    case UpdateRule::master_sgd_momentum: return rule_of<SgdMomentum>(rule, node);
    case UpdateRule::mxnet_adam: return rule_of<MxnetAdam>(rule, node);
    case UpdateRule::mxnet_rms_prop: return rule_of<MxnetRmsProp>(rule, node);
    case UpdateRule::centred_rms_prop: return rule_of<CentredRmsProp>(rule, node);
    case UpdateRule::mxnet_ftrl: return rule_of<MxnetFtrl>(rule, node);
    case UpdateRule::ftml: return rule_of<Ftml>(rule, node);
  }
  decline("this update rule has no formula");
}

}  // namespace opdock::cuda
