// The files of one model while a plugin reads it, and which of their bytes are in use as weights.
#pragma once

#include <map>

#include "host/core/value.hpp"
#include "host/files/bytes.hpp"

namespace opdock::host {

class WeightFiles {
 public:
  explicit WeightFiles(const Bytes& model) : model_(model) { note(model); }

  std::string_view open(const std::string& relative);

  // Gives a described weight these elements: where they lie if it can, or else as a copy.
  void take(std::string_view bytes, Allocator& allocator, Value& value);
  // Once the reader has returned: aligns the weights, and frees what lies between them.
  void settle() const;

 private:
  struct Claim {
    const char* start;  // once it is aligned
    std::string_view bytes;
  };

  void note(const Bytes& file);
  // Null unless the bytes lie in a mapping.
  const Bytes* mapping_of(std::string_view bytes) const;
  // False if another weight has some of these bytes, which a write to either would then change.
  bool claim(const Claim& wanted);

  const Bytes& model_;
  std::map<std::string, Bytes> opened_;           // by real path
  std::map<const char*, const Bytes*> mappings_;  // by start
  std::map<const char*, Claim> claims_;           // by end
};

}  // namespace opdock::host
