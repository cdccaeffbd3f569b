struct Selu {
  static constexpr Formula kFormula{
      .name = "Selu@2",
      .doc = "gamma times Elu(x).",
      .declare =
          [](Definition& d) {
            d.attribute("alpha", 1.6732631921768188, "As for Elu.")
                .attribute("gamma", 1.0507010221481323, "The factor.");
          },
      .constants =
          [](const Node& node) {
            return FormulaConstants{node.real("alpha"), node.real("gamma")};
          },
      .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x, Real alpha, Real gamma) { return gamma * Elu::value(x, alpha); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy, Real alpha, Real gamma) {
    return dy * gamma * select(x > 0, 1, alpha * exp(x));
  }
};
