#include "train/formats/vocabulary.hpp"

#include <algorithm>
#include <tuple>

#include "host/core/text.hpp"

namespace opdock::train {

int32_t Vocabulary::add(std::string_view name, int64_t times) {
  std::string buffer;
  const std::string_view key = ignores_case_ ? lower_case(name, buffer) : name;
  if (const int32_t known = table().find(key); known != kAbsent) {
    if (ignores_case_ && merged_.empty() && names_[known] != name) {
      merged_ = concat(excerpt(names_[known]), " and ", excerpt(name));
    }
    counts_[known] += times;
    return known;
  }
  require_utf8(name);
  bytes_ += std::ssize(name);
  if (size() == kMostNames || bytes_ > kMostBytes) {
    fail("the different values exceed the limit of ", kMostNames, ", or of ",
         host::byte_size_text(kMostBytes), "; ", advice_);
  }
  names_.emplace_back(name);
  counts_.push_back(times);
  return keys_.add(key);
}

int32_t Vocabulary::find(std::string_view name) const {
  std::string buffer;
  return table().find(ignores_case_ ? lower_case(name, buffer) : name);
}

void Vocabulary::sort(int64_t least_count) {
  std::vector<std::tuple<double, std::string_view, int32_t>> entries;
  entries.reserve(names_.size());
  bool are_numbers = true;
  for (int32_t number = 0; number < size(); ++number) {
    if (number >= restored_ && counts_[number] < least_count) continue;
    double& value = std::get<0>(entries.emplace_back(0, keys_[number], number));
    are_numbers = are_numbers && parse_number(keys_[number], value);
  }
  for (auto& entry : entries) std::get<0>(entry) = are_numbers ? std::get<0>(entry) : 0;
  std::sort(entries.begin() + restored_, entries.end());
  NameTable keys;
  std::vector<std::string> names;
  std::vector<int64_t> counts;
  for (const auto& [value, key, number] : entries) {
    keys.add(key);
    names.push_back(std::move(names_[number]));
    counts.push_back(counts_[number]);
  }
  keys_ = std::move(keys);
  names_ = std::move(names);
  counts_ = std::move(counts);
}

host::Json Vocabulary::saved() const { return host::Json::Array(names_.begin(), names_.end()); }

void Vocabulary::restore(const host::JsonPath& json) {
  // Not by items(), which spells out a path for each.
  if (!json->is_array()) json.refuse("should be a list");
  for (const host::Json& item : std::get<host::Json::Array>(json->variant())) {
    const auto* name = std::get_if<std::string>(&item.variant());
    if (name == nullptr) json.refuse("should hold only strings");
    if (add(*name, 0) != restored_++) json.refuse(concat("has ", excerpt(*name), " twice"));
  }
}

}  // namespace opdock::train
