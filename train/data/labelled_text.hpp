// fastText's format: on each line a word that starts with __label__, and the text.
#pragma once

#include <string>

#include "train/data/lines.hpp"

namespace opdock::train {

struct TextFeatures {
  int64_t word_ngrams = 1;
  int64_t buckets = 1;
};

// An example's ids are the hashes of its word n-grams; docs/training.md gives the function.
Dataset read_labelled_text(host::Allocator& allocator, const std::string& path,
                           TextFeatures features, ClassNames& classes);

}  // namespace opdock::train
