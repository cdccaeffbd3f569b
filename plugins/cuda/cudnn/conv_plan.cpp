// Engines come from cuDNN's heuristics and not from timing, which would wait for the stream and
// could choose differently in the next process.
#include "cudnn/conv_plan.hpp"

#include "cudnn/backend.hpp"
#include "cudnn/descriptors.hpp"

namespace opdock::cuda {
namespace {

constexpr int64_t kMostWorkspace = int64_t{1} << 30;

// The ids of the tensors that have addresses. Those between operations follow.
enum TensorId : int64_t { kImage = 1, kFilters, kSteps, kBias, kResidual, kFirstVirtual };

class ConvGraph {
 public:
  ConvGraph(const ConvProblem& problem, std::vector<BackendDescriptor>& parts)
      : problem_(problem), lists_(problem.shape.window), parts_(parts) {}

  cudnnBackendDescriptor_t build(const PlanTarget& target) {
    const ConvShape& s = problem_.shape;
    const int64_t filters = s.groups * s.filters;
    const Sizes y = sizes(&WindowAxis::steps, {s.batch, filters});
    steps_left_ = int{problem_.has_residual} + int{problem_.has_bias} + int{problem_.has_relu};
    cudnnBackendDescriptor_t so_far = next_result(y);
    convolve(tensor(kImage, sizes(&WindowAxis::size, {s.batch, s.groups * s.channels})),
             tensor(kFilters, sizes(&WindowAxis::kernel, {filters, s.channels})), so_far);
    // In this order, for which cuDNN has kernels that need no compiling.
    if (problem_.has_residual)
      so_far = follow(CUDNN_POINTWISE_ADD, so_far, tensor(kResidual, y), y);
    if (problem_.has_bias) {
      Sizes each_filter(y.size(), 1);
      each_filter[1] = filters;
      so_far = follow(CUDNN_POINTWISE_ADD, so_far, tensor(kBias, each_filter), y);
    }
    if (problem_.has_relu) follow(CUDNN_POINTWISE_RELU_FWD, so_far, nullptr, y);

    Backend graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, target.handle);
    return keep(graph.set_list(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_));
  }

 private:
  using Sizes = std::vector<int64_t>;

  cudnnBackendDescriptor_t keep(const Backend& part) {
    if (!is_supported(part.finalize(), "describe a convolution"))
      decline("cuDNN cannot describe it: ", last_cudnn_error());
    return parts_.emplace_back(part.owner()).get();
  }

  Sizes sizes(int64_t WindowAxis::*field, std::initializer_list<int64_t> leading = {}) const {
    const WindowLists::List list = lists_.of(field, leading);
    return {list.begin(), list.begin() + std::ssize(leading) + lists_.rank()};
  }

  cudnnBackendDescriptor_t tensor(int64_t id, const Sizes& dimensions) {
    constexpr int64_t kAlignment = 16;
    const bool is_virtual = id >= kFirstVirtual;
    return keep(
        Backend(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
            .set(CUDNN_ATTR_TENSOR_DATA_TYPE,
                 is_virtual ? CUDNN_DATA_FLOAT : cudnn_type(problem_.dtype))
            .set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, dimensions)
            .set_list(CUDNN_ATTR_TENSOR_STRIDES, image_strides(dimensions, problem_.shape.order))
            .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
            .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual));
  }

  cudnnBackendDescriptor_t next_result(const Sizes& dimensions) {
    const int later = steps_left_--;
    return tensor(later == 0 ? int64_t{kSteps} : int64_t{kFirstVirtual} + later, dimensions);
  }

  void convolve(cudnnBackendDescriptor_t x, cudnnBackendDescriptor_t w,
                cudnnBackendDescriptor_t y) {
    struct Names {
      cudnnBackendDescriptorType_t type;
      cudnnBackendAttributeName_t x, w, y, window, alpha, beta;
    };
    // In the order of ConvDirection.
    constexpr Names kNames[] = {
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
        {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA}};
    const Names& names = kNames[static_cast<int>(problem_.direction)];
    // The groups follow from the channels of x and w.
    cudnnBackendDescriptor_t window =
        keep(Backend(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                 .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                 .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                 .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{lists_.rank()})
                 .set_list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, sizes(&WindowAxis::head))
                 .set_list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, sizes(&WindowAxis::head))
                 .set_list(CUDNN_ATTR_CONVOLUTION_DILATIONS, sizes(&WindowAxis::dilation))
                 .set_list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, sizes(&WindowAxis::stride)));
    operations_.push_back(keep(Backend(names.type)
                                   .set(names.x, x)
                                   .set(names.w, w)
                                   .set(names.y, y)
                                   .set(names.window, window)
                                   .set(names.alpha, kOne)
                                   .set(names.beta, kZero)));
  }

  cudnnBackendDescriptor_t follow(cudnnPointwiseMode_t mode, cudnnBackendDescriptor_t x,
                                  cudnnBackendDescriptor_t other, const Sizes& dimensions) {
    cudnnBackendDescriptor_t y = next_result(dimensions);
    Backend operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                  keep(Backend(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                           .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                           .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)));
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
    if (other != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other);
    operations_.push_back(keep(operation));
    return y;
  }

  const ConvProblem& problem_;
  WindowLists lists_;
  std::vector<BackendDescriptor>& parts_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  int steps_left_ = 0;
};

