#include "train/pretrained/model_file.hpp"

#include <xxhash.h>

#include "host/core/text.hpp"
#include "host/model/model_files.hpp"

namespace opdock::train {
namespace {

// "/encoder/layer.0/query/MatMul" is in the module "encoder.layer.0.query".
std::string module_of(std::string node) {
  if (!node.starts_with('/') || node.rfind('/') == 0) return "";
  node = node.substr(1, node.rfind('/') - 1);
  std::ranges::replace(node, '/', '.');
  return node;
}

}  // namespace

// Such as "onnx::MatMul_798" and "val_49", which exporters give what they have folded.
bool is_made_up(std::string_view name) {
  return name.starts_with("onnx::") || name.starts_with("val_") ||
         name.substr(0, name.find('#')) == "constant" ||
         name.find_first_not_of("0123456789_") == std::string_view::npos;
}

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
  const auto input = std::ranges::find(op.inputs, blob) - op.inputs.begin();
  if (op.type == "LSTM@2" || op.type == "GRU@2" || op.type == "RNN@2") {
    constexpr const char* kParts[] = {".weight_ih", ".weight_hh", ".bias"};
    return input >= 1 && input <= 3 ? module + kParts[input - 1] : blob;
  }
  return module + ((input == 2 && op.inputs.size() > 2) || op.type == "Add" ? ".bias" : ".weight");
}

ModelFile::ModelFile(host::Host& host, const std::string& path)
    : path_(path),
      model_(host, host::read_model(host, path, ""), {.device = "cpu"}),
      net_(std::make_shared<host::Net>(*model_.net())) {
  model_.share_with(blobs_);
  for (const std::string& name : blobs_.names()) {
    require(blobs_.at(name).is_frozen(), path, " cannot be trained, as its net changes '", name,
            "'; it should be a model that predicts");
  }
  separate_equal_weights();
  weights_ = find_weights(*this, host.registry());
  products_ = find_products(*this);
}

// PyTorch stores weights of equal values once, and gives each its name through a copy.
void ModelFile::separate_equal_weights() {
  std::erase_if(net_->operators, [&](const host::Operator& op) {
    host::Blob* stored = op.type == "Copy" ? constant(op.inputs[0]) : nullptr;
    if (stored == nullptr || !is_floating(stored->value().type().dtype) ||
        std::ranges::count(model_.outputs(), op.outputs[0], &host::Port::name) > 0)
      return false;
    blobs_.link(op.outputs[0], *stored);
    return true;
  });
}

void ModelFile::share_with(host::Workspace& workspace) const {
  for (const std::string& name : blobs_.names()) workspace.link(name, blobs_.at(name));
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
