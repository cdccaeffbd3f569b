#include "compute/conversion.hpp"

#include <cctype>

namespace opdock::cpu {

DType dtype_attribute(const Node& node, const char* name) {
  const opd_attribute* attribute = node.find(name);
  if (attribute != nullptr && attribute->type == OPD_ATTRIBUTE_STRING) {
    const auto is = [&](std::string_view word) {
      return std::ranges::equal(node.text(name), word,
                                [](unsigned char a, char b) { return std::tolower(a) == b; });
    };
    if (is("float")) return DType::float32;
    if (is("double")) return DType::float64;
    for (const DTypeFacts& facts : kDTypes) {
      if (is(facts.name)) return facts.dtype;
    }
    fail("the attribute '", name, "' names the unknown data type '", node.text(name), "'");
  }
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.netdef_number == node.integer(name)) return facts.dtype;
  }
  fail("the attribute '", name, "' is ", node.integer(name), ", which is no supported data type");
}

}  // namespace opdock::cpu
