#include "conformance/attributes.hpp"

#include <cctype>
#include <set>
#include <utility>

#include "host/core/text.hpp"

namespace opdock::conformance {
namespace {

std::set<std::string> words_of(const std::string& doc) {
  std::set<std::string> words;
  std::string word;
  for (const char letter : doc + " ") {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_') {
      word += letter;
    } else if (!word.empty()) {
      words.insert(std::exchange(word, ""));
    }
  }
  return words;
}

std::vector<std::vector<int64_t>> other_integers(const std::vector<int64_t>& given, bool is_list,
                                                 bool are_axes, int rank) {
  std::vector<std::vector<int64_t>> lists;
  if (are_axes) {
    for (int64_t axis = -rank; axis < rank; ++axis) lists.push_back({axis});
    if (is_list) lists.insert(lists.end(), {{0, -1}, {-1, 0}, {given.rbegin(), given.rend()}});
    return lists;
  }
  if (given.empty()) {
    // The last two suit windows, and differ between the axes and between the ends.
    return is_list ? decltype(lists){{2}, {2, 1}, {1, 0, 0, 2}} : decltype(lists){{1}, {2}};
  }
  for (const size_t at : std::set{size_t{0}, given.size() - 1}) {
    if (given[at] < INT32_MAX) ++lists.emplace_back(given)[at];
    if (given[at] > 0) --lists.emplace_back(given)[at];
  }
  return lists;
}

}  // namespace

const host::Attribute* value_of(const host::Operator& op, const host::AttributeSpec& spec) {
  const host::Attribute* given = op.find(spec.name);
  return given != nullptr ? given : spec.default_value.get();
}

bool is_axis(const host::AttributeSpec& spec) {
  return (spec.type == OPD_ATTRIBUTE_INT || spec.type == OPD_ATTRIBUTE_INTS) &&
         (spec.name == "axis" || spec.name == "axes" || spec.name == "dim");
}

std::vector<host::Attribute> other_values(const host::Operator& op, const host::AttributeSpec& spec,
                                          int rank) {
  const host::Attribute none;
  const host::Attribute& given = value_of(op, spec) != nullptr ? *value_of(op, spec) : none;
  std::vector<host::Attribute> others;
  const auto add = [&]() -> host::Attribute& {
    return others.emplace_back(host::Attribute{.name = spec.name, .type = spec.type});
  };
  if (spec.type == OPD_ATTRIBUTE_INT || spec.type == OPD_ATTRIBUTE_INTS) {
    const bool is_list = spec.type == OPD_ATTRIBUTE_INTS;
    for (const auto& list : other_integers(given.ints, is_list, is_axis(spec), rank))
      add().ints = list;
  } else if (spec.type == OPD_ATTRIBUTE_FLOAT) {
    // Most floats are rates, bounds or epsilons. A factor may be above 1, or negative.
    for (const float value : {0.375F, 1.75F, -0.625F}) add().floats = {value};
  } else if (spec.type == OPD_ATTRIBUTE_FLOATS && !given.floats.empty()) {
    add().floats = given.floats;
    others.back().floats.back() = given.floats.back() / 2 + 0.375F;
  } else if (spec.type == OPD_ATTRIBUTE_STRING) {
    for (const std::string& word : words_of(spec.doc)) add().strings = {word};
  }
  std::erase(others, given);
  return others;
}

std::string describe(const host::Attribute& attribute) {
  std::vector<std::string> items = attribute.strings;
  for (const int64_t value : attribute.ints) items.push_back(concat(value));
  for (const float value : attribute.floats) items.push_back(concat(value));
  return concat(attribute.name, " = ",
                items.size() == 1 ? items[0] : "[" + host::joined(items) + "]");
}

}  // namespace opdock::conformance
