// An LSTM over whole sequences. Only the products with the hidden state are done step by step.
#include <algorithm>

#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/recurrent/units.hpp"
#include "recurrent/packed_steps.hpp"
#include "simd/arithmetic.hpp"
#include "simd/gates.hpp"

namespace opdock::cpu {
namespace {

using enum recurrent::LstmInput;
using enum recurrent::LstmGradient;
using recurrent::kLstmGates;
using recurrent::LstmSizes;

// Hidden units that one task takes through a step; a multiple of every target's panel.
constexpr int64_t kUnitsPerTask = 64;
// Multiply-adds in a step below which a second thread does not help.
constexpr int64_t kLeastStepWork = int64_t{1} << 18;

// Some sequences, by rank, and some hidden units.
struct StepPart {
  int64_t first;
  int64_t count;
  int64_t unit;
  int64_t units;
};

// Threads share out the units, so that each keeps its part of the weights in its own cache.
template <class Body>
void for_each_part(const RunContext& c, int64_t sequences, int64_t hidden, const Body& body) {
  const int64_t columns = ceil_div(hidden, kUnitsPerTask);
  if (sequences == 0 || columns == 0) return;
  const bool is_small = sequences * hidden * hidden * kLstmGates < kLeastStepWork;
  const int64_t rows = ceil_div(sequences, is_small ? 1 : ceil_div(c.thread_count(), columns));
  const int64_t parts = ceil_div(sequences, rows);
  c.parallel_for(columns * parts, is_small ? columns : 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % parts * rows;
      const int64_t unit = task / parts * kUnitsPerTask;
      body(StepPart{first, std::min(rows, sequences - first), unit,
                    std::min(kUnitsPerTask, hidden - unit)});
    }
  });
}

Matrix lstm_weights(const Tensor& w) {
  return Matrix::row_major(w.data<float>(), w.dim(0), w.dim(1));
}

// What the forward pass keeps, in packed rows.
template <class Float>
struct LstmTape {
  Float* gates;  // after their activations
  Float* cells;
  Float* earlier;  // the hidden state that a row starts from; the first step's rows have none

  static int64_t size(const PackedSteps& packed, int64_t hidden) {
    return dim_product((kLstmGates + 2) * packed.rows() - packed.running(0), hidden);
  }
  LstmTape(Float* memory, const PackedSteps& packed, int64_t hidden)
      : gates(memory),
        cells(gates + packed.rows() * kLstmGates * hidden),
        earlier(cells + packed.rows() * hidden) {}
};

float* zeroed_scratch(const RunContext& c, int64_t count) {
  auto* memory = c.scratch<float>(count);
  std::fill_n(memory, count, 0.0F);
  return memory;
}

class Lstm {
 public:
  explicit Lstm(const KernelSetup& setup) : forget_bias_(setup.real("forget_bias")) {
    if (const Tensor w = setup.input(kInputWeights); w.is_constant())
      input_panels_ = pack_constant(setup, kInputWeights, lstm_weights(w).transposed());
    if (const Tensor w = setup.input(kHiddenWeights); w.is_constant()) {
      hidden_panels_ = setup.derived<float>(kHiddenWeights, "panels of each gate",
                                            kLstmGates * gate_panels(w.dim(1)), [&](float* panels) {
                                              for (int gate = 0; gate < kLstmGates; ++gate)
                                                pack_gate(w, gate, panels);
                                            });
    }
  }

  void run(const RunContext& c) const {
    const LstmSizes n(c);
    const PackedSteps packed(c, c.in<int32_t>(kLengths), n.steps, n.batch);
    const int64_t size = LstmTape<float>::size(packed, n.hidden);
    const LstmTape<float> tape(
        c.wants(1) ? c.allocate(1, {size}).data<float>() : c.scratch<float>(size), packed,
        n.hidden);
    float* y = c.wants(0) ? c.out<float>(0) : c.scratch<float>(n.steps * n.batch * n.hidden);

    auto* bias = c.scratch<float>(n.gate_width());
    map(arithmetic_loops().add.both, {}, {c.in<float>(kInputBias), c.in<float>(kHiddenBias)},
        {bias}, n.gate_width());
    const float* x = packed.gather(c, c.in<float>(kSequences), n.features);
    gemm(c, {Matrix::row_major(x, packed.rows(), n.features),
             lstm_weights(c.input(kInputWeights)).transposed(), tape.gates, bias, input_panels_});

    const Pass pass{n.hidden, packed, tape, hidden_panels(c), zeroed_scratch(c, n.hidden), y};
    for (int64_t step = 0; step < n.steps; ++step) {
      for_each_part(c, packed.running(step), n.hidden,
                    [&](const StepPart& part) { advance(pass, step, part); });
    }
    packed.clear_padding(c, y, n.hidden);
  }

