// Backpropagation through RNN, GRU and LSTM. As all hidden states are known, the gates of all steps
// come from a few large products, and only the states' gradients go step by step.
#include "compute/gemm.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "recurrent/layer_settings.hpp"

namespace opdock::cpu {
namespace {

// One direction. Its rows are in the order of X, and are zeros after a sequence's end.
class DirectionBackward {
 public:
  DirectionBackward(const RunContext& c, Cell cell, const LayerSettings& settings,
                    int64_t direction)
      : c_(c), cell_(cell), settings_(settings), direction_(direction) {}

  void run() {
    recompute_gates();
    if (cell_ == Cell::lstm) recompute_cells();
    float* dh = last_gradient(kLastHiddenGradient);
    float* dc = last_gradient(kLastCellGradient);
    float* step_terms = zeros(batch_ * width_);
    float* through = zeros(batch_ * hidden_);
    const auto pull_back = [&](int64_t first_gate, int64_t count) {
      gemm(c_,
           {Matrix{step_terms + first_gate * hidden_, batch_, count * hidden_, width_},
            weights(kR).block(first_gate * hidden_, count * hidden_, 0, hidden_), through},
           &room_);
    };
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      const auto keep = [&](int64_t n, int64_t row) {
        std::copy_n(recurrent_terms_ + row * width_, width_, step_terms + n * width_);
      };
      for_each_running(step, [&](int64_t n, int64_t row) {
        add(c_.in<float>(kStatesGradient) + place_in_y(row), dh + n * hidden_, hidden_);
        go_back(row, dh + n * hidden_, dc + n * hidden_);
        keep(n, row);
      });
      if (resets_first_) {
        pull_back(2, 1);
        for_each_running(step, [&](int64_t n, int64_t row) {
          go_back_through_reset(row, through + n * hidden_, dh + n * hidden_);
          keep(n, row);
        });
      }
      pull_back(0, resets_first_ ? 2 : gate_count(cell_));
      for_each_running(
          step, [&](int64_t n, int64_t) { add(through + n * hidden_, dh + n * hidden_, hidden_); });
    }
    if (float* first = gradient_of(kFirstHidden)) std::copy_n(dh, batch_ * hidden_, first);
    if (float* first = gradient_of(kFirstCell)) std::copy_n(dc, batch_ * hidden_, first);
    give_products();
  }

 private:
  static void add(const float* terms, float* sums, int64_t count) {
    for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
  }
  float* zeros(int64_t count) const {
    auto* memory = c_.scratch<float>(count);
    return std::fill_n(memory, count, 0.0F), memory;
  }
  // This direction's part of an input, or of its gradient. Null if there is none.
  const float* own(int input) const {
    return c_.has_input(input) ? c_.in<float>(input) + direction_ * c_.input(input).shape().count(1)
                               : nullptr;
  }
  float* gradient_of(int input) const {
    return c_.has_input(input)
               ? c_.out<float>(input) + direction_ * c_.input(input).shape().count(1)
               : nullptr;
  }
  Matrix weights(int input) const {
    return Matrix::row_major(own(input), width_, c_.input(input).dim(2));
  }
  int64_t length_of(int64_t n) const {
    return c_.has_input(kSequenceLengths) ? c_.input(kSequenceLengths).integer(n) : steps_;
  }
  int64_t row_at(int64_t step, int64_t n) const {
    return (settings_.is_reversed || direction_ == 1 ? length_of(n) - 1 - step : step) * batch_ + n;
  }
  int64_t place_in_y(int64_t row) const {
    return ((row / batch_ * c_.input(kR).dim(0) + direction_) * batch_ + row % batch_) * hidden_;
  }
  template <class Body>
  void for_each_running(int64_t step, const Body& body) const {
    for (int64_t n = 0; n < batch_; ++n) {
      if (step < length_of(n)) body(n, row_at(step, n));
    }
  }

  // An empty sequence gives zeros, whatever its first state is.
  float* last_gradient(int input) const {
    float* gradient = zeros(batch_ * hidden_);
    if (!c_.has_input(input)) return gradient;
    for (int64_t n = 0; n < batch_; ++n) {
      if (!c_.has_input(kSequenceLengths) || length_of(n) > 0)
        std::copy_n(own(input) + n * hidden_, hidden_, gradient + n * hidden_);
    }
    return gradient;
  }

  void activate(int64_t row, int64_t gate, int function) const {
    const int64_t at = row * width_ + gate * hidden_;
    std::copy_n(sums_ + at, hidden_, gates_ + at);
    f_[function].apply(gates_ + at, hidden_, settings_.clip);
  }

