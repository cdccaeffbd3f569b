// Encoders that give ids: categories, id lists, n-grams and sequences.
#include <algorithm>

#include "train/formats/encoder.hpp"

namespace opdock::train {
namespace {

using host::Attribute;
using host::Json;
using host::JsonPath;

int64_t buckets_or(const JsonPath& json, int64_t fallback) {
  return json.integer_or("buckets", fallback, 1, INT32_MAX);
}

Attribute flag(const char* name, bool value) { return Attribute::integer(name, value ? 1 : 0); }

// One whose ids come from a vocabulary.
class NamingEncoder : public Encoder {
 public:
  NamingEncoder(const JsonPath& json, bool ignores_case, const char* advice)
      : ignores_case_(ignores_case),
        least_count_(json.integer_or("min_count", 1, 1)),
        names_(ignores_case, advice) {}

  void finish() final { names_.sort(least_count_); }
  const Vocabulary* vocabulary() const final { return &names_; }
  Json saved() const final { return names_.saved(); }
  void restore(const JsonPath& json) final { names_.restore(json); }

 protected:
  int32_t number_of(std::string_view name, Pass pass) {
    return pass == Pass::learn ? names_.add(name) : names_.find(name);
  }

  bool ignores_case_;
  int64_t least_count_;
  Vocabulary names_;
};

// An id for each category of a cell, but for one that is empty or that training never saw.
class CategoryEncoder final : public NamingEncoder {
 public:
  CategoryEncoder(const JsonPath& json, bool is_list)
      : NamingEncoder(json, json.boolean_or("ignore_case", true), "give the feature 'buckets'"),
        buckets_(buckets_or(json, 0)),
        separator_(is_list ? json.text_or("separator", "|") : "") {
    if (is_list && separator_.empty()) json["separator"].refuse("should not be empty");
    if (buckets_ > 0 && json.has("min_count"))
      json.refuse("takes either 'buckets' or 'min_count', as hashing counts nothing");
  }

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    encode_items(takes_lists() ? parsing.cells.items(cells.front(), separator_) : cells, parsing,
                 column);
  }

  void encode_items(Cells items, Parsing& parsing, Column& column) override {
    for (const std::string_view item : items) {
      const std::string_view name = parsing.cells.category(item);
      if (name.empty()) continue;
      const int32_t id = buckets_ > 0 ? parsing.cells.hashed(name, ignores_case_, buckets_)
                                      : number_of(name, parsing.pass);
      id == kAbsent ? parsing.omit(Omission::unknown_category) : column.add(id);
    }
  }

  bool takes_lists() const override { return !separator_.empty(); }
  Feature feature() const override {
    return {.layout = Layout::lists,
            .dtype = DType::int32,
            .ids = buckets_ > 0 ? buckets_ : std::max<int64_t>(names_.size(), 1)};
  }

  void add_to(FrontBuilder& b) const override {
    b.add("EncodeCategories@2",
          {takes_lists() ? b.lists() : Keys{b.columns().front(), ""},
           buckets_ > 0 ? Keys() : b.vocabulary(names_)},
          {Attribute::integer("buckets", buckets_), flag("ignore_case", ignores_case_),
           Attribute::text("separator", separator_)});
  }

 private:
  int64_t buckets_;
  std::string separator_;  // empty unless a cell is a list
};

class IdListEncoder final : public Encoder {
 public:
  explicit IdListEncoder(int64_t buckets) : buckets_(buckets) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    for (const std::string_view cell : cells) {
      for (int64_t id : parsing.cells.ids(cell)) {
        if (buckets_ > 0) {
          id = bucket_of(static_cast<uint64_t>(id), buckets_);
        } else if (parsing.is_first_pass()) {
          range_.add(id);
        }
        // The model has no row for an id beyond those that training saw.
        const bool is_known = trained_rows_ == 0 || (id >= 0 && id < trained_rows_);
        is_known ? column.add(id) : parsing.omit(Omission::unknown_id);
      }
    }
  }

  bool takes_lists() const override { return true; }
  Feature feature() const override {
    return {.layout = Layout::lists,
            .dtype = DType::int64,
            .ids = buckets_ > 0 ? buckets_ : range_.rows()};
  }

  Json saved() const override { return feature().ids; }
  void restore(const JsonPath& json) override { trained_rows_ = json.integer(0); }
  void inherit(const JsonPath& json) override { range_.add(json.integer(0) - 1); }

  void add_to(FrontBuilder& b) const override {
    b.add("EncodeIds@2", {b.lists()},
          {Attribute::integer("buckets", buckets_), Attribute::integer("rows", feature().ids)});
  }

 private:
  int64_t buckets_;
  IdRange range_;
  int64_t trained_rows_ = 0;  // when predicting
};

class NgramEncoder final : public Encoder {
 public:
  explicit NgramEncoder(const JsonPath& json)
      : rule_{buckets_or(json, 1'000'000), json.integer_or("word_ngrams", 1, 1, 8),
              json.integer_or("character_ngrams", 0, 0, 8), json.boolean_or("lower_case", false)} {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const std::span ids = parsing.cells.ngrams(cells.front(), rule_);
    std::ranges::copy(ids, column.extend<int32_t>(std::ssize(ids)));
  }

  Feature feature() const override {
    return {.layout = Layout::lists, .dtype = DType::int32, .ids = rule_.buckets};
  }

