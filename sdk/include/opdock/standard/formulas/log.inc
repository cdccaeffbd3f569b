struct Log {
  static constexpr Formula kFormula{.name = "Log",
                                    .doc = "The natural logarithm.",
                                    .differentiate = [](const GradientContext& g) {
                                      combine_with_gradient(g, "Div", g.input(0));
                                    }};

  OPDOCK_FORMULA Real value(Real x) { return log(x); }
};
