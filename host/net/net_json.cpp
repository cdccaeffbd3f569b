#include "host/net/net_json.hpp"

#include <algorithm>
#include <cmath>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/net/tensor_attribute.hpp"

namespace opdock::host {
namespace {

// JSON has no word for these values and no way to hold arbitrary bytes, so each gets an object.
constexpr const char* kNonFinite = "float";
constexpr const char* kBytes = "hex";

Net read_net(const JsonPath& json, int depth);

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) {
    hex += "0123456789abcdef"[static_cast<unsigned char>(byte) / 16];
    hex += "0123456789abcdef"[static_cast<unsigned char>(byte) % 16];
  }
  return hex;
}

std::string from_hex(const JsonPath& json) {
  const std::string& hex = json.text();
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    unsigned byte = 0;
    const char* end = hex.data() + std::min(i + 2, hex.size());
    if (std::from_chars(hex.data() + i, end, byte, 16).ptr != hex.data() + i + 2) {
      json.refuse("should be pairs of hexadecimal digits");
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

opd_attribute_type element_type(const JsonPath& json) {
  if (json->is_integer() || json->is_bool()) return OPD_ATTRIBUTE_INT;
  if (json->is_number() || json.has(kNonFinite)) return OPD_ATTRIBUTE_FLOAT;
  if (json->is_string() || json.has(kBytes)) return OPD_ATTRIBUTE_STRING;
  if (!json.has("ops"))
    json.refuse("should be a number, a string, a net, a list of those, or a tensor");
  return OPD_ATTRIBUTE_NET;
}

template <class T>
T read_element(const JsonPath& json) {
  if constexpr (std::is_same_v<T, bool>) {
    return json.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    constexpr uint64_t kMost = std::min<uint64_t>(std::numeric_limits<T>::max(), INT64_MAX);
    return static_cast<T>(json.integer(std::numeric_limits<T>::min(), kMost));
  } else {
    const double number = json.any_real();
    const T element = convert<T>(number);
    if (std::isfinite(number) && std::isinf(convert<double>(element))) json.refuse("is too large");
    return element;
  }
}

TensorAttribute read_tensor(const JsonPath& json) {
  json.allow_only({"dtype", "shape", "values"});
  const std::optional<DType> dtype = dtype_named(json["dtype"].text());
  if (!dtype) json["dtype"].refuse("should be a dtype, such as float32");
  TensorAttribute tensor{.dtype = *dtype, .shape = given_shape(json["shape"].integers())};
  const JsonPath list = json["values"];
  const std::vector<JsonPath> values = list.items();
  if (std::ssize(values) != tensor.shape.count()) {
    list.refuse(concat("should have ", tensor.shape.count(), " numbers"));
  }
  visit(tensor.dtype, [&]<class T>(T) {
    for (const JsonPath& value : values) {
      const T element = read_element<T>(value);
      tensor.elements.append(reinterpret_cast<const char*>(&element), sizeof element);
    }
  });
  return tensor;
}

Attribute read_attribute(const std::string& name, const JsonPath& json, int depth) {
  if (json.has("dtype")) return read_tensor(json).named(name);
  Attribute attribute{.name = name};
  const bool is_list = json->is_array();
  const std::vector<JsonPath> elements = is_list ? json.items() : std::vector{json};
  if (elements.empty()) return attribute;
  opd_attribute_type type = element_type(elements.front());
  for (const JsonPath& element : elements) {
    if (type == OPD_ATTRIBUTE_INT && element_type(element) == OPD_ATTRIBUTE_FLOAT) {
      type = OPD_ATTRIBUTE_FLOAT;
    }
  }
  for (const JsonPath& element : elements) {
    if (type == OPD_ATTRIBUTE_INT) {
      attribute.ints.push_back(element->is_bool() ? (element.boolean() ? 1 : 0)
                                                  : element.integer());
    } else if (type == OPD_ATTRIBUTE_FLOAT) {
      const double number =
          element.has(kNonFinite) ? element[kNonFinite].any_real() : element.real();
      attribute.floats.push_back(static_cast<float>(number));
      if (std::isfinite(number) && std::isinf(attribute.floats.back())) {
        element.refuse("is too large for a float");
      }
    } else if (type == OPD_ATTRIBUTE_STRING) {
      attribute.strings.push_back(element.has(kBytes) ? from_hex(element[kBytes]) : element.text());
    } else {
      attribute.nets.push_back(read_net(element, depth + 1));
    }
  }
  attribute.type = is_list ? type + (OPD_ATTRIBUTE_INTS - OPD_ATTRIBUTE_INT) : type;
  return attribute;
}

std::vector<Attribute> read_attributes(const JsonPath& owner, int depth) {
  std::vector<Attribute> attributes;
  if (!owner.has("args")) return attributes;
  for (const auto& [name, value] : owner["args"].members()) {
    attributes.push_back(read_attribute(name, value, depth));
  }
  return attributes;
}

std::optional<DeviceOption> read_device(const JsonPath& owner) {
  if (!owner.has("device")) return std::nullopt;
  const JsonPath json = owner["device"];
  if (json->is_string()) return DeviceOption::named(json.text());
  json.allow_only({"type", "kind", "index", "random_seed"});
  DeviceOption device{static_cast<int32_t>(json.integer_or("type", 0, 0, INT32_MAX)),
                      static_cast<int32_t>(json.integer_or("index", 0, 0, INT32_MAX))};
  device.kind = json.text_or("kind", "");
  if (json.has("random_seed")) {
    device.random_seed = static_cast<uint32_t>(json["random_seed"].integer(0, UINT32_MAX));
  }
  return device;
}

std::vector<Attribute> read_operator_attributes(const JsonPath& json, int depth) {
  std::vector<Attribute> attributes = read_attributes(json, depth);
  for (const std::string& name : json.texts_or_none("ignored_args")) {
    const auto found = std::ranges::find(attributes, name, &Attribute::name);
    if (found != attributes.end()) found->if_ignored = Attribute::IfIgnored::expected;
  }
  return attributes;
}

Operator read_operator(const JsonPath& json, int depth) {
  json.allow_only({"type", "inputs", "outputs", "args", "ignored_args", "name", "engine", "device",
                   "control_inputs", "domain", "version", "is_gradient", "debug_info"});
  return {.type = json["type"].text(),
          .inputs = json.texts_or_none("inputs"),
          .outputs = json.texts_or_none("outputs"),
          .attributes = read_operator_attributes(json, depth),
          .name = json.text_or("name", ""),
          .engine = json.text_or("engine", ""),
          .device = read_device(json),
          .control_inputs = json.texts_or_none("control_inputs"),
          .domain = json.text_or("domain", ""),
          .version = json.integer_or("version", 0),
          .is_gradient = json.boolean_or("is_gradient", false),
          .debug_info = json.text_or("debug_info", "")};
}

Net read_net(const JsonPath& json, int depth) {
  require(depth <= kMaxNetNesting, "nets are nested deeper than the limit of ", kMaxNetNesting);
  json.allow_only({"name", "ops", "inputs", "outputs", "type", "device", "args"});
  Net net{.name = json.text_or("name", ""),
          .inputs = json.texts_or_none("inputs"),
          .outputs = json.texts_or_none("outputs"),
          .type = json.text_or("type", ""),
          .device = read_device(json),
          .attributes = read_attributes(json, depth)};
  const JsonPath list = json["ops"];
  const std::vector<JsonPath> operators = list.items();
  require(std::ssize(operators) <= kMaxOperatorsPerNet, "the net has ", operators.size(),
          " operators, and the limit is ", kMaxOperatorsPerNet);
  for (const JsonPath& op : operators) net.operators.push_back(read_operator(op, depth));
  return net;
}

void require_expressible(const std::string& other_fields, std::string_view what) {
  require(other_fields.empty(), "JSON cannot hold ", what, ": use binary or text NetDef");
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 128; });
}

