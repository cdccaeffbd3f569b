struct Expm1 {
  static constexpr Formula kFormula{.name = "Expm1@2",
                                    .doc = "exp(x) - 1, accurately near zero.",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return expm1(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy * exp(x); }
};
