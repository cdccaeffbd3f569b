struct LeakyRelu {
  static constexpr Formula kFormula{
      .name = "LeakyRelu",
      .doc = "x, or alpha x below zero.",
      .declare = [](Definition& d) { d.attribute("alpha", 0.01, "The slope below zero."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .fusable = [](const Node& node) { return PiecewiseLinear{.slope = node.real("alpha")}; }};

  OPDOCK_FORMULA Real value(Real x, Real alpha) { return select(x < 0, alpha * x, x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy, Real alpha) {
    return select(y < 0, alpha * dy, dy);
  }
};
