struct Erf {
  static constexpr Formula kFormula{
      .name = "Erf@2", .doc = "The error function.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return erf(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) {
    return dy * (2 * std::numbers::inv_sqrtpi_v<float>)*exp(-x * x);
  }
};
