// cuDNN runs every sequence for all steps, with zeros as the padding of its input and of its
// output's gradient. Later steps do not affect earlier ones, so the result is exact, and the
// lengths never leave the device. Longer sequences than cuDNN takes run in stretches, each from the
// states that the one before has left.
#include <climits>

#include "conv/engines.hpp"
#include "cudnn/layers.hpp"
#include "recurrent/gate_blocks.hpp"
#include "recurrent/sequence_ends.hpp"

namespace opdock::cuda {
namespace {

using enum recurrent::LstmInput;
using enum recurrent::LstmGradient;
using recurrent::kLstmGates;
using recurrent::LstmSizes;

using RnnDescriptor =
    Descriptor<cudnnRNNStruct, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor>;
using DropoutDescriptor =
    Descriptor<cudnnDropoutStruct, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor>;

// cuDNN's number for each gate: it has the candidate before the output gate.
constexpr int kCudnnGates[kLstmGates] = {0, 1, 3, 2};

int64_t floats_for(size_t bytes) {
  constexpr int64_t kAlignment = 64;  // floats; what follows in the same buffer stays aligned
  return round_up(ceil_div(static_cast<int64_t>(bytes), sizeof(float)), kAlignment);
}

// A layer for one size of input. No size is 0 but the features, for which cuDNN gets one of zeros.
class LstmLayer {
 public:
  LstmLayer(const RunContext& c, const LstmSizes& n)
      : features_(std::max<int64_t>(n.features, 1)), rows_(n.steps * n.batch), hidden_(n.hidden) {
    const int64_t most = std::max(dim_product(rows_, std::max(features_, n.gate_width())),
                                  dim_product(n.gate_width(), features_ + hidden_));
    require(most <= INT_MAX, "cuDNN takes arrays of up to ", INT_MAX, " elements, but got ", most);
    const auto batch = static_cast<int>(n.batch);
    const auto hidden = static_cast<int>(hidden_);
    check(cudnnSetDropoutDescriptor(dropout_, cudnn_of(c), 0, nullptr, 0, 0), "turn dropout off");
    check(cudnnSetRNNDescriptor_v8(rnn_, CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
                                   CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT,
                                   CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, static_cast<int>(features_),
                                   hidden, hidden, 1, dropout_, CUDNN_RNN_PADDED_IO_DISABLED),
          "describe an LSTM");
    for (int64_t first = 0; first < n.steps; first += LstmSequences::kMostSteps) {
      const int64_t steps = std::min(n.steps - first, LstmSequences::kMostSteps);
      Stretch& s = stretches_.emplace_back(
          Stretch{{static_cast<int>(steps), batch, static_cast<int>(features_), hidden},
                  first * n.batch,
                  saved_size_});
      s.training = spaces_for(c, s, CUDNN_FWD_MODE_TRAINING);
      s.inference = spaces_for(c, s, CUDNN_FWD_MODE_INFERENCE);
      saved_size_ += floats_for(s.training.reserve);
    }
    state_size_ = floats_for(n.batch * hidden_ * sizeof(float));
    states_at_ = saved_size_;
    results_at_ = states_at_ + 2 * state_size_ * (std::ssize(stretches_) - 1);
    saved_size_ = results_at_ + rows_ * hidden_;
    check(cudnnGetRNNWeightSpaceSize(cudnn_of(c), rnn_, &weight_bytes_), "size its weights");
    locate_weights(c);
  }

  void forward(const RunContext& c, const PaddedSteps& steps, float forget_bias) const {
    const bool saves = c.wants(1);
    float* saved = saves ? device_data<float>(c.allocate(1, {saved_size_})) : nullptr;
    float* states = saves ? saved + states_at_ : scratch<float>(c, saved_size_ - states_at_);
    float* y = states + (results_at_ - states_at_);
    // cuDNN leaves parts of its reserve space unwritten, and an output must be whole.
    if (saves) clear_bytes(c, saved, results_at_ * int64_t{sizeof(float)});
    const float* x = sequences(c, steps);
    const float* w = weights(c, forget_bias);
    for (int64_t i = 0; i < std::ssize(stretches_); ++i) {
      const Stretch& s = stretches_[i];
      const size_t work = (saves ? s.training : s.inference).work;
      const States before = states_before(states, i);
      const States after = states_before(states, i + 1);
      check(cudnnRNNForward(cudnn_of(c), rnn_,
                            saves ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE, nullptr,
                            s.described.x, x + s.first_row * features_, s.described.y,
                            y + s.first_row * hidden_, s.described.state, before.hidden,
                            after.hidden, s.described.state, before.cell, after.cell, weight_bytes_,
                            w, work, scratch<float>(c, floats_for(work)),
                            saves ? s.training.reserve : 0, saves ? saved + s.reserve_at : nullptr),
            "run an LSTM");
    }
    if (c.wants(0)) steps.copy(c, y, out<float>(c, 0), hidden_);
  }

