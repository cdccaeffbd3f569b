struct Relu {
  static constexpr Formula kFormula{
      .name = "Relu", .doc = "max(x, 0).", .fusable = [](const Node&) {
        return PiecewiseLinear{.least = 0};
      }};

  OPDOCK_FORMULA Real value(Real x) { return select(x < 0, 0, x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy) { return select(y > 0, dy, 0); }
};
