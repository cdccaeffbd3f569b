// RNN, GRU and LSTM over whole sequences, in both directions, with ONNX's order of gates.
#include <cctype>
#include <utility>

#include "compute/any_product.hpp"
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "compute/wide_formulas.hpp"
#include "opdock/plugin.hpp"
#include "simd/formulas.hpp"

namespace opdock::cpu {
namespace {

enum class Cell { plain, gru, lstm };
enum LayerInput { kX, kW, kR, kBiases, kSequenceLengths, kFirstHidden, kFirstCell, kPeepholes };

constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::plain ? 1 : (cell == Cell::gru ? 3 : 4);
}

// An activation is outer formula(inner x) + shift.
struct GateFunction {
  const char* name;
  const char* formula;
  int constants = 0;
  float alpha = 0;
  float beta = 0;
};

constexpr GateFunction kGateFunctions[] = {{"sigmoid", "Sigmoid"},
                                           {"tanh", "Tanh"},
                                           {"relu", "Relu"},
                                           {"softsign", "Softsign"},
                                           {"softplus", "Softplus"},
                                           {"leakyrelu", "LeakyRelu", 1, 0.01F},
                                           {"thresholdedrelu", "ThresholdedRelu", 1, 1},
                                           {"elu", "Elu", 1, 1},
                                           {"hardsigmoid", "HardSigmoid", 2, 0.2F, 0.5F},
                                           {"affine", "Scale", 2, 1, 0},
                                           {"scaledtanh", "Tanh", 2, 1, 1}};

class GateActivation {
 public:
  // It takes its constants from the front of the lists.
  GateActivation(std::string name, std::span<const float>& alphas, std::span<const float>& betas) {
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* found = std::ranges::find(kGateFunctions, name, &GateFunction::name);
    require(found != std::end(kGateFunctions), "the activation '", name, "' is unknown");
    const auto take = [](std::span<const float>& list, float fallback) {
      return list.empty() ? fallback : std::exchange(list, list.subspan(1)).front();
    };
    if (found->constants > 0) constants_.a = take(alphas, found->alpha);
    if (found->constants > 1) constants_.b = take(betas, found->beta);
    if (name == "affine") shift_ = constants_.b;
    if (name == "scaledtanh") inner_ = constants_.b, outer_ = constants_.a;
    narrow_ = formula_named(found->formula);
    wide_ = wide_formula_named(found->formula);
  }

  template <class T>
  void apply(T* x, int64_t count, float clip) const {
    const std::span all(x, count);
    if (clip > 0 || inner_ != 1) {
      for (T& value : all) value = inner_ * (clip > 0 ? std::clamp<T>(value, -clip, clip) : value);
    }
    if constexpr (std::is_same_v<T, float>) {
      map(narrow_, constants_, {x}, {x}, count);
    } else {
      for (T& value : all) value = wide_(value, constants_.a, constants_.b);
    }
    if (outer_ == 1 && shift_ == 0) return;
    for (T& value : all) value = outer_ * value + shift_;
  }

 private:
  ScalarLoop narrow_;
  WideFormula wide_;
  Scalars constants_;
  float inner_ = 1;
  float outer_ = 1;
  float shift_ = 0;
};

int direction_of(const Node& node) {
  return node.choice("direction", {"forward", "reverse", "bidirectional"});
}

template <Cell C>
class RecurrentLayer {
 public:
  explicit RecurrentLayer(const KernelSetup& setup)
      : is_reversed_(direction_of(setup) == 1),
        clip_(setup.real("clip")),
        is_variant_(C != Cell::plain &&
                    setup.flag(C == Cell::gru ? "linear_before_reset" : "input_forget")) {
    const int64_t directions = direction_of(setup) == 2 ? 2 : 1;
    const auto names = setup.texts("activations");
    std::span<const float> alphas = setup.reals("activation_alpha");
    std::span<const float> betas = setup.reals("activation_beta");
    require(names.empty() || std::ssize(names) >= directions * kFunctions, "it should name ",
            directions * kFunctions, " activations");
    for (int64_t i = 0; i < directions * kFunctions; ++i) {
      const char* usual = C != Cell::plain && i % kFunctions == 0 ? "sigmoid" : "tanh";
      activations_.emplace_back(names.empty() ? usual : names[i], alphas, betas);
    }
    for (const int input : {kW, kR}) {
      const Tensor weights = setup.input(input);
      // The usual GRU multiplies by parts of R.
      if (!weights.is_constant() || weights.dtype() != DType::float32 ||
          (input == kR && C == Cell::gru && !is_variant_))
        continue;
      for (int64_t d = 0; d < directions; ++d) {
        const Matrix factor = right_factor<float>(weights, d);
        packed_[input - kW][d] = setup.derived<float>(input, concat("panels of direction ", d),
                                                      packed_size(factor.rows, factor.columns),
                                                      [&](float* panels) { pack(factor, panels); });
      }
    }
  }