  void recompute_gates() {
    for (int64_t step = 0; step < steps_; ++step) {
      for_each_running(step, [&](int64_t n, int64_t row) {
        if (step == 0 && !c_.has_input(kFirstHidden)) return;
        std::copy_n(step == 0 ? own(kFirstHidden) + n * hidden_
                              : c_.in<float>(kStates) + place_in_y(row_at(step - 1, n)),
                    hidden_, before_ + row * hidden_);
      });
    }
    const auto bias = [&](int64_t from) {
      return c_.has_input(kBiases) ? own(kBiases) + from : nullptr;
    };
    gemm(c_, {inputs_, weights(kW).transposed(), sums_, bias(0)}, &room_);
    gemm(c_,
         {Matrix::row_major(before_, rows_, hidden_), weights(kR).transposed(), recurrent_,
          bias(width_)},
         &room_);
    for (int64_t row = 0; row < rows_; ++row) {
      add(recurrent_ + row * width_, sums_ + row * width_,
          cell_ == Cell::gru ? 2 * hidden_ : width_);
      if (cell_ != Cell::lstm) activate(row, 0, 0);
      if (cell_ != Cell::gru) continue;
      activate(row, 1, 0);
      const float* passing =
          resets_first_ ? before_ + row * hidden_ : recurrent_ + row * width_ + 2 * hidden_;
      for (int64_t i = 0; i < hidden_; ++i)
        cells_[row * hidden_ + i] = gates_[row * width_ + hidden_ + i] * passing[i];
    }
    if (cell_ != Cell::gru) return;
    if (resets_first_) {
      gemm(c_,
           {Matrix::row_major(cells_, rows_, hidden_),
            weights(kR).block(2 * hidden_, hidden_, 0, hidden_).transposed(), squashed_,
            bias(width_ + 2 * hidden_)},
           &room_);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      add((resets_first_ ? squashed_ : cells_) + row * hidden_, sums_ + row * width_ + 2 * hidden_,
          hidden_);
      activate(row, 2, 1);
    }
  }

  void recompute_cells() {
    const float* peepholes = own(kPeepholes);
    for (int64_t step = 0; step < steps_; ++step) {
      for_each_running(step, [&](int64_t n, int64_t row) {
        float* old = old_cells_ + row * hidden_;
        float* cell = cells_ + row * hidden_;
        if (step > 0) std::copy_n(cells_ + row_at(step - 1, n) * hidden_, hidden_, old);
        if (step == 0 && c_.has_input(kFirstCell))
          std::copy_n(own(kFirstCell) + n * hidden_, hidden_, old);
        const auto open = [&](int64_t gate, const float* seen) {
          for (int64_t i = 0; peepholes != nullptr && i < hidden_; ++i)
            sums_[row * width_ + gate * hidden_ + i] += peepholes[gate * hidden_ + i] * seen[i];
          activate(row, gate, 0);
        };
        open(0, old);
        open(2, old);
        activate(row, 3, 1);
        const float* g = gates_ + row * width_;
        for (int64_t i = 0; i < hidden_; ++i)
          cell[i] = (settings_.is_variant ? 1 - g[i] : g[2 * hidden_ + i]) * old[i] +
                    g[i] * g[3 * hidden_ + i];
        open(1, cell);
        std::copy_n(cell, hidden_, squashed_ + row * hidden_);
        f_[2].apply(squashed_ + row * hidden_, hidden_, 0);
      });
    }
  }

  // From the gradient of a gate to that of its sum, which both products get.
  float settle(int64_t row, int64_t gate, int64_t i, int function, float gradient) const {
    const int64_t at = row * width_ + gate * hidden_ + i;
    return terms_[at] = recurrent_terms_[at] =
               gradient * f_[function].slope(sums_[at], gates_[at], settings_.clip);
  }

  // Leaves in dh and dc what reaches the earlier state other than through R.
  void go_back(int64_t row, float* dh, float* dc) const {
    const float* g = gates_ + row * width_;
    for (int64_t i = 0; i < hidden_; ++i) {
      const float slope = std::exchange(dh[i], 0);
      if (cell_ == Cell::plain) {
        settle(row, 0, i, 0, slope);
      } else if (cell_ == Cell::lstm) {
        dc[i] = go_back_through_cell(row, i, slope, dc[i]);
      } else {
        dh[i] = slope * g[i];
        settle(row, 0, i, 0, slope * (before_[row * hidden_ + i] - g[2 * hidden_ + i]));
        const float candidate = settle(row, 2, i, 1, slope * (1 - g[i]));
        if (resets_first_) continue;
        const int64_t at = row * width_ + 2 * hidden_ + i;
        settle(row, 1, i, 0, candidate * recurrent_[at]);
        recurrent_terms_[at] *= g[hidden_ + i];
      }
    }
  }

