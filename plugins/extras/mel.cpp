#include <cmath>

#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::extras {
namespace {

void mel_weights(const RunContext& c) {
  const int64_t bins = c.output(0).dim(0);
  const int64_t bands = c.output(0).dim(1);
  const auto mel = [&](int input) { return 2595 * std::log10(1 + *c.in<double>(input) / 700); };
  const double step = (mel(4) - mel(3)) / static_cast<double>(bands + 2);
  const auto corner = [&](int64_t index) {
    const double hertz =
        700 * (std::pow(10, (mel(3) + static_cast<double>(index) * step) / 2595) - 1);
    const double bin = std::floor(static_cast<double>(c.input(1).integer(0) + 1) * hertz /
                                  static_cast<double>(c.input(2).integer(0)));
    require(bin >= 0 && bin < static_cast<double>(bins),
            "the edges should lie between 0 and half the sample rate");
    return static_cast<int64_t>(bin);
  };
  auto* y = c.out<double>(0);
  std::fill_n(y, bins * bands, 0);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t low = corner(band);
    const int64_t peak = corner(band + 1);
    const int64_t high = corner(band + 2);
    for (int64_t bin = low; bin <= std::max(peak, high - 1); ++bin) {
      const int64_t foot = bin < peak ? low : high;
      y[bin * bands + band] =
          bin == peak ? 1 : static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
}

}  // namespace

void add_mel(Registry& r) {
  r.define("MelWeightMatrix@2",
           "Triangular filters that turn a one-sided spectrum into bands on the mel scale.")
      .input("bands", "How many.", kReadByInference)
      .input("length", "Of the Fourier transform.", kReadByInference)
      .input("sample_rate", "An integer, in hertz.")
      .input("lowest", "The lower edge, in hertz.")
      .input("highest", "The upper edge.")
      .output("Y", "(length / 2 + 1) x bands, in the dtype of the edges.")
      .expand(widen_to_float64)
      .no_gradient()  // the edges are rounded to whole bins
      .infer([](const InferContext& c) {
        for (const int input : {2, 3, 4}) c.expect_count(input, 1, "a single number");
        const int64_t length = known_size(c, 1);
        c.output(0, c.dtype(3), {length == kUnknown ? kUnknown : length / 2 + 1, known_size(c, 0)});
      });
  r.kernel<mel_weights>("MelWeightMatrix@2", {kIndex, kIndex, kIndex, kFloat64});
}

}  // namespace opdock::extras
