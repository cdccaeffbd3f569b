struct Elu {
  static constexpr Formula kFormula{
      .name = "Elu",
      .doc = "x, or alpha (exp(x) - 1) below zero.",
      .declare = [](Definition& d) { d.attribute("alpha", 1.0, "The output tends to -alpha."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .differentiate =
          [](const GradientContext& g) {
            require(g.real("alpha") >= 0, "Elu has no gradient for a negative alpha");
            g.emit("EluGradient", {g.output(0), g.output_gradient(0)}, {g.input_gradient(0)});
          }};

  OPDOCK_FORMULA Real value(Real x, Real alpha) { return select(x < 0, alpha * expm1(x), x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy, Real alpha) {
    return select(y > 0, dy, dy * (y + alpha));
  }
};
