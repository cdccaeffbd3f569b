// Encoders of numbers and labels.
#include <algorithm>
#include <bit>

#include "train/formats/encoder.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

// By Welford's method.
struct Statistics {
  double count = 0;
  double mean = 0;
  double squares = 0;
  double deviation = 1;

  void add(double number) {
    const double change = number - mean;
    mean += change / ++count;
    squares += change * (number - mean);
  }

  // A column that varies by no more than this share of its mean is constant.
  void finish(double noise) {
    const double found = squares > 0 ? std::sqrt(squares / count) : 0;
    if (found > noise * std::abs(mean)) deviation = found;
  }
};

Json saved_statistics(const std::vector<Statistics>& columns) {
  Json::Array saved;
  for (const Statistics& column : columns) {
    saved.push_back(Json::object({{"mean", column.mean}, {"deviation", column.deviation}}));
  }
  return saved;
}

// Rounding such a number again may give another float32 than its text would.
bool is_between_floats(double number) {
  constexpr uint64_t kHalf = 1U << 28U;  // of the bits that a float32 lacks
  return std::bit_cast<uint64_t>(number) % (2 * kHalf) == kHalf;
}

class DenseEncoder final : public Encoder {
 public:
  DenseEncoder() = default;
  explicit DenseEncoder(const JsonPath& json)
      : is_feature_(true), standardizes_(json.boolean_or("standardize", false)) {
    if (!json.has("missing")) return;
    const JsonPath missing = json["missing"];
    fills_mean_ = missing->is_string() && missing.choice({"mean"}) == 0;
    filler_ = fills_mean_ ? 0 : missing.real();
    if (!std::isfinite(static_cast<float>(*filler_))) missing.refuse("is too large for float32");
  }

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const bool learns = parsing.pass == Pass::learn && !is_inherited_;
    if (learns) {
      columns_.resize(cells.size());
      rounded_columns_.resize(cells.size());
    }
    require(cells.size() == columns_.size(), "there are ", cells.size(), " numbers, but ",
            columns_.size(), " are expected");
    auto* numbers = column.extend<float>(std::ssize(cells));
    if (learns && (standardizes_ || fills_mean_)) {
      learn(cells, parsing, numbers);
    } else if (!standardizes_ || parsing.is_first_pass()) {
      for (size_t i = 0; i < cells.size(); ++i) read(cells, i, parsing, numbers[i]);
    } else if (parsing.cells.standardizes_float32()) {
      standardize<float>(cells, parsing, numbers);
    } else {
      standardize<double>(cells, parsing, numbers);
    }
  }

  void finish() override {
    for (Statistics& column : columns_) column.finish(std::numeric_limits<double>::epsilon());
    for (Statistics& column : rounded_columns_) column.finish(0);
  }

  bool takes_empty_cells() const override { return filler_.has_value(); }
  Feature feature() const override { return {.shape = {std::ssize(columns_)}}; }
  Json saved() const override { return saved_statistics(columns_); }
  Json fingerprint() const override { return saved_statistics(rounded_columns_); }

  void restore(const JsonPath& json) override {
    for (const JsonPath& column : json.items()) {
      columns_.push_back({.mean = column["mean"].real(), .deviation = column["deviation"].real()});
      if (columns_.back().deviation <= 0 ||
          !std::isfinite(static_cast<float>(columns_.back().mean))) {
        column.refuse("is impossible");
      }
    }
  }

  // The weights were trained on these statistics, so they stay.
  void inherit(const JsonPath& json) override {
    restore(json);
    rounded_columns_ = columns_;
    is_inherited_ = true;
  }

  void add_to(FrontBuilder& b) const override {
    std::vector<double> facts;
    for (size_t i = 0; i < columns_.size(); ++i)
      facts.insert(facts.end(), {columns_[i].mean, columns_[i].deviation, filler_for(i)});
    b.add_numbers(facts, standardizes_);
  }

 private:
  // False for a missing value that the mean stands for.
  template <class T>
  bool read(Cells cells, size_t i, Parsing& parsing, T& number) const {
    parsing.cell = i;
    const std::optional<T> given = parsing.numbers.read<T>(cells[i]);
    if (!given && !filler_) refuse_missing_number(cells[i], is_feature_);
    number = given ? *given : static_cast<T>(parsing.is_first_pass() ? *filler_ : filler_for(i));
    return given || !fills_mean_;
  }

  double filler_for(size_t i) const {
    return fills_mean_ ? columns_[i].mean : filler_.value_or(NAN);
  }

  void learn(Cells cells, Parsing& parsing, float* numbers) {
    for (size_t i = 0; i < cells.size(); ++i) {
      double exact = 0;
      const bool is_known = read(cells, i, parsing, exact);
      numbers[i] = static_cast<float>(exact);
      if (!is_known) continue;
      if (is_between_floats(exact)) read(cells, i, parsing, numbers[i]);
      columns_[i].add(parsing.cells.standardizes_float32() ? numbers[i] : exact);
      rounded_columns_[i].add(numbers[i]);
    }
  }

  template <class T>
  void standardize(Cells cells, Parsing& parsing, float* numbers) const {
    for (size_t i = 0; i < cells.size(); ++i) {
      T number = 0;
      read(cells, i, parsing, number);
      numbers[i] = standardized(number, columns_[i].mean, columns_[i].deviation);
    }
  }

  bool is_feature_ = false;
  bool standardizes_ = false;
  bool fills_mean_ = false;
  bool is_inherited_ = false;
  std::optional<double> filler_;
  std::vector<Statistics> columns_;
  std::vector<Statistics> rounded_columns_;  // of the numbers as float32
};

