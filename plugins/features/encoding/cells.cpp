#include "cells.hpp"

#include <xxhash.h>

#include "opdock/error.hpp"

namespace opdock::features {
namespace {

constexpr const char* kRoundingAdvice =
    "; a spreadsheet rounds long ids unless their column is text, and pandas unless it is Int64";

bool is_quote(char letter) { return letter == '\'' || letter == '"'; }

bool is_bracketed(std::string_view text) {
  return text.size() > 1 && text.front() == '[' && text.back() == ']';
}

// Removes that many hexadecimal digits.
int32_t take_code(std::string_view& text, size_t digits) {
  uint32_t code = 0;
  const std::string_view taken = text.substr(0, digits);
  require(taken.size() == digits &&
              std::from_chars(taken.begin(), taken.end(), code, 16).ptr == taken.end() &&
              code <= 0x10FFFF,
          "a list has the malformed escape ", excerpt(taken));
  text.remove_prefix(digits);
  return static_cast<int32_t>(code);
}

// Removes what follows a backslash.
void take_escape(std::string_view& text, std::string& target) {
  const char kind = text.front();
  text.remove_prefix(1);
  if (kind == 'x' || kind == 'u' || kind == 'U') {
    int32_t code = take_code(text, kind == 'x' ? 2 : (kind == 'u' ? 4 : 8));
    // JSON spells a character beyond 16 bits as two.
    if (code >> 10 == 0xD800 >> 10 && text.starts_with("\\u")) {
      text.remove_prefix(2);
      code = 0x10000 + ((code & 0x3FF) << 10) + (take_code(text, 4) & 0x3FF);
    }
    return append_character(target, code);
  }
  const size_t control = std::string_view("nrt").find(kind);
  target += control == std::string_view::npos ? kind : "\n\r\t"[control];
}

size_t id_separator_at_start(std::string_view text) {
  const char first = text.front();
  if (first >= '0' && first <= '9') return 0;
  return first == '|' || first == ',' || first == ';' ? 1 : space_at_start(text);
}

int64_t id_in(std::string_view text) {
  int64_t id = 0;
  if (parse_integer(text, id)) return id;
  double rounded = 0;
  const bool has_exponent =
      text.find_first_of("eE") != std::string_view::npos && parse_number(text, rounded);
  fail(excerpt(text), " is not an id, which is a signed integer of up to 64 bits",
       has_exponent ? kRoundingAdvice : "");
}

}  // namespace

uint64_t hash_of(std::string_view text, uint64_t seed) {
  return XXH64(text.data(), text.size(), seed);
}

std::string_view CellReader::normal_form(std::string_view text) {
  if (version > 1) return composed(text, normalized_);
  require_utf8(text);
  return text;
}

std::string_view CellReader::category(std::string_view cell) {
  const std::string_view name = normal_form(bare(cell));
  if (version > 1 && is_rounded_integer(name))
    fail(excerpt(name), " is a rounded number, which may stand for many ids", kRoundingAdvice);
  return name;
}

std::span<const std::string_view> CellReader::items(std::string_view cell,
                                                    std::string_view separator) {
  parts_.clear();
  if (const std::string_view whole = trimmed(cell); is_bracketed(whole)) {
    const std::string_view inside = trimmed(whole.substr(1, whole.size() - 2));
    if (inside.find(']') == std::string_view::npos || is_quote(inside.front())) {
      split_printed_list(inside);
      return parts_;
    }
  }
  for (size_t cut = 0; (cut = cell.find(separator)) != std::string_view::npos;) {
    parts_.push_back(cell.substr(0, cut));
    cell.remove_prefix(cut + separator.size());
  }
  parts_.push_back(cell);
  return parts_;
}

void CellReader::split_printed_list(std::string_view list) {
  // NumPy puts no commas between numbers, and ends whole floats with a point.
  split_words(list, Spaces::unicode, parts_);
  double number = 0;
  if (std::ranges::all_of(parts_, [&](auto word) { return parse_number(word, number); })) {
    for (std::string_view& word : parts_) word.remove_suffix(word.ends_with('.') ? 1 : 0);
    return;
  }
  parts_.clear();
  // No item is longer than its spelling, so the buffer never moves.
  unquoted_.clear();
  unquoted_.reserve(list.size());
  while (!(list = trimmed(list)).empty()) {
    if (!is_quote(list.front())) {
      const std::string_view item = list.substr(0, list.find(','));
      list.remove_prefix(std::min(item.size() + 1, list.size()));
      if (item != "None" && item != "null" && item != "NULL") parts_.push_back(item);
      continue;
    }
    const char quote = list.front();
    const size_t start = unquoted_.size();
    for (list.remove_prefix(1); !list.starts_with(quote);) {
      require(list.size() > 1, "a list lacks a closing quote");
      const char letter = list.front();
      list.remove_prefix(1);
      letter == '\\' ? take_escape(list, unquoted_) : unquoted_.push_back(letter);
    }
    list.remove_prefix(1);
    parts_.push_back(std::string_view(unquoted_).substr(start));
  }
}

std::span<const int64_t> CellReader::ids(std::string_view cell) {
  ids_.clear();
  std::string_view list = trimmed(cell);
  if (is_bracketed(list)) list = list.substr(1, list.size() - 2);
  while (!list.empty()) {
    size_t size = 0;
    size_t gap = 0;
    while (size < list.size() && (gap = id_separator_at_start(list.substr(size))) == 0) ++size;
    if (size > 0) ids_.push_back(id_in(list.substr(0, size)));
    list.remove_prefix(size + gap);
  }
  return ids_;
}

std::span<const int32_t> CellReader::ngrams(std::string_view cell, const NgramRule& rule) {
  ngrams_.clear();
  split_words(key(normal_form(cell), rule.lowers), spaces(), words_);
  words_.emplace_back("</s>");
  for (int64_t first = 0; first < std::ssize(words_); ++first) {
    uint64_t hash = 0;
    for (int64_t last = first; last < std::ssize(words_) && last - first < rule.words; ++last) {
      hash = hash_of(words_[last], hash);
      ngrams_.push_back(static_cast<int32_t>(bucket_of(hash, rule.buckets)));
    }
  }
  for (size_t i = 0; rule.characters > 0 && i + 1 < words_.size(); ++i)
    add_character_ngrams(words_[i], rule);
  return ngrams_;
}

void CellReader::add_character_ngrams(std::string_view word, const NgramRule& rule) {
  split_characters(marked_.assign("<").append(word).append(">"), characters_);
  for (int64_t first = 0; first + rule.characters <= std::ssize(characters_); ++first) {
    const std::string_view run(characters_[first].begin(),
                               characters_[first + rule.characters - 1].end());
    ngrams_.push_back(static_cast<int32_t>(bucket_of(hash_of(run, 1), rule.buckets)));
  }
}

std::span<const std::string_view> CellReader::tokens(std::string_view cell, const TokenRule& rule) {
  split_words(normal_form(cell), spaces(), rule.by_word ? parts_ : words_);
  if (!rule.by_word) {
    parts_.clear();
    for (size_t i = 0; i < words_.size() && std::ssize(parts_) <= rule.longest; ++i) {
      if (i > 0) parts_.emplace_back(" ");
      split_characters(words_[i], characters_);
      parts_.insert(parts_.end(), characters_.begin(), characters_.end());
    }
  }
  return std::span(parts_).first(std::min(std::ssize(parts_), rule.longest + 1));
}

}  // namespace opdock::features
