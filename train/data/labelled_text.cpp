#include "train/data/labelled_text.hpp"

#include <xxhash.h>

namespace opdock::train {

Dataset read_labelled_text(host::Allocator& allocator, const std::string& path,
                           TextFeatures features, ClassNames& classes) {
  constexpr std::string_view kPrefix = "__label__";
  Dataset set{.offsets = {0}};
  std::vector<int32_t> ids;
  std::vector<std::string_view> text;
  for_each_line(path, [&](std::span<const std::string_view> words) {
    std::string_view label;
    text.clear();
    for (const std::string_view word : words) {
      if (!word.starts_with(kPrefix)) {
        text.push_back(word);
        continue;
      }
      require(label.empty(), "the line has two labels, '", label, "' and '",
              word.substr(kPrefix.size()), "', and an example takes one");
      label = word.substr(kPrefix.size());
      require(!label.empty(), "nothing follows ", kPrefix);
    }
    require(!label.empty(), "the line has no word that starts with ", kPrefix);
    text.emplace_back("</s>");
    for (size_t first = 0; first < text.size(); ++first) {
      uint64_t hash = 0;
      for (size_t last = first; last < std::min(first + features.word_ngrams, text.size());
           ++last) {
        hash = XXH64(text[last].data(), text[last].size(), hash);
        ids.push_back(static_cast<int32_t>(hash % features.buckets));
      }
    }
    set.labels.push_back(classes.number_of(label));
    set.offsets.push_back(std::ssize(ids));
  });
  set.features = host::Value(allocator, DType::int32, {std::ssize(ids)});
  std::ranges::copy(ids, set.features.data<int32_t>());
  return set;
}

}  // namespace opdock::train
