struct Celu {
  static constexpr Formula kFormula{
      .name = "Celu@2",
      .doc = "x, or alpha (exp(x / alpha) - 1) below zero.",
      .declare = [](Definition& d) { d.attribute("alpha", 1.0, "The output tends to -alpha."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x, Real alpha) {
    return select(x < 0, alpha * expm1(x / alpha), x);
  }
  OPDOCK_FORMULA Real gradient(Real x, Real dy, Real alpha) {
    return select(x < 0, dy * exp(x / alpha), dy);
  }
};
