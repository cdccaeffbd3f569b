// UTF-8 text, as features need it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opdock::features {

inline constexpr std::string_view kMinusSign = "\xE2\x88\x92";

inline bool is_ascii(std::string_view text) {
  unsigned char all = 0;
  for (const unsigned char byte : text) all |= byte;
  return all < 0x80;
}

// What counts as white space.
enum class Spaces {
  unicode,
  ascii,  // and the no-break space
};

// The same as space_at_start, for a text whose first character is beyond ASCII.
size_t wide_space_at_start(std::string_view text, Spaces spaces);

// The bytes of the white space character at the start of a text that is not empty, or 0.
inline size_t space_at_start(std::string_view text, Spaces spaces = Spaces::unicode) {
  const auto first = static_cast<unsigned char>(text.front());
  if (first <= ' ') return first == ' ' || (first >= '\t' && first <= '\r') ? 1 : 0;
  // Most scripts start with other bytes than any space does, and are spared the look-up.
  return first == 0xC2 || (first >= 0xE1 && first <= 0xE3) ? wide_space_at_start(text, spaces) : 0;
}
size_t space_at_end(std::string_view text, Spaces spaces);

std::string_view trimmed(std::string_view text, Spaces spaces = Spaces::unicode);
void split_words(std::string_view text, Spaces spaces, std::vector<std::string_view>& words);
// Of valid UTF-8.
void split_characters(std::string_view text, std::vector<std::string_view>& characters);

void append_character(std::string& text, int32_t code);

bool is_utf8(std::string_view text);
void require_utf8(std::string_view text);
// A text that has combining marks or Hangul jamo in Unicode's form NFC, so that an accent typed
// apart makes no other word. It may be in `buffer`. Throws unless the text is UTF-8.
std::string_view composed(std::string_view text, std::string& buffer);
// The result may be in `buffer`, which must not hold the text.
std::string_view lower_case(std::string_view text, std::string& buffer);

// In quotes, and cut short if it is long.
std::string excerpt(std::string_view text);

}  // namespace opdock::features