 private:
  struct Pass {
    int64_t hidden;
    const PackedSteps& packed;
    LstmTape<float> tape;
    const float* panels;
    const float* zeros;
    float* y;
  };

  static int64_t gate_panels(int64_t hidden) { return packed_size(hidden, hidden); }

  static void pack_gate(const Tensor& w, int64_t gate, float* panels) {
    const int64_t hidden = w.dim(1);
    pack(lstm_weights(w).block(gate * hidden, hidden, 0, hidden).transposed(),
         panels + gate * gate_panels(hidden));
  }

  const float* hidden_panels(const RunContext& c) const {
    if (hidden_panels_ != nullptr) return hidden_panels_;
    const Tensor w = c.input(kHiddenWeights);
    auto* panels = c.scratch<float>(kLstmGates * gate_panels(w.dim(1)));
    for_each_row(c, kLstmGates, gate_panels(w.dim(1)),
                 [&](int64_t gate) { pack_gate(w, gate, panels); });
    return panels;
  }

  void advance(const Pass& pass, int64_t step, const StepPart& part) const {
    const int64_t h = pass.hidden;
    const PackedSteps& packed = pass.packed;
    const int64_t first_row = packed.start(step) + part.first;
    const auto earlier = [&](int64_t row) {
      return pass.tape.earlier + (row - packed.running(0)) * h;
    };
    float* gates = pass.tape.gates + first_row * kLstmGates * h + part.unit;
    for (int gate = 0; gate < kLstmGates && step > 0; ++gate) {
      const float* panels = pass.panels + gate * gate_panels(h) + part.unit * h;
      const bool is_last = gate + 1 == kLstmGates;
      multiply_in_blocks({.rows = part.count,
                          .columns = part.units,
                          .depth = h,
                          .a = earlier(first_row),
                          .a_stride = h,
                          .panels = panels,
                          .packed_depth = h,
                          .c = gates + gate * h,
                          .c_stride = kLstmGates * h,
                          .accumulate = true,
                          .upcoming = is_last ? nullptr : panels + gate_panels(h),
                          .upcoming_size = is_last ? 0 : part.units * h});
    }
    const ScalarLoop loop = gate_loops().lstm;
    for (int64_t rank = part.first; rank < part.first + part.count;
         ++rank, gates += kLstmGates * h) {
      const auto cell = [&](int64_t at) {
        return pass.tape.cells + (packed.start(at) + rank) * h + part.unit;
      };
      float* y = pass.y + packed.padded_row(step, rank) * h + part.unit;
      map(loop, {forget_bias_},
          {gates, gates + h, gates + 2 * h, gates + 3 * h, step == 0 ? pass.zeros : cell(step - 1)},
          {y, cell(step), gates, gates + h, gates + 2 * h, gates + 3 * h}, part.units);
      if (rank < packed.running(step + 1))
        std::copy_n(y, part.units, earlier(packed.start(step + 1) + rank) + part.unit);
    }
  }

  float forget_bias_;
  const float* input_panels_ = nullptr;
  const float* hidden_panels_ = nullptr;
};

