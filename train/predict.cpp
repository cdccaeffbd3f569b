#include "train/predict.hpp"

#include "train/model/layer.hpp"

namespace opdock::train {
namespace {

// Digits, perhaps in groups, with an exponent or as a percentage.
bool is_unsigned_number(std::string_view text) {
  const auto take = [&](std::string_view letters, size_t most = std::string_view::npos) {
    const std::string_view taken = text.substr(0, std::min(text.find_first_not_of(letters), most));
    text.remove_prefix(taken.size());
    return taken;
  };
  if (take("0123456789., ").find_first_not_of("., ") == std::string_view::npos) return false;
  if (!take("eE", 1).empty()) {
    take("+-", 1);
    if (take("0123456789").empty()) return false;
  }
  return text.empty() || text == "%";
}

// Text that a spreadsheet would take for a formula gets an apostrophe. A signed number is none.
std::string csv_cell(std::string_view text) {
  const std::string_view visible = trimmed(text);
  const bool is_number = visible.find_first_of("+-") == 0 &&
                         (visible.size() == 1 || is_unsigned_number(visible.substr(1)));
  const bool is_formula =
      (visible.find_first_of("=+-@") == 0 && !is_number) || text.find_first_of("\t\r") == 0;
  std::string cell = is_formula ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

// The columns that a model's outputs give.
class PredictionTable {
 public:
  PredictionTable(Predictions& batch, const PredictOptions& options)
      : batch_(batch), schema_(batch.schema()), options_(options) {
    for (const std::string& name : schema_.class_names) class_cells_.push_back(csv_cell(name));
    for (const host::Port& port : batch.model().outputs()) {
      if (port.name != kScoresBlob && port.name != kClassBlob) extras_.push_back(port.name);
    }
    // They have a row for each step, and none for an example.
    if (schema_.task == Task::next_token) extras_.clear();
  }

  std::string rows() {
    text_.clear();
    if (columns_ == 0) add_header();
    for (int64_t row = 0; row < batch_.size(); ++row) {
      for (const Column& column : batch_.kept_columns()) {
        const std::span<const char> cell = elements_of<char>(column[row]);
        add(csv_cell({cell.data(), cell.size()}));
      }
      batch_.has_values(row) ? add_outputs(row) : add_empty_cells();
      text_.back() = '\n';
    }
    return text_;
  }

 private:
  template <class T>
  void add(const T& cell) {
    append_to(text_, cell);
    text_ += ',';
  }

  void add_name(std::string_view name) {
    add(csv_cell(name));
    ++columns_;
  }

  void add_names(const std::string& stem, int64_t count) {
    for (int64_t i = 1; i <= count; ++i) add_name(count == 1 ? stem : concat(stem, "_", i));
  }

  // The last layer may be wider than the data has classes.
  std::string class_name(int64_t number) const {
    return number < std::ssize(schema_.class_names) ? schema_.class_names[number]
                                                    : concat("unused_", number);
  }

  void add_header() {
    for (const std::string& name : options_.kept_columns) add_name(name);
    const int64_t width = batch_.output(kScoresBlob).shape().count(1);
    if (schema_.task == Task::classes) {
      add_name("class");
      add_name("score");
    }
    if (schema_.task == Task::numbers) add_names("prediction", width);
    if (schema_.task == Task::next_token) {
      add_name("tokens");
      add_name("log_probability");
    }
    for (int64_t i = 0; schema_.task == Task::classes && options_.lists_all_scores && i < width;
         ++i) {
      add_name("score_" + class_name(i));
    }
    for (const std::string& extra : extras_)
      add_names(extra, batch_.output(extra).shape().count(1));
    if (has_positive_class_) add_name("probability_" + class_name(1));
    text_.back() = '\n';
  }

  void add_outputs(int64_t row) {
    if (schema_.task == Task::classes) add_class(row);
    if (schema_.task == Task::next_token) {
      add_likelihood(row);
    } else if (schema_.task == Task::numbers || options_.lists_all_scores) {
      add_numbers(batch_.rows(kScoresBlob), row);
    }
    for (const std::string& extra : extras_) add_numbers(batch_.rows(extra), row);
    if (has_positive_class_) add(batch_.positive_probability(row));
  }

  // A lone one has quotes, as readers of CSV skip a blank line.
  void add_empty_cells() {
    for (size_t i = options_.kept_columns.size(); i < columns_; ++i)
      add(columns_ == 1 ? "\"\"" : "");
  }

  void add_class(int64_t row) {
    const host::Value& scores = batch_.rows(kScoresBlob);
    const host::Value& classes = batch_.rows(kClassBlob);
    const int64_t width = scores.shape().count(1);
    const int64_t best = classes.shape().count(1) == 1 ? classes.elements<int64_t>()[row] : -1;
    require(best >= 0 && best < width, "the model's class does not fit its scores");
    add(best < std::ssize(class_cells_) ? class_cells_[best] : class_name(best));
    add(scores.elements<float>()[row * width + best]);
  }

  void add_numbers(const host::Value& value, int64_t row) {
    const int64_t width = value.shape().count(1);
    visit(value.type().dtype, [&]<class T>(T) {
      using Shown = std::conditional_t<std::is_integral_v<T>, int64_t, float>;
      for (const T number : value.elements<T>().subspan(row * width, width))
        add(convert<Shown>(number));
    });
  }

  void add_likelihood(int64_t row) {
    const auto [tokens, log_probability] = batch_.likelihood(row);
    add(tokens);
    add(log_probability);
  }

  Predictions& batch_;
  const Schema& schema_;
  const PredictOptions& options_;
  // All scores have that one too.
  bool has_positive_class_ = !options_.lists_all_scores && batch_.has_positive_class();
  std::vector<std::string> class_cells_;
  std::vector<std::string> extras_;
  std::string text_;
  size_t columns_ = 0;  // of the header, once it is written
};

}  // namespace

int64_t predict(host::Host& host, const PredictOptions& options,
                host::FunctionRef<void(std::string_view)> write) {
  Predictions batch(host, options);
  PredictionTable table(batch, options);
  while (batch.next()) write(table.rows());
  return batch.done();
}

}  // namespace opdock::train
