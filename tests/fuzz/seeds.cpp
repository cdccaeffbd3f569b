#include <filesystem>
#include <map>

#include "conformance/case.hpp"
#include "host/files/file.hpp"
#include "host/files/npy.hpp"
#include "host/model/exporter.hpp"
#include "host/net/net_file.hpp"
#include "tests/fuzz/training_targets.hpp"

namespace opdock::fuzz {
namespace {

using namespace host;

constexpr int64_t kLargestSeed = 4096;

// A net that rewrites take up.
constexpr std::string_view kLayers = R"({"ops": [
  {"type": "XavierFill", "outputs": ["w"], "args": {"shape": [3, 3, 3, 3]}},
  {"type": "ConstantFill", "outputs": ["s"], "args": {"shape": [3], "value": 1.0}},
  {"type": "Conv", "inputs": ["x", "w", "s"], "outputs": ["a"], "args": {"kernel": 3, "pad": 1}},
  {"type": "SpatialBN", "inputs": ["a", "s", "s", "s", "s"], "outputs": ["b"], "args": {"is_test": 1}},
  {"type": "Sum", "inputs": ["b", "x"], "outputs": ["b"]},
  {"type": "Relu", "inputs": ["b"], "outputs": ["b"]},
  {"type": "MaxPool", "inputs": ["b"], "outputs": ["y"], "args": {"kernel": 2, "stride": 2}}]})";

struct ModelSeeds {
  std::vector<std::string> nets;
  std::vector<std::string> bundles;

  void add_net(const ModelView& model) {
    try {
      Net net = init_net_of(shared_host(), model);
      net.operators.push_back(model.net.operators[0]);
      nets.push_back(serialize_net(net, static_cast<NetFormat>(nets.size() % 3)));
    } catch (const Error&) {
      return;  // an init net cannot hold every input
    }
  }

  void add_bundle(const ModelView& model) {
    write_bundle(shared_host().allocator(), model, "seed.opdock");
    bundles.push_back(read_file("seed.opdock", 1 << 20));
    std::filesystem::remove("seed.opdock");
  }
};

// The first small cases of each operator, as models whose weights are the cases' inputs.
ModelSeeds model_seeds() {
  ModelSeeds seeds{{std::string(kLayers), serialize_net(parse_net(kLayers), NetFormat::binary)}};
  std::map<std::string, int> counts;
  for (const std::string& path :
       conformance::find_case_files({installed_path("share/opdock/cases")})) {
    for (const conformance::Case& each : conformance::read_cases(shared_host().allocator(), path)) {
      ModelView model{conformance::net_of(each), {}, {}, {}, {{"case", each.name}}};
      int64_t count = 0;
      for (const auto& input : each.inputs) {
        model.weights.emplace_back(input.name, &input.value);
        count += input.value.shape().count();
      }
      for (const auto& output : each.outputs) {
        model.outputs.push_back({output.name, output.value.type()});
      }
      if (!each.refusal.empty() || count * 8 >= kLargestSeed) continue;
      const int earlier = counts[each.op.type]++;
      if (earlier < 2) seeds.add_net(model);
      if (earlier < 1) seeds.add_bundle(model);
    }
  }
  return seeds;
}

std::vector<std::string> arrays() {
  std::vector<std::string> seeds;
  for (const DTypeFacts& facts : kDTypes) {
    const std::string elements(6 * size_of(facts.dtype), '\1');
    std::string header = npy_header(npy_dtype(facts.dtype), {1, 2, 3});
    seeds.push_back(header + elements);
    std::ranges::replace(header, '<', '>');
    seeds.push_back(header.replace(header.find("False"), 5, "True ") + elements);
  }
  return seeds;
}

}  // namespace

std::vector<std::string> seeds_for(std::string_view target) {
  if (target == "net" || target == "bundle") {
    static const ModelSeeds seeds = model_seeds();
    return target == "net" ? seeds.nets : seeds.bundles;
  }
  if (target == "npy") return arrays();
  if (target == "onnx") {
    std::map<std::string, std::string> models;
    for (const auto& entry : std::filesystem::directory_iterator(OPDOCK_TEST_DATA "/onnx"))
      models[entry.path()] = read_file(entry.path(), 2 * kLargestSeed);
    std::vector<std::string> seeds;
    seeds.reserve(models.size());
    for (const auto& model : models) seeds.push_back(model.second);
    return seeds;
  }
  if (target != "minidb") return training_seeds_for(target);
  return {read_file(OPDOCK_TEST_DATA "/checkpoint.minidb", kLargestSeed),
          read_file(OPDOCK_TEST_DATA "/predictor.minidb", kLargestSeed)};
}

}  // namespace opdock::fuzz
