#include "host/passes/ignored_attributes.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::host {
namespace {

using IfIgnored = Attribute::IfIgnored;
using NamePair = std::pair<std::string_view, std::string_view>;

// Caffe2's helpers put these on any operator, and they change no result there.
constexpr std::string_view kHints[] = {
    "order",         "use_cudnn",       "cudnn_exhaustive_search", "exhaustive_search",
    "shared_buffer", "ws_nbytes_limit", "deterministic",           "cudnn_state"};

// An attribute, and the optional input that takes its place.
constexpr NamePair kReplacedByInput[] = {
    {"alpha", "alpha"},   {"axis", "axis"},           {"ends", "ends"},
    {"lr", "lr"},         {"height_scale", "scales"}, {"split", "sizes"},
    {"starts", "starts"}, {"width_scale", "scales"},  {"tiles", "tiles"}};

constexpr NamePair kSynonyms[] = {
    {"axis", "axis_str"}, {"clip_grad", "clip_gradient"}, {"db", "dbs"}};

// A window's setting is spelt "pad", "pads", or side by side from "pad_t" on.
struct WindowForm {
  std::string_view setting;  // empty for any other attribute
  size_t suffix_size = 0;
};

WindowForm window_form(std::string_view name) {
  for (const std::string_view setting : {"kernel", "stride", "dilation", "pad", "adj"}) {
    if (!name.starts_with(setting)) continue;
    const std::string_view suffix = name.substr(setting.size());
    if (suffix.empty() || suffix == "s" || (suffix.size() == 2 && suffix[0] == '_'))
      return {setting, suffix.size()};
  }
  return {};
}

bool holds_only(const Attribute& attribute, double number) {
  const auto is_it = [&](auto value) { return static_cast<double>(value) == number; };
  return attribute.strings.empty() && std::ranges::all_of(attribute.ints, is_it) &&
         std::ranges::all_of(attribute.floats, is_it);
}

double first_number(const Attribute* attribute) {
  if (attribute == nullptr) return 0;
  if (!attribute->ints.empty()) return static_cast<double>(attribute->ints.front());
  return attribute->floats.empty() ? 0 : attribute->floats.front();
}

bool is_same_setting(std::string_view one, std::string_view other) {
  const WindowForm a = window_form(one);
  const WindowForm b = window_form(other);
  return (!a.setting.empty() && a.setting == b.setting && a.suffix_size != b.suffix_size) ||
         std::ranges::count(kSynonyms, NamePair(one, other)) > 0 ||
         std::ranges::count(kSynonyms, NamePair(other, one)) > 0;
}

// The next four return why an attribute would be ignored, or nothing.
std::string why_incomplete(const Attribute& attribute, const Operator& op,
                           const OperatorEntry& definition) {
  const WindowForm form = window_form(attribute.name);
  if (form.suffix_size != 2) return "";
  for (const AttributeSpec& other : definition.attributes) {
    const WindowForm partner = window_form(other.name);
    if (partner.setting == form.setting && partner.suffix_size == 2 &&
        op.find(other.name) == nullptr)
      return concat("has no effect without '", other.name, "'");
  }
  return "";
}

std::string why_overridden(const Attribute& attribute, const Operator& op,
                           const OperatorEntry& definition) {
  for (const Attribute& other : op.attributes) {
    if (!is_same_setting(attribute.name, other.name)) continue;
    const double number = first_number(&attribute);
    if (holds_only(attribute, number) && holds_only(other, number)) continue;
    return concat("and '", other.name, "' are one setting, so give only one of them");
  }
  for (const auto& [name, input] : kReplacedByInput) {
    if (name != attribute.name) continue;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Slot& slot = definition.inputs.at(i, op.inputs.size());
      if (slot.is(OPD_SLOT_OPTIONAL) && slot.name == input)
        return concat("has no effect beside the input '", op.inputs[i], "'");
    }
  }
  return "";
}

std::string why_switched_off(const Attribute& attribute, const Operator& op,
                             const OperatorEntry& definition) {
  if (window_form(attribute.name).setting == "kernel" && !holds_only(attribute, 0) &&
      first_number(op.find("global_pooling")) != 0)
    return "has no effect with 'global_pooling'";
  const bool lines_up = (attribute.name == "axis" || attribute.name == "axis_str") &&
                        definition.find_attribute("broadcast") != nullptr &&
                        definition.find_attribute("axis_str") != nullptr;
  return lines_up && !holds_only(attribute, -1) && first_number(op.find("broadcast")) == 0
             ? "has no effect without 'broadcast'"
             : "";
}

std::string why_ignored(const Attribute& attribute, const Operator& op,
                        const OperatorEntry& definition) {
  if (op.is_gradient) return "";  // it has its forward operator's attributes
  const AttributeSpec* spec = definition.find_attribute(attribute.name);
  if (spec == nullptr) {
    if (std::ranges::count(kHints, attribute.name) > 0) return "";
    std::vector<std::string> known;
    known.reserve(definition.attributes.size());
    for (const AttributeSpec& other : definition.attributes) known.push_back(other.name);
    const std::string near = suggestion(attribute.name, known);
    if (!near.empty()) return "is unknown" + near;
    return concat("is unknown: ", definition.key.name, " takes ",
                  known.empty() ? "none" : joined(known));
  }
  if (attribute.type == OPD_ATTRIBUTE_ANY && attribute.other_fields.empty()) {
    const bool is_single = spec->type != OPD_ATTRIBUTE_ANY && spec->type <= OPD_ATTRIBUTE_NET;
    return is_single ? concat("should be ", describe_attribute_type(spec->type), ", but is empty")
                     : "";
  }
  for (const auto why : {why_overridden, why_incomplete, why_switched_off}) {
    if (std::string reason = why(attribute, op, definition); !reason.empty()) return reason;
  }
  return "";
}

}  // namespace

void refuse_ignored_attributes(const Operator& op, const OperatorEntry& definition) {
  for (const Attribute& attribute : op.attributes) {
    if (attribute.if_ignored != IfIgnored::refuse) continue;
    const std::string reason = why_ignored(attribute, op, definition);
    require(reason.empty(), "the attribute '", attribute.name, "' ", reason);
  }
}

void prepare_to_save(Net& net, const Registry& registry) {
  for (size_t position = 0; position < net.operators.size(); ++position) {
    Operator& op = net.operators[position];
    const OperatorEntry* definition = registry.find(OperatorKey::of(op));
    if (definition == nullptr || !definition->inputs.admits(op.inputs.size())) continue;
    located([&] { return concat("operator ", position, " (", op.type, ")"); },
            [&] {
              refuse_ignored_attributes(op, *definition);
              for (Attribute& attribute : op.attributes) {
                if (!why_ignored(attribute, op, *definition).empty())
                  attribute.if_ignored = IfIgnored::expected;
                for (Net& nested : attribute.nets) prepare_to_save(nested, registry);
              }
            });
  }
}

}  // namespace opdock::host
