struct Sqr {
  static constexpr Formula kFormula{
      .name = "Sqr", .doc = "x squared.", .differentiate = [](const GradientContext& g) {
        combine_with_gradient(g, "Mul", g.input(0), 2);
      }};

  OPDOCK_FORMULA Real value(Real x) { return x * x; }
};
