struct Tanh {
  static constexpr Formula kFormula{.name = "Tanh", .doc = "The hyperbolic tangent."};

  OPDOCK_FORMULA Real value(Real x) { return tanh(x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy) { return dy * (1 - y * y); }
};
