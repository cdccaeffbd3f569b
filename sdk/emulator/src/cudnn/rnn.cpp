#include <algorithm>
#include <cmath>

#include "descriptors.hpp"

struct cudnnDropoutStruct {};

struct cudnnRNNStruct {
  int64_t features = 0;
  int64_t hidden = 0;
};

struct cudnnRNNDataStruct {
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t width = 0;
};

namespace {

using namespace opdock::emulator;

// The reserve space holds these for each step of each sequence.
enum Kept : int { kInput, kForget, kCandidate, kOutput, kGates, kCell = kGates, kKept };
enum Side : int { kOfInput, kOfHidden };

StridedArray floats_at(const void* data, int64_t count) {
  return {.data = data, .sizes = {count, 1, 1, 1, 1}, .strides = {1}};
}

size_t bytes_of(int64_t floats) { return static_cast<size_t>(floats) * sizeof(float); }

struct Layer : cudnnRNNStruct {
  int64_t steps = 0;
  int64_t batch = 0;

  int64_t rows() const { return steps * batch; }
  int64_t width(int side) const { return side == kOfInput ? features : hidden; }
  int64_t reserve_count() const { return rows() * kKept * hidden; }
  int64_t work_count() const { return batch * hidden; }
  int64_t kept(int64_t row, int what) const { return (row * kKept + what) * hidden; }

  // Not cuDNN's order, and with gaps, so that a caller has to ask. A bias follows its matrix.
  int64_t block_count() const { return (std::max(features, hidden) + 2) * hidden; }
  int64_t weight_count() const { return 2 * block_count() * kGates; }
  int64_t matrix(int side, int gate) const {
    return (2 * (kGates - 1 - gate) + side) * block_count();
  }
  int64_t bias(int side, int gate) const { return matrix(side, gate) + width(side) * hidden; }

  // Calls visit(side, unit's position in the reserve, its bias, its weights, what they multiply).
  // The last is a position in x, or in the hidden states, which start with the given ones.
  template <class Visit>
  void for_each_product(int64_t row, const Visit& visit) const {
    for (const int side : {kOfInput, kOfHidden}) {
      for (int gate = 0; gate < kGates; ++gate) {
        for (int64_t unit = 0; unit < hidden; ++unit) {
          visit(side, kept(row, gate) + unit, bias(side, gate) + unit,
                matrix(side, gate) + unit * width(side), row * width(side));
        }
      }
    }
  }
};

// What the three passes have in common.
struct Pass : Layer {
  Pass(const cudnnRNNStruct& rnn, const cudnnRNNDataStruct& x, const cudnnRNNDataStruct& y)
      : Layer{rnn, x.steps, x.batch},
        is_valid(x.width == features && y.width == hidden && y.steps == steps && y.batch == batch) {
  }

  void expect_states(const DescribedArray& state, const void* lengths) {
    is_valid = is_valid && state.rank == 3 && lengths == nullptr &&
               state.sizes == StridedArray::Dims{1, batch, hidden, 1, 1};
  }
  // A state that is null is zeros, or is not wanted.
  std::vector<double> read_state(const void* data) const {
    return data == nullptr ? std::vector<double>(work_count())
                           : floats_at(data, work_count()).read();
  }
  void write_state(void* data, const double* first) const {
    if (data != nullptr) floats_at(data, work_count()).write({first, first + work_count()});
  }
  StridedArray space(const void* data, size_t size, int64_t count) {
    is_valid = is_valid && size >= bytes_of(count);
    return floats_at(data, count);
  }

