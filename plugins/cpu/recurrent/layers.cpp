// RNN, GRU and LSTM over whole sequences, in both directions, with ONNX's order of gates.
#include "compute/any_product.hpp"
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "opdock/standard/backward.hpp"
#include "recurrent/layer_settings.hpp"

namespace opdock::cpu {
namespace {

template <Cell C>
class RecurrentLayer : LayerSettings {
 public:
  explicit RecurrentLayer(const KernelSetup& setup) : LayerSettings(C, setup) {
    for (const int input : {kW, kR}) {
      const Tensor weights = setup.input(input);
      // The usual GRU multiplies by parts of R.
      if (!weights.is_constant() || weights.dtype() != DType::float32 ||
          (input == kR && C == Cell::gru && !is_variant))
        continue;
      for (int64_t d = 0; d < weights.dim(0); ++d) {
        const Matrix factor = right_factor<float>(weights, d);
        packed_[input - kW][d] = setup.derived<float>(input, concat("panels of direction ", d),
                                                      packed_size(factor.rows, factor.columns),
                                                      [&](float* panels) { pack(factor, panels); });
      }
    }
  }

  // Returns the shape of a state.
  static Shape check(const InferContext& c) {
    for (const int input : {kX, kW, kR}) c.expect_rank(input, 3);
    const Shape x = c.shape(kX);
    const int64_t directions = direction_of(c) == 2 ? 2 : 1;
    const int64_t hidden = c.shape(kR)[2];
    const int64_t width = dim_product(gate_count(C), hidden);
    const Shape state{directions, x[1], hidden};
    const Shape expected[] = {x,
                              {directions, width, x[2]},
                              {directions, width, hidden},
                              {directions, dim_product(2, width)},
                              {x[1]},
                              state,
                              state,
                              {directions, dim_product(3, hidden)}};
    for (int input = kW; input <= kPeepholes; ++input) {
      if (!c.has_input(input)) continue;
      c.expect_shape(input, expected[input]);
      if (input != kSequenceLengths) c.expect_dtype(input, c.dtype(kX));
    }
    return state;
  }

  static void infer(const InferContext& c) {
    const Shape state = check(c);
    c.output(0, c.dtype(kX), state.inserting(0, c.shape(kX)[0]));
    for (const int output : {1, 2}) c.output(output, c.dtype(kX), state);
  }

  void run(const RunContext& c) const {
    if (c.has_input(kSequenceLengths))
      checked_indices(c.input(kSequenceLengths), c.input(kX).dim(0) + 1, "length");
    zero(c, c.output(0));
    visit_reals(c.input(kX).dtype(), [&]<class T>(T) {
      for (int64_t direction = 0; direction < c.input(kR).dim(0); ++direction)
        run_direction<T>(c, direction);
    });
  }

 private:
  template <class T>
  static MatrixOf<T> right_factor(const Tensor& weights, int64_t direction) {
    return MatrixOf<T>::row_major(weights.data<T>() + direction * weights.shape().count(1),
                                  weights.dim(1), weights.dim(2))
        .transposed();
  }

  // Multiplies by `count` of the gates of W or R, and adds their biases.
  template <class T>
  void project(const RunContext& c, GemmRoom& room, int input, int64_t direction,
               int64_t first_gate, int64_t count, const T* rows, int64_t row_count,
               T* result) const {
    const int64_t hidden = c.input(kR).dim(2);
    const MatrixOf<T> all = right_factor<T>(c.input(input), direction);
    const MatrixOf<T> b = all.block(0, all.rows, first_gate * hidden, count * hidden);
    const auto a = MatrixOf<T>::row_major(rows, row_count, b.rows);
    const T* bias =
        c.has_input(kBiases)
            ? c.in<T>(kBiases) + (2 * direction + input - kW) * all.columns + first_gate * hidden
            : nullptr;
    if constexpr (std::is_same_v<T, float>) {
      gemm(c, {a, b, result, bias, packed_[input - kW][direction]}, &room);
    } else {
      multiply_any(c, room, a, b, result);
      for (int64_t i = 0; bias != nullptr && i < row_count * b.columns; ++i)
        result[i] += bias[i % b.columns];
    }
  }