// The gradients of every step's gates.
class LstmBackwardPass {
 public:
  LstmBackwardPass(const RunContext& c, const LstmSizes& n, const PackedSteps& packed)
      : hidden_(n.hidden),
        packed_(packed),
        tape_(c.in<float>(kSaved), packed, n.hidden),
        dy_(c.in<float>(kOutputGradient)),
        panels_(c.scratch<float>(packed_size(n.gate_width(), n.hidden))),
        zeros_(zeroed_scratch(c, n.hidden)),
        d_hidden_(c.scratch<float>(n.batch * n.hidden)),
        d_cell_(zeroed_scratch(c, n.batch * n.hidden)),
        d_gates_(c.scratch<float>(packed.rows() * n.gate_width())) {
    pack(lstm_weights(c.input(kHiddenWeights)), panels_);
    for (int64_t step = n.steps - 1; step >= 0; --step) {
      for_each_part(c, packed.running(step), n.hidden,
                    [&](const StepPart& part) { retreat(step, part); });
    }
  }

  Matrix gates() const { return Matrix::row_major(d_gates_, packed_.rows(), kLstmGates * hidden_); }
  const float* earlier_hidden() const { return tape_.earlier; }

 private:
  // The gradient from the output and the one from the next step add up.
  void gather_hidden_gradient(int64_t step, const StepPart& part) const {
    const int64_t h = hidden_;
    for (int64_t rank = part.first; rank < part.first + part.count; ++rank) {
      std::copy_n(dy_ + packed_.padded_row(step, rank) * h + part.unit, part.units,
                  d_hidden_ + rank * h + part.unit);
    }
    const int64_t continued = std::min(part.count, packed_.running(step + 1) - part.first);
    if (continued <= 0) return;
    const int64_t width = kLstmGates * h;
    multiply_in_blocks({.rows = continued,
                        .columns = part.units,
                        .depth = width,
                        .a = d_gates_ + (packed_.start(step + 1) + part.first) * width,
                        .a_stride = width,
                        .panels = panels_ + part.unit * width,
                        .packed_depth = width,
                        .c = d_hidden_ + part.first * h + part.unit,
                        .c_stride = h,
                        .accumulate = true});
  }

  void retreat(int64_t step, const StepPart& part) const {
    gather_hidden_gradient(step, part);
    const int64_t h = hidden_;
    const ScalarLoop loop = gate_loops().lstm_gradient;
    for (int64_t rank = part.first; rank < part.first + part.count; ++rank) {
      const auto cell = [&](int64_t at) {
        return tape_.cells + (packed_.start(at) + rank) * h + part.unit;
      };
      const int64_t offset = (packed_.start(step) + rank) * kLstmGates * h + part.unit;
      const float* gates = tape_.gates + offset;
      float* d = d_gates_ + offset;
      float* d_cell = d_cell_ + rank * h + part.unit;
      map(loop, {},
          {gates, gates + h, gates + 2 * h, gates + 3 * h, step == 0 ? zeros_ : cell(step - 1),
           cell(step), d_hidden_ + rank * h + part.unit, d_cell},
          {d_cell, d, d + h, d + 2 * h, d + 3 * h}, part.units);
    }
  }

  int64_t hidden_;
  const PackedSteps& packed_;
  LstmTape<const float> tape_;
  const float* dy_;
  float* panels_;
  const float* zeros_;
  float* d_hidden_;
  float* d_cell_;
  float* d_gates_;
};

void run_lstm_gradient(const RunContext& c) {
  const LstmSizes n(c);
  const PackedSteps packed(c, c.in<int32_t>(kLengths), n.steps, n.batch);
  require(c.input(kSaved).count() == LstmTape<float>::size(packed, n.hidden),
          "what it is given as saved is not from an LSTM of these sizes and lengths on the CPU");
  const LstmBackwardPass pass(c, n, packed);
  const Matrix d_gates = pass.gates();

  if (c.wants(kSequencesGradient)) {
    float* dx = c.out<float>(kSequencesGradient);
    float* rows = packed.has_padding() ? c.scratch<float>(packed.rows() * n.features) : dx;
    gemm(c, {d_gates, lstm_weights(c.input(kInputWeights)), rows});
    if (rows != dx) packed.scatter(c, rows, dx, n.features);
  }
  if (c.wants(kInputWeightsGradient)) {
    const float* x = packed.gather(c, c.in<float>(kSequences), n.features);
    gemm(c, {d_gates.transposed(), Matrix::row_major(x, packed.rows(), n.features),
             c.out<float>(kInputWeightsGradient)});
  }
  if (c.wants(kHiddenWeightsGradient)) {
    const int64_t later_rows = packed.rows() - packed.running(0);
    gemm(c, {d_gates.block(packed.running(0), later_rows, 0, d_gates.columns).transposed(),
             Matrix::row_major(pass.earlier_hidden(), later_rows, n.hidden),
             c.out<float>(kHiddenWeightsGradient)});
  }
  const float* sums = nullptr;
  for (const int bias : {kInputBiasGradient, kHiddenBiasGradient}) {
    if (!c.wants(bias)) continue;
    float* db = c.out<float>(bias);
    if (sums == nullptr) {
      reduce(c, Reduction::sum, d_gates.data, {d_gates.rows, d_gates.columns}, db,
             {1, d_gates.columns});
    } else {
      std::copy_n(sums, d_gates.columns, db);
    }
    sums = db;
  }
}