class ClassEncoder final : public Encoder {
 public:
  explicit ClassEncoder(bool ignores_case)
      : classes_(ignores_case, "for labels that are amounts, use the task 'numbers'") {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    require(cells.size() == 1, "an example has ", cells.size(),
            " labels, but the task 'classes' takes one; the task 'numbers' takes several");
    std::string_view name = parsing.cells.bare(cells.front());
    require(!name.empty(), "the label is missing");
    name = first_spelling(name, parsing);
    int32_t number = 0;
    if (parsing.is_first_pass()) {
      const int64_t known = classes_.size();
      number = classes_.add(name, parsing.pass == Pass::learn ? 1 : 0);
      if (number == known) check_new(name, parsing.pass);
    } else {
      number = classes_.find(name);
      if (number == kAbsent) fail("the label ", excerpt(name), " is new: the file has changed");
    }
    column.add(number);
  }

  void finish() override {
    const std::span counts = std::span(classes_.counts()).first(inherited_);
    if (inherited_ > 0 && std::ranges::max(counts) == 0) {
      fail("the training data has none of the earlier model's classes, such as ",
           excerpt(classes_.names().front()), ", but has ", excerpt(classes_.names().back()));
    }
    classes_.sort();
  }
  std::vector<std::string> warnings() const override { return warnings_; }
  Feature feature() const override { return {.dtype = DType::int32, .ids = classes_.size()}; }
  const Vocabulary* vocabulary() const override { return &classes_; }
  Json saved() const override { return classes_.saved(); }
  void restore(const JsonPath& json) override { classes_.restore(json); }
  void inherit(const JsonPath& json) override {
    restore(json);
    inherited_ = classes_.size();
    CellReader reader;
    for (const std::string& name : classes_.names())
      spellings_.emplace(reader.normal_form(name), name);
  }

 private:
  // Predictions spell a class as the data does, so that the two can be compared.
  std::string_view first_spelling(std::string_view name, Parsing& parsing) {
    if (is_ascii(name)) return name;
    const std::string_view normal = parsing.cells.normal_form(name);
    if (const auto known = spellings_.find(normal); known != spellings_.end()) return known->second;
    if (parsing.is_first_pass()) spellings_.emplace(normal, name);
    return name;
  }

