// What a reader leaves out of a file, counted so that the user can be told.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "host/core/function_ref.hpp"

namespace opdock::train {

enum class Omission {
  // Of a feature.
  unknown_category,
  unknown_token,
  unknown_id,
  unknown_index,
  cut_sequence,
  // Of the file.
  row_above_header,
  repeated_header,
  quoted_rows,
  blank_line,
  empty_row,
  unpredicted_row,
};

class Omissions {
 public:
  static constexpr size_t kWholeFile = SIZE_MAX;

  void add(Omission kind, int64_t line, size_t input = kWholeFile) {
    Count& count = counts_[{input, kind}];
    if (count.times++ == 0) count.first_line = line;
  }

  // One for each kind and input. `describe` gives an input's name, such as "column 'city'", and
  // `where` goes before a line's number.
  std::vector<std::string> warnings(const std::string& path, const char* where,
                                    host::FunctionRef<std::string(size_t input)> describe) const;

 private:
  struct Count {
    int64_t times = 0;
    int64_t first_line = 0;
  };

  std::map<std::pair<size_t, Omission>, Count> counts_;
};

}  // namespace opdock::train
