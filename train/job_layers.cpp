#include "train/job_layers.hpp"

#include <cctype>
#include <cmath>

#include "host/core/text.hpp"
#include "host/net/net_json.hpp"
#include "train/job.hpp"
#include "train/model/layers.hpp"
#include "train/pretrained/model_layer.hpp"

namespace opdock::train {
namespace {

using host::JsonPath;
using KeyList = std::vector<std::string>;

constexpr size_t kMostLayers = 10'000;

ParameterSettings read_settings(const JsonPath& json, const host::Registry& registry) {
  ParameterSettings settings{.share = json.text_or("share", "")};
  if (json.has("init")) settings.fill = read_operator(json["init"], registry);
  if (json.has("train") && json.text_or("type", "") != "Model")
    settings.is_trained = json["train"].boolean();
  if (json.has("dtype")) {
    settings.dtype =
        json["dtype"].choice({"float32", "float16"}) == 0 ? DType::float32 : DType::float16;
  }
  if (json.has("rate_multiplier")) settings.rate_multiplier = read_amount(json["rate_multiplier"]);
  if (json.has("decay_multiplier"))
    settings.decay_multiplier = read_amount(json["decay_multiplier"]);
  if (json.has("optimizer")) {
    settings.optimizer =
        std::make_shared<const OptimizerSpec>(read_optimizer(json["optimizer"], registry, true));
  }
  return settings;
}

KeyList with_setting_keys(KeyList keys) {
  keys.insert(keys.end(), {"init", "train", "dtype", "rate_multiplier", "decay_multiplier", "share",
                           "optimizer"});
  return keys;
}

ListedParameter read_parameter(const JsonPath& json, const host::Registry& registry) {
  json.allow_only(with_setting_keys({"name", "shape"}));
  ListedParameter parameter{json["name"].text(), read_settings(json, registry)};
  if (!json.has("shape")) return parameter;
  auto& shape = parameter.shape.emplace();
  for (const JsonPath& dim : json["shape"].items()) {
    if (dim->is_string()) {
      shape.emplace_back(static_cast<InferredDim>(dim.choice({"channels", "features", "classes"})));
    } else {
      shape.emplace_back(dim.integer(0));
    }
  }
  return parameter;
}

Tags read_tags(const JsonPath& json) {
  Tags tags;
  std::set<Phase> phases;
  for (const JsonPath& tag : json.items()) {
    tag.choice({"training", "evaluation", "prediction", "output", "loss"});
    if (tag.text() == "output") {
      tags.is_output = true;
    } else if (tag.text() == "loss") {
      tags.is_loss = true;
    } else {
      phases.insert(static_cast<Phase>(tag.choice({"training", "evaluation", "prediction"})));
    }
  }
  if (!phases.empty()) tags.phases = phases;
  return tags;
}

// Told here, before any data is read.
void require_whole_groups(const JsonPath& json) {
  const std::vector<std::string> groups[] = {{"kernel_h", "kernel_w"},
                                             {"stride_h", "stride_w"},
                                             {"dilation_h", "dilation_w"},
                                             {"pad_t", "pad_l", "pad_b", "pad_r"}};
  for (const std::vector<std::string>& group : groups) {
    const auto given =
        std::ranges::count_if(group, [&](const std::string& key) { return json.has(key); });
    if (given > 0 && given < std::ssize(group)) {
      json.refuse("must have all or none of " + host::joined(group));
    }
  }
}

Size read_size(const JsonPath& json) {
  return json.has("size") ? Size(json["size"].integer(1, INT32_MAX)) : std::nullopt;
}

Storage read_storage(const JsonPath& json) {
  return json.has("storage") && json["storage"].choice({"dense", "row_sparse"}) == 1
             ? Storage::row_sparse
             : Storage::dense;
}

Layer read_embedding_bag(const JsonPath& json) {
  const bool is_sum = json.has("mode") && json["mode"].choice({"mean", "sum"}) == 1;
  return embedding_bag_layer(read_size(json), is_sum, read_storage(json));
}

Layer read_embedding(const JsonPath& json) {
  return embedding_layer(read_size(json), read_storage(json));
}

Layer read_densify(const JsonPath& json) {
  return densify_layer(json.has("ids") ? json["ids"].integers() : std::vector<int64_t>());
}

Layer read_cosine_score(const JsonPath& json) {
  return cosine_score_layer(json.has("scale") ? read_amount(json["scale"]) : 1);
}

Layer read_recurrent(const JsonPath& json) {
  const int64_t size = json["size"].integer(1, 1 << 20);
  SharedCell cell =
      json["type"].text() == "GRU"
          ? gru_cell(size)
          : lstm_cell(size, json.has("forget_bias") ? read_amount(json["forget_bias"]) : 0);
  if (json.has("dropout")) {
    const float ratio = read_amount(json["dropout"]);
    if (ratio >= 1) json["dropout"].refuse("should be below 1");
    cell = dropout_cell(cell, ratio);
  }
  if (const int64_t depth = json.integer_or("layers", 1, 1, 100); depth > 1) {
    cell = stacked_cell(std::vector(depth, cell));
  }
  if (!json.has("steps")) return recurrent_layer(cell);
  return recurrent_layer(cell, static_cast<Steps>(json["steps"].choice({"all", "last"})));
}

Layer read_residual(const JsonPath& json) {
  ResidualNet net;
  if (json.has("blocks")) net.blocks = json["blocks"].integers();
  net.width = read_size(json).value_or(net.width);
  net.has_bottlenecks = json.boolean_or("bottleneck", net.has_bottlenecks);
  net.is_for_small_images = json.has("stem") && json["stem"].choice({"large", "small"}) == 1;
  return host::located([&] { return json.place(); }, [&] { return residual_layer(net); });
}

Layer read_pairwise_products(const JsonPath& /*json*/) { return pairwise_products_layer(); }

Layer read_factorization_machine(const JsonPath& /*json*/) { return factorization_machine_layer(); }

Layer read_cross(const JsonPath& json) {
  return cross_layer(json.integer_or("layers", 1, 1, 100),
                     json.has("rank") ? Size(json["rank"].integer(1, INT32_MAX)) : std::nullopt);
}

struct LayerKind {
  std::string type;
  std::string stem;  // of its default name
  KeyList keys;
  Layer (*read)(const JsonPath&);
};

const std::vector<LayerKind>& layer_kinds() {
  static const std::vector<LayerKind> kinds{
      {"EmbeddingBag", "embedding", {"size", "mode", "storage"}, read_embedding_bag},
      {"Embedding", "embedding", {"size", "storage"}, read_embedding},
      {"Densify", "densify", {"ids"}, read_densify},
      {"CosineScore", "score", {"scale"}, read_cosine_score},
      {"PairwiseProducts", "pairs", {}, read_pairwise_products},
      {"FactorizationMachine", "fm", {}, read_factorization_machine},
      {"CrossNetwork", "cross", {"layers", "rank"}, read_cross},
      {"LSTM", "lstm", {"size", "layers", "dropout", "steps", "forget_bias"}, read_recurrent},
      {"GRU", "gru", {"size", "layers", "dropout", "steps"}, read_recurrent},
      {"ResNet", "resnet", {"size", "blocks", "bottleneck", "stem"}, read_residual}};
  return kinds;
}

// "fc"
std::string stem_of(const std::string& type) {
  std::string stem;
  for (const unsigned char letter : type) {
    stem += std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '_';
  }
  return stem;
}

void read_model_file(const JsonPath& json, const std::filesystem::path& folder, KeyList keys,
                     LayerSpec& layer) {
  const bool is_shared = json.has("share");
  keys.insert(keys.end(), {"type", "share", "output", "pool"});
  if (!is_shared) {
    keys.insert(keys.end(), {"file", "rate_multiplier", "decay_multiplier", "optimizer"});
    keys.insert(keys.end(), kModelLayerKeys.begin(), kModelLayerKeys.end());
  }
  json.allow_only(keys);
  ModelLayerSettings settings = read_model_layer(json);
  if (!is_shared) settings.file = folder / json["file"].text();
  if (json.has("inputs") && json["inputs"]->is_object()) {
    for (const auto& [port, input] : json["inputs"].members()) {
      settings.ports.push_back(port);
      layer.inputs.push_back(input.text());
    }
  }
  layer.name = "model";
  layer.build = model_layer(std::move(settings));
}

// Its name is the stem of a default one.
LayerSpec read_layer_type(const JsonPath& json, const host::Registry& registry,
                          const std::filesystem::path& folder) {
  const std::string& type = json["type"].text();
  KeyList keys{"name", "inputs", "tags", "device", "parameters"};
  LayerSpec layer;  // filled in steps: see "Aggregates" in docs/testing.md
  if (type == "Model") {
    read_model_file(json, folder, keys, layer);
    layer.settings = read_settings(json, registry);
    return layer;
  }
  const auto kind = std::ranges::find(layer_kinds(), type, &LayerKind::type);
  if (kind != layer_kinds().end()) {
    keys.emplace_back("type");
    keys.insert(keys.end(), kind->keys.begin(), kind->keys.end());
    json.allow_only(with_setting_keys(keys));
    layer.name = kind->stem;
    layer.build = kind->read(json);
    layer.settings = read_settings(json, registry);
    return layer;
  }
  for (const LayerKind& other : layer_kinds()) {
    if (stem_of(other.type) == stem_of(type)) json["type"].refuse("should be '" + other.type + "'");
  }
  require_whole_groups(json);
  const host::OperatorEntry* definition = registry.find(host::OperatorKey::parse(type));
  const bool declares = definition != nullptr && definition->abi.declare_parameters != nullptr;
  const bool is_sized = type == "FC" || type == "Conv" || declares;
  // Without parameters, these keys are left to the operator's attributes.
  const bool has_parameters =
      is_sized || type == "SpatialBN" || type == "PRelu" || json.has("parameters");
  // An operator's own attribute of that name is the layer's size too.
  if (is_sized && definition != nullptr && definition->find_attribute("size") == nullptr)
    keys.emplace_back("size");
  if (type == "Conv") keys.emplace_back("bias");
  if (has_parameters) keys = with_setting_keys(keys);
  if (has_parameters && !is_sized) std::erase(keys, "init");
  const host::Operator op = read_operator(json, registry, keys);
  layer.name = stem_of(type);
  layer.build = operator_layer(op, is_sized ? read_size(json) : Size(),
                               type != "Conv" || json.boolean_or("bias", true));
  if (has_parameters) layer.settings = read_settings(json, registry);
  return layer;
}

}  // namespace

std::vector<host::Attribute> read_attributes(const JsonPath& json,
                                             const host::OperatorEntry& definition,
                                             std::vector<std::string> keys) {
  std::vector<host::Attribute> attributes;
  for (const host::AttributeSpec& spec : definition.attributes) {
    if (std::ranges::find(keys, spec.name) != keys.end()) continue;
    keys.push_back(spec.name);
    if (!json.has(spec.name)) continue;
    host::Attribute given = host::attribute_from_json(spec.name, json[spec.name]);
    // Stored as the declared type, since Caffe2 does not read 2 as 2.0.
    host::located(
        [&] { return json.place(); },
        [&] {
          const bool is_empty = given.type == OPD_ATTRIBUTE_ANY && spec.type == OPD_ATTRIBUTE_ANY;
          attributes.push_back(is_empty ? given
                                        : host::Attribute::from_abi(
                                              host::AttributeView(given, spec.type, false).abi()));
        });
    host::refuse_if_ignored(attributes.back());
  }
  json.allow_only(keys);
  return attributes;
}

host::Operator read_operator(const JsonPath& json, const host::Registry& registry, KeyList keys) {
  keys.insert(keys.begin(), {"type", "engine"});
  const std::string& type = json["type"].text();
  const host::OperatorEntry* definition =
      host::located([&] { return json.place(); }, [&] { return &registry.at(type); });
  return {.type = type,
          .attributes = read_attributes(json, *definition, keys),
          .engine = json.text_or("engine", "")};
}

float read_amount(const JsonPath& json) {
  const auto amount = static_cast<float>(json.real());
  if (amount < 0 || !std::isfinite(amount)) {
    json.refuse("should be a finite number that is not negative");
  }
  return amount;
}

std::vector<ListedParameter> read_parameters(const JsonPath& json, const host::Registry& registry) {
  std::vector<ListedParameter> parameters;
  if (!json.has("parameters")) return parameters;
  for (const JsonPath& parameter : json["parameters"].items()) {
    if (std::ranges::count(parameters, parameter["name"].text(), &ListedParameter::name) > 0)
      parameter.refuse("has the name of an earlier parameter");
    parameters.push_back(read_parameter(parameter, registry));
  }
  return parameters;
}

std::vector<LayerSpec> read_layers(const JsonPath& json, const host::Registry& registry,
                                   const std::filesystem::path& folder) {
  const std::vector<JsonPath> items = json.items();
  if (items.empty() || items.size() > kMostLayers) {
    json.refuse(concat("should hold from 1 to ", kMostLayers, " layers"));
  }
  std::vector<LayerSpec> layers;
  std::map<std::string, int> counts;
  for (const JsonPath& item : items) {
    LayerSpec& layer = layers.emplace_back(read_layer_type(item, registry, folder));
    layer.name = item.has("name") ? item["name"].text() : concat(layer.name, ++counts[layer.name]);
    layer.place = item.place();
    if (layer.inputs.empty()) layer.inputs = item.texts_or_none("inputs");
    if (item.has("tags")) layer.tags = read_tags(item["tags"]);
    if (item.has("device")) {
      const std::string& device = item["device"].text();
      layer.device = host::located([&] { return item["device"].place(); },
                                   [&] { return host::DeviceOption::named(device); });
    }
    layer.parameters = read_parameters(item, registry);
  }
  note_read_blobs(layers);
  return layers;
}

}  // namespace opdock::train
