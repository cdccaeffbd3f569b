// One step of an LSTM or a GRU, given the gates.
#include "opdock/standard/recurrent/units.hpp"

#include <algorithm>

#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/gates.hpp"

namespace opdock::cpu {
namespace {

using recurrent::kGruStates;
using recurrent::kLstmStates;
using recurrent::UnitSettings;

// Returns the shape of a state.
Shape check_unit(const InferContext& c, const UnitSettings& unit, bool is_gradient) {
  const int expected = is_gradient ? unit.new_gradients() + unit.states : unit.new_states();
  require(c.input_count() == expected, "with sequence_lengths = ", unit.has_lengths ? 1 : 0,
          " it takes ", expected, " inputs");
  c.expect_rank(0, 3);
  const Shape state = c.shape(0).with(0, 1);
  const int gate_count =
      unit.states == kLstmStates ? int{recurrent::kLstmGates} : int{recurrent::kGruGates};
  for (int i = 0; i < c.input_count(); ++i) {
    const bool is_integer = i > unit.gates() && i <= unit.timestep();
    c.expect_dtype(i, is_integer ? DType::int32 : DType::float32);
    if (is_integer) continue;
    c.expect_shape(i, i == unit.gates() ? state.with(2, dim_product(gate_count, state[2])) : state);
  }
  if (unit.has_lengths) c.expect_count(unit.lengths(), state[1], "one for each sequence");
  c.expect_count(unit.timestep(), 1, "the step's number");
  return state;
}

template <int States>
void infer_unit(const InferContext& c) {
  const Shape state = check_unit(c, UnitSettings(c, States), false);
  for (int s = 0; s < States; ++s) c.output(s, DType::float32, state);
}

template <int States>
void infer_unit_gradient(const InferContext& c) {
  check_unit(c, UnitSettings(c, States), true);
  for (int i = 0; i <= States; ++i) c.output_like(i, i);
}

void emit_unit_gradient(const GradientContext& g, const char* type) {
  Names inputs = g.inputs();
  Names outputs;
  for (int s = 0; s < g.output_count(); ++s) inputs.push_back(g.output(s));
  for (int s = 0; s < g.output_count(); ++s) inputs.push_back(g.output_gradient(s));
  for (int i = 0; i <= g.output_count(); ++i) outputs.push_back(g.input_gradient(i));
  g.emit(type, inputs, outputs);
}

// One sequence's rows of the arguments.
struct UnitRow {
  const RunContext& c;
  const UnitSettings& unit;
  int64_t row;
  int64_t width;