  static void infer(const InferContext& c) {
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
    for (int input = kW; input < c.input_count(); ++input) {
      if (!c.has_input(input)) continue;
      c.expect_shape(input, expected[input]);
      if (input != kSequenceLengths) c.expect_dtype(input, c.dtype(kX));
    }
    c.output(0, c.dtype(kX), state.inserting(0, x[0]));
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
  static constexpr int64_t kFunctions = static_cast<int64_t>(C) + 1;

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
    const GateActivation* f = &activations_[direction * kFunctions];
    const bool resets_first = C == Cell::gru && !is_variant_;
    const int64_t early = resets_first ? 2 : gate_count(C);
    for (int64_t step = 0; step < steps; ++step) {
      const auto for_each_running = [&](const auto& body) {
        for (int64_t n = 0; n < batch; ++n) {
          const int64_t length =
              c.has_input(kSequenceLengths) ? c.input(kSequenceLengths).integer(n) : steps;
          const int64_t time = is_reversed_ || direction == 1 ? length - 1 - step : step;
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
        f[0].apply(gates, 2 * hidden, clip_);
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
      f[0].apply(gates, size, clip_);
      std::copy_n(gates, size, h);
    } else if constexpr (C == Cell::gru) {
      T* candidate = gates + 2 * size;
      for (int64_t i = 0; i < size; ++i) candidate[i] += cell[i];
      f[1].apply(candidate, size, clip_);
      for (int64_t i = 0; i < size; ++i) h[i] = (1 - gates[i]) * candidate[i] + gates[i] * h[i];
    } else {
      const auto open = [&](int64_t gate) {
        T* own = gates + gate * size;
        for (int64_t i = 0; peepholes != nullptr && i < size; ++i)
          own[i] += peepholes[gate * size + i] * cell[i];
        f[0].apply(own, size, clip_);
        return own;
      };
      const T* input = open(0);
      const T* forget = open(2);
      T* candidate = gates + 3 * size;
      f[1].apply(candidate, size, clip_);
      for (int64_t i = 0; i < size; ++i)
        h[i] = cell[i] =
            (is_variant_ ? 1 - input[i] : forget[i]) * cell[i] + input[i] * candidate[i];
      const T* output = open(1);
      f[2].apply(h, size, 0);
      for (int64_t i = 0; i < size; ++i) h[i] *= output[i];
    }
  }

  bool is_reversed_;
  float clip_;
  bool is_variant_;
  std::vector<GateActivation> activations_;
  std::array<std::array<const float*, 2>, 2> packed_{};  // of W and R, for each direction
};

template <Cell C>
Definition& define_layer(Registry& r, const char* name, const char* doc) {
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
      .attribute("direction", "forward", "forward, reverse or bidirectional.")
      .optional("activations", AttributeType::texts,
                "For each direction, in place of Sigmoid and Tanh, by ONNX's names.")
      .optional("activation_alpha", AttributeType::reals, "For each activation that takes one.")
      .optional("activation_beta", AttributeType::reals, "Likewise.")
      .attribute("clip", 0.0, "If positive, it bounds the gates before their activations.")
      .expand(widen_floats)
      .infer(RecurrentLayer<C>::infer);
}

}  // namespace

void add_recurrent_layers(Registry& r) {
  define_layer<Cell::plain>(r, "RNN@2", "h = tanh(x W^T + h R^T + biases), step by step.");
  define_layer<Cell::gru>(r, "GRU@2",
                          "A GRU, whose gates are the update, the reset and the candidate.")
      .attribute("linear_before_reset", 0, "Reset h R^T and its bias, instead of h.");
  define_layer<Cell::lstm>(
      r, "LSTM@2",
      "An LSTM, whose gates are the input, the output, the forget gate and the candidate.")
      .input("first_c", "Like first_h, for the cells.", kSkippable)
      .input("peepholes", "directions x (3 x hidden), for the first three gates.", kSkippable)
      .output("last_c", "The cells after each sequence.", kOptional)
      .attribute("input_forget", 0, "The forget gate is 1 minus the input gate.");
}

}  // namespace opdock::cpu
