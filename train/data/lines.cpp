#include "train/data/lines.hpp"

#include <algorithm>
#include <cmath>

#include "host/core/text.hpp"
#include "train/data/compressed_file.hpp"

namespace opdock::train {
namespace {

constexpr int64_t kBlock = 1 << 18;
constexpr size_t kLongestLine = size_t{1} << 26;

void split_words(std::string_view line, std::vector<std::string_view>& words) {
  const auto is_space = [](char letter) {
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
  };
  words.clear();
  for (const char* at = line.begin(); at != line.end();) {
    const char* start = std::find_if_not(at, line.end(), is_space);
    at = std::find_if(start, line.end(), is_space);
    if (at != start) words.emplace_back(start, at);
  }
}

}  // namespace

void for_each_line(const std::string& path,
                   host::FunctionRef<void(std::span<const std::string_view>)> read) {
  int64_t number = 0;
  host::located(
      [&] { return number == 0 ? path : concat(path, ":", number); },
      [&] {
        CompressedFile file(path);
        std::string buffer;
        std::vector<std::string_view> words;
        for (bool is_last = false; !is_last;) {
          const size_t kept = buffer.size();
          require(kept <= kLongestLine, "the next line is longer than the limit of ",
                  host::byte_size_text(kLongestLine));
          buffer.resize(kept + kBlock);
          const int64_t got = file.read(buffer.data() + kept, kBlock);
          buffer.resize(kept + got);
          is_last = got < kBlock;
          require(buffer.find('\0', kept) == std::string::npos,
                  "the file is binary or UTF-16: save it as UTF-8 text");
          // A no-break space, as pasted text has them, parts words too.
          for (size_t at = buffer.find("\xC2\xA0", kept - std::min<size_t>(kept, 1));
               at != std::string::npos; at = buffer.find("\xC2\xA0", at)) {
            buffer.replace(at, 2, "  ");
          }
          std::string_view rest = buffer;
          while (!rest.empty()) {
            const auto end = static_cast<size_t>(
                std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) -
                rest.begin());
            // A carriage return at the very end may have its line feed in the next block.
            if (end + 1 >= rest.size() && !is_last) break;
            std::string_view line = rest.substr(0, end);
            rest.remove_prefix(
                std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
            if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
            ++number;
            split_words(line, words);
            if (!words.empty()) read(words);
          }
          buffer.erase(0, buffer.size() - rest.size());
        }
      });
}

int32_t ClassNames::number_of(std::string_view name) {
  const auto found = numbers_.find(name);
  if (found != numbers_.end()) return found->second;
  return numbers_.emplace(name, static_cast<int32_t>(numbers_.size())).first->second;
}

void ClassNames::finish(TrainingData& data) const {
  struct Class {
    double value;
    std::string name;
    int32_t number;
  };
  std::vector<Class> classes;
  bool are_numbers = true;
  for (const auto& [name, number] : numbers_) {
    classes.push_back({0, name, number});
    are_numbers = parse_number(name, classes.back().value) && are_numbers;
  }
  if (are_numbers) std::ranges::stable_sort(classes, {}, &Class::value);
  std::vector<int32_t> renumbered(classes.size());
  for (const Class& entry : classes) {
    renumbered[entry.number] = static_cast<int32_t>(data.class_names.size());
    data.class_names.push_back(entry.name);
  }
  for (Dataset* set : {&data.train, &data.test}) {
    for (int32_t& label : set->labels) label = renumbered[label];
  }
  data.sizes.classes = std::ssize(classes);
}

bool parse_number(std::string_view text, double& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && std::isfinite(number);
}

}  // namespace opdock::train
