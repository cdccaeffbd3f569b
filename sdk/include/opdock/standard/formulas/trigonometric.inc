struct Sin {
  static constexpr Formula kFormula{
      .name = "Sin@2", .doc = "The sine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return sin(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy * cos(x); }
};

struct Cos {
  static constexpr Formula kFormula{
      .name = "Cos@2", .doc = "The cosine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return cos(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return -dy * sin(x); }
};

struct Tan {
  static constexpr Formula kFormula{.name = "Tan@2", .doc = "The tangent."};

  OPDOCK_FORMULA Real value(Real x) { return tan(x); }
  OPDOCK_FORMULA Real gradient(Real y, Real dy) { return dy * (1 + y * y); }
};

struct Asin {
  static constexpr Formula kFormula{
      .name = "Asin@2", .doc = "The inverse sine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return asin(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / sqrt((1 - x) * (1 + x)); }
};

struct Acos {
  static constexpr Formula kFormula{
      .name = "Acos@2", .doc = "The inverse cosine.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return acos(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return -dy / sqrt((1 - x) * (1 + x)); }
};

struct Atan {
  static constexpr Formula kFormula{
      .name = "Atan@2", .doc = "The inverse tangent.", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return atan(x); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy / (1 + x * x); }
};
