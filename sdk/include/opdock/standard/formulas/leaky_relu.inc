struct LeakyRelu {
  static constexpr Formula kFormula{
      .name = "LeakyRelu",
      .doc = "x, or alpha x below zero.",
      .declare = [](Definition& d) { d.attribute("alpha", 0.01, "The slope below zero."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .differentiate =
          [](const GradientContext& g) {
            // With a negative slope, Y does not tell the side of zero.
            const char* side = g.real("alpha") < 0 ? g.input(0) : g.output(0);
            g.emit("LeakyReluGradient", {side, g.output_gradient(0)}, {g.input_gradient(0)});
          },
      .fusable = [](const Node& node) { return PiecewiseLinear{.slope = node.real("alpha")}; }};

  OPDOCK_FORMULA Real value(Real x, Real alpha) { return select(x < 0, alpha * x, x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy, Real alpha) {
    return select(y < 0, alpha * dy, dy);
  }
};
