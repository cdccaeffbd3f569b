// The LIBSVM format: on each line a label, then index:value pairs.
#pragma once

#include <string>

#include "train/data/lines.hpp"

namespace opdock::train {

// The features are a csr matrix whose columns are the indices as they are written.
class LibsvmFile {
 public:
  // Refuses an index of `most_columns` or more.
  LibsvmFile(const std::string& path, int64_t most_columns, ClassNames& classes);

  int64_t columns() const { return columns_; }
  Dataset to_dataset(host::Allocator& allocator, int64_t columns) const;

 private:
  void add_example(std::span<const std::string_view> words, int64_t most_columns,
                   ClassNames& classes);

  std::vector<int32_t> labels_;
  std::vector<int64_t> offsets_{0};
  std::vector<std::pair<int64_t, float>> entries_;
  int64_t columns_ = 0;
};

}  // namespace opdock::train