  void check_new(std::string_view name, Pass pass) {
    std::string pointed(name);
    std::ranges::replace(pointed, ',', '.');
    double number = 0;
    require(!parse_number(pointed, number) || number == std::floor(number), "the label ",
            excerpt(name), " is a fraction; for labels that are amounts, use the task 'numbers'");
    require(name.find_first_of("\r\n") == std::string_view::npos, "the label has a line break");
    if (warnings_.size() >= kMostWarnings) return;
    if (pass == Pass::extend) {
      warnings_.push_back(concat("the validation or test data has the label ", excerpt(name),
                                 ", and the training data does not"));
    } else if (inherited_ > 0) {
      warnings_.push_back(concat("the label ", excerpt(name),
                                 " is a new class, which follows those of the earlier model"));
    } else if (means_missing(lower_case(name, pointed))) {
      warnings_.push_back(
          concat("the label ", excerpt(name), " counts as a class, not as a missing one"));
    }
  }

  static constexpr size_t kMostWarnings = 5;
  Vocabulary classes_;
  size_t inherited_ = 0;
  std::map<std::string, std::string, std::less<>> spellings_;  // by their normal form
  std::vector<std::string> warnings_;
};

class PairsEncoder final : public Encoder {
 public:
  explicit PairsEncoder(const JsonPath& json)
      : limit_(json.integer_or("features", INT32_MAX, 1, INT32_MAX)),
        columns_(json.has("features") ? limit_ : 0) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const size_t start = column.bytes().size();
    for (const std::string_view pair : cells) {
      int64_t index = -1;
      float value = 0;
      const char* colon = std::from_chars(pair.begin(), pair.end(), index).ptr;
      if (index < 0 || colon == pair.end() || *colon != ':' ||
          !parse_number({colon + 1, pair.end()}, value)) {
        fail(excerpt(pair), " should be an index, a colon and a finite number");
      }
      if (parsing.is_first_pass()) {
        require(index < limit_, "the index ", index, " is not below the limit of ", limit_,
                " features");
        columns_ = std::max(columns_, index + 1);
      }
      // The model has no weight for a feature that training never saw.
      if (index < columns_) {
        column.add(SparseEntry{static_cast<int32_t>(index), value});
      } else {
        parsing.omit(Omission::unknown_index);
      }
    }
    auto* end = column.extend<SparseEntry>(0);
    const std::span entries(end - (column.bytes().size() - start) / sizeof(SparseEntry), end);
    if (!std::ranges::is_sorted(entries, {}, &SparseEntry::column)) {
      std::ranges::sort(entries, {}, &SparseEntry::column);
    }
    const auto repeated = std::ranges::adjacent_find(entries, {}, &SparseEntry::column);
    if (repeated != entries.end()) fail("the index ", repeated->column, " stands twice");
  }

  Feature feature() const override { return {.layout = Layout::csr, .ids = columns_}; }
  Json saved() const override { return columns_; }
  void restore(const JsonPath& json) override { columns_ = json.integer(0, INT32_MAX); }
  void inherit(const JsonPath& json) override {
    columns_ = std::max(columns_, json.integer(0, INT32_MAX));
  }

 private:
  int64_t limit_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Encoder> dense_encoder(const JsonPath& json, Keys& keys) {
  keys.insert(keys.end(), {"standardize", "missing"});
  return std::make_unique<DenseEncoder>(json);
}

std::unique_ptr<Encoder> pairs_encoder(const JsonPath& json, Keys& keys) {
  keys.emplace_back("features");
  return std::make_unique<PairsEncoder>(json);
}

std::unique_ptr<Encoder> label_encoder(const JsonPath& json, Keys& keys, Task task) {
  if (task == Task::numbers) return std::make_unique<DenseEncoder>();
  keys.emplace_back("ignore_case");
  return std::make_unique<ClassEncoder>(json.boolean_or("ignore_case", true));
}

}  // namespace opdock::train
