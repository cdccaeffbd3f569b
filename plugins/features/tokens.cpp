// EncodeTokens: sequences of words or characters, by step.
#include "column.hpp"

namespace opdock::features {
namespace {

class EncodeTokens {
 public:
  explicit EncodeTokens(const KernelSetup& setup)
      : reader_(reader_for(setup)),
        rule_{setup.text("unit") == "word", integer_between(setup, "max_length", 1, 1'000'000),
              setup.flag("lower_case")},
        has_ids_(setup.choice("unit", {"character", "word", "id"}) == 2),
        is_predicted_(setup.flag("predicted")),
        name_(setup.input_name(0)) {}

  void run(const RunContext& c) {
    std::optional<NameTableView> vocabulary;
    if (!has_ids_) vocabulary = vocabulary_at(c, 1);
    const int64_t rows = c.input(0).count();
    int32_t* lengths = c.out<int32_t>(1);
    int64_t steps = 1;
    NumberText buffer;
    tokens_.clear();
    for_each_row(name_, rows, [&](int64_t row) {
      const size_t before = tokens_.size();
      const std::string_view cell = cell_of(c.input(0), row, buffer);
      has_ids_ ? add_ids(cell) : add_text(cell, *vocabulary);
      lengths[row] = static_cast<int32_t>(tokens_.size() - before);
      steps = std::max<int64_t>(steps, lengths[row]);
    });
    auto* target = c.allocate(0, {steps, rows}).data<int32_t>();
    std::fill_n(target, steps * rows, kBoundaryToken);
    for (int64_t row = 0, next = 0; row < rows; ++row) {
      for (int64_t t = 0; t < lengths[row]; ++t) target[t * rows + row] = tokens_[next++];
    }
  }

 private:
  void add_text(std::string_view cell, const NameTableView& vocabulary) {
    const std::span tokens = reader_.tokens(cell, rule_);
    if (is_predicted_) tokens_.push_back(kBoundaryToken);
    for (int64_t i = 0; i < std::min(std::ssize(tokens), rule_.longest); ++i) {
      const int32_t number = vocabulary.find(reader_.key(tokens[i], rule_.ignores_case));
      tokens_.push_back(number == kAbsent ? kUnknownToken : kFirstToken + number);
    }
    // The last token of a sequence that was cut is only a label.
    if (is_predicted_ && std::ssize(tokens) > rule_.longest) tokens_.pop_back();
  }

  // The last of a predicted sequence is only a label.
  void add_ids(std::string_view cell) {
    const std::span ids = reader_.ids(cell);
    for (int64_t i = 0; i < std::min(std::ssize(ids) - (is_predicted_ ? 1 : 0), rule_.longest); ++i)
      tokens_.push_back(checked_token(ids[i]));
  }

  CellReader reader_;
  TokenRule rule_;
  bool has_ids_;
  bool is_predicted_;
  std::string name_;
  std::vector<int32_t> tokens_;
};

}  // namespace

void add_tokens(Registry& r) {
  define_encoder(r, "EncodeTokens@2",
                 "The tokens of texts: 0 for padding, 1 for an unknown one, and a vocabulary's "
                 "from 2 on.")
      .input("column", "Strings, or numbers that count as their text. NaN is empty.")
      .with(declare_vocabulary<kOptional>)
      .output("tokens", "int32 [steps, rows], with at least one step.")
      .output("lengths", "Each row's number of tokens, as int32.")
      .attribute("unit", "character",
                 "What a token is: a character, a word, or an id that stands for itself and needs "
                 "no vocabulary.")
      .attribute("max_length", 1000, "Further tokens are cut off.")
      .attribute("lower_case", 0, "Tokens are put into lower case first.")
      .attribute("predicted", 0, "Each sequence starts with a 0, for a model of next tokens.")
      .infer([](const InferContext& c) {
        expect_column(c, 0);
        if (c.text("unit") != "id")
          require(c.input_count() > 1, "it needs a vocabulary"), expect_vocabulary(c, 1);
        c.output(0, DType::int32, {kUnknown, c.input(0).dim(0)});
        c.output(1, DType::int32, c.shape(0));
      });
  r.kernel<EncodeTokens>("EncodeTokens@2", {kAnyDType}).runs_when_empty();
}

}  // namespace opdock::features