// Returns the shape of the output.
Shape check_lstm(const InferContext& c) {
  c.expect_rank(kSequences, 3);
  c.expect_rank(kHiddenWeights, 2);
  const LstmSizes n(c);
  c.expect_shape(kLengths, {n.batch});
  c.expect_shape(kInputWeights, {n.gate_width(), n.features});
  c.expect_shape(kHiddenWeights, {n.gate_width(), n.hidden});
  c.expect_shape(kInputBias, {n.gate_width()});
  c.expect_shape(kHiddenBias, {n.gate_width()});
  return {n.steps, n.batch, n.hidden};
}

void declare_lstm(Definition& d) {
  d.input("X", "[T, N, F].")
      .input("lengths", "[N] int32, each from 0 to T.")
      .input("input_w", "[4 H, F], for the gates input, forget, output and candidate.")
      .input("input_b", "[4 H].")
      .input("hidden_w", "[4 H, H].")
      .input("hidden_b", "[4 H].")
      .attribute("forget_bias", 0.0, "Added to the forget gate.")
      .exempt("reference", "each back end saves what it needs, in a layout of its own");
}

}  // namespace

void add_lstm(Registry& r) {
  r.define("LSTM", "An LSTM without peepholes over whole sequences, from states of zeros.")
      .with(declare_lstm)
      .output("Y", "[T, N, H]: the hidden states, and zeros after a sequence's end.")
      .output("saved", "For the gradient, on the same device.", kOptional)
      .infer([](const InferContext& c) {
        c.output(0, DType::float32, check_lstm(c));
        c.output(1, DType::float32, {kUnknown});
      })
      .gradient([](const GradientContext& g) {
        require(g.output_count() == 2, "its gradient needs `saved` as a second output");
        Names inputs = g.inputs();
        inputs.insert(inputs.end(), {g.output(1), g.output_gradient(0)});
        g.emit("LSTMGradient", inputs,
               {g.input_gradient(kSequences), g.input_gradient(kInputWeights),
                g.input_gradient(kInputBias), g.input_gradient(kHiddenWeights),
                g.input_gradient(kHiddenBias)});
      });
  r.kernel<Lstm>("LSTM", {kFloat32, kInt32, kFloat32}).skips_unread_outputs().runs_when_empty();

  r.define("LSTMGradient", "The gradient of LSTM.")
      .with(declare_lstm)
      .input("saved", "What the forward operator gave.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .output("d_input_w", "The gradient of input_w.")
      .output("d_input_b", "The gradient of input_b.")
      .output("d_hidden_w", "The gradient of hidden_w.")
      .output("d_hidden_b", "The gradient of hidden_b.")
      .infer([](const InferContext& c) {
        c.expect_shape(kOutputGradient, check_lstm(c));
        c.output_like(kSequencesGradient, kSequences);
        for (int o = kInputWeightsGradient; o <= kHiddenBiasGradient; ++o) c.output_like(o, o + 1);
      });
  r.kernel<run_lstm_gradient>("LSTMGradient", {kFloat32, kInt32, kFloat32}).skips_unread_outputs();
}

}  // namespace opdock::cpu
