struct Exp {
  static constexpr Formula kFormula{
      .name = "Exp", .doc = "e to the power of x.", .differentiate = [](const GradientContext& g) {
        combine_with_gradient(g, "Mul", g.output(0));
      }};

  OPDOCK_FORMULA Real value(Real x) { return exp(x); }
};
