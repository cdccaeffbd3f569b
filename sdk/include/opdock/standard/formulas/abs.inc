struct Abs {
  static constexpr Formula kFormula{
      .name = "Abs", .doc = "|x|.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return abs(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return select(x < 0, -dy, select(x > 0, dy, 0)); }
};
