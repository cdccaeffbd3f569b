#include "text.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <memory>

#include "opdock/error.hpp"

namespace opdock::features {
namespace {

constexpr int32_t kInvalid = -1;

size_t character_size(unsigned char lead) { return std::clamp(std::countl_one(lead), 1, 4); }

// Removes the first character. An invalid one takes a byte.
int32_t take_character(std::string_view& text) {
  int32_t code = static_cast<unsigned char>(text.front());
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  const int64_t size = code < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text), &code);
  text.remove_prefix(std::max<int64_t>(size, 1));
  return size > 0 ? code : kInvalid;
}

[[noreturn]] void refuse_encoding(std::string_view text) {
  fail(excerpt(text), " is not UTF-8: save the file as UTF-8");
}

// With the character before it.
bool may_combine(int32_t code) {
  if (code < 0x80) return false;
  const utf8proc_property_t& facts = *utf8proc_get_property(code);
  return facts.category == UTF8PROC_CATEGORY_MN || facts.category == UTF8PROC_CATEGORY_MC ||
         facts.boundclass == UTF8PROC_BOUNDCLASS_V || facts.boundclass == UTF8PROC_BOUNDCLASS_T;
}

}  // namespace

void append_character(std::string& text, int32_t code) {
  uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(code, bytes));
}

size_t wide_space_at_start(std::string_view text, Spaces spaces) {
  constexpr int32_t kNextLine = 0x85;
  constexpr int32_t kNoBreakSpace = 0xA0;
  std::string_view rest = text;
  const int32_t code = take_character(rest);
  if (code == kInvalid || (spaces == Spaces::ascii && code != kNoBreakSpace)) return 0;
  const utf8proc_category_t category = utf8proc_category(code);
  const bool is_space = category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
                        category == UTF8PROC_CATEGORY_ZP || code == kNextLine;
  return is_space ? text.size() - rest.size() : 0;
}

size_t space_at_end(std::string_view text, Spaces spaces) {
  size_t size = 1;
  while (size < text.size() && size < 4 && (text[text.size() - size] & 0xC0) == 0x80) ++size;
  return space_at_start(text.substr(text.size() - size), spaces) == size ? size : 0;
}

std::string_view trimmed(std::string_view text, Spaces spaces) {
  for (size_t size = 0; !text.empty() && (size = space_at_start(text, spaces)) > 0;) {
    text.remove_prefix(size);
  }
  for (size_t size = 0; !text.empty() && (size = space_at_end(text, spaces)) > 0;) {
    text.remove_suffix(size);
  }
  return text;
}

void split_words(std::string_view text, Spaces spaces, std::vector<std::string_view>& words) {
  words.clear();
  const char* start = text.begin();
  for (const char* at = start; at != text.end();) {
    const size_t space = space_at_start({at, text.end()}, spaces);
    if (space == 0) {
      ++at;
      continue;
    }
    if (at != start) words.emplace_back(start, at);
    start = at += space;
  }
  if (start != text.end()) words.emplace_back(start, text.end());
}

void split_characters(std::string_view text, std::vector<std::string_view>& characters) {
  characters.clear();
  while (!text.empty()) {
    characters.push_back(text.substr(0, character_size(text.front())));
    text.remove_prefix(characters.back().size());
  }
}

bool is_utf8(std::string_view text) {
  if (is_ascii(text)) return true;
  while (!text.empty()) {
    if (take_character(text) == kInvalid) return false;
  }
  return true;
}

void require_utf8(std::string_view text) {
  if (!is_utf8(text)) refuse_encoding(text);
}

std::string_view composed(std::string_view text, std::string& buffer) {
  if (is_ascii(text)) return text;
  bool has_parts = false;
  for (std::string_view rest = text; !rest.empty();) {
    const int32_t code = take_character(rest);
    if (code == kInvalid) refuse_encoding(text);
    has_parts = has_parts || may_combine(code);
  }
  if (!has_parts) return text;
  uint8_t* result = nullptr;
  const int64_t size = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                                    &result, UTF8PROC_COMPOSE);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw std::bad_alloc();
  return buffer.assign(reinterpret_cast<const char*>(result), size);
}

std::string_view lower_case(std::string_view text, std::string& buffer) {
  const auto may_change = [](unsigned char byte) {
    return byte >= 0x80 || (byte >= 'A' && byte <= 'Z');
  };
  if (std::ranges::none_of(text, may_change)) return text;
  buffer.clear();
  while (!text.empty()) {
    const char lead = text.front();
    const int32_t code = take_character(text);
    if (code < 0x80) {
      buffer += lead >= 'A' && lead <= 'Z' ? static_cast<char>(lead - 'A' + 'a') : lead;
      continue;
    }
    append_character(buffer, utf8proc_tolower(code));
  }
  return buffer;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  constexpr int32_t kReplacementCharacter = 0xFFFD;
  std::string shown = "'";
  while (!text.empty() && shown.size() < kLongest) {
    const int32_t code = take_character(text);
    append_character(shown, code == kInvalid || code == 0 ? kReplacementCharacter : code);
  }
  return shown + (text.empty() ? "'" : "...'");
}

}  // namespace opdock::features
