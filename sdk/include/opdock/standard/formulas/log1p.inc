struct Log1p {
  static constexpr Formula kFormula{.name = "Log1p@2",
                                    .doc = "log(1 + x), accurately near zero.",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return log1p(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / (1 + x); }
};