  template <class T>
  void run_direction(const RunContext& c, int64_t direction) const {
    const int64_t steps = c.input(kX).dim(0);
    const int64_t batch = c.input(kX).dim(1);
    const int64_t hidden = c.input(kR).dim(2);
    const int64_t width = gate_count(C) * hidden;
    const auto state = [&](int input, int output) {
      T* held = c.wants(output) ? c.out<T>(output) + direction * batch * hidden
                                : c.scratch<T>(batch * hidden);
      c.has_input(input)
          ? std::copy_n(c.in<T>(input) + direction * batch * hidden, batch * hidden, held)
          : std::fill_n(held, batch * hidden, T{0});
      return held;
    };
    T* h = state(kFirstHidden, 1);
    T* cells = state(kFirstCell, 2);
    GemmRoom room;
    T* inputs = c.scratch<T>(dim_product(steps * batch, width));
    T* recurrent = c.scratch<T>(batch * width);
    project(c, room, kW, direction, 0, gate_count(C), c.in<T>(kX), steps * batch, inputs);
    const GateActivation* f = activations(direction);
    const bool resets_first = C == Cell::gru && !is_variant;
    const int64_t early = resets_first ? 2 : gate_count(C);
    for (int64_t step = 0; step < steps; ++step) {
      const auto for_each_running = [&](const auto& body) {
        for (int64_t n = 0; n < batch; ++n) {
          const int64_t length =
              c.has_input(kSequenceLengths) ? c.input(kSequenceLengths).integer(n) : steps;
          const int64_t time = is_reversed || direction == 1 ? length - 1 - step : step;
          if (step < length)
            body(n, inputs + (time * batch + n) * width,
                 c.out<T>(0) + ((time * c.input(kR).dim(0) + direction) * batch + n) * hidden);
        }
      };
      project(c, room, kR, direction, 0, early, h, batch, recurrent);
      for_each_running([&](int64_t n, T* gates, T*) {
        const T* own = recurrent + n * early * hidden;
        for (int64_t i = 0; i < (C == Cell::gru ? 2 * hidden : width); ++i) gates[i] += own[i];
        if (C != Cell::gru) return;
        f[0].apply(gates, 2 * hidden, clip);
        // A GRU has no cell, so that memory holds what the reset gate lets through.
        for (int64_t i = 0; i < hidden; ++i)
          cells[n * hidden + i] =
              gates[hidden + i] * (resets_first ? h[n * hidden + i] : own[2 * hidden + i]);
      });
      if (resets_first) project(c, room, kR, direction, 2, 1, cells, batch, recurrent);
      for_each_running([&](int64_t n, T* gates, T* y) {
        const T* peepholes =
            c.has_input(kPeepholes) ? c.in<T>(kPeepholes) + 3 * direction * hidden : nullptr;
        finish(f, gates, (resets_first ? recurrent : cells) + n * hidden, peepholes, h + n * hidden,
               hidden);
        std::copy_n(h + n * hidden, hidden, y);
      });
    }
    for (int64_t n = 0; c.has_input(kSequenceLengths) && n < batch; ++n) {
      if (c.input(kSequenceLengths).integer(n) > 0) continue;
      for (T* held : {h, cells}) std::fill_n(held + n * hidden, hidden, T{0});
    }
  }

  // `cell` is an LSTM's, or the recurrent part of a GRU's candidate.
  template <class T>
  void finish(const GateActivation* f, T* gates, T* cell, const T* peepholes, T* h,
              int64_t size) const {
    if constexpr (C == Cell::plain) {
      f[0].apply(gates, size, clip);
      std::copy_n(gates, size, h);
    } else if constexpr (C == Cell::gru) {
      T* candidate = gates + 2 * size;
      for (int64_t i = 0; i < size; ++i) candidate[i] += cell[i];
      f[1].apply(candidate, size, clip);
      for (int64_t i = 0; i < size; ++i) h[i] = (1 - gates[i]) * candidate[i] + gates[i] * h[i];
    } else {
      const auto open = [&](int64_t gate) {
        T* own = gates + gate * size;
        for (int64_t i = 0; peepholes != nullptr && i < size; ++i)
          own[i] += peepholes[gate * size + i] * cell[i];
        f[0].apply(own, size, clip);
        return own;
      };
      const T* input = open(0);
      const T* forget = open(2);
      T* candidate = gates + 3 * size;
      f[1].apply(candidate, size, clip);
      for (int64_t i = 0; i < size; ++i)
        h[i] = cell[i] =
            (is_variant ? 1 - input[i] : forget[i]) * cell[i] + input[i] * candidate[i];
      const T* output = open(1);
      f[2].apply(h, size, 0);
      for (int64_t i = 0; i < size; ++i) h[i] *= output[i];
    }
  }

  std::array<std::array<const float*, 2>, 2> packed_{};  // of W and R, for each direction
};

template <Cell C>
struct LayerBackward : LayerSettings {
  static constexpr const char* kName =
      C == Cell::plain ? "cpu::RNNBackward"
                       : (C == Cell::gru ? "cpu::GRUBackward" : "cpu::LSTMBackward");

  explicit LayerBackward(const KernelSetup& setup) : LayerSettings(C, setup) {}
  void run(const RunContext& c) const { backpropagate_layer(c, C, *this); }

