// Encoders that give ids: categories, id lists, n-grams and sequences.
#include <xxhash.h>

#include <algorithm>

#include "train/formats/encoder.hpp"
#include "train/formats/text.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

int64_t buckets_or(const JsonPath& json, int64_t fallback) {
  return json.integer_or("buckets", fallback, 1, INT32_MAX);
}

uint64_t hash_of(std::string_view text, uint64_t seed) {
  return XXH64(text.data(), text.size(), seed);
}

// One whose ids come from a vocabulary.
class NamingEncoder : public Encoder {
 public:
  NamingEncoder(bool ignores_case, const char* advice) : names_(ignores_case, advice) {}

  void finish() final { names_.sort(); }
  const Vocabulary* vocabulary() const final { return &names_; }
  Json saved() const final { return names_.saved(); }
  void restore(const JsonPath& json) final { names_.restore(json); }

 protected:
  int32_t number_of(std::string_view name, Pass pass) {
    return pass == Pass::learn ? names_.add(name) : names_.find(name);
  }

  Vocabulary names_;
};

// A list of one id, or of none for an empty cell or a value that training never saw.
class CategoryEncoder final : public NamingEncoder {
 public:
  CategoryEncoder(bool ignores_case, int64_t buckets)
      : NamingEncoder(ignores_case, "give the feature 'buckets'"),
        ignores_case_(ignores_case),
        buckets_(buckets) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    std::string_view name =
        without_number_style(trimmed(cells.front(), parsing.spaces()), parsing.marked);
    if (name.empty()) return;
    name = parsing.normal_form(name);
    if (buckets_ > 0) {
      if (ignores_case_) name = lower_case(name, parsing.lowered);
      column.add(static_cast<int32_t>(hash_of(name, 0) % buckets_));
    } else if (const int32_t id = number_of(name, parsing.pass); id != Vocabulary::kAbsent) {
      column.add(id);
    } else {
      parsing.omit(Omission::unknown_category);
    }
  }

  Feature feature() const override {
    return {.layout = Layout::lists,
            .dtype = DType::int32,
            .ids = buckets_ > 0 ? buckets_ : std::max<int64_t>(names_.size(), 1)};
  }

 private:
  bool ignores_case_;
  int64_t buckets_;
};

class IdListEncoder final : public Encoder {
 public:
  explicit IdListEncoder(int64_t buckets) : buckets_(buckets) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    std::string_view list = trimmed(cells.front());
    if (list.size() > 1 && list.front() == '[' && list.back() == ']') {
      list = list.substr(1, list.size() - 2);
    }
    while (!list.empty()) {
      size_t size = 0;
      size_t gap = 0;
      while (size < list.size() && (gap = separator_at_start(list.substr(size))) == 0) ++size;
      const std::string_view text = list.substr(0, size);
      list.remove_prefix(size + gap);
      if (text.empty()) continue;
      const int64_t id = id_of(text, parsing);
      // The model has no row for an id beyond those that training saw.
      if (trained_rows_ == 0 || (id >= 0 && id < trained_rows_)) {
        column.add(id);
      } else {
        parsing.omit(Omission::unknown_id);
      }
    }
  }

  Feature feature() const override {
    const int64_t rows = least_ < 0 || largest_ >= INT32_MAX ? 0 : largest_ + 1;
    return {.layout = Layout::lists, .dtype = DType::int64, .ids = buckets_ > 0 ? buckets_ : rows};
  }

  Json saved() const override { return feature().ids; }
  void restore(const JsonPath& json) override { trained_rows_ = json.integer(0); }

 private:
  static size_t separator_at_start(std::string_view text) {
    const char first = text.front();
    if (first >= '0' && first <= '9') return 0;
    return first == '|' || first == ',' || first == ';' ? 1 : space_at_start(text);
  }

  int64_t id_of(std::string_view text, const Parsing& parsing) {
    int64_t id = 0;
    if (!parse_integer(text, id)) {
      double rounded = 0;
      const bool has_exponent =
          text.find_first_of("eE") != std::string_view::npos && parse_number(text, rounded);
      fail(excerpt(text), " is not an id, which is an integer of up to 64 bits",
           has_exponent ? "; a spreadsheet rounds long ids unless their column is text" : "");
    }
    if (buckets_ > 0) return static_cast<int64_t>(static_cast<uint64_t>(id) % buckets_);
    if (parsing.is_first_pass()) {
      least_ = std::min(least_, id);
      largest_ = std::max(largest_, id);
    }
    return id;
  }

  int64_t buckets_;
  int64_t least_ = 0;
  int64_t largest_ = 0;
  int64_t trained_rows_ = 0;  // when predicting
};