const char* non_finite_name(double value) {
  return std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf");
}

Json write_float(float value) {
  if (std::isfinite(value)) return Json::from_float(value);
  return Json::object({{kNonFinite, non_finite_name(value)}});
}

template <class T>
Json write_element(T element) {
  if constexpr (std::is_integral_v<T>) {
    if constexpr (std::is_same_v<T, uint64_t>) {
      require(element <= INT64_MAX, "JSON cannot hold ", element, ": use binary or text NetDef");
    }
    return element;
  } else {
    const auto number = convert<double>(element);
    if (!std::isfinite(number)) return non_finite_name(number);
    return sizeof element < sizeof number ? Json::from_float(convert<float>(element))
                                          : Json(number);
  }
}

Json write_tensor(const TensorAttribute& tensor) {
  Json::Array values;
  visit(tensor.dtype, [&]<class T>(T element) {
    for (size_t at = 0; at < tensor.elements.size(); at += sizeof element) {
      tensor.elements.copy(reinterpret_cast<char*>(&element), sizeof element, at);
      values.push_back(write_element(element));
    }
  });
  return Json::object({{"dtype", name_of(tensor.dtype)},
                       {"shape", Json::Array(tensor.shape.begin(), tensor.shape.end())},
                       {"values", std::move(values)}});
}

