#include "opdock/half.hpp"

#include <cmath>
#include <limits>

#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE("every float16 survives float32, and halfway values round to even") {
  int wrong = 0;
  for (int bits = 0; bits < 0x7BFF; ++bits) {
    const auto low = static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(bits)));
    const auto high = static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(bits + 1)));
    const float middle = (low + high) / 2;
    const bool is_right = Half(low).bits == bits && Half(-low).bits == (bits | 0x8000) &&
                          Half(middle).bits == bits + bits % 2 &&
                          Half(std::nextafter(middle, low)).bits == bits &&
                          Half(std::nextafter(middle, high)).bits == bits + 1;
    wrong += is_right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("float16 keeps its known values, infinities and NaN") {
  CHECK(Half(1.0F).bits == 15360);
  CHECK(static_cast<float>(Half(65519.0F)) == 65504);
  CHECK(static_cast<float>(Half(0x1p-24F)) == 0x1p-24F);
  CHECK(static_cast<float>(Half(65520.0F)) == std::numeric_limits<float>::infinity());
  CHECK(static_cast<float>(Half(-1e30F)) == -std::numeric_limits<float>::infinity());
  CHECK(std::isnan(static_cast<float>(Half(std::numeric_limits<float>::quiet_NaN()))));
}

}  // namespace opdock::test