  const float* in(int index) const { return c.in<float>(index) + row * width; }
  float* out(int index) const { return c.out<float>(index) + row * width; }
  int64_t gate_offset(int gate) const { return row * c.input(unit.gates()).dim(2) + gate * width; }
  const float* gate(int index) const { return c.in<float>(unit.gates()) + gate_offset(index); }
  float* gate_gradient(int index) const { return c.out<float>(unit.gates()) + gate_offset(index); }
};

void lstm_row(const UnitRow& r) {
  map(gate_loops().lstm, {r.unit.forget_bias},
      {r.gate(0), r.gate(1), r.gate(2), r.gate(3), r.in(1)},
      {r.out(0), r.out(1), nullptr, nullptr, nullptr, nullptr}, r.width);
}

void lstm_gradient_row(const UnitRow& r) {
  float* const d[] = {r.gate_gradient(0), r.gate_gradient(1), r.gate_gradient(2),
                      r.gate_gradient(3)};
  // The activated gates wait where their gradients will be.
  map(gate_loops().lstm, {r.unit.forget_bias},
      {r.gate(0), r.gate(1), r.gate(2), r.gate(3), r.in(1)},
      {nullptr, nullptr, d[0], d[1], d[2], d[3]}, r.width);
  const int gradients = r.unit.new_gradients();
  map(gate_loops().lstm_gradient, {},
      {d[0], d[1], d[2], d[3], r.in(1), r.in(r.unit.new_states() + 1), r.in(gradients),
       r.in(gradients + 1)},
      {r.out(1), d[0], d[1], d[2], d[3]}, r.width);
  std::fill_n(r.out(0), r.width, 0.0F);
}

void gru_row(const UnitRow& r) {
  map(gate_loops().gru, {}, {r.gate(recurrent::kUpdateGate), r.gate(recurrent::kNewState), r.in(0)},
      {r.out(0)}, r.width);
}

void gru_gradient_row(const UnitRow& r) {
  using enum recurrent::GruGate;
  map(gate_loops().gru_gradient, {},
      {r.gate(kUpdateGate), r.gate(kNewState), r.in(0), r.in(r.unit.new_gradients())},
      {r.out(0), r.gate_gradient(kUpdateGate), r.gate_gradient(kNewState)}, r.width);
  std::fill_n(r.gate_gradient(kResetGate), r.width, 0.0F);
}

// A sequence that has ended hands on its states, or backwards their gradients.
void run_unit(const RunContext& c, const UnitSettings& unit, void (*compute)(const UnitRow&)) {
  const bool is_gradient = c.output_count() > unit.states;
  const int32_t* lengths = unit.has_lengths ? c.in<int32_t>(unit.lengths()) : nullptr;
  const int32_t step = *c.in<int32_t>(unit.timestep());
  const int64_t width = c.input(0).dim(2);
  const int64_t gate_width = c.input(unit.gates()).dim(2);
  for_each_row(c, c.input(0).dim(1), gate_width, [&](int64_t row) {
    const UnitRow r{c, unit, row, width};
    if (lengths == nullptr || step < lengths[row]) return compute(r);
    for (int s = 0; s < unit.states; ++s) {
      if (unit.drops_states) {
        std::fill_n(r.out(s), width, 0.0F);
      } else {
        std::copy_n(r.in(is_gradient ? unit.new_gradients() + s : s), width, r.out(s));
      }
    }
    if (is_gradient) std::fill_n(r.gate_gradient(0), gate_width, 0.0F);
  });
}

template <int States, void (*Compute)(const UnitRow&)>
struct Unit : UnitSettings {
  explicit Unit(const KernelSetup& setup) : UnitSettings(setup, States) {}
  void run(const RunContext& c) const { run_unit(c, *this, Compute); }
};

void declare_clock(Definition& d) {
  d.input("lengths", "int32, one for each sequence. It has ended if timestep >= length.", kOptional)
      .input("timestep", "One int32.")
      .with(UnitSettings::declare);
}

void declare_lstm_unit(Definition& d) {
  d.input("hidden", "[1, N, D].")
      .input("cell", "[1, N, D].")
      .input("gates", "[1, N, 4 D] before their activations: input, forget, output, candidate.")
      .with(declare_clock)
      .attribute("forget_bias", 0.0, "Added to the forget gate.");
}

void declare_gru_unit(Definition& d) {
  d.input("hidden", "[1, N, D].")
      .input("gates", "[1, N, 3 D] before their activations: reset (unused), update, output.")
      .with(declare_clock);
}

}  // namespace

void add_recurrent_units(Registry& r) {
  const std::vector<DTypes> dtypes{kFloat32, kFloat32 | kInt32};
  r.define("LSTMUnit", "One step of an LSTM without peepholes.")
      .with(declare_lstm_unit)
      .output("new_hidden", "The hidden state after the step.")
      .output("new_cell", "The cell state after the step.")
      .infer(infer_unit<kLstmStates>)
      .gradient([](const GradientContext& g) { emit_unit_gradient(g, "LSTMUnitGradient"); });
  r.kernel<Unit<kLstmStates, lstm_row>>("LSTMUnit", dtypes);

  r.define("LSTMUnitGradient", "The gradient of LSTMUnit.")
      .with(declare_lstm_unit)
      .input("new_hidden", "What the forward operator gave.", kShapeOnly)
      .input("new_cell", "What the forward operator gave.")
      .input("d_new_hidden", "The gradient of new_hidden.")
      .input("d_new_cell", "The gradient of new_cell.")
      .output("d_hidden", "The gradient of hidden.")
      .output("d_cell", "The gradient of cell.")
      .output("d_gates", "The gradient of gates.")
      .infer(infer_unit_gradient<kLstmStates>);
  r.kernel<Unit<kLstmStates, lstm_gradient_row>>("LSTMUnitGradient", dtypes);

  r.define("GRUUnit", "One step of a GRU, whose output gate has the reset gate in it already.")
      .with(declare_gru_unit)
      .output("new_hidden", "The hidden state after the step.")
      .infer(infer_unit<kGruStates>)
      .gradient([](const GradientContext& g) { emit_unit_gradient(g, "GRUUnitGradient"); });
  r.kernel<Unit<kGruStates, gru_row>>("GRUUnit", dtypes);

  r.define("GRUUnitGradient", "The gradient of GRUUnit.")
      .with(declare_gru_unit)
      .input("new_hidden", "What the forward operator gave.", kShapeOnly)
      .input("d_new_hidden", "The gradient of new_hidden.")
      .output("d_hidden", "The gradient of hidden.")
      .output("d_gates", "The gradient of gates.")
      .infer(infer_unit_gradient<kGruStates>);
  r.kernel<Unit<kGruStates, gru_gradient_row>>("GRUUnitGradient", dtypes);
}

}  // namespace opdock::cpu
