// What the readers of text files share.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "host/core/function_ref.hpp"
#include "train/data/dataset.hpp"

namespace opdock::train {

// Calls `read` with the words of each line that has any, from a plain or gzip file. Errors get the
// file and the line.
void for_each_line(const std::string& path,
                   host::FunctionRef<void(std::span<const std::string_view>)> read);

// Numbers classes as they come, and renumbers them at the end.
class ClassNames {
 public:
  int32_t number_of(std::string_view name);
  // Orders the classes by name, or by value if all are numbers, whatever the order of the examples.
  void finish(TrainingData& data) const;

 private:
  std::map<std::string, int32_t, std::less<>> numbers_;
};

// Allows a plus sign.
bool parse_number(std::string_view text, double& number);

}  // namespace opdock::train
