struct ThresholdedRelu {
  static constexpr Formula kFormula{
      .name = "ThresholdedRelu@2",
      .doc = "x where that is above alpha, and otherwise 0.",
      .declare = [](Definition& d) { d.attribute("alpha", 1.0, "The threshold."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("alpha")}; },
      .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x, Real alpha) { return select(x > alpha, x, 0); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy, Real alpha) { return select(x > alpha, dy, 0); }
};

struct Shrink {
  static constexpr Formula kFormula{
      .name = "Shrink@2",
      .doc = "x moved towards zero by bias where |x| is above lambd, and otherwise 0.",
      .declare =
          [](Definition& d) {
            d.attribute("bias", 0.0, "How far x is moved.")
                .attribute("lambd", 0.5, "The threshold.");
          },
      .constants =
          [](const Node& node) {
            return FormulaConstants{node.real("bias"), node.real("lambd")};
          },
      .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x, Real bias, Real lambd) {
    return select(x < -lambd, x + bias, select(x > lambd, x - bias, 0));
  }
  OPDOCK_FORMULA Real gradient(Real x, Real dy, Real, Real lambd) {
    return select(x < -lambd, dy, select(x > lambd, dy, 0));
  }
};
