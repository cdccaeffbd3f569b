#include "compute/in_place.hpp"
#include "loss/labels.hpp"
#include "loss/softmax_rows.hpp"
#include "loss/weighted_mean.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

// Class numbers, or rows of probabilities if those are not null.
struct Targets {
  const float* probabilities;
  CheckedIndices labels;
  Weights weights;

  Targets(const RunContext& c, const Rows& rows, bool has_weights)
      : probabilities(are_soft(c) ? in<float>(c, 1) : nullptr),
        labels(checked_labels(c, are_soft(c) ? IndexList{} : index_list(c.input(1)), rows.width)),
        weights(c, has_weights) {}
  static bool are_soft(const RunContext& c) { return c.input(1).dtype() == DType::float32; }
};

struct SoftLabelFaults {
  Fault negative;
  Fault sum;

  explicit SoftLabelFaults(const RunContext& c)
      : negative(c, "a label probability in row {0} is not in [0, 1]"),
        sum(c, "the label probabilities of row {0} do not add up to 1") {}
};

// The whole block calls it. `x` and `label` point at the row.
template <int Width, class T>
__device__ double soft_label_loss(const RowTeams& teams, int64_t row, const T* x,
                                  const float* label, SoftmaxNorm norm,
                                  const SoftLabelFaults& faults) {
  WeightedSum sum{};
  for (const int64_t item : teams.items(row)) {
    for (int64_t i = item * Width; i < (item + 1) * Width; ++i) {
      if (!(label[i] >= 0) && faults.negative.claim()) faults.negative.describe(row);
      sum.weights += label[i];
      if (label[i] > 0) sum.losses += label[i] * (norm.peak - widen(x[i]));
    }
  }
  sum = teams.reduce(sum);
  if (teams.leads(row) && !(fabs(sum.weights - 1) < kLabelSumTolerance) && faults.sum.claim()) {
    faults.sum.describe(row);
  }
  return sum.losses + sum.weights * logf(norm.sum);
}

template <class T, int Width>
__global__ void softmax_with_loss_kernel(RowTeams teams, int64_t width, const T* x, Targets targets,
                                         SoftLabelFaults faults, bool divides_by_rows, T* p,
                                         WeightedMean mean) {
  WeightedSum sum{};
  for (const int64_t row : teams.rows()) {
    const int64_t start = teams.start(row, width);
    const SoftmaxNorm norm = softmax_row<Width>(teams, row, x + start, p + start);
    double loss = 0;
    int64_t label = 0;
    if (targets.probabilities != nullptr) {
      loss = soft_label_loss<Width>(teams, row, x + start, targets.probabilities + start, norm,
                                    faults);
    } else if (teams.leads(row) && targets.labels.read(row, label)) {
      loss = logf(norm.sum) + (norm.peak - widen(x[start + label]));
    }
    if (!teams.leads(row)) continue;
    const float weight = targets.weights[row];
    // A row of weight 0 is left out, not multiplied: its loss may be NaN.
    if (weight != 0) sum.losses += weight * loss;
    sum.weights += divides_by_rows ? 1 : weight;
  }
  mean.collect(sum);
}

// On all rows' gradients. The host knows `value`, unless it depends on the weights.
struct CommonFactor {
  double value;
  const double* on_device;
  FloatList dloss;

  __device__ double read() const { return (on_device == nullptr ? value : *on_device) * dloss[0]; }
};

// dx may be p, and with one class the weights or dloss: a thread reads only what it overwrites.
template <class T, int Width>
__global__ void softmax_with_loss_gradient_kernel(int64_t packs, Divider width, const T* p,
                                                  Targets targets, CommonFactor common,
                                                  InPlaceGuard guard, T* dx) {
  if (guard.forbids_writing()) return;
  for (const int64_t pack : grid_range(packs)) {
    const int64_t at = pack * Width;
    Pack<T, Width> values = load_pack<Width>(p + at);
    const auto [row, column] = width.divide(at);
    const float factor = gradient_factor(common.read(), targets.weights[row]);
    int64_t label = 0;
    if (targets.probabilities == nullptr) targets.labels.read(row, label);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const float target = targets.probabilities != nullptr
                               ? targets.probabilities[at + i]
                               : static_cast<float>(label == column + i);
      values[i] = narrow<T>(factor == 0 ? 0 : (widen(values[i]) - target) * factor);
    }
    store_pack(dx + at, values);
  }
}

struct SoftmaxWithLoss : SoftmaxLossSettings {
  using SoftmaxLossSettings::SoftmaxLossSettings;

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis, c.input(0).shape());
    const Targets targets(c, rows, c.input_count() == 3);
    visit_access(c.input(0).dtype(), rows.width, {address_of(c.input(0)), address_of(c.output(0))},
                 [&]<class T, int Width>(Access<T, Width>) {
                   const RowTeams teams(rows.count, rows.width / Width);
                   const unsigned blocks = teams.blocks(c);
                   const WeightedMean mean(c, blocks, scale, FloatList::of(c.output(1)));
                   launch(c, softmax_with_loss_kernel<T, Width>, blocks, teams, rows.width,
                          in<T>(c, 0), targets, SoftLabelFaults(c), divides_by_rows, out<T>(c, 0),
                          mean);
                   mean.finish(c);
                 });
  }
};

struct SoftmaxWithLossGradient : SoftmaxLossSettings {
  bool checks_labels_first;

  explicit SoftmaxWithLossGradient(const KernelSetup& setup)
      : SoftmaxLossSettings(setup), checks_labels_first(overwrites_a_blob(setup)) {}

  void run(const RunContext& c) const {
    const Tensor p = c.input(c.input_count() - 2);
    const Rows rows = Rows::from(axis, p.shape());
    const bool has_weights = c.input_count() == 5;
    const Targets targets(c, rows, has_weights);
    if (checks_labels_first) check_indices(c, targets.labels);
    const CommonFactor common{loss_factor(scale, static_cast<double>(rows.count)),
                              has_weights && !divides_by_rows
                                  ? queue_loss_factor(c, targets.weights, rows.count, scale)
                                  : nullptr,
                              FloatList::of(c.input(c.input_count() - 1))};
    visit_access(p.dtype(), rows.width, {address_of(p), address_of(c.output(0))},
                 [&]<class T, int Width>(Access<T, Width>) {
                   const int64_t packs = p.count() / Width;
                   launch(c, softmax_with_loss_gradient_kernel<T, Width>, blocks_for(c, packs),
                          packs, Divider(rows.width), device_data<T>(p), targets, common,
                          InPlaceGuard(c, out<T>(c, 0), address_of(p), targets.weights.list.data,
                                       common.dloss.data),
                          out<T>(c, 0));
                 });
  }
};

}  // namespace

void add_softmax_with_loss(Registry& r) {
  const std::vector<DTypes> dtypes{kFloats, kIndex | kFloat32, kFloats};
  add_kernel<SoftmaxWithLoss>(r, "SoftmaxWithLoss", dtypes).capturable();
  add_kernel<SoftmaxWithLossGradient>(r, "SoftmaxWithLossGradient", dtypes).capturable();
}

}  // namespace opdock::cuda
