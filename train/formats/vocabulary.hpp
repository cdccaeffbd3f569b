// Numbers for the names of classes, categories or tokens.
#pragma once

#include "host/files/json.hpp"
#include "train/data/examples.hpp"

namespace opdock::train {

class Vocabulary {
 public:
  static constexpr int64_t kMostNames = 1'000'000;
  static constexpr int64_t kMostBytes = 64 << 20;

  // `advice` ends the message for a vocabulary that grows too large.
  Vocabulary(bool ignores_case, std::string advice)
      : ignores_case_(ignores_case), advice_(std::move(advice)) {}

  // Numbers names as they come, and counts them that often.
  int32_t add(std::string_view name, int64_t times = 1);
  int32_t find(std::string_view name) const;
  // Drops the rarer names, and renumbers the others in their order, or by value if all are numbers,
  // whatever the examples' order. Restored names keep their numbers.
  void sort(int64_t least_count = 0);

  int64_t size() const { return std::ssize(names_); }
  // As each was first spelled.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<int64_t>& counts() const { return counts_; }
  NameTableView table() const { return keys_.view(); }
  // Such as "'Yes' and 'yes'", if two spellings have been taken as one name.
  const std::string& merged() const { return merged_; }

  host::Json saved() const;
  void restore(const host::JsonPath& json);

 private:
  bool ignores_case_;
  std::string advice_;
  NameTable keys_;  // in lower case, if that is ignored
  std::vector<std::string> names_;
  std::vector<int64_t> counts_;
  int32_t restored_ = 0;
  int64_t bytes_ = 0;
  std::string merged_;
};

}  // namespace opdock::train
