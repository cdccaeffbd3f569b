#include "host/registry/entries.hpp"

#include <algorithm>

#include "host/core/abi_struct.hpp"
#include "host/core/text.hpp"

namespace opdock::host {

OperatorKey OperatorKey::parse(std::string_view text) {
  const size_t at = text.rfind('@');
  if (at != std::string_view::npos) {
    int64_t version = 0;
    const auto [end, error] = std::from_chars(text.begin() + at + 1, text.end(), version);
    if (error == std::errc() && end == text.end()) {
      return {std::string(text.substr(0, at)), version};
    }
  }
  return {std::string(text)};
}

OperatorKey OperatorKey::of(const Operator& op) {
  OperatorKey key = parse(op.type);
  if (!op.domain.empty()) key.name = op.domain + "::" + key.name;
  if (op.version != 0) key.version = op.version;
  return key;
}

Slots::Slots(const opd_slot* const* slots, int32_t count) {
  for (const opd_slot* given : items(slots, count)) {
    const opd_slot slot = read_struct(given, "a slot");
    const Slot& added = slots_.emplace_back(
        Slot{required_text(slot.name, "a slot's name"), text_or_empty(slot.doc), slot.flags});
    ++(added.is(OPD_SLOT_OPTIONAL) ? optional_ : required_);
    if (added.is(OPD_SLOT_VARIADIC)) {
      require(!is_variadic_, "'", added.name, "' is a second variadic slot");
      is_variadic_ = true;
    }
  }
}

bool Slots::admits(size_t count) const {
  return count >= required_ && (is_variadic_ || count <= slots_.size());
}

const Slot& Slots::at(size_t index, size_t count) const {
  size_t optional_left = std::min(count - required_, optional_);
  const size_t left_over = count - required_ - optional_left;
  for (const Slot& slot : slots_) {
    if (slot.is(OPD_SLOT_OPTIONAL)) {
      if (optional_left == 0) continue;
      --optional_left;
    }
    const size_t width = slot.is(OPD_SLOT_VARIADIC) ? 1 + left_over : 1;
    if (index < width) return slot;
    index -= width;
  }
  fail("a blob has no slot");
}

std::string Slots::describe() const {
  std::vector<std::string> names;
  for (const Slot& slot : slots_) {
    const std::string name = slot.name + (slot.is(OPD_SLOT_VARIADIC) ? "..." : "");
    names.push_back(slot.is(OPD_SLOT_OPTIONAL) ? "[" + name + "]" : name);
  }
  std::string count = concat(required_);
  if (is_variadic_) {
    count += " or more";
  } else if (optional_ > 0) {
    count += concat(optional_ == 1 ? " or " : " to ", slots_.size());
  }
  return names.empty() ? count : concat(count, " (", joined(names), ")");
}

namespace {

AttributeSpec read_spec(const opd_attribute_spec* given) {
  const opd_attribute_spec spec = read_struct(given, "an attribute");
  AttributeSpec copy{required_text(spec.name, "an attribute's name"), text_or_empty(spec.doc),
                     spec.type, spec.is_required != 0};
  require(spec.type >= OPD_ATTRIBUTE_ANY && spec.type <= OPD_ATTRIBUTE_TENSOR, "the attribute '",
          copy.name, "' has the unknown type ", spec.type);
  if (spec.default_value != nullptr) {
    require(spec.type != OPD_ATTRIBUTE_TENSOR, "the attribute '", copy.name,
            "' is a tensor, which has no default: make it optional");
    opd_attribute value = read_struct(spec.default_value, "a default");
    value.name = spec.name;
    copy.default_value = std::make_unique<Attribute>(Attribute::from_abi(&value));
    copy.default_view = std::make_unique<AttributeView>(*copy.default_value, spec.type, true);
  }
  return copy;
}

}  // namespace

OperatorEntry::OperatorEntry(Plugin& owner, const opd_operator* definition)
    : plugin(&owner), abi(read_struct(definition, "an operator")), doc(text_or_empty(abi.doc)) {
  const std::string domain = text_or_empty(abi.domain);
  key = {(domain.empty() ? "" : domain + "::") + required_text(abi.name, "an operator's name"),
         std::max(abi.version, 1)};
  versioned_name = key.version == 1 ? key.name : concat(key.name, "@", key.version);
  located([&] { return "the operator " + key.name; },
          [&] {
            require(abi.infer != nullptr || abi.expand != nullptr, "it has no inference");
            require((abi.gradient == OPD_GRADIENT_MAKER) == (abi.make_gradient != nullptr),
                    "make_gradient must be set exactly when its gradient is OPD_GRADIENT_MAKER");
            inputs = Slots(abi.inputs, abi.input_count);
            outputs = Slots(abi.outputs, abi.output_count);
            for (const Slot& slot : outputs.all()) {
              require(!slot.is(OPD_SLOT_VIEW) || inputs.least() > 0,
                      "it has a view but needs no input");
            }
            for (const opd_attribute_spec* spec : items(abi.attributes, abi.attribute_count)) {
              AttributeSpec copy = read_spec(spec);
              require(find_attribute(copy.name) == nullptr, "it declares '", copy.name, "' twice");
              attributes.push_back(std::move(copy));
            }
            for (const opd_exemption* given : items(abi.exemptions, abi.exemption_count)) {
              const opd_exemption exemption = read_struct(given, "an exemption");
              exemptions[required_text(exemption.check, "an exemption's check")] =
                  required_text(exemption.reason, "an exemption's reason");
            }
            for (const opd_in_place* pair : items(abi.in_place, abi.in_place_count)) {
              in_place.push_back(read_struct(pair, "an in-place pair"));
              require(in_place.back().input >= 0 && in_place.back().output >= 0,
                      "an in-place pair is negative");
            }
          });
}

const AttributeSpec* OperatorEntry::find_attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &AttributeSpec::name);
  return found == attributes.end() ? nullptr : &*found;
}

