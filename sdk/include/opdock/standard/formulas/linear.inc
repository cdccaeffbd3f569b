struct Negative {
  static constexpr Formula kFormula{
      .name = "Negative", .doc = "-x.", .differentiate = apply_to_gradient};

  OPDOCK_FORMULA Real value(Real x) { return -x; }
};

struct Scale {
  static constexpr Formula kFormula{
      .name = "Scale",
      .doc = "x times a constant.",
      .declare = [](Definition& d) { d.attribute("scale", 1.0, "The factor."); },
      .constants = [](const Node& node) { return FormulaConstants{node.real("scale")}; },
      .differentiate = apply_to_gradient};

  OPDOCK_FORMULA Real value(Real x, Real scale) { return x * scale; }
};
