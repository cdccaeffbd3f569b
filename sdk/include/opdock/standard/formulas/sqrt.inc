struct Sqrt {
  static constexpr Formula kFormula{
      .name = "Sqrt", .doc = "The square root.", .differentiate = [](const GradientContext& g) {
        combine_with_gradient(g, "Div", g.output(0), 0.5);
      }};

  OPDOCK_FORMULA Real value(Real x) { return sqrt(x); }
};
