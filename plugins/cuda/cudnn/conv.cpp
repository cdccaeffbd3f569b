// The engine CUDNN for convolutions. It plans when it is created or bound, and declines what cuDNN
// cannot do, so the net's plan names the engine that runs.
#include "conv/conv.hpp"

#include <map>
#include <mutex>

#include "cudnn/conv_plan.hpp"
#include "cudnn/descriptors.hpp"
#include "device_scope.hpp"

namespace opdock::cuda {
namespace {

// Kernels have no stream until they run, so those of one GPU share a handle to plan with.
class Planner {
 public:
  static std::shared_ptr<Planner> of(int device) {
    static std::mutex mutex;
    static std::map<int, std::weak_ptr<Planner>> planners;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<Planner> planner = planners[device].lock();
    if (planner == nullptr) planners[device] = planner = std::make_shared<Planner>(device);
    return planner;
  }

  explicit Planner(int device) : device_(device), libraries_(device, nullptr) {}

  ConvPlan plan(const ConvProblem& problem) {
    const std::scoped_lock lock(mutex_);
    const DeviceScope scope(device_);
    check(scope.status(), "select the device");
    return {problem, {.handle = static_cast<cudnnHandle_t>(libraries_.find("cudnn"))}};
  }

 private:
  int device_;
  std::mutex mutex_;
  StreamLibraries libraries_;
};

struct PlannedPass {
  ConvPlan plan;
  bool has_epilogue;
};

class CudnnConv final : public ConvKernel {
 public:
  explicit CudnnConv(const KernelSetup& setup)
      : ConvKernel(setup), planner_(Planner::of(setup.device_index())) {
    bind(setup);
  }

  void bind(const KernelSetup& setup) {
    if (!setup.input(0).shape().is_known() || !setup.input(1).shape().is_known()) return;
    for (const ConvPass& pass : passes(setup)) {
      if (!pass.is_empty()) planned(shape_of(setup), pass);
    }
  }

 private:
  const PlannedPass& planned(const ConvShape& shape, const ConvPass& pass) {
    return *caches_[static_cast<int>(pass.direction)].find(
        pass.x.shape(), pass.w.shape(), [&] { return std::optional(plan(shape, pass)); });
  }

  // cuDNN does all of the epilogue or else none, as the plugin's own pass does all at once.
  PlannedPass plan(const ConvShape& shape, const ConvPass& pass) const {
    const ConvProblem plain{pass.direction, shape, pass.x.dtype(), allows_rounding(precision())};
    const Epilogue& epilogue = pass.epilogue;
    ConvProblem fused = plain;
    fused.has_bias = epilogue.bias.has_value();
    fused.has_residual = epilogue.residual.has_value();
    fused.has_relu = epilogue.activation == Activation::relu && plain.may_round;
    if (pass.direction == ConvDirection::forward && !epilogue.is_empty() &&
        (epilogue.activation == Activation::none || fused.has_relu)) {
      if (auto found = unless_declined([&] { return planner_->plan(fused); }))
        return {std::move(*found), true};
    }
    return {planner_->plan(plain), false};
  }

  template <class Attempt>
  static auto unless_declined(const Attempt& attempt) -> std::optional<decltype(attempt())> {
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED) throw;
      return std::nullopt;
    }
  }

  bool compute(const RunContext& c, const ConvShape& shape, const ConvPass& pass) override {
    const Epilogue& epilogue = pass.epilogue;
    const bool is_aligned = can_address({pass.x, pass.w, pass.y, epilogue.bias.value_or(pass.x),
                                         epilogue.residual.value_or(pass.x)});
    const auto found =
        is_aligned ? unless_declined([&] { return &planned(shape, pass); }) : std::nullopt;
    if (!found) {
      hand_over_.note(c, is_aligned ? "cuDNN has no engine for sizes that only the run has shown"
                                    : "a tensor is not aligned to 16 bytes");
      return ConvKernel::compute(c, shape, pass);
    }
    const auto& [plan, has_epilogue] = **found;
    const auto fused_address = [fuses = has_epilogue](const std::optional<Tensor>& tensor) {
      return fuses && tensor ? address_of(*tensor) : nullptr;
    };
    plan.run(cudnn_of(c),
             {address_of(pass.x), address_of(pass.w), address_of(pass.y),
              fused_address(epilogue.bias), fused_address(epilogue.residual)},
             scratch<std::byte>(c, plan.workspace_size()));
    return has_epilogue;
  }

  std::shared_ptr<Planner> planner_;
  ShapeCache<PlannedPass> caches_[3];  // by direction
  HandOver hand_over_;
};

}  // namespace

void add_cudnn_conv(Registry& r) { add_conv_kernels<CudnnConv>(r, kCudnn); }

}  // namespace opdock::cuda
