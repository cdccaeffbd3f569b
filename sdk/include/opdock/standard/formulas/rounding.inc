struct Floor {
  static constexpr Formula kFormula{.name = "Floor@2",
                                    .doc = "The largest whole number that is not above x.",
                                    .differentiate = [](const GradientContext&) {}};

  OPDOCK_FORMULA Real value(Real x) { return floor(x); }
};

struct Ceil {
  static constexpr Formula kFormula{.name = "Ceil@2",
                                    .doc = "The smallest whole number that is not below x.",
                                    .differentiate = [](const GradientContext&) {}};

  OPDOCK_FORMULA Real value(Real x) { return ceil(x); }
};

struct Round {
  static constexpr Formula kFormula{.name = "Round@2",
                                    .doc = "The nearest whole number; of two, the even one.",
                                    .differentiate = [](const GradientContext&) {}};

  OPDOCK_FORMULA Real value(Real x) { return rint(x); }
};

struct Sign {
  static constexpr Formula kFormula{.name = "Sign@2",
                                    .doc = "-1, 0 or 1. NaN stays NaN.",
                                    .differentiate = [](const GradientContext&) {}};

  OPDOCK_FORMULA Real value(Real x) { return select(x < 0, -1, select(x > 0, 1, x)); }
};
