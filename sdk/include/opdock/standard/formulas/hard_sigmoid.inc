struct HardSigmoid {
  static constexpr Formula kFormula{
      .name = "HardSigmoid@2",
      .doc = "alpha x + beta, kept within [0, 1].",
      .declare =
          [](Definition& d) {
            d.attribute("alpha", 0.2, "The slope.").attribute("beta", 0.5, "The value at zero.");
          },
      .constants =
          [](const Node& node) {
            return FormulaConstants{node.real("alpha"), node.real("beta")};
          }};

  OPDOCK_FORMULA Real value(Real x, Real alpha, Real beta) { return clamp(alpha * x + beta, 0, 1); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy, Real alpha, Real) {
    return select(y > 0, select(y < 1, alpha * dy, 0), 0);
  }
};

struct HardSwish {
  static constexpr Formula kFormula{.name = "HardSwish@2",
                                    .doc = "x times x / 6 + 1 / 2 kept within [0, 1].",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return x * HardSigmoid::value(x, Real(1) / 6, 0.5F); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) {
    return select(x > -3, select(x < 3, dy * (x / 3 + 0.5F), dy), 0);
  }
};
