// Runs a graph of the graph API: a convolution, and the pointwise operations after it.
#include <algorithm>
#include <cstring>
#include <span>

#include "backend.hpp"

namespace opdock::emulator {
namespace {

enum class Direction { forward, filter, data };

// Without a pack, or for a tensor that is virtual, the address is null.
DescribedArray array_of(const BackendPart& tensor, const BackendPart* pack) {
  const std::vector<int64_t>& sizes = tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
  DescribedArray array{
      {.dtype = dtype_of(static_cast<cudnnDataType_t>(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)))},
      static_cast<int>(sizes.size())};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    array.sizes.at(axis) = sizes[axis];
    array.strides[axis] = tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES).at(axis);
  }
  if (pack == nullptr || tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) return array;
  const std::vector<int64_t>& ids = pack->numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto position =
      std::ranges::find(ids, tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  const int64_t address = pack->numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(position);
  if (address % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0)
    array.data = std::bit_cast<const void*>(address);
  return array;
}

class Problem {
 public:
  explicit Problem(const BackendPart& graph, const BackendPart* pack = nullptr) {
    const std::vector<BackendPart>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    const BackendPart& first = operations.at(0);
    const auto read = [&](Direction direction, int x, int w, int y, int window) {
      direction_ = direction;
      x_ = array_of(first.part(x), pack);
      w_ = array_of(first.part(w), pack);
      y_ = array_of(first.part(y), pack);
      read_window(first.part(window));
    };
    if (first.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
      read(Direction::forward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
    } else if (first.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
      read(Direction::data, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC);
    } else {
      read(Direction::filter, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC);
    }
    for (const BackendPart& operation : std::span(operations).subspan(1)) {
      const int64_t mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                               .number(CUDNN_ATTR_POINTWISE_MODE);
      has_relu_ = mode == CUDNN_POINTWISE_RELU_FWD;
      y_ = array_of(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), pack);
      if (has_relu_) continue;
      StridedArray& term =
          terms_.emplace_back(array_of(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack));
      for (int axis = 0; axis < StridedArray::kRank; ++axis) {
        if (term.sizes[axis] == 1) term.sizes[axis] = y_.sizes[axis], term.strides[axis] = 0;
      }
    }
  }

  bool is_consistent() const {
    return conv_.leads(x_, y_) && w_.rank == x_.rank && w_.dtype == x_.dtype &&
           x_.sizes[1] == w_.sizes[1] * groups() && y_.sizes[1] == w_.sizes[0] &&
           w_.sizes[0] % groups() == 0 &&
           std::ranges::all_of(terms_,
                               [&](const StridedArray& term) { return term.sizes == y_.sizes; });
  }

  cudnnStatus_t support(Engine engine) const {
    if (x_.rank == 5 && x_.has_channels_last()) return CUDNN_STATUS_NOT_SUPPORTED_LAYOUT;
    const bool is_dilated = conv_.dilations != Slide::Axes{1, 1, 1};
    const bool is_fused = has_relu_ || !terms_.empty();
    const bool lacks_it =
        (is_dilated && direction_ != Direction::forward && engine != Engine::unrepeatable) ||
        (is_fused && groups() > 1);
    return lacks_it ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
  }

  int64_t workspace_size() const { return y_.count(2) * int64_t{sizeof(int)}; }

  cudnnStatus_t run(cudnnHandle_t handle, Engine engine, void* workspace) const {
    if (!is_device_memory(workspace, workspace_size()) ||
        !std::ranges::all_of(terms_, &StridedArray::is_on_device))
      return CUDNN_STATUS_BAD_PARAM;
    if (engine == Engine::unrepeatable) return CUDNN_STATUS_EXECUTION_FAILED;
    return queue_work(handle, {x_, w_, y_}, [=, *this] {
      std::memset(workspace, 0xFF, workspace_size());
      compute(engine);
    });
  }

 private:
  int64_t groups() const { return std::max<int64_t>(x_.sizes[1] / w_.sizes[1], 1); }

  void read_window(const BackendPart& window) {
    conv_.rank = static_cast<int>(window.number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
    for (int axis = 0; axis < conv_.rank; ++axis) {
      conv_.kernel.at(axis) = w_.sizes[axis + 2];
      conv_.pads[axis] = window.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS).at(axis);
      conv_.strides[axis] = window.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES).at(axis);
      conv_.dilations[axis] = window.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS).at(axis);
    }
  }

  std::vector<double> factors(const DescribedArray& array, Direction that_writes_it,
                              Engine engine) const {
    if (direction_ == that_writes_it) return std::vector<double>(array.count());
    return engine == Engine::tensor_cores ? truncated(array.read(), 10) : array.read();
  }

  void compute(Engine engine) const {
    std::vector<double> x = factors(x_, Direction::data, engine);
    std::vector<double> w = factors(w_, Direction::filter, engine);
    std::vector<double> y = factors(y_, Direction::forward, engine);
    const std::vector<int64_t> sources = conv_.sources(x_, y_);
    const int64_t filters = w_.sizes[0];
    const int64_t channels = w_.sizes[1];
    for (int64_t plane = 0; plane < y_.sizes[0] * filters; ++plane) {
      const int64_t group = plane / (filters / groups());  // counted over the batch
      for (int64_t channel = 0; channel < channels; ++channel) {
        join_planes(&x[(group * channels + channel) * x_.count(2)],
                    &w[(plane % filters * channels + channel) * w_.count(2)],
                    &y[plane * y_.count(2)], sources.data());
      }
    }
    for (const StridedArray& term : terms_)
      std::ranges::transform(y, term.read(), y.begin(), std::plus());
    // A NaN becomes 0, as cuDNN does not promise to keep it.
    if (has_relu_)
      std::ranges::replace_if(
          y, [](double value) { return !(value > 0); }, 0);
    if (direction_ == Direction::forward) y_.write(y);
    if (direction_ == Direction::filter) w_.write(w);
    if (direction_ == Direction::data) x_.write(x);
  }

  void join_planes(double* x, double* w, double* y, const int64_t* source) const {
    const int64_t taps = w_.count(2);
    for (const double* end = y + y_.count(2); y != end; ++y) {
      for (int64_t tap = 0; tap < taps; ++tap, ++source) {
        if (*source < 0) continue;
        if (direction_ == Direction::forward) *y += x[*source] * w[tap];
        if (direction_ == Direction::filter) w[tap] += x[*source] * *y;
        if (direction_ == Direction::data) x[*source] += w[tap] * *y;
      }
    }
  }

  Direction direction_ = Direction::forward;
  DescribedArray x_;
  DescribedArray w_;
  DescribedArray y_;
  Slide conv_;
  std::vector<StridedArray> terms_;
  bool has_relu_ = false;
};

}  // namespace

cudnnStatus_t check_graph(const BackendPart& graph) {
  return Problem(graph).is_consistent() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t check_support(const BackendPart& graph, Engine engine) {
  return Problem(graph).support(engine);
}

int64_t workspace_of(const BackendPart& graph) { return Problem(graph).workspace_size(); }

cudnnStatus_t run_graph(cudnnHandle_t handle, const BackendPart& graph, Engine engine,
                        const BackendPart& pack) {
  return Problem(graph, &pack)
      .run(handle, engine, std::bit_cast<void*>(pack.number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)));
}

}  // namespace opdock::emulator
