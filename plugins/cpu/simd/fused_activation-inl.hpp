// Highway includes this once for each target.
#if defined(OPDOCK_CPU_FUSED_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_FUSED_ACTIVATION_INL
#undef OPDOCK_CPU_FUSED_ACTIVATION_INL
#else
#define OPDOCK_CPU_FUSED_ACTIVATION_INL
#endif

#include "simd/fused_activation.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

// An Activation for one vector of channels.
class Activator {
 public:
  template <bool IsTail>
  HWY_INLINE Activator(const Activation& activation, int64_t channel, Lanes<IsTail> lanes)
      : has_slopes_(activation.slopes != nullptr),
        low_(has_slopes_ ? lanes.read(activation.slopes + channel) : splat(activation.least)),
        high_(splat(activation.most)) {}

  HWY_INLINE V operator()(V x) const {
    if (has_slopes_) return hn::IfThenElse(x > zeros(), x, x * low_);
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
    return hn::Min(high_, hn::Max(low_, x));  // these give their second operand if one is NaN
#else
    return hn::IfThenElse(x < low_, low_, hn::IfThenElse(x > high_, high_, x));
#endif
  }

 private:
  bool has_slopes_;
  V low_;  // or the slopes
  V high_;
};

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