// docs/data.md gives the hash function.
class NgramEncoder final : public Encoder {
 public:
  explicit NgramEncoder(const JsonPath& json)
      : buckets_(buckets_or(json, 1'000'000)),
        word_ngrams_(json.integer_or("word_ngrams", 1, 1, 8)),
        character_ngrams_(json.integer_or("character_ngrams", 0, 0, 8)),
        lowers_(json.boolean_or("lower_case", false)) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    const std::string_view text = parsing.normal_form(cells.front());
    std::vector<std::string_view>& words = parsing.words;
    split_words(lowers_ ? lower_case(text, parsing.lowered) : text, parsing.spaces(), words);
    words.emplace_back("</s>");
    for (size_t first = 0; first < words.size(); ++first) {
      uint64_t hash = 0;
      for (size_t last = first; last < std::min(first + word_ngrams_, words.size()); ++last) {
        hash = hash_of(words[last], hash);
        column.add(static_cast<int32_t>(hash % buckets_));
      }
    }
    for (size_t i = 0; character_ngrams_ > 0 && i + 1 < words.size(); ++i) {
      add_pieces(words[i], parsing, column);
    }
  }

  Feature feature() const override {
    return {.layout = Layout::lists, .dtype = DType::int32, .ids = buckets_};
  }

 private:
  void add_pieces(std::string_view word, Parsing& parsing, Column& column) const {
    parsing.marked.assign("<").append(word).append(">");
    const std::vector<std::string_view>& letters = parsing.characters;
    split_characters(parsing.marked, parsing.characters);
    for (size_t first = 0; first + character_ngrams_ <= letters.size(); ++first) {
      const std::string_view piece(letters[first].begin(),
                                   letters[first + character_ngrams_ - 1].end());
      column.add(static_cast<int32_t>(hash_of(piece, 1) % buckets_));
    }
  }

  int64_t buckets_;
  size_t word_ngrams_;
  size_t character_ngrams_;
  bool lowers_;
};

class SequenceEncoder final : public NamingEncoder {
 public:
  SequenceEncoder(const JsonPath& json, bool is_predicted)
      : NamingEncoder(json.boolean_or("lower_case", false), "use the unit 'character'"),
        by_word_(json["unit"].choice({"character", "word"}) == 1),
        longest_(json.integer_or("max_length", 1000, 1, 1'000'000)),
        is_predicted_(is_predicted) {}

  void encode(Cells cells, Parsing& parsing, Column& column) override {
    split_words(parsing.normal_form(cells.front()), parsing.spaces(), parsing.words);
    size_t count = 0;
    const auto add = [&](std::string_view token) {
      if (count++ >= longest_) return;
      const int32_t number = number_of(token, parsing.pass);
      if (number == Vocabulary::kAbsent) parsing.omit(Omission::unknown_token);
      column.add(number == Vocabulary::kAbsent ? kUnknownToken : kFirstToken + number);
    };
    if (is_predicted_) column.add(kBoundaryToken);
    for (const std::string_view word : parsing.words) {
      if (by_word_) {
        add(word);
        continue;
      }
      if (count > 0) add(" ");
      split_characters(word, parsing.characters);
      std::ranges::for_each(parsing.characters, add);
    }
    if (count > longest_) parsing.omit(Omission::cut_sequence);
    // A sequence that was cut short does not end there.
    if (is_predicted_ && count <= longest_) column.add(kBoundaryToken);
  }

  Feature feature() const override {
    return {.layout = Layout::sequences, .dtype = DType::int32, .ids = kFirstToken + names_.size()};
  }

 private:
  static constexpr int32_t kFirstToken = 2;

  bool by_word_;
  size_t longest_;
  bool is_predicted_;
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
  keys.insert(keys.end(), {"buckets", "ignore_case"});
  return std::make_unique<CategoryEncoder>(json.boolean_or("ignore_case", true),
                                           buckets_or(json, 0));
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
  keys.insert(keys.end(), {"unit", "max_length", "lower_case"});
  return std::make_unique<SequenceEncoder>(json, is_predicted);
}

std::unique_ptr<Encoder> verbatim_encoder() { return std::make_unique<VerbatimEncoder>(); }

}  // namespace opdock::train
