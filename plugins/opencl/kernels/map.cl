// Elementwise functions. All items take the same branch, so one kernel serves them all.

float sigmoid(float x) {
  const float small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

float normal_cdf(float x) { return 0.5f * erfc(-x * M_SQRT1_2_F); }
float normal_density(float x) { return 0.5f * M_2_SQRTPI_F * M_SQRT1_2_F * exp(-0.5f * x * x); }

// The plugin appends it, from the SDK's formulas.
float formula(int number, float a, float b, float s, float t);

float evaluate(int function, float a, float b, float c, float s, float t) {
  switch (function) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower:
    case kConstantPower: return pow(a, function == kPower ? b : s);
    case kMaximum: return larger(a, b);
    case kMinimum: return -larger(-a, -b);
    case kScale: return s * a;
    case kScaledRatio: return b == 0 ? 0 : s * a / b;
    case kDivisorGradient: return -a / b * c;
    case kMultiplyAdd: return a * b + c;
    case kWhereEqual: return a == b ? c : 0;
    case kPRelu: return a < 0 ? b * a : a;
    case kPReluGradient: return a > 0 ? b : c * b;
    case kPReluSlopeTerm: return a > 0 ? 0 : a * b;
    case kSquare: return a * a;
    case kSquareRoot: return sqrt(a);
  }
  return formula(function - kFirstFormula, a, b, s, t);
}

kernel void map(int function, float s, float t, long count, struct Walk walk, TENSOR(outer_loops),
                TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(y)) {
  OPEN(const struct Loop, outer_loops);
  OPEN(const float, a);
  OPEN(const float, b);
  OPEN(const float, c);
  OPEN(float, y);
  FOR_EACH(i, count) {
    const long3 at = walk_to(walk, outer_loops, i);
    y[i] = evaluate(function, a[at.x], b ? b[at.y] : 0, c ? c[at.z] : 0, s, t);
  }
}
