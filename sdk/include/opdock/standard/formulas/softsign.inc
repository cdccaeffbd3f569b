struct Softsign {
  static constexpr Formula kFormula{
      .name = "Softsign@2", .doc = "x / (1 + |x|).", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return x / (1 + abs(x)); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / ((1 + abs(x)) * (1 + abs(x))); }
};
