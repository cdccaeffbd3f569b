struct Clip {
  static void declare(Definition& definition) {
    definition.optional("min", AttributeType::real, "The lower bound.")
        .optional("max", AttributeType::real, "The upper bound.");
  }
  static FormulaConstants bounds(const Node& node) {
    return {node.has("min") ? node.real("min") : PiecewiseLinear().least,
            node.has("max") ? node.real("max") : PiecewiseLinear().most};
  }
  static constexpr Formula kFormula{
      .name = "Clip",
      .doc = "x, kept within [min, max].",
      .declare = declare,
      .constants = bounds,
      .fusable = [](const Node& node) {
        return PiecewiseLinear{bounds(node).first, bounds(node).second};
      }};

  OPDOCK_FORMULA Real value(Real x, Real low, Real high) { return clamp(x, low, high); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy, Real low, Real high) {
    return select(y > low, select(y < high, dy, 0), 0);
  }
};
