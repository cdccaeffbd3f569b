// Steps on each channel, such as a bias and a batch normalization, composed into x factor + shift.
#pragma once

#include <cmath>
#include <span>

namespace opdock::cpu {

enum class ChannelStep : int64_t { add, subtract, multiply, batch_norm, slope };

// A batch normalization takes SpatialBN's four.
inline int operand_count(ChannelStep step) { return step == ChannelStep::batch_norm ? 4 : 1; }

class ComposedSteps {
 public:
  double factor() const { return factor_; }
  double shift() const { return shift_; }

  // Whether x factor + shift gives what the steps give one by one, to about 1e-5.
  bool is_accurate() const {
    return is_accurate_ && std::isfinite(static_cast<float>(shift_)) &&
           (factor_ == 0 || std::isnormal(static_cast<float>(factor_)));
  }

  // operand(i) gives the step's values: one for each channel, or one for all.
  template <class Operand>
  void take(ChannelStep step, int64_t channel, float epsilon, const Operand& operand) {
    const auto value = [&](int index) -> double {
      const std::span<const float> values = operand(index);
      return values[values.size() == 1 ? 0 : channel];
    };
    switch (step) {
      case ChannelStep::add: shift_ += value(0); break;
      case ChannelStep::subtract: shift_ -= value(0); break;
      case ChannelStep::multiply: multiply(value(0)); break;
      case ChannelStep::slope: break;
      case ChannelStep::batch_norm:
        shift_ -= value(2);
        multiply(1 / std::sqrt(value(3) + epsilon));
        multiply(value(0));
        shift_ += value(1);
    }
  }

 private:
  // Where x nearly cancels the shift, (x + shift) gain is exact, but x gain + shift gain has the
  // rounding errors of two large numbers. A huge factor overflows sums that were finite.
  void multiply(double gain) {
    constexpr double kLargestShift = 64;
    constexpr double kLargestFactor = 1 << 20;
    factor_ *= gain;
    shift_ *= gain;
    is_accurate_ =
        is_accurate_ && std::abs(shift_) <= kLargestShift && std::abs(factor_) <= kLargestFactor;
  }

  double factor_ = 1;
  double shift_ = 0;
  bool is_accurate_ = true;
};

}  // namespace opdock::cpu
