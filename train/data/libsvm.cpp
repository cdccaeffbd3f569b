#include "train/data/libsvm.hpp"

#include <algorithm>
#include <cmath>

namespace opdock::train {

LibsvmFile::LibsvmFile(const std::string& path, int64_t most_columns, ClassNames& classes) {
  for_each_line(path, [&](std::span<const std::string_view> words) {
    if (!words.front().starts_with('#')) add_example(words, most_columns, classes);
  });
}

void LibsvmFile::add_example(std::span<const std::string_view> words, int64_t most_columns,
                             ClassNames& classes) {
  const std::string_view label = words.front();
  require(label.find_first_of(":,") == std::string_view::npos,
          "the line should start with one label, but starts with '", label, "'");
  // 1, +1 and 1.0 are one class.
  double number = 0;
  labels_.push_back(
      classes.number_of(parse_number(label, number) ? concat(number + 0.0) : std::string(label)));

  for (const std::string_view whole : words.subspan(1)) {
    const std::string_view word = whole.substr(0, whole.find('#'));
    if (!word.empty() && !word.starts_with("qid:")) {
      int64_t index = -1;
      const char* colon = std::from_chars(word.begin(), word.end(), index).ptr;
      require(index >= 0 && colon != word.end() && *colon == ':' &&
                  parse_number({colon + 1, word.end()}, number) &&
                  std::isfinite(static_cast<float>(number)),
              "'", word, "' should be an index, a colon and a finite number");
      require(index < most_columns, "the index ", index, " is not below the limit of ",
              most_columns, " features");
      entries_.emplace_back(index, static_cast<float>(number));
      columns_ = std::max(columns_, index + 1);
    }
    if (word != whole) break;
  }
  const auto first = entries_.begin() + offsets_.back();
  std::sort(first, entries_.end());
  const auto repeated = std::adjacent_find(
      first, entries_.end(), [](const auto& a, const auto& b) { return a.first == b.first; });
  if (repeated != entries_.end()) fail("the index ", repeated->first, " stands twice");
  offsets_.push_back(std::ssize(entries_));
}

Dataset LibsvmFile::to_dataset(host::Allocator& allocator, int64_t columns) const {
  Dataset set{.labels = labels_};
  set.features.describe(
      host::ValueType::tensor(DType::float32, {std::ssize(labels_), columns}, Storage::csr));
  set.features.allocate(allocator, std::ssize(entries_));
  const MutableTensor matrix = set.features.tensor();
  std::ranges::copy(offsets_, matrix.offsets().data<int64_t>());
  std::ranges::transform(entries_, matrix.indices().data<int64_t>(),
                         &std::pair<int64_t, float>::first);
  std::ranges::transform(entries_, matrix.values().data<float>(),
                         &std::pair<int64_t, float>::second);
  return set;
}

}  // namespace opdock::train
