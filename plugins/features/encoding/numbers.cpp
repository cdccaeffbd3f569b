#include "numbers.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "opdock/error.hpp"
#include "text.hpp"

namespace opdock::features {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kAdvice =
    ": write numbers in one way, or give the data's key 'decimal' as \".\" or \",\"";

constexpr double kLeastRounded = 0x1p53;  // from here on, a double stands for several integers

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

std::string_view without_number_style(std::string_view name, std::string& buffer) {
  if (name.starts_with(kMinusSign))
    name = buffer.assign("-").append(name.substr(kMinusSign.size()));
  const size_t first = name.starts_with('+') || name.starts_with('-') ? 1 : 0;
  size_t end = first;
  while (end < name.size() && name[end] >= '0' && name[end] <= '9') ++end;
  const std::string_view rest = name.substr(end);
  // As numpy.savetxt writes them.
  if (double number = 0; rest.starts_with('.') && rest.find('e') != std::string_view::npos &&
                         parse_number(name, number) && std::abs(number) < 1e15 &&
                         number == std::floor(number)) {
    return buffer = concat(static_cast<int64_t>(number));
  }
  if (end > first && rest.size() > 1 && rest.front() == ',' &&
      rest.find_first_not_of("0123456789", 1) == std::string_view::npos &&
      rest.find_first_not_of('0', 1) != std::string_view::npos) {
    return buffer = concat(name.substr(0, end), ".", rest.substr(1));
  }
  // 1,000 may be a thousand.
  const bool has_mark = rest.starts_with('.') || (rest.starts_with(',') && rest.size() != 4);
  const bool is_whole = rest.empty() || (has_mark && rest.size() > 1 &&
                                         rest.find_first_not_of('0', 1) == std::string_view::npos);
  if (end == first || !is_whole) return name;
  return name.substr(0, end).substr(name.starts_with('+') ? 1 : 0);
}

bool means_missing(std::string_view word) {
  constexpr std::string_view kMissing[] = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?"};
  return std::ranges::count(kMissing, word) > 0;
}

std::optional<bool> truth_in(std::string_view cell) {
  std::string buffer;
  const std::string_view word = lower_case(trimmed(cell), buffer);
  if (word == "true" || word == "false") return word == "true";
  if (!means_missing(word)) fail(excerpt(cell), " is not a finite number");
  return std::nullopt;
}

void refuse_missing_number(std::string_view cell, bool is_feature) {
  fail(
      "the number is missing", trimmed(cell).empty() ? "" : concat(" (", excerpt(cell), ")"),
      is_feature ? "; a dense feature's key 'missing' fills it in, with a number or \"mean\"" : "");
}

bool is_rounded_integer(std::string_view text) {
  const size_t sign = text.find('+', 1);
  double number = 0;
  return sign != std::string_view::npos && parse_number(text, number) &&
         std::abs(number) >= kLeastRounded;
}

std::string_view number_text(DType dtype, const void* numbers, int64_t position,
                             NumberText& buffer) {
  std::string_view text;
  const auto print = [&](auto number, auto... format) {
    text = {buffer.data(),
            std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format...).ptr};
  };
  visit(dtype, [&]<class T>(T) {
    T number;
    std::memcpy(&number, static_cast<const char*>(numbers) + position * sizeof(T), sizeof(T));
    if constexpr (std::is_same_v<T, bool>) {
      text = number ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      print(number);
    } else if (const auto wide = convert<double>(number); std::abs(wide) >= kLeastRounded) {
      print(wide, std::chars_format::scientific);
    } else if (wide == std::floor(wide)) {
      print(static_cast<int64_t>(wide));
    } else if (!std::isnan(wide)) {
      std::is_same_v<T, double> ? print(wide) : print(static_cast<float>(wide));
    }
  });
  return text;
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

}  // namespace opdock::features
