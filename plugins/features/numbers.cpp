// EncodeNumbers: a dense feature from its columns.
#include "column.hpp"

namespace opdock::features {
namespace {

class EncodeNumbers {
 public:
  explicit EncodeNumbers(const KernelSetup& setup)
      : standardizes_(setup.flag("standardize")),
        rounds_first_(!standardizes_ || reader_for(setup).standardizes_float32()),
        decimal_(setup.choice("decimal", {"", ".", ","}) == 0 ? '\0'
                                                              : setup.text("decimal").front()) {
    for (int i = 1; i < setup.input_count(); ++i) names_.emplace_back(setup.input_name(i));
  }

  void run(const RunContext& c) const {
    for (int i = 0; i < std::ssize(names_); ++i) {
      if (c.output(0).dtype() == DType::float64) {
        encode<double, double>(c, i);
      } else {
        rounds_first_ ? encode<float, float>(c, i) : encode<double, float>(c, i);
      }
    }
  }

 private:
  template <class Read, class Result>
  void encode(const RunContext& c, int index) const {
    const Tensor column = c.input(index + 1);
    const double* facts = c.in<double>(0) + int64_t{3} * index;
    Result* results = c.out<Result>(0) + index;
    const int64_t width = std::ssize(names_);
    const auto give = [&](int64_t row, std::optional<Read> given, std::string_view cell) {
      if (!given && std::isnan(facts[2])) refuse_missing_number(cell, true);
      const Read number = given.value_or(static_cast<Read>(facts[2]));
      results[row * width] =
          static_cast<Result>(standardizes_ ? standardized(number, facts[0], facts[1]) : number);
    };
    if (column.holds_strings()) {
      NumberParser parser(decimal_);
      for_each_row(names_[index], column.count(), [&](int64_t row) {
        give(row, parser.read<Read>(column.text(row)), column.text(row));
      });
      return parser.require_certainty();
    }
    visit(column.dtype(), [&]<class T>(T) {
      const T* numbers = column.data<T>();
      for_each_row(names_[index], column.count(), [&](int64_t row) {
        const auto number = convert<double>(numbers[row]);
        require(!std::isinf(static_cast<float>(number)), number, " is not a finite float32");
        give(row, std::isnan(number) ? std::nullopt : std::optional(static_cast<Read>(number)), "");
      });
    });
  }

  bool standardizes_;
  bool rounds_first_;
  char decimal_;
  std::vector<std::string> names_;
};

}  // namespace

void add_numbers(Registry& r) {
  define_encoder(r, "EncodeNumbers@2",
                 "Puts columns side by side, fills in missing numbers and standardizes them.")
      .input("facts",
             "float64 [columns, 3]: each one's mean, its deviation, and what stands for a missing "
             "number. If that is NaN, a missing number is an error.")
      .input("columns", "Each has a number or a string for each row. NaN is missing.", kVariadic)
      .output("Y", "[rows, columns].")
      .attribute("standardize", 0, "Subtract the mean, and divide by the deviation.")
      .attribute("dtype", "float32", "Of the result: float32 or float64.")
      .attribute("decimal", "",
                 "The decimal mark of strings. Without it, one that is in doubt is an error.")
      .exempt("nan", "NaN is a missing number, which is filled in")
      .infer([](const InferContext& c) {
        c.expect_dtype(0, DType::float64);
        c.expect_shape(0, {c.input_count() - 1, 3});
        for (int i = 1; i < c.input_count(); ++i) {
          expect_column(c, i);
          c.expect_shape(i, c.shape(1));
        }
        const bool is_wide = c.choice("dtype", {"float32", "float64"}) == 1;
        c.output(0, is_wide ? DType::float64 : DType::float32,
                 {c.input(1).dim(0), c.input_count() - 1});
      });
  r.kernel<EncodeNumbers>("EncodeNumbers@2", {kAnyDType});
}

}  // namespace opdock::features
