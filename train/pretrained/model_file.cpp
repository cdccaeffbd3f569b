#include "train/pretrained/model_file.hpp"

#include <xxhash.h>

#include "host/core/text.hpp"
#include "host/model/model_files.hpp"

namespace opdock::train {
namespace {

// Such as "onnx::MatMul_798" and "val_49", which exporters give what they have folded.
bool is_made_up(std::string_view name) {
  return name.starts_with("onnx::") || name.starts_with("val_") ||
         name.find_first_not_of("0123456789_") == std::string_view::npos;
}

// "/encoder/layer.0/query/MatMul" is in the module "encoder.layer.0.query".
std::string module_of(std::string node) {
  if (!node.starts_with('/') || node.rfind('/') == 0) return "";
  node = node.substr(1, node.rfind('/') - 1);
  std::ranges::replace(node, '/', '.');
  return node;
}

}  // namespace

bool only_converts(const host::Operator& op) {
  constexpr std::string_view kTypes[] = {"Copy",   "Alias",      "Cast",
                                         "Cast@2", "CastLike@2", "WidenFloats@2"};
  return std::ranges::count(kTypes, op.type) > 0;
}

std::string readable_name(const ModelFile& source, const std::string& blob, size_t reader) {
  if (!is_made_up(blob)) return blob;
  const std::vector<host::Operator>& operators = source.net().operators;
  const host::Operator& op = operators[reader];
  // The bias after a product has kept its name.
  if (reader + 1 < operators.size() && operators[reader + 1].type == "Add" &&
      std::ranges::count(operators[reader + 1].inputs, op.outputs.at(0)) > 0) {
    for (const std::string& bias : operators[reader + 1].inputs) {
      if (bias.ends_with(".bias") && source.constant(bias) != nullptr)
        return bias.substr(0, bias.rfind('.')) + ".weight";
    }
  }
  const std::string module = module_of(op.name);
  if (module.empty()) return blob;
  return module + (op.inputs.size() > 2 && op.inputs[2] == blob ? ".bias" : ".weight");
}

ModelFile::ModelFile(host::Host& host, const std::string& path)
    : path_(path), model_(host, host::read_model(host, path, ""), {.device = "cpu"}) {
  model_.share_with(blobs_);
  for (const std::string& name : blobs_.names()) {
    require(blobs_.at(name).is_frozen(), path, " cannot be trained, as its net changes '", name,
            "'; it should be a model that predicts");
  }
  weights_ = find_weights(*this, host.registry());
  products_ = find_products(*this);
}

uint64_t ModelFile::checksum() const {
  uint64_t sum = 0;
  for (const std::string& name : blobs_.names()) {
    const host::Value& value = blobs_.get(name);
    if (value.type().is_dense())
      sum = XXH3_64bits_withSeed(value.tensor().bytes(), value.tensor().byte_size(), sum);
  }
  return sum;
}

}  // namespace opdock::train