  void backward(const RunContext& c, const PaddedSteps& steps, float forget_bias) const {
    require(c.input(kSaved).count() == saved_size_,
            "what it is given as saved is not from an LSTM of these sizes in cuDNN");
    // cuDNN overwrites its reserve space, and an input must not change.
    auto* saved = scratch<float>(c, saved_size_);
    copy_bytes(c, saved, in<float>(c, kSaved), c.input(kSaved).byte_size());
    auto* dy = scratch<float>(c, rows_ * hidden_);
    steps.copy(c, in<float>(c, kOutputGradient), dy, hidden_);
    auto* dx = scratch<float>(c, rows_ * features_);
    auto* state_gradients = scratch<float>(c, results_at_ - states_at_);
    const float* w = weights(c, forget_bias);

    float* gradients = zeros(c, floats_for(weight_bytes_));
    GateBlocks blocks;
    for_each_block(c, [&](int input, int gate, int64_t offset, int64_t count) {
      if (float* to = out<float>(c, input - kInputWeights + kInputWeightsGradient))
        blocks.add({gradients + offset, to + gate * count, count, 0});
    });
    const float* x = blocks.count > 0 ? sequences(c, steps) : nullptr;
    for (int64_t i = std::ssize(stretches_) - 1; i >= 0; --i) {
      const Stretch& s = stretches_[i];
      const LstmSequences& d = s.described;
      const float* y = saved + results_at_ + s.first_row * hidden_;
      const States before = states_before(saved + states_at_, i);
      const States incoming = states_before(state_gradients, i + 1);
      const States outgoing = states_before(state_gradients, i);
      auto* work = scratch<float>(c, floats_for(s.training.work));
      check(cudnnRNNBackwardData_v8(cudnn_of(c), rnn_, nullptr, d.y, y, dy + s.first_row * hidden_,
                                    d.x, dx + s.first_row * features_, d.state, before.hidden,
                                    incoming.hidden, outgoing.hidden, d.state, before.cell,
                                    incoming.cell, outgoing.cell, weight_bytes_, w, s.training.work,
                                    work, s.training.reserve, saved + s.reserve_at),
            "differentiate an LSTM");
      if (x == nullptr) continue;
      check(cudnnRNNBackwardWeights_v8(cudnn_of(c), rnn_, CUDNN_WGRAD_MODE_ADD, nullptr, d.x,
                                       x + s.first_row * features_, d.state, before.hidden, d.y, y,
                                       weight_bytes_, gradients, s.training.work, work,
                                       s.training.reserve, saved + s.reserve_at),
            "differentiate an LSTM by its weights");
    }
    if (c.wants(kSequencesGradient))
      steps.copy(c, dx, out<float>(c, kSequencesGradient), c.input(kSequences).dim(2));
    if (blocks.count > 0) blocks.copy(c);
  }

 private:
  struct Spaces {
    size_t work = 0;
    size_t reserve = 0;
  };
  struct Stretch {
    LstmSequences described;
    int64_t first_row;
    int64_t reserve_at;
    Spaces training = {};
    Spaces inference = {};
  };
  struct States {
    float* hidden = nullptr;
    float* cell = nullptr;
  };

  // Null, which cuDNN takes as zeros or as not wanted, at the two ends of the sequences.
  States states_before(float* all, int64_t stretch) const {
    if (stretch == 0 || stretch == std::ssize(stretches_)) return {};
    float* first = all + 2 * state_size_ * (stretch - 1);
    return {first, first + state_size_};
  }

  static float* zeros(const RunContext& c, int64_t count) {
    auto* memory = scratch<float>(c, count);
    clear_bytes(c, memory, count * int64_t{sizeof(float)});
    return memory;
  }

  Spaces spaces_for(const RunContext& c, const Stretch& s, cudnnForwardMode_t mode) const {
    Spaces spaces;
    check(cudnnGetRNNTempSpaceSizes(cudnn_of(c), rnn_, mode, s.described.x, &spaces.work,
                                    &spaces.reserve),
          "size its memory for an LSTM");
    return spaces;
  }

