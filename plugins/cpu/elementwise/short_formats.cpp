// Floats of 8 bits and fewer. They have no dtype, and are held in float32.
#include <cmath>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct ShortFormat {
  std::string_view name;
  int fraction_bits;
  int least_exponent;  // of a normal number
  double largest;
  double overflow;  // what larger numbers become, unless they saturate
  bool has_negative_zero = true;
};

constexpr ShortFormat kShortFormats[] = {
    {"float8e4m3fn", 3, -6, 448, kNotANumber},
    {"float8e4m3fnuz", 3, -7, 240, kNotANumber, false},
    {"float8e5m2", 2, -14, 57344, std::numeric_limits<double>::infinity()},
    {"float8e5m2fnuz", 2, -15, 57344, kNotANumber, false},
    {"float8e8m0", 0, -127, 0x1p127, kNotANumber},
    {"float6e2m3", 3, 0, 7.5, 7.5},
    {"float6e3m2", 2, -2, 28, 28},
    {"float4e2m1", 1, 0, 6, 6}};

class RoundToFormat {
 public:
  explicit RoundToFormat(const Node& node)
      : format_(std::ranges::find(kShortFormats, node.text("format"), &ShortFormat::name)),
        saturates_(node.flag("saturate")),
        mode_(node.choice("round_mode", {"up", "down", "nearest"})) {
    require(format_ != std::end(kShortFormats), "the format '", node.text("format"),
            "' is unknown");
  }

  void run(const RunContext& c) const {
    for_each_row(c, c.output(0).count(), 16, [&](int64_t i) {
      const double x = c.in<double>(0)[i];
      c.out<float>(0)[i] =
          static_cast<float>(format_->fraction_bits == 0 ? power_of_two(x) : nearest(x));
    });
  }

 private:
  double nearest(double x) const {
    const ShortFormat& f = *format_;
    if (std::isnan(x)) return f.overflow == f.largest ? -0.0 : x;
    double size = std::abs(x);
    if (std::isfinite(size) && size > 0) {
      const int last_place = std::max(std::ilogb(size), f.least_exponent) - f.fraction_bits;
      size = std::ldexp(std::nearbyint(std::ldexp(size, -last_place)), last_place);
    }
    if (size > f.largest) size = saturates_ ? f.largest : f.overflow;
    return size == 0 && !f.has_negative_zero ? 0 : std::copysign(size, x);
  }

  double power_of_two(double x) const {
    const double least = std::ldexp(1.0, format_->least_exponent);
    const double size = std::abs(x);
    if (!(size >= least && size <= format_->largest))
      return saturates_ ? std::clamp(size, least, format_->largest) : kNotANumber;
    const double below = std::ldexp(1.0, std::ilogb(size));
    const bool goes_up[] = {size > below, false, size >= 1.5 * below};
    return goes_up[mode_] ? 2 * below : below;
  }

  const ShortFormat* format_;
  bool saturates_;
  int mode_;
};

}  // namespace

void add_short_formats(Registry& r) {
  r.define("RoundToFormat@2", "Rounds to the values that a short floating-point format has.")
      .input("X", "Any shape and dtype.")
      .output("Y", "float32.")
      .required("format", AttributeType::text,
                "float8e4m3fn, float8e4m3fnuz, float8e5m2, float8e5m2fnuz, float8e8m0, float6e2m3, "
                "float6e3m2 or float4e2m1.")
      .attribute("saturate", 1, "Numbers out of range become the largest one, not NaN or infinity.")
      .attribute("round_mode", "up",
                 "For float8e8m0: up, down or nearest. The others round to the nearest.")
      .expand([](const Expansion& e) { compute_wider(e, [](DType) { return DType::float64; }); })
      .infer([](const InferContext& c) { c.output(0, DType::float32, c.shape(0)); })
      .gradient([](const GradientContext& g) { g.pass_gradient(0, g.output_gradient(0)); })
      .exempt("finite_differences", "the gradient passes straight through the rounding");
  r.kernel<RoundToFormat>("RoundToFormat@2", {kFloat64});
}

}  // namespace opdock::cpu