  void add_to(FrontBuilder& b) const override {
    b.add("EncodeNgrams@2", {b.columns()},
          {Attribute::integer("buckets", rule_.buckets),
           Attribute::integer("word_ngrams", rule_.words),
           Attribute::integer("character_ngrams", rule_.characters),
           flag("lower_case", rule_.lowers)});
  }

 private:
  NgramRule rule_;
};

class SequenceEncoder final : public NamingEncoder {
 public:
  SequenceEncoder(const JsonPath& json, bool is_predicted)
      : NamingEncoder(json, json.boolean_or("lower_case", false), "use the unit 'character'"),
        rule_{json["unit"].choice({"character", "word"}) == 1,
              json.integer_or("max_length", 1000, 1, 1'000'000), ignores_case_},
        is_predicted_(is_predicted) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const Cells tokens = parsing.cells.tokens(cells.front(), rule_);
    const bool is_cut = std::ssize(tokens) > rule_.longest;
    if (is_predicted_) column.add(kBoundaryToken);
    for (const std::string_view token : is_cut ? tokens.first(rule_.longest) : tokens) {
      const int32_t number = number_of(token, parsing.pass);
      if (number == kAbsent) parsing.omit(Omission::unknown_token);
      column.add(number == kAbsent ? kUnknownToken : kFirstToken + number);
    }
    if (is_cut) parsing.omit(Omission::cut_sequence);
    // A sequence that was cut short does not end there.
    if (is_predicted_ && !is_cut) column.add(kBoundaryToken);
  }

  Feature feature() const override {
    return {.layout = Layout::sequences, .dtype = DType::int32, .ids = kFirstToken + names_.size()};
  }

  void add_to(FrontBuilder& b) const override {
    b.add("EncodeTokens@2", {b.columns(), b.vocabulary(names_)},
          {Attribute::text("unit", rule_.by_word ? "word" : "character"),
           Attribute::integer("max_length", rule_.longest), flag("lower_case", ignores_case_),
           flag("predicted", is_predicted_)});
  }

 private:
  TokenRule rule_;
  bool is_predicted_;
};

// The ids that a model's own tokenizer has given, as they stand.
class TokenIdEncoder final : public Encoder {
 public:
  TokenIdEncoder(const JsonPath& json, bool is_predicted)
      : longest_(json.integer_or("max_length", 1000, 1, 1'000'000)), is_predicted_(is_predicted) {
    for (const char* key : {"lower_case", "min_count"}) {
      if (json.has(key)) json[key].refuse("does not go with the unit 'id'");
    }
  }

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const std::span ids = parsing.cells.ids(cells.front());
    const int64_t most = longest_ + (is_predicted_ ? 1 : 0);
    if (std::ssize(ids) > most) parsing.omit(Omission::cut_sequence);
    if (ids.empty() && is_predicted_) column.add(kBoundaryToken);
    for (const int64_t id : ids.first(std::min(std::ssize(ids), most))) {
      column.add(checked_token(id));
      if (parsing.is_first_pass()) range_.add(id);
    }
  }

  Feature feature() const override {
    return {.layout = Layout::sequences, .dtype = DType::int32, .ids = range_.rows()};
  }
  Json saved() const override { return range_.rows(); }
  void restore(const JsonPath& json) override { range_.add(json.integer(1) - 1); }
  void inherit(const JsonPath& json) override { restore(json); }

  void add_to(FrontBuilder& b) const override {
    b.add("EncodeTokens@2", {b.columns()},
          {Attribute::text("unit", "id"), Attribute::integer("max_length", longest_),
           flag("predicted", is_predicted_)});
  }

 private:
  int64_t longest_;
  bool is_predicted_;
  IdRange range_;
};

class VerbatimEncoder final : public Encoder {
 public:
  void encode(Cells cells, Parsing& /*parsing*/, Column& column) override {
    const std::string_view text = trimmed(cells.front());
    require_utf8(text);
    std::ranges::copy(text, column.extend<char>(std::ssize(text)));
  }
  Feature feature() const override { return {.layout = Layout::lists, .dtype = DType::uint8}; }
};

}  // namespace

std::unique_ptr<Encoder> category_encoder(const JsonPath& json, Keys& keys) {
  keys.insert(keys.end(), {"buckets", "ignore_case", "min_count"});
  return std::make_unique<CategoryEncoder>(json, false);
}

std::unique_ptr<Encoder> category_list_encoder(const JsonPath& json, Keys& keys) {
  keys.insert(keys.end(), {"buckets", "ignore_case", "min_count", "separator"});
  return std::make_unique<CategoryEncoder>(json, true);
}

std::unique_ptr<Encoder> id_list_encoder(const JsonPath& json, Keys& keys) {
  keys.emplace_back("buckets");
  return std::make_unique<IdListEncoder>(buckets_or(json, 0));
}

std::unique_ptr<Encoder> ngram_encoder(const JsonPath& json, Keys& keys) {
  keys.insert(keys.end(), {"buckets", "word_ngrams", "character_ngrams", "lower_case"});
  return std::make_unique<NgramEncoder>(json);
}

std::unique_ptr<Encoder> sequence_encoder(const JsonPath& json, Keys& keys, bool is_predicted) {
  keys.insert(keys.end(), {"unit", "max_length", "lower_case", "min_count"});
  if (json["unit"].choice({"character", "word", "id"}) == 2)
    return std::make_unique<TokenIdEncoder>(json, is_predicted);
  return std::make_unique<SequenceEncoder>(json, is_predicted);
}

std::unique_ptr<Encoder> verbatim_encoder() { return std::make_unique<VerbatimEncoder>(); }

}  // namespace opdock::train
