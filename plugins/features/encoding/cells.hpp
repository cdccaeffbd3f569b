// From a cell's text to names and ids. The trainer and the exported model both go by these rules,
// which docs/data.md states.
#pragma once

#include "name_table.hpp"
#include "numbers.hpp"
#include "text.hpp"

namespace opdock::features {

// Of features.json. A model's data is always read by the rules that it was trained with.
inline constexpr int64_t kFeaturesVersion = 2;

// In a sequence's vocabulary.
inline constexpr int32_t kBoundaryToken = 0;
inline constexpr int32_t kUnknownToken = 1;
inline constexpr int32_t kFirstToken = 2;

uint64_t hash_of(std::string_view text, uint64_t seed);

inline int64_t bucket_of(uint64_t id, int64_t buckets) {
  return static_cast<int64_t>(id % static_cast<uint64_t>(buckets));
}

struct NgramRule {
  int64_t buckets = 0;
  int64_t words = 1;
  int64_t characters = 0;
  bool lowers = false;
};

inline int32_t checked_token(int64_t id) {
  require(id >= 0 && id < INT32_MAX, "the id ", id, " is no token");
  return static_cast<int32_t>(id);
}

struct TokenRule {
  bool by_word = false;
  int64_t longest = 0;
  bool ignores_case = false;
};

// For one thread. What a function returns is valid until the next call of that function, and may
// point into the cell. They throw unless the text is UTF-8.
class CellReader {
 public:
  int64_t version = kFeaturesVersion;

  Spaces spaces() const { return version == 1 ? Spaces::ascii : Spaces::unicode; }
  bool standardizes_float32() const { return version == 1; }

  std::string_view normal_form(std::string_view text);
  // Without white space and the style of a number. It is not checked for UTF-8.
  std::string_view bare(std::string_view cell) {
    return without_number_style(trimmed(cell, spaces()), marked_);
  }
  // Empty for a cell that has no category.
  std::string_view category(std::string_view cell);
  // What a name is hashed or looked up as.
  std::string_view key(std::string_view name, bool ignores_case) {
    return ignores_case ? lower_case(name, lowered_) : name;
  }
  int32_t hashed(std::string_view name, bool ignores_case, int64_t buckets) {
    return static_cast<int32_t>(bucket_of(hash_of(key(name, ignores_case), 0), buckets));
  }

  // Of a cell such as `a|b`, or a list as Python, NumPy and JSON print it.
  std::span<const std::string_view> items(std::string_view cell, std::string_view separator);
  std::span<const int64_t> ids(std::string_view cell);
  std::span<const int32_t> ngrams(std::string_view cell, const NgramRule& rule);
  // Of a sequence that is too long, one more than the rule allows.
  std::span<const std::string_view> tokens(std::string_view cell, const TokenRule& rule);

 private:
  void split_printed_list(std::string_view list);
  void add_character_ngrams(std::string_view word, const NgramRule& rule);

  std::vector<std::string_view> words_;
  std::vector<std::string_view> characters_;
  std::vector<std::string_view> parts_;
  std::vector<int64_t> ids_;
  std::vector<int32_t> ngrams_;
  std::string lowered_;
  std::string marked_;
  std::string normalized_;
  std::string unquoted_;
};

}  // namespace opdock::features
