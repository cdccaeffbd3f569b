// A hash table from names to their numbers, in three flat arrays that a model file can hold.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opdock::features {

inline constexpr int32_t kAbsent = -1;

// It may come from a file, so a look-up checks all that it follows. docs/formats.md has the layout.
struct NameTableView {
  std::string_view bytes;
  std::span<const int32_t> offsets;
  std::span<const int32_t> slots;

  int32_t find(std::string_view name) const;
};

class NameTable {
 public:
  NameTableView view() const { return {bytes_, offsets_, slots_}; }
  int32_t size() const { return static_cast<int32_t>(offsets_.size() - 1); }
  std::string_view operator[](int32_t number) const {
    return {bytes_.data() + offsets_[number], bytes_.data() + offsets_[number + 1]};
  }
  // Gives the next number to a name that it does not have.
  int32_t add(std::string_view name);

 private:
  void place(int32_t number);

  std::string bytes_;
  std::vector<int32_t> offsets_{0};
  std::vector<int32_t> slots_{kAbsent};
};

}  // namespace opdock::features