Json write_attribute(const Attribute& attribute) {
  if (!attribute.other_fields.empty()) {
    return located([] { return "JSON cannot hold this net"; },
                   [&] { return write_tensor(TensorAttribute::of(attribute)); });
  }
  Json::Array list;
  for (const int64_t value : attribute.ints) list.emplace_back(value);
  for (const float value : attribute.floats) list.push_back(write_float(value));
  for (const std::string& text : attribute.strings) {
    list.push_back(is_ascii(text) ? Json(text) : Json::object({{kBytes, to_hex(text)}}));
  }
  for (const Net& net : attribute.nets) list.push_back(net_to_json(net));
  const bool is_single = attribute.type != OPD_ATTRIBUTE_ANY && attribute.type <= OPD_ATTRIBUTE_NET;
  return is_single ? list.at(0) : Json(std::move(list));
}

// Printing replaces bytes that are not UTF-8, which could make two names one.
std::string checked(std::string text) {
  require(is_ascii(text) || JsonPath(parse_json(json_text(text))).text() == text,
          "JSON cannot hold the name '", text, "', which is not UTF-8");
  return text;
}

void write_text(Json& json, const char* key, const std::string& text) {
  if (!text.empty()) json.set(key, checked(text));
}

void write_names(Json& json, const char* key, const std::vector<std::string>& names) {
  Json::Array list;
  list.reserve(names.size());
  for (const std::string& name : names) list.emplace_back(checked(name));
  if (!names.empty()) json.set(key, std::move(list));
}

// What nets and operators have in common.
template <class Owner>
Json write_common(const Owner& owner) {
  Json json = Json::object();
  write_text(json, "type", owner.type);
  write_text(json, "name", owner.name);
  write_names(json, "inputs", owner.inputs);
  write_names(json, "outputs", owner.outputs);
  Json attributes = Json::object();
  for (const Attribute& attribute : owner.attributes) {
    attributes.set(checked(attribute.name), write_attribute(attribute));
  }
  if (!owner.attributes.empty()) json.set("args", std::move(attributes));
  if (owner.device) {
    require_expressible(owner.device->other_fields, "a device's node name or extra information");
    Json device = Json::object({{"type", owner.device->type}, {"index", owner.device->index}});
    if (!owner.device->kind.empty()) device.set("kind", checked(owner.device->kind));
    if (owner.device->random_seed) device.set("random_seed", *owner.device->random_seed);
    json.set("device", std::move(device));
  }
  return json;
}

Json write_operator(const Operator& op) {
  Json json = write_common(op);
  std::vector<std::string> ignored;
  for (const Attribute& attribute : op.attributes) {
    if (attribute.if_ignored == Attribute::IfIgnored::expected) ignored.push_back(attribute.name);
  }
  write_names(json, "ignored_args", ignored);
  write_text(json, "engine", op.engine);
  write_names(json, "control_inputs", op.control_inputs);
  write_text(json, "domain", op.domain);
  write_text(json, "debug_info", op.debug_info);
  if (op.version != 0) json.set("version", op.version);
  if (op.is_gradient) json.set("is_gradient", true);
  return json;
}

}  // namespace

Net net_from_json(const Json& json) {
  Net net = read_net(JsonPath(json), 0);
  for (Operator& op : net.operators) std::ranges::for_each(op.attributes, refuse_if_ignored);
  return net;
}

Operator operator_from_json(const JsonPath& json) { return read_operator(json, 0); }

Attribute attribute_from_json(const std::string& name, const JsonPath& json) {
  return read_attribute(name, json, 0);
}

Json net_to_json(const Net& net) {
  require_expressible(net.other_fields, "a net's worker count or partitions");
  Json json = write_common(net);
  Json::Array operators;
  for (const Operator& op : net.operators) operators.push_back(write_operator(op));
  json.set("ops", std::move(operators));
  return json;
}

}  // namespace opdock::host
