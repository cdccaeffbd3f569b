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

CastLoop cast_loop(DType from, DType to) {
  CastLoop loop = vector_cast_loop(from, to);
  if (loop != nullptr) return loop;
  visit(from, [&]<class From>(From) {
    visit(to, [&]<class To>(To) {
      loop = [](const void* source, void* target, int64_t count) {
        for (int64_t i = 0; i < count; ++i)
          static_cast<To*>(target)[i] = cast_element<To>(static_cast<const From*>(source)[i]);
      };
    });
  });
  return loop;
}

}  // namespace opdock::cpu