const opd_in_place* OperatorEntry::find_pair(size_t input, size_t output) const {
  const auto found = std::ranges::find_if(in_place, [&](const opd_in_place& pair) {
    return static_cast<size_t>(pair.input) == input && static_cast<size_t>(pair.output) == output;
  });
  return found == in_place.end() ? nullptr : &*found;
}

KernelEntry::KernelEntry(Plugin& owner, const opd_kernel* kernel)
    : plugin(&owner),
      abi(read_struct(kernel, "a kernel")),
      key(OperatorKey::parse(required_text(abi.type, "a kernel's operator"))),
      device(abi.device == nullptr ? "cpu" : abi.device),
      engine(text_or_empty(abi.engine)) {
  key.version = std::max<int64_t>(key.version, 1);
  require(abi.run != nullptr, "a kernel for ", key.name, " has no run function");
  for (const opd_dtype* list : items(abi.dtypes, abi.dtype_list_count)) {
    dtypes.emplace_back();
    for (; list != nullptr && *list != OPD_DTYPE_NONE; ++list) {
      dtypes.back().push_back(static_cast<DType>(*list));
    }
  }
  if (dtypes.empty()) dtypes.emplace_back();
}

const std::vector<DType>& KernelEntry::dtypes_of(size_t input) const {
  return dtypes[std::min(input, dtypes.size() - 1)];
}

bool KernelEntry::accepts(size_t input, DType dtype) const {
  const std::vector<DType>& list = dtypes_of(input);
  if (!list.empty()) return std::ranges::find(list, dtype) != list.end();
  // To a kernel of the first release, "any" meant the dtypes that there were.
  const bool is_later =
      dtype == DType::bfloat16 || dtype == DType::uint32 || dtype == DType::uint64;
  return !is_later || abi.struct_size > offsetof(opd_kernel, bind);
}

bool KernelEntry::ties_with(const KernelEntry& other) const {
  if (key.name != other.key.name || key.version != other.key.version || device != other.device ||
      engine != other.engine || abi.dispatch != other.abi.dispatch ||
      abi.priority != other.abi.priority) {
    return false;
  }
  for (size_t i = 0; i < std::max(dtypes.size(), other.dtypes.size()); ++i) {
    const auto shared = [&](DType dtype) { return other.accepts(i, dtype); };
    if (!dtypes_of(i).empty() && std::ranges::none_of(dtypes_of(i), shared)) return false;
  }
  return true;
}

std::string KernelEntry::signature() const {
  std::vector<std::string> lists;
  lists.reserve(dtypes.size());
  for (const std::vector<DType>& list : dtypes) {
    lists.push_back(list.empty() ? "any" : joined(list, "|"));
  }
  return "(" + joined(lists) + ")";
}

}  // namespace opdock::host