  void locate_weights(const RunContext& c) {
    const float* space = scratch<float>(c, floats_for(weight_bytes_));
    const TensorDescriptor matrix;
    const TensorDescriptor bias;
    for (int side = 0; side < 2; ++side) {
      for (int gate = 0; gate < kLstmGates; ++gate) {
        void* places[2] = {};
        check(cudnnGetRNNWeightParams(cudnn_of(c), rnn_, 0, weight_bytes_, space,
                                      side * kLstmGates + kCudnnGates[gate], matrix, &places[0],
                                      bias, &places[1]),
              "locate a gate's weights");
        for (int part = 0; part < 2; ++part)
          offsets_[2 * side + part][gate] = static_cast<const float*>(places[part]) - space;
      }
    }
  }

  // Calls visit(input, gate, offset in cuDNN's weights, elements) for each part of each parameter.
  template <class Visit>
  void for_each_block(const RunContext& c, const Visit& visit) const {
    for (int input = kInputWeights; input <= kHiddenBias; ++input) {
      for (int gate = 0; gate < kLstmGates; ++gate) {
        visit(input, gate, offsets_[input - kInputWeights][gate],
              c.input(input).count() / kLstmGates);
      }
    }
  }

  const float* weights(const RunContext& c, float forget_bias) const {
    float* space = zeros(c, floats_for(weight_bytes_));
    GateBlocks blocks;
    for_each_block(c, [&](int input, int gate, int64_t offset, int64_t count) {
      const bool is_biased = input == kInputBias && gate == recurrent::kForgetGate;
      blocks.add(
          {in<float>(c, input) + gate * count, space + offset, count, is_biased ? forget_bias : 0});
    });
    blocks.copy(c);
    return space;
  }

  const float* sequences(const RunContext& c, const PaddedSteps& steps) const {
    if (c.input(kSequences).count() == 0) return zeros(c, rows_);
    auto* x = scratch<float>(c, rows_ * features_);
    steps.copy(c, in<float>(c, kSequences), x, features_);
    return x;
  }

  int64_t features_;
  int64_t rows_;
  int64_t hidden_;
  DropoutDescriptor dropout_;  // `rnn_` refers to it
  RnnDescriptor rnn_;
  std::vector<Stretch> stretches_;
  // What is saved: each stretch's reserve space, the states between stretches, and the output.
  int64_t state_size_ = 0;
  int64_t states_at_ = 0;
  int64_t results_at_ = 0;
  int64_t saved_size_ = 0;
  size_t weight_bytes_ = 0;
  int64_t offsets_[kHiddenBias - kInputWeights + 1][kLstmGates] = {};
};

template <bool IsGradient>
class CudnnLstm {
 public:
  explicit CudnnLstm(const KernelSetup& setup) : forget_bias_(setup.real("forget_bias")) {}

  void run(const RunContext& c) {
    const LstmSizes n(c);
    const PaddedSteps steps = PaddedSteps::checked(c);
    if (n.steps == 0 || n.batch == 0 || n.hidden == 0) return run_empty(c);
    const LstmLayer& layer =
        *cache_.find(c.input(kSequences).shape(), c.input(kHiddenWeights).shape(),
                     [&] { return std::optional<LstmLayer>(std::in_place, c, n); });
    IsGradient ? layer.backward(c, steps, forget_bias_) : layer.forward(c, steps, forget_bias_);
  }

 private:
  static void run_empty(const RunContext& c) {
    if (!IsGradient && c.wants(1)) c.allocate(1, {0});
    for (int o = 0; o < c.output_count(); ++o) {
      if (c.wants(o)) clear_bytes(c, address_of(c.output(o)), c.output(o).byte_size());
    }
  }

  float forget_bias_;
  ShapeCache<LstmLayer> cache_;
};

}  // namespace

void add_cudnn_lstm(Registry& r) {
  const std::vector<DTypes> dtypes{kFloat32, kInt32, kFloat32};
  for (const char* engine : {kCudnn.name, ""}) {
    add_kernel<CudnnLstm<false>>(r, "LSTM", dtypes)
        .engine(engine)
        .skips_unread_outputs()
        .runs_when_empty();
    add_kernel<CudnnLstm<true>>(r, "LSTMGradient", dtypes).engine(engine).skips_unread_outputs();
  }
}

}  // namespace opdock::cuda
