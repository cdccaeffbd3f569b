struct Sinh {
  static constexpr Formula kFormula{
      .name = "Sinh@2", .doc = "The hyperbolic sine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return sinh(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy * cosh(x); }
};

struct Cosh {
  static constexpr Formula kFormula{
      .name = "Cosh@2", .doc = "The hyperbolic cosine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return cosh(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy * sinh(x); }
};

struct Asinh {
  static constexpr Formula kFormula{.name = "Asinh@2",
                                    .doc = "The inverse hyperbolic sine.",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return asinh(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) {
    return dy / select(abs(x) > 1e10F, abs(x), sqrt(x * x + 1));
  }
};

struct Acosh {
  static constexpr Formula kFormula{.name = "Acosh@2",
                                    .doc = "The inverse hyperbolic cosine.",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return acosh(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / (sqrt(x - 1) * sqrt(x + 1)); }
};

struct Atanh {
  static constexpr Formula kFormula{.name = "Atanh@2",
                                    .doc = "The inverse hyperbolic tangent.",
                                    .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return atanh(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / ((1 - x) * (1 + x)); }
};