// The configurations of engines that a heuristic suggests, the fastest first.
std::vector<Backend> suggestions(cudnnBackendDescriptor_t graph, cudnnBackendHeurMode_t mode,
                                 const PlanTarget& target, std::vector<BackendDescriptor>& parts) {
  Backend heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (target.properties != nullptr)
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, target.properties);
  parts.push_back(heuristic.owner());
  int64_t count = 0;
  const auto ask = [&](std::vector<cudnnBackendDescriptor_t> room) {
    return is_supported(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(room),
                                                 &count, room.data()),
                        "list its engines");
  };
  if (!is_supported(heuristic.finalize(), "rate its engines") || !ask({})) return {};
  std::vector<Backend> list;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(list) < count)
    handles.push_back(list.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
  if (count == 0 || !ask(handles)) return {};
  list.erase(list.begin() + count, list.end());
  return list;
}

// Fourier transforms and Winograd's large tiles lose digits that the other engines keep.
bool is_acceptable(cudnnBackendNumericalNote_t note, const ConvProblem& problem) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return problem.may_round || problem.dtype != DType::float32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: return false;
    default: return true;
  }
}

// CUDNN_STATUS_NOT_SUPPORTED for an engine whose notes rule it out.
cudnnStatus_t vet(const Backend& configuration, const ConvProblem& problem) {
  const Backend engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = 0;
  if (const auto status = cudnnBackendGetAttribute(configuration.get(), CUDNN_ATTR_ENGINECFG_ENGINE,
                                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                                   static_cast<void*>(&handle)))
    return status;
  if (const auto status =
          cudnnBackendGetAttribute(handle, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &count, notes))
    return status;
  const bool is_fit =
      std::all_of(notes, notes + count, [&](auto note) { return is_acceptable(note, problem); });
  return is_fit ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

}  // namespace

ConvPlan::ConvPlan(const ConvProblem& problem, const PlanTarget& target) {
  const ConvShape& s = problem.shape;
  if (!WindowLists(s.window).has_even_padding()) decline("cuDNN pads both ends of an axis alike");
  if (std::max({s.batch * s.input_size(), s.batch * s.output_size(),
                s.groups * s.filters * s.depth()}) > INT32_MAX)
    decline("cuDNN takes tensors of up to ", INT32_MAX, " elements");
  cudnnBackendDescriptor_t graph = ConvGraph(problem, parts_).build(target);
  // One engine may be for another architecture, so only if none works is that an error.
  std::string trouble;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Backend& configuration : suggestions(graph, mode, target, parts_)) {
      Backend plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      cudnnStatus_t status = vet(configuration, problem);
      if (status == CUDNN_STATUS_SUCCESS) {
        if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, target.handle);
        if (target.properties != nullptr)
          plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, target.properties);
        status = plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration.get()).finalize();
      }
      if (is_about_installation(status) && status != CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH)
        trouble = describe(status);
      if (status != CUDNN_STATUS_SUCCESS) continue;
      int64_t count = 0;
      check(cudnnBackendGetAttribute(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                     CUDNN_TYPE_INT64, 1, &count, &workspace_size_),
            "size a workspace");
      if (workspace_size_ > kMostWorkspace) continue;
      parts_.push_back(configuration.owner());
      plan_ = plan.owner();
      return;
    }
  }
  require(trouble.empty(), "cuDNN could not plan a convolution: ", trouble);
  decline("cuDNN has no engine for it that is exact and repeats its results");
}

BackendDescriptor ConvPlan::pack(const ConvAddresses& addresses, void* workspace) const {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  int64_t id = kImage;
  for (void* address :
       {addresses.x, addresses.w, addresses.y, addresses.bias, addresses.residual}) {
    if (address != nullptr) ids.push_back(id), pointers.push_back(address);
    ++id;
  }
  Backend pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_raw(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
               static_cast<const void*>(pointers.data()))
      .set_raw(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1,
               static_cast<const void*>(&workspace));
  check(pack.finalize(), "take a convolution's addresses");
  return pack.owner();
}

void ConvPlan::run(cudnnHandle_t handle, const ConvAddresses& addresses, void* workspace) const {
  check(cudnnBackendExecute(handle, plan_.get(), pack(addresses, workspace).get()), "convolve");
}

}  // namespace opdock::cuda
