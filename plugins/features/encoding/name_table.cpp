#include "name_table.hpp"

#include "cells.hpp"
#include "opdock/error.hpp"

namespace opdock::features {

int32_t NameTableView::find(std::string_view name) const {
  const uint64_t start = hash_of(name, 0);
  for (size_t tried = 0; tried < slots.size(); ++tried) {
    const int32_t number = slots[(start + tried) & (slots.size() - 1)];
    if (number == kAbsent) break;
    require(number >= 0 && number < std::ssize(offsets) - 1 && offsets[number] >= 0 &&
                offsets[number] <= offsets[number + 1] && offsets[number + 1] <= std::ssize(bytes),
            "the vocabulary is damaged");
    if (bytes.substr(offsets[number], offsets[number + 1] - offsets[number]) == name) return number;
  }
  return kAbsent;
}

int32_t NameTable::add(std::string_view name) {
  const int32_t number = size();
  offsets_.push_back(static_cast<int32_t>(bytes_.append(name).size()));
  if (size() > std::ssize(slots_) / 2) {
    slots_.assign(2 * slots_.size(), kAbsent);
    for (int32_t earlier = 0; earlier < number; ++earlier) place(earlier);
  }
  place(number);
  return number;
}

void NameTable::place(int32_t number) {
  uint64_t at = hash_of((*this)[number], 0);
  while (slots_[at & (slots_.size() - 1)] != kAbsent) ++at;
  slots_[at & (slots_.size() - 1)] = number;
}

}  // namespace opdock::features
