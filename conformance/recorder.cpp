#include "conformance/recorder.hpp"

#include <cmath>

#include "conformance/compare.hpp"
#include "conformance/rig.hpp"
#include "conformance/trial.hpp"
#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "host/net/net_json.hpp"

namespace opdock::conformance {
namespace {

using host::Json;

Json::Array elements_of(const Tensor& tensor) {
  Json::Array list;
  list.reserve(tensor.count());
  visit(tensor.dtype(), [&]<class T>(T) {
    for (const T element : tensor.elements<T>()) {
      if constexpr (std::is_integral_v<T>) {
        list.emplace_back(element);
      } else if (const auto number = convert<double>(element); !std::isfinite(number)) {
        list.emplace_back(std::isnan(number) ? "nan" : (number > 0 ? "inf" : "-inf"));
      } else {
        list.push_back(std::is_same_v<T, double> ? Json(number)
                                                 : Json::from_float(static_cast<float>(number)));
      }
    }
  });
  return list;
}

Json to_json(const host::Value& value) {
  require(value.type().kind == OPD_TENSOR, "a case holds only tensors");
  const Tensor tensor = value.tensor();
  Json json = Json::object({{"dtype", name_of(tensor.dtype())},
                            {"shape", Json::Array(value.shape().begin(), value.shape().end())}});
  const bool is_dense = value.type().is_dense();
  if (!is_dense) json.set("storage", name_of(tensor.storage()));
  if (tensor.storage() == Storage::csr) json.set("indptr", elements_of(tensor.offsets()));
  if (!is_dense) json.set("indices", elements_of(tensor.indices()));
  json.set("data", elements_of(is_dense ? tensor : tensor.values()));
  return json;
}

Json record(const Lab& lab, const Case& c) {
  const Json net = host::net_to_json(net_of(c));
  Json inputs = Json::object();
  for (const auto& [name, value] : c.inputs) inputs.set(name, to_json(value));
  const host::JsonPath operators = host::JsonPath(net)["ops"];
  Json json = Json::object({{"name", c.name}, {"source", "recorded"}});
  c.operators.empty() ? json.set("op", *operators.items().at(0)) : json.set("net", *operators);
  if (!c.constants.empty())
    json.set("constants", Json::Array(c.constants.begin(), c.constants.end()));
  json.set("inputs", inputs);
  if (!c.refusal.empty()) return json.set("error", c.refusal), json;

  for (const host::Operator& op : net_of(c).operators) lab.host.registry().at(op.type);
  std::optional<Subject> backward = backward_subject(lab, c, c);
  const Subject subject = backward ? std::move(*backward) : forward_subject(lab, c);
  const Results results = run_once(lab, subject);
  Json outputs = Json::object();
  Json seeds = Json::object();
  Json gradients = Json::object();
  auto result = results.begin();
  for (const std::string& name : c.op.outputs) outputs.set(name, to_json(*result++));
  for (size_t s = 0; s < subject.seeded.size(); ++s)
    seeds.set(c.op.outputs[subject.seeded[s]],
              to_json(subject.feeds[subject.input_count() + s].value));
  for (const size_t input : subject.differentiated)
    gradients.set(c.inputs[input].name, to_json(densified(lab.memory, *result++)));
  json.set("outputs", std::move(outputs));
  if (backward) json.set("gradient", Json::object({{"seeds", seeds}, {"expected", gradients}}));
  json.set("rtol", c.tolerance.relative);
  json.set("atol", c.tolerance.absolute);
  return json;
}

}  // namespace

int64_t record_cases(const SuiteOptions& options, const std::string& path) {
  require(!options.cases.empty(), "name the files with the cases to be recorded");
  host::Allocator memory(INT64_MAX);
  Rig rig(options);
  Lab lab{rig.host(), options.plan, memory, rig.guards()};
  lab.options.rewrite = false;  // a net's results are what its rewrites will be held to
  if (lab.options.device.empty()) lab.options.device = "cpu";
  std::string text;
  int64_t count = 0;
  for (const std::string& file : find_case_files(options.cases)) {
    for (const Case& c : read_cases(memory, file, Completeness::inputs_alone)) {
      text += host::json_text(
                  host::located([&] { return c.place; }, [&] { return record(lab, c); }), -1) +
              "\n";
      ++count;
    }
  }
  require(count > 0, "there is no case to be recorded");
  host::write_file(path, {text});
  return count;
}

}  // namespace opdock::conformance
