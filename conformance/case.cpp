#include "conformance/case.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <set>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/net/net_json.hpp"

namespace opdock::conformance {
namespace {

using host::JsonPath;
using host::Value;

constexpr int64_t kLargestFile = int64_t{1} << 28;

void read_elements(const JsonPath& json, const MutableTensor& tensor) {
  const std::vector<JsonPath> items = json.items();
  if (std::ssize(items) != tensor.count()) {
    json.refuse(concat("has ", items.size(), " values, but should have ", tensor.count()));
  }
  visit(tensor.dtype(), [&]<class T>(T) {
    T* target = tensor.data<T>();
    for (const JsonPath& item : items) {
      if constexpr (std::is_same_v<T, bool>) {
        *target++ = item.boolean();
      } else if constexpr (std::is_integral_v<T>) {
        *target++ = static_cast<T>(
            item.integer(std::numeric_limits<T>::min(),
                         std::min<uint64_t>(std::numeric_limits<T>::max(), INT64_MAX)));
      } else {
        *target++ = convert<T>(item.any_real());
      }
    }
  });
}

Value read_tensor(host::Allocator& allocator, const JsonPath& json) {
  json.allow_only({"dtype", "shape", "data", "storage", "indices", "indptr"});
  const std::optional<DType> dtype = dtype_named(json["dtype"].text());
  if (!dtype) json["dtype"].refuse("is no supported dtype");
  const Storage storage = storage_named(json.text_or("storage", "dense"));
  const Shape shape = given_shape(json["shape"].integers());
  // Before memory is taken for it.
  if (storage == Storage::dense && shape.count() != std::ssize(json["data"].items())) {
    json["data"].refuse(concat("does not fill the shape ", shape));
  }
  Value value;
  value.describe(host::ValueType::tensor(*dtype, shape, storage));
  value.allocate(allocator, storage == Storage::dense ? 0 : std::ssize(json["indices"].items()));
  const MutableTensor tensor = value.tensor();
  read_elements(json["data"], storage == Storage::dense ? tensor : tensor.values());
  if (storage != Storage::dense) read_elements(json["indices"], tensor.indices());
  if (storage == Storage::csr) read_elements(json["indptr"], tensor.offsets());
  return value;
}

std::vector<NamedValue> read_tensors(host::Allocator& allocator, const JsonPath& json) {
  std::vector<NamedValue> values;
  for (const auto& member : json.members()) {
    values.push_back({member.first, read_tensor(allocator, member.second)});
  }
  return values;
}

void read_net(const JsonPath& json, Case& c) {
  for (const JsonPath& op : json["net"].items())
    c.operators.push_back(host::operator_from_json(op));
  if (c.operators.empty()) json["net"].refuse("is empty");
  c.op.type = kNet;
  for (const NamedValue& input : c.inputs) c.op.inputs.push_back(input.name);
  if (!json.has("outputs")) return void(c.op.outputs = net_of(c).default_outputs());
  for (const auto& member : json["outputs"].members()) c.op.outputs.push_back(member.first);
}

Case read_case(host::Allocator& allocator, const JsonPath& json, Completeness completeness) {
  json.allow_only({"name", "source", "op", "net", "constants", "inputs", "outputs", "gradient",
                   "rtol", "atol", "error"});
  if (json.has("op") && json.has("net")) json.refuse("has both an op and a net");
  Case c;
  c.name = json["name"].text();
  c.inputs = read_tensors(allocator, json["inputs"]);
  c.constants = json.texts_or_none("constants");
  json.has("net") ? read_net(json, c) : void(c.op = host::operator_from_json(json["op"]));
  // The want of an input would pass for the refusal that a case expects.
  std::set<std::string> written{""};
  const auto require_input = [&](const std::string& name) {
    if (!written.contains(name) && !json["inputs"].has(name))
      json["inputs"].refuse(concat("lacks '", name, "'"));
  };
  std::ranges::for_each(c.constants, require_input);
  for (const host::Operator& op : net_of(c).operators) {
    std::ranges::for_each(op.inputs, require_input);
    written.insert(op.outputs.begin(), op.outputs.end());
  }
  if (json.has("error")) {
    c.refusal = json["error"].text().empty() ? "it is invalid" : json["error"].text();
    return c;
  }
  if (completeness == Completeness::inputs_alone) {
    // No recorded result would show that one of them is misspelt.
    std::ranges::for_each(c.op.attributes, host::refuse_if_ignored);
    for (host::Operator& op : c.operators)
      std::ranges::for_each(op.attributes, host::refuse_if_ignored);
    c.tolerance = {json.real_or("rtol", 1e-4), json.real_or("atol", 1e-5)};
    return c;
  }
  c.outputs = read_tensors(allocator, json["outputs"]);
  if (c.outputs.empty()) json["outputs"].refuse("is empty, so the case would check nothing");
  c.tolerance = {json["rtol"].real(), json["atol"].real()};
  if (json.has("gradient")) {
    json["gradient"].allow_only({"seeds", "expected"});
    c.seeds = read_tensors(allocator, json["gradient"]["seeds"]);
    c.gradients = read_tensors(allocator, json["gradient"]["expected"]);
  }
  return c;
}

}  // namespace

Feeds copied(host::Allocator& memory, std::span<const NamedValue> values) {
  Feeds copies;
  copies.reserve(values.size());
  for (const auto& [name, value] : values)
    copies.emplace_back(NamedValue{name}).value.assign(memory, value);
  return copies;
}

Case inputs_alone(host::Allocator& memory, const Case& c) {
  Case copy{.name = c.name,
            .place = c.place,
            .op = c.op,
            .operators = c.operators,
            .constants = c.constants,
            .tolerance = c.tolerance};
  copy.inputs = copied(memory, c.inputs);
  return copy;
}

std::vector<std::string> find_case_files(const std::vector<std::string>& paths) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) {
      files.push_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      if (entry.path().extension() == ".jsonl") files.push_back(entry.path());
    }
    std::sort(files.begin() + first, files.end());
  }
  return files;
}

std::vector<Case> read_cases(host::Allocator& allocator, const std::string& path,
                             Completeness completeness) {
  const std::string file = host::read_file(path, kLargestFile);
  std::vector<Case> cases;
  int64_t number = 0;
  for (std::string_view rest = file; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::string place = concat(path, ":", ++number);
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    host::located(
        [&] { return std::string_view(place); },
        [&] {
          cases.push_back(read_case(allocator, JsonPath(host::parse_json(line)), completeness));
        });
    cases.back().place = place;
  }
  return cases;
}

}  // namespace opdock::conformance
