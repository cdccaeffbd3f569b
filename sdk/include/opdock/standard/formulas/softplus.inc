struct Softplus {
  static constexpr Formula kFormula{
      .name = "Softplus@2", .doc = "log(1 + exp(x)).", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return select(x > 0, x, 0) + log1p(exp(-abs(x))); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) { return dy * sigmoid(x); }
};

struct Mish {
  static constexpr Formula kFormula{
      .name = "Mish@2", .doc = "x tanh(Softplus(x)).", .gradient_inputs = GradientInputs::x_dy};

  OPDOCK_FORMULA Real value(Real x) { return x * tanh(Softplus::value(x)); }
  OPDOCK_FORMULA Real gradient(Real x, Real dy) {
    const Real soft = Softplus::value(x);
    // Not 1 - tanh^2: a device's tanh may stop just short of 1, and x would magnify the rest.
    const Real slope = 4 * sigmoid(2 * soft) * sigmoid(-2 * soft);
    return dy * (tanh(soft) + x * sigmoid(x) * slope);
  }
};
