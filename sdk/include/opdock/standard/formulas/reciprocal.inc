struct Reciprocal {
  static constexpr Formula kFormula{.name = "Reciprocal@2", .doc = "1 / x."};

  OPDOCK_FORMULA Real value(Real x) { return 1 / x; }
  OPDOCK_FORMULA Real gradient(Real y, Real dy) { return -dy * y * y; }
};