  bool is_valid;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

using Values = std::vector<double>;

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void run_forward(const Layer& n, const Values& x, const Values& w, Values& cells, Values& kept,
                 Values& y) {
  for (int64_t row = 0; row < n.rows(); ++row) {
    n.for_each_product(row, [&](int side, int64_t at, int64_t bias, int64_t weights, int64_t from) {
      kept[at] += w[bias];
      for (int64_t k = 0; k < n.width(side); ++k)
        kept[at] += w[weights + k] * (side == kOfInput ? x : y)[from + k];
    });
    for (int64_t unit = 0; unit < n.hidden; ++unit) {
      const auto own = [&](int what) -> double& { return kept[n.kept(row, what) + unit]; };
      for (const int gate : {kInput, kForget, kOutput}) own(gate) = logistic(own(gate));
      own(kCandidate) = std::tanh(own(kCandidate));
      double& cell = cells[row % n.batch * n.hidden + unit];
      own(kCell) = cell = own(kForget) * cell + own(kInput) * own(kCandidate);
      y[(row + n.batch) * n.hidden + unit] = own(kOutput) * std::tanh(own(kCell));
    }
  }
}

// Leaves the gates' gradients in the place of the gates.
void run_backward(const Layer& n, const Values& w, const Values& first_cells, Values& d_cells,
                  Values& kept, Values& dy, Values& dx) {
  for (int64_t row = n.rows() - 1; row >= 0; --row) {
    for (int64_t unit = 0; unit < n.hidden; ++unit) {
      const auto own = [&](int what) -> double& { return kept[n.kept(row, what) + unit]; };
      const double i = own(kInput);
      const double f = own(kForget);
      const double g = own(kCandidate);
      const double o = own(kOutput);
      const double squashed = std::tanh(own(kCell));
      const double old_cell = row < n.batch ? first_cells[row * n.hidden + unit]
                                            : kept[n.kept(row - n.batch, kCell) + unit];
      const double d_hidden = dy[(row + n.batch) * n.hidden + unit];
      double& d_cell = d_cells[row % n.batch * n.hidden + unit];
      d_cell += d_hidden * o * (1 - squashed * squashed);
      own(kInput) = d_cell * g * i * (1 - i);
      own(kForget) = d_cell * old_cell * f * (1 - f);
      own(kCandidate) = d_cell * i * (1 - g * g);
      own(kOutput) = d_hidden * squashed * o * (1 - o);
      d_cell *= f;
    }
    n.for_each_product(row, [&](int side, int64_t at, int64_t, int64_t weights, int64_t from) {
      for (int64_t k = 0; k < n.width(side); ++k)
        (side == kOfInput ? dx : dy)[from + k] += kept[at] * w[weights + k];
    });
  }
}

void add_weight_gradients(const Layer& n, const Values& x, const Values& y, const Values& kept,
                          Values& dw) {
  for (int64_t row = 0; row < n.rows(); ++row) {
    n.for_each_product(row, [&](int side, int64_t at, int64_t bias, int64_t weights, int64_t from) {
      dw[bias] += kept[at];
      for (int64_t k = 0; k < n.width(side); ++k)
        dw[weights + k] += kept[at] * (side == kOfInput ? x : y)[from + k];
    });
  }
}

}  // namespace

cudnnStatus_t cudnnCreateDropoutDescriptor(cudnnDropoutDescriptor_t* dropout) {
  return create(dropout);
}
cudnnStatus_t cudnnDestroyDropoutDescriptor(cudnnDropoutDescriptor_t dropout) {
  return destroy(dropout);
}
cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* rnn) { return create(rnn); }
cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t rnn) { return destroy(rnn); }
cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t* data) { return create(data); }
cudnnStatus_t cudnnDestroyRNNDataDescriptor(cudnnRNNDataDescriptor_t data) { return destroy(data); }

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t /*dropout*/,
                                        cudnnHandle_t /*handle*/, float ratio, void* /*states*/,
                                        size_t /*states_size*/, unsigned long long /*seed*/) {
  return ratio == 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

// Stricter than cuDNN, it refuses a math type that allows TF32.
cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t /*algorithm*/,
                                       cudnnRNNMode_t /*cell*/, cudnnRNNBiasMode_t /*bias*/,
                                       cudnnDirectionMode_t /*direction*/,
                                       cudnnRNNInputMode_t /*input*/, cudnnDataType_t type,
                                       cudnnDataType_t compute_type, cudnnMathType_t math,
                                       int32_t features, int32_t hidden, int32_t projected,
                                       int32_t layers, cudnnDropoutDescriptor_t /*dropout*/,
                                       uint32_t flags) {
  if (features < 1 || hidden < 1 || math != CUDNN_FMA_MATH) return CUDNN_STATUS_BAD_PARAM;
  if (type != CUDNN_DATA_FLOAT || compute_type != type || projected != hidden || layers != 1 ||
      flags != CUDNN_RNN_PADDED_IO_DISABLED) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  *rnn = {features, hidden};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t /*layout*/, int steps, int batch,
                                        int width, const int* lengths, void* /*padding*/) {
  if (steps < 1 || steps > UINT16_MAX || batch < 1 || width < 1) return CUDNN_STATUS_BAD_PARAM;
  if (type != CUDNN_DATA_FLOAT || std::count(lengths, lengths + batch, steps) != batch)
    return CUDNN_STATUS_NOT_SUPPORTED;
  *data = {steps, batch, width};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x_desc,
                                        size_t* work_size, size_t* reserve_size) {
  const Layer n{*rnn, x_desc->steps, x_desc->batch};
  *work_size = bytes_of(n.work_count());
  *reserve_size = mode == CUDNN_FWD_MODE_TRAINING ? bytes_of(n.reserve_count()) : 0;
  return x_desc->width == n.features ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                         size_t* size) {
  *size = bytes_of(Layer{*rnn}.weight_count());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t rnn,
                                      int32_t layer, size_t weights_size, const void* weights,
                                      int32_t id, cudnnTensorDescriptor_t /*matrix_desc*/,
                                      void** matrix, cudnnTensorDescriptor_t /*bias_desc*/,
                                      void** bias) {
  const Layer n{*rnn};
  if (layer != 0 || id < 0 || id >= 2 * kGates || weights_size < bytes_of(n.weight_count()))
    return CUDNN_STATUS_BAD_PARAM;
  auto* first = static_cast<float*>(const_cast<void*>(weights));
  *matrix = first + n.matrix(id / kGates, id % kGates);
  *bias = first + n.bias(id / kGates, id % kGates);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                              cudnnForwardMode_t mode, const int32_t* lengths,
                              cudnnRNNDataDescriptor_t x_desc, const void* x,
                              cudnnRNNDataDescriptor_t y_desc, void* y,
                              cudnnTensorDescriptor_t h_desc, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_desc, const void* cx, void* cy,
                              size_t weights_size, const void* weights, size_t work_size,
                              void* work, size_t reserve_size, void* reserve) {
  Pass n(*rnn, *x_desc, *y_desc);
  n.expect_states(*h_desc, lengths);
  n.expect_states(*c_desc, lengths);
  const bool trains = mode == CUDNN_FWD_MODE_TRAINING;
  const StridedArray input = floats_at(x, n.rows() * n.features);
  const StridedArray output = floats_at(y, n.rows() * n.hidden);
  const StridedArray w = n.space(weights, weights_size, n.weight_count());
  const StridedArray spare = n.space(work, work_size, n.work_count());
  const StridedArray saved = trains ? n.space(reserve, reserve_size, n.reserve_count()) : spare;
  if (!n.is_valid) return CUDNN_STATUS_BAD_PARAM;
  return queue_work(handle, {input, output, w, spare, saved}, [=] {
    Values kept(n.reserve_count());
    Values hidden = joined(n.read_state(hx), Values(output.count()));
    Values cells = n.read_state(cx);
    run_forward(n, input.read(), w.read(), cells, kept, hidden);
    output.write({hidden.begin() + n.work_count(), hidden.end()});
    n.write_state(hy, &hidden[output.count()]);
    n.write_state(cy, cells.data());
    if (trains) saved.write(kept);
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t* lengths,
    cudnnRNNDataDescriptor_t y_desc, const void* y, const void* dy, cudnnRNNDataDescriptor_t x_desc,
    void* dx, cudnnTensorDescriptor_t h_desc, const void* /*hx*/, const void* dhy, void* dhx,
    cudnnTensorDescriptor_t c_desc, const void* cx, const void* dcy, void* dcx, size_t weights_size,
    const void* weights, size_t work_size, void* work, size_t reserve_size, void* reserve) {
  Pass n(*rnn, *x_desc, *y_desc);
  n.expect_states(*h_desc, lengths);
  n.expect_states(*c_desc, lengths);
  const StridedArray input = floats_at(dy, n.rows() * n.hidden);
  const StridedArray output = floats_at(dx, n.rows() * n.features);
  const StridedArray w = n.space(weights, weights_size, n.weight_count());
  const StridedArray spare = n.space(work, work_size, n.work_count());
  const StridedArray saved = n.space(reserve, reserve_size, n.reserve_count());
  if (!n.is_valid) return CUDNN_STATUS_BAD_PARAM;
  return queue_work(handle, {input, input.at(y), output, w, spare, saved}, [=] {
    Values kept = saved.read();
    Values d_hidden = joined(Values(n.work_count()), input.read());
    const auto last = d_hidden.end() - n.work_count();
    std::transform(last, d_hidden.end(), n.read_state(dhy).begin(), last, std::plus());
    Values d_cells = n.read_state(dcy);
    Values results(output.count());
    run_backward(n, w.read(), n.read_state(cx), d_cells, kept, d_hidden, results);
    n.write_state(dhx, d_hidden.data());
    n.write_state(dcx, d_cells.data());
    output.write(results);
    saved.write(kept);
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         cudnnWgradMode_t /*mode*/, const int32_t* lengths,
                                         cudnnRNNDataDescriptor_t x_desc, const void* x,
                                         cudnnTensorDescriptor_t h_desc, const void* hx,
                                         cudnnRNNDataDescriptor_t y_desc, const void* y,
                                         size_t weights_size, void* gradients, size_t work_size,
                                         void* work, size_t reserve_size, void* reserve) {
  Pass n(*rnn, *x_desc, *y_desc);
  n.expect_states(*h_desc, lengths);
  const StridedArray input = floats_at(x, n.rows() * n.features);
  const StridedArray output = floats_at(y, n.rows() * n.hidden);
  const StridedArray dw = n.space(gradients, weights_size, n.weight_count());
  const StridedArray spare = n.space(work, work_size, n.work_count());
  const StridedArray saved = n.space(reserve, reserve_size, n.reserve_count());
  if (!n.is_valid) return CUDNN_STATUS_BAD_PARAM;
  return queue_work(handle, {input, output, dw, spare, saved}, [=] {
    Values sums = dw.read();
    add_weight_gradients(n, input.read(), joined(n.read_state(hx), output.read()), saved.read(),
                         sums);
    dw.write(sums);
  });
}
