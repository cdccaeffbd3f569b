// Numbers as people write them.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "opdock/dtype.hpp"

namespace opdock::features {

// A finite number with a decimal point. It may have a plus sign.
bool parse_number(std::string_view text, double& number);
bool parse_number(std::string_view text, float& number);
// An integer, exactly. It may end in ".0".
bool parse_integer(std::string_view text, int64_t& number);

// One spelling for 1, +1, 1.0 and 1,0, for 1.5 and 1,5, and for the two minus signs. Any other text
// stays as it is, and so do leading zeros. The result may be in `buffer`.
std::string_view without_number_style(std::string_view name, std::string& buffer);

// One of an array's numbers as a file would hold it. NaN is an empty cell.
using NumberText = std::array<char, 32>;
std::string_view number_text(DType dtype, const void* numbers, int64_t position,
                             NumberText& buffer);

// Such as 1.15e+18: what is left of a long id that has been a floating-point number.
bool is_rounded_integer(std::string_view text);

// The word is in lower case.
bool means_missing(std::string_view word);
// Of a cell that is no number. Nothing for a missing value, and an error for other text.
std::optional<bool> truth_in(std::string_view cell);
[[noreturn]] void refuse_missing_number(std::string_view cell, bool is_feature);

inline float standardized(double number, double mean, double deviation) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp((number - mean) / deviation, -kLargest, kLargest));
}

// The usual cell, such as -12.345, quicker than by std::from_chars and with the same result: its
// digits and its power of ten are both exact in the type, so one division rounds correctly.
template <class T>
bool parse_short_decimal(std::string_view text, T& number) {
  static constexpr double kPowers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  static constexpr T kSigns[] = {1, -1};
  constexpr size_t kLongest = std::is_same_v<T, float> ? 11 : std::size(kPowers);
  if (text.empty() || text.size() > kLongest) return false;
  const size_t sign = text.front() == '-' ? 1 : 0;
  const char* at = text.begin() + sign;
  uint64_t digits = 0;
  const auto take_digits = [&] {
    const char* first = at;
    for (; at != text.end() && *at >= '0' && *at <= '9'; ++at) digits = digits * 10 + (*at - '0');
    return at - first;
  };
  if (take_digits() == 0) return false;
  const int64_t places = at != text.end() && *at == '.' ? (++at, take_digits()) : 0;
  if (at != text.end() || digits > uint64_t{1} << std::numeric_limits<T>::digits) return false;
  number =
      kSigns[sign] * static_cast<T>(static_cast<int64_t>(digits)) / static_cast<T>(kPowers[places]);
  return true;
}

// Reads the numbers of one file, which has either decimal points or decimal commas.
class NumberParser {
 public:
  // With a `given` mark, the other one may separate thousands. Without (0), the file's numbers tell
  // it, and where they could all be thousands, as 1,234 could, only the `usual` mark is believed.
  explicit NumberParser(char given = 0, char usual = '.')
      : given_(given), usual_(usual), has_points_(given == '.') {}

  // Whether the cell is a finite float or double.
  template <class T>
  bool parse(std::string_view cell, T& number) {
    if (has_points_ && parse_short_decimal(cell, number)) return true;
    const auto [end, error] = std::from_chars(cell.begin(), cell.end(), number);
    const bool is_plain = end == cell.end() && error == std::errc() && std::isfinite(number) &&
                          (has_points_ || cell.find('.') == std::string_view::npos);
    return is_plain || parse_unusual(cell, number);
  }

  // The same with `true` and `false`. Nothing for a missing value, and an error for other text.
  template <class T>
  std::optional<T> read(std::string_view cell) {
    if (T number = 0; parse(cell, number) && std::isfinite(static_cast<float>(number)))
      return number;
    const std::optional<bool> truth = truth_in(cell);
    return truth ? std::optional<T>(*truth ? 1 : 0) : std::nullopt;
  }

  // The line of the cells that follow, for messages.
  void set_line(int64_t line) { line_ = line; }
  // At the end of the file: throws if its mark has stayed in doubt.
  void require_certainty() const;

 private:
  template <class T>
  bool parse_unusual(std::string_view cell, T& number);
  bool drop_thousands_marks();
  void note_mark(char mark, std::string_view cell);

  char given_;
  char usual_;
  bool has_points_;  // beyond doubt
  char seen_ = 0;
  bool is_certain_ = false;
  std::string first_seen_;  // a cell and its line
  int64_t line_ = 0;
  std::string buffer_;
};

}  // namespace opdock::features
