struct Sigmoid {
  static constexpr Formula kFormula{.name = "Sigmoid", .doc = "1 / (1 + exp(-x))."};

  OPDOCK_FORMULA Real value(Real x) { return sigmoid(x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy) { return dy * y * (1 - y); }
};
