#include "train/formats/numbers.hpp"

#include <algorithm>

#include "opdock/error.hpp"
#include "train/formats/text.hpp"

namespace opdock::train {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kAdvice =
    ": write numbers in one way, or give the data's key 'decimal' as \".\" or \",\"";

std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

// Whether the digits are grouped as in 12,345,678.
bool is_grouped(std::string_view digits, char mark) {
  if (digits.starts_with('-') || digits.starts_with('+')) digits.remove_prefix(1);
  for (size_t i = 0; i < digits.size(); ++i) {
    const bool is_digit = kDigits.find(digits[i]) != std::string_view::npos;
    if ((digits.size() - i) % 4 == 0 ? digits[i] != mark : !is_digit) return false;
  }
  return digits.size() > 4 && digits.size() % 4 != 0 && digits.front() != '0';
}

}  // namespace

bool parse_number(std::string_view text, double& number) {
  text = without_plus(text);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && std::isfinite(number);
}

bool parse_number(std::string_view text, float& number) {
  const std::string_view digits = without_plus(text);
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  double wide = 0;
  if (error == std::errc::result_out_of_range && parse_number(text, wide) && std::abs(wide) < 1) {
    number = static_cast<float>(wide);
    return true;
  }
  return error == std::errc() && end == digits.end() && std::isfinite(number);
}

bool parse_integer(std::string_view text, int64_t& number) {
  text = without_plus(text);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view rest(end, text.end());
  return error == std::errc() &&
         (rest.empty() ||
          (rest.front() == '.' && rest.find_first_not_of('0', 1) == std::string_view::npos));
}

template <class T>
bool NumberParser::parse_unusual(std::string_view cell, T& number) {
  cell = trimmed(cell);
  buffer_ = cell;
  if (cell.starts_with(kMinusSign)) buffer_.replace(0, kMinusSign.size(), "-");
  if (given_ != 0 && !drop_thousands_marks()) return false;
  const size_t at = buffer_.find_first_of(".,");
  if (at == std::string::npos) return parse_number(buffer_, number);
  const char mark = std::exchange(buffer_[at], '.');
  if (!parse_number(buffer_, number)) {
    const bool is_numeric =
        buffer_.find_first_not_of(".,0123456789", buffer_.find_first_not_of("+-")) ==
        std::string::npos;
    if (given_ == 0 && is_numeric && buffer_.find_first_of(kDigits) != std::string::npos) {
      fail(excerpt(cell), " seems to separate thousands", kAdvice);
    }
    return false;
  }
  buffer_[at] = mark;
  if (given_ == 0) note_mark(mark, buffer_);
  return true;
}

template bool NumberParser::parse_unusual(std::string_view cell, float& number);
template bool NumberParser::parse_unusual(std::string_view cell, double& number);

bool NumberParser::drop_thousands_marks() {
  const char mark = given_ == '.' ? ',' : '.';
  if (buffer_.find(mark) == std::string::npos) return true;
  const std::string_view whole = std::string_view(buffer_).substr(0, buffer_.find(given_));
  if (!is_grouped(whole, mark) || buffer_.rfind(mark) > whole.size()) return false;
  std::erase(buffer_, mark);
  return true;
}

void NumberParser::note_mark(char mark, std::string_view cell) {
  if (seen_ == 0) {
    seen_ = mark;
    first_seen_ = concat(excerpt(cell), " on line ", line_);
  }
  if (mark != seen_) fail(excerpt(cell), " has another mark than ", first_seen_, kAdvice);
  is_certain_ = is_certain_ || mark == usual_ || !is_grouped(cell, mark);
  has_points_ = is_certain_ && mark == '.';
}

void NumberParser::require_certainty() const {
  require(seen_ == 0 || is_certain_, "the mark in ", first_seen_,
          " may be a decimal one or separate thousands", kAdvice);
}

}  // namespace opdock::train
