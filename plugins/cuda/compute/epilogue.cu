#include "compute/epilogue.hpp"

#include "compute/channel_map.hpp"
#include "compute/float_list.hpp"
#include "elementwise/formula_functions.hpp"

namespace opdock::cuda {
namespace {

struct FinishSum {
  FloatList bias;
  bool has_residual;
  Activation activation;

  __device__ float operator()(int64_t channel, float y, float residual) const {
    if (bias.data != nullptr) y += bias[channel];
    if (has_residual) y += residual;
    if (activation == Activation::none) return y;
    if (activation == Activation::relu) return maps::Relu::value(y);
    return activation == Activation::gelu ? maps::Gelu::value(y) : maps::FastGelu::value(y);
  }
};

}  // namespace

void apply_epilogue(const RunContext& c, const ChannelLayout& layout, const Epilogue& epilogue,
                    const MutableTensor& y) {
  if (epilogue.is_empty()) return;
  const FinishSum finish{epilogue.bias ? FloatList::of(*epilogue.bias) : FloatList{},
                         epilogue.residual.has_value(), epilogue.activation};
  map_channels(c, layout, finish, y, epilogue.residual ? &*epilogue.residual : nullptr, y);
}

}  // namespace opdock::cuda
