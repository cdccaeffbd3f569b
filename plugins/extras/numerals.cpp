// Between numbers and their text.
#include <cmath>

#include "opdock/standard/cast.hpp"
#include "texts.hpp"

namespace opdock::extras {
namespace {

template <class T>
std::string numeral(T value) {
  if constexpr (std::is_integral_v<T>) {
    return concat(+value);
  } else {
    const auto real = convert<std::conditional_t<ShortFloat<T>, float, T>>(value);
    if (std::isnan(real)) return "NaN";
    return std::isinf(real) ? (real < 0 ? "-INF" : "INF") : concat(real);
  }
}

void format_numbers(const RunContext& c) {
  std::vector<std::string> texts;
  visit(c.input(0).dtype(), [&]<class T>(T) {
    for (const T value : c.input(0).elements<T>()) texts.push_back(numeral(value));
  });
  give_strings(c, c.input(0).shape(), texts);
}

template <class T>
T number_in(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto reads = [&](auto& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size();
  };
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (T whole{}; reads(whole)) return whole;
  }
  double real = 0;
  require(reads(real), "'", text, "' is no number");
  return cast_element<T>(real);
}

void parse_numbers(const RunContext& c) {
  visit(c.output(0).dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < c.output(0).count(); ++i)
      c.out<T>(0)[i] = number_in<T>(c.input(0).text(i));
  });
}

}  // namespace

void add_numerals(Registry& r) {
  r.define("FormatNumbers@2",
           "The shortest text that reads back as each number. The special values are NaN, INF and "
           "-INF.")
      .input("X", "Any shape and dtype.")
      .output("Y", "Strings.")
      .infer([](const InferContext& c) { c.output_strings(0, c.shape(0)); })
      .no_gradient();
  r.kernel<format_numbers>("FormatNumbers@2", {kAnyDType});

  r.define("ParseNumbers@2", "The number that each string spells, in plain or scientific notation.")
      .input("X", "Strings.")
      .output("Y", "The shape of X.")
      .required("to", AttributeType::text, "The name of a dtype.")
      .infer([](const InferContext& c) {
        expect_strings(c, 0);
        c.output(0, dtype_named(c.text("to")).value_or(DType::none), c.shape(0));
      })
      .no_gradient();
  r.kernel<parse_numbers>("ParseNumbers@2", {kAnyDType});
}

}  // namespace opdock::extras
