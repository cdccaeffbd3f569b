struct Gelu {
  static constexpr Formula kFormula{
      .name = "Gelu",
      .doc = "x times the standard normal distribution function at x.",
      .declare =
          [](Definition& d) { d.attribute("fast_gelu", 0, "Use the approximation by tanh."); },
      .gradient_inputs = GradientInputs::dy_x};

  OPDOCK_FORMULA Real value(Real x) { return x * normal_cdf(x); }
  OPDOCK_FORMULA Real gradient(Real dy, Real x) {
    return dy * (normal_cdf(x) + x * normal_density(x));
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u).
struct FastGelu {
  static constexpr Formula kFormula{
      .name = "Gelu", .is_chosen = [](const Node& node) { return node.flag("fast_gelu"); }};
  static constexpr float kLinear =
      2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  static constexpr float kCubic = 0.044715F * kLinear;

  OPDOCK_FORMULA Real gate(Real x) { return sigmoid(x * (kCubic * x * x + kLinear)); }
  OPDOCK_FORMULA Real value(Real x) { return x * gate(x); }
  OPDOCK_FORMULA Real gradient(Real dy, Real x) {
    const Real open = gate(x);
    const Real near = clamp(x, -100, 100);  // further out the gate is flat, and x^3 could overflow
    return dy * (near * (3 * kCubic * near * near + kLinear) * open * (1 - open) + open);
  }
};
