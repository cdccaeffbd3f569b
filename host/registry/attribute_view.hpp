// An attribute as plugins see it.
#pragma once

#include <memory>
#include <vector>

#include "host/net/net.hpp"

namespace opdock::host {

// Converts to the declared type where that loses nothing, and parses a net that is given as text.
// It borrows from the attribute, and its address must not change.
class AttributeView {
 public:
  AttributeView(const Attribute& attribute, opd_attribute_type declared, bool is_default);
  AttributeView(const AttributeView&) = delete;
  AttributeView& operator=(const AttributeView&) = delete;

  const opd_attribute* abi() const { return &abi_; }

 private:
  void show_tensor(const Attribute& attribute);

  opd_attribute abi_{};
  std::vector<int64_t> ints_;
  std::vector<float> floats_;
  std::vector<const char*> strings_;
  std::vector<uint64_t> string_sizes_;
  std::vector<const opd_net*> nets_;
  std::vector<Net> parsed_;
  struct DecodedTensor;
  std::shared_ptr<const DecodedTensor> tensor_;
};

}  // namespace opdock::host