  static void infer(const InferContext& c) {
    require(c.input_count() == kLastCellGradient + 1 && c.output_count() == kPeepholes + 1 &&
                c.has_input(kStates) && c.has_input(kStatesGradient),
            "it is only for the gradient that the layer itself makes");
    const Shape state = RecurrentLayer<C>::check(c);
    for (int input = kStates; input < c.input_count(); ++input) {
      if (c.has_input(input))
        c.expect_shape(input,
                       input <= kStatesGradient ? state.inserting(0, c.shape(kX)[0]) : state);
    }
    for (int o = 0; o < c.output_count(); ++o)
      c.output(o, DType::float32, c.has_input(o) && o != kSequenceLengths ? c.shape(o) : Shape{0});
  }
};

template <Cell C>
void differentiate_layer(const Backward& b) {
  const auto floats = [&](const char* blob) {
    return *blob == '\0' ? blob : converted(b, blob, DType::float32);
  };
  Names inputs;
  for (int i = 0; i <= kPeepholes; ++i)
    inputs.push_back(i == kSequenceLengths ? b.x(i) : floats(b.x(i)));
  inputs.push_back(floats(b.y()));
  for (int o = 0; o < 3; ++o)
    inputs.push_back(o < b.forward_output_count() ? floats(b.output_gradient(o)) : "");
  // The last input is never left out, so that the others keep their places.
  if (*inputs.back() == '\0')
    inputs.back() = b("Expand@2", scalar(b, 0, DType::float32), b.sizes(b.y(), {1, 2, 3}));
  const Names gradients = b.emit(LayerBackward<C>::kName, inputs, kPeepholes + 1, {}, true);
  for (int i = 0; i <= kPeepholes; ++i) {
    if (b.wants(i)) b.give(i, b.cast(gradients[i]));
  }
}

template <Cell C>
void declare_layer(Definition& definition) {
  definition.attribute("direction", "forward", "forward, reverse or bidirectional.")
      .optional("activations", AttributeType::texts,
                "For each direction, in place of Sigmoid and Tanh, by ONNX's names.")
      .optional("activation_alpha", AttributeType::reals, "For each activation that takes one.")
      .optional("activation_beta", AttributeType::reals, "Likewise.")
      .attribute("clip", 0.0, "If positive, it bounds the gates before their activations.");
  if (C == Cell::gru)
    definition.attribute("linear_before_reset", 0, "Reset h R^T and its bias, instead of h.");
  if (C == Cell::lstm)
    definition.attribute("input_forget", 0, "The forget gate is 1 minus the input gate.");
}

template <Cell C>
Definition& define_layer(Registry& r, const char* name, const char* doc) {
  r.define(LayerBackward<C>::kName,
           "Backpropagates through the layer's steps. Its gradient makes it.")
      .input("X", "The layer's eight inputs, its Y, and the gradients of its three outputs.",
             kVariadic | kSkippable)
      .output("dX", "For each of those inputs; empty where there is none.", kVariadic)
      .with(declare_layer<C>)
      .infer(LayerBackward<C>::infer);
  r.kernel<LayerBackward<C>>(LayerBackward<C>::kName,
                             {kFloat32, kFloat32, kFloat32, kFloat32, kIndex, kFloat32});
  r.kernel<RecurrentLayer<C>>(name, {kReals, kReals, kReals, kReals, kIndex, kReals});
  return r.define(name, doc)
      .input("X", "steps x batch x features.")
      .input("W", "directions x (gates x hidden) x features.")
      .input("R", "directions x (gates x hidden) x hidden.")
      .input("B", "For each direction, the biases of W and then those of R.", kSkippable)
      .input("lengths", "Of each sequence; all steps by default.", kSkippable)
      .input("first_h", "directions x batch x hidden; zeros by default.", kSkippable)
      .output("Y", "steps x directions x batch x hidden, with zeros after a sequence's end.")
      .output("last_h", "The hidden state after each sequence.", kOptional)
      .with(declare_layer<C>)
      .expand(widen_floats)
      .infer(RecurrentLayer<C>::infer)
      .gradient(backward<differentiate_layer<C>>, ~inputs_at({kSequenceLengths}));
}

}  // namespace

void add_recurrent_layers(Registry& r) {
  define_layer<Cell::plain>(r, "RNN@2", "h = tanh(x W^T + h R^T + biases), step by step.");
  define_layer<Cell::gru>(r, "GRU@2",
                          "A GRU, whose gates are the update, the reset and the candidate.");
  define_layer<Cell::lstm>(
      r, "LSTM@2",
      "An LSTM, whose gates are the input, the output, the forget gate and the candidate.")
      .input("first_c", "Like first_h, for the cells.", kSkippable)
      .input("peepholes", "directions x (3 x hidden), for the first three gates.", kSkippable)
      .output("last_c", "The cells after each sequence.", kOptional);
}

}  // namespace opdock::cpu