  void go_back_through_reset(int64_t row, const float* passed, float* dh) const {
    for (int64_t i = 0; i < hidden_; ++i) {
      settle(row, 1, i, 0, passed[i] * before_[row * hidden_ + i]);
      dh[i] += passed[i] * gates_[row * width_ + hidden_ + i];
    }
  }

  float go_back_through_cell(int64_t row, int64_t i, float dh, float dc) const {
    const int64_t at = row * hidden_ + i;
    const auto gate = [&](int64_t number) { return gates_[row * width_ + number * hidden_ + i]; };
    // Returns what the peephole passes on to the cell that it sees.
    const auto close = [&](int64_t number, float gradient, float seen) {
      const float term = settle(row, number, i, 0, gradient);
      if (peephole_sums_ == nullptr) return 0.0F;
      peephole_sums_[number * hidden_ + i] += term * seen;
      return term * peepholes_[number * hidden_ + i];
    };
    dc += dh * gate(1) * f_[2].slope(cells_[at], squashed_[at], 0) +
          close(1, dh * squashed_[at], cells_[at]);
    settle(row, 3, i, 1, dc * gate(0));
    const float old = old_cells_[at];
    if (settings_.is_variant) return dc * (1 - gate(0)) + close(0, dc * (gate(3) - old), old);
    return dc * gate(2) + close(0, dc * gate(3), old) + close(2, dc * old, old);
  }

  void give_products() {
    const Matrix terms = Matrix::row_major(terms_, rows_, width_);
    const Matrix turned = Matrix::row_major(recurrent_terms_, rows_, width_).transposed();
    auto* dx = c_.scratch<float>(c_.input(kX).count());
    gemm(c_, {terms, weights(kW), dx}, &room_);
    add(dx, c_.out<float>(kX), c_.input(kX).count());
    gemm(c_, {terms.transposed(), inputs_, gradient_of(kW)}, &room_);
    const int64_t early = resets_first_ ? 2 * hidden_ : width_;
    gemm(c_,
         {turned.block(0, early, 0, rows_), Matrix::row_major(before_, rows_, hidden_),
          gradient_of(kR)},
         &room_);
    gemm(c_,
         {turned.block(early, width_ - early, 0, rows_), Matrix::row_major(cells_, rows_, hidden_),
          gradient_of(kR) + early * hidden_},
         &room_);
    if (float* biases = gradient_of(kBiases)) {
      reduce(c_, Reduction::sum, terms_, {rows_, width_}, biases, {1, width_});
      reduce(c_, Reduction::sum, recurrent_terms_, {rows_, width_}, biases + width_, {1, width_});
    }
  }

  const RunContext& c_;
  Cell cell_;
  const LayerSettings& settings_;
  int64_t direction_;
  const GateActivation* f_ = settings_.activations(direction_);
  bool resets_first_ = cell_ == Cell::gru && !settings_.is_variant;
  int64_t steps_ = c_.input(kX).dim(0);
  int64_t batch_ = c_.input(kX).dim(1);
  int64_t rows_ = steps_ * batch_;
  int64_t hidden_ = c_.input(kR).dim(2);
  int64_t width_ = gate_count(cell_) * hidden_;
  Matrix inputs_ = Matrix::row_major(c_.in<float>(kX), rows_, c_.input(kX).dim(2));
  const float* peepholes_ = own(kPeepholes);
  float* peephole_sums_ = gradient_of(kPeepholes);
  GemmRoom room_;
  float* before_ = zeros(rows_ * hidden_);  // the hidden state
  float* old_cells_ = zeros(rows_ * hidden_);
  float* cells_ = zeros(rows_ * hidden_);  // for a GRU, what its reset gate lets through
  float* squashed_ = zeros(rows_ * hidden_);
  float* recurrent_ = zeros(rows_ * width_);  // the product with R
  float* sums_ = zeros(rows_ * width_);       // the gates before their activations
  float* gates_ = zeros(rows_ * width_);
  float* terms_ = zeros(rows_ * width_);  // the gradients of the two products
  float* recurrent_terms_ = zeros(rows_ * width_);
};

}  // namespace

void backpropagate_layer(const RunContext& c, Cell cell, const LayerSettings& settings) {
  if (c.has_input(kSequenceLengths))
    checked_indices(c.input(kSequenceLengths), c.input(kX).dim(0) + 1, "length");
  for (int o = 0; o < c.output_count(); ++o) zero(c, c.output(o));
  for (int64_t direction = 0; direction < c.input(kR).dim(0); ++direction)
    DirectionBackward(c, cell, settings, direction).run();
}

}  // namespace opdock::cpu
