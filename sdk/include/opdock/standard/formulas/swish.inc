struct Swish {
  static constexpr Formula kFormula{
      .name = "Swish@2",
      .doc = "x sigmoid(alpha x), which is SiLU by default.",
      .declare = [](Definition& d) { d.attribute("alpha", 1.0, "The steepness of the gate."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x, Real alpha) { return x * sigmoid(alpha * x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy, Real alpha) {
    const Real gate = sigmoid(alpha * x);
    return dy * gate * (1 + alpha * x * (1 - gate));
  }
};
