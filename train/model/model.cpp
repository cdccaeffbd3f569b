#include "train/model/model.hpp"

#include "host/core/text.hpp"
#include "train/model/head.hpp"
#include "train/pretrained/tuning.hpp"

namespace opdock::train {
namespace {

constexpr const char* kPhaseNames[] = {"training", "evaluation", "prediction"};

// The layers of one phase, from the features to the outputs.
class Stack {
 public:
  Stack(host::Host& host, const Schema& schema, host::Workspace& batch, ParameterSet& parameters,
        Phase phase)
      : b_(host, schema, batch, parameters, phase) {
    for (const Feature& feature : schema.features) {
      Flow flow{feature.name, feature.layout, feature.has_lengths() ? feature.lengths_blob() : "",
                feature.ids};
      // Raw pixels are converted inside the net, so that the exported model takes them as they are.
      if (feature.layout == Layout::dense && feature.dtype != DType::float32) {
        flow.blob = b_.add(cast_to(DType::float32, feature.name, feature.name + "/float32"));
        flow.integers = feature.name;
      }
      flows_[feature.name] = flow;
    }
    flows_[kLabelBlob] =
        phase == Phase::prediction ? std::nullopt : std::optional(Flow{kLabelBlob});
    if (schema.features.size() == 1) last_ = schema.features.front().name;
  }

  void add(const LayerSpec& layer) {
    require(!layer.inputs.empty() || !last_.empty(),
            "the data has several features, so the first layer needs 'inputs'");
    std::vector<Flow> inputs;
    bool needs_label = false;
    for (const std::string& name : layer.inputs.empty() ? std::vector{last_} : layer.inputs) {
      const std::optional<Flow>& input = flow_of(name);
      needs_label = needs_label || !input;
      if (input) inputs.push_back(*input);
    }
    std::optional<Flow> output;
    if (!layer.tags.phases.contains(b_.phase())) {
      output = flow_of(layer.inputs.empty() ? last_ : layer.inputs.front());
    } else if (!needs_label) {
      output = b_.build(layer, std::move(inputs));
      if (layer.tags.is_loss) extra_losses_.push_back(output->blob);
      if (layer.tags.is_output && b_.phase() == Phase::prediction) {
        extra_outputs_.push_back(output->blob == layer.name
                                     ? layer.name
                                     : b_.add({"Alias", {output->blob}, {layer.name}}));
      }
    }
    flows_[layer.name] = output;
    for (const std::string& blob : layer.read_blobs) {
      const std::string name = concat(layer.name, "/", blob);
      if (b_.has_type(name)) flows_[name] = Flow{name};
    }
    if (!layer.tags.is_loss) last_ = layer.name;
  }

  host::Net finish(const host::Operator& loss) {
    require(!last_.empty(), "there is no layer");
    const std::optional<Flow>& last = flow_of(last_);
    if (!last) fail("the last layer depends on the label, which is not there");
    std::vector<std::string> outputs = add_head(b_, *last, loss, extra_losses_);
    outputs.insert(outputs.end(), extra_outputs_.begin(), extra_outputs_.end());
    host::Net net = b_.take();
    if (b_.phase() == Phase::training) refuse_squashed_logits(net, last->blob, loss);
    net.outputs = std::move(outputs);
    return net;
  }

 private:
  const std::optional<Flow>& flow_of(const std::string& name) const {
    const auto found = flows_.find(name);
    if (found != flows_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(flows_.size());
    for (const auto& entry : flows_) names.push_back(entry.first);
    fail("no feature or earlier layer is named '", name, "'", host::suggestion(name, names));
  }

  NetBuilder b_;
  std::map<std::string, std::optional<Flow>> flows_;  // empty where it needs a label that is absent
  std::string last_;
  std::vector<std::string> extra_losses_;
  std::vector<std::string> extra_outputs_;
};

std::string place_of(const LayerSpec& layer) {
  return layer.place.empty() ? concat("the layer '", layer.name, "'") : layer.place;
}

std::set<std::string> checked_names(const ModelSpec& spec, const Schema& schema) {
  const std::vector<std::string> inputs = schema.input_blobs();
  std::set<std::string> names(inputs.begin(), inputs.end());
  names.insert({kLabelBlob, kLabelWeightsBlob, "optimizer"});
  for (const LayerSpec& layer : spec.layers) {
    const std::string& name = layer.name;
    require(!name.empty() && name.find('/') == std::string::npos, place_of(layer),
            ": a layer's name is not empty, and has no slash");
    const bool is_reserved = name == kScoresBlob || name == kClassBlob || name == kLossBlob;
    require(names.insert(name).second && !(is_reserved && layer.tags.is_output), place_of(layer),
            ": the name '", name, "' is taken");
  }
  return names;
}

void refuse_unread_layers(const ModelSpec& spec) {
  std::set<std::string> read;
  std::string last;
  for (const LayerSpec& layer : spec.layers) {
    read.insert(layer.inputs.begin(), layer.inputs.end());
    if (layer.inputs.empty()) read.insert(last);
    if (!layer.tags.is_loss) last = layer.name;
  }
  for (const LayerSpec& layer : spec.layers) {
    require(layer.tags.is_loss || layer.tags.is_output || layer.name == last ||
                read.contains(layer.name) || !layer.read_blobs.empty(),
            place_of(layer), ": nothing reads the layer '", layer.name,
            "'; name it in a later layer's 'inputs', tag it 'output', or remove it");
  }
}

}  // namespace

uint64_t Model::pretrained_checksum() const {
  uint64_t sum = 0;
  for (const PretrainedPart& part : pretrained) sum = sum * 31 + part.tuning->source().checksum();
  return sum;
}

void note_read_blobs(std::vector<LayerSpec>& layers) {
  for (const LayerSpec& reader : layers) {
    for (const std::string& input : reader.inputs) {
      const size_t slash = input.find('/');
      const auto owner = std::ranges::find(layers, input.substr(0, slash), &LayerSpec::name);
      if (slash != std::string::npos && owner != layers.end() &&
          std::ranges::count(owner->read_blobs, input.substr(slash + 1)) == 0)
        owner->read_blobs.push_back(input.substr(slash + 1));
    }
  }
}

Model build_model(const ModelSpec& spec, host::Host& host, const Schema& schema,
                  host::Workspace& batch) {
  // A net's name keys its random streams, so only the prediction net has the model's.
  ParameterSet set;
  set.init.name = "init";
  set.other_names = checked_names(spec, schema);
  const auto build = [&](Phase phase, const std::string& name) {
    const std::string where =
        phase == Phase::training
            ? ""
            : concat(", in the ", kPhaseNames[static_cast<int>(phase)], " net");
    Stack stack(host, schema, batch, set, phase);
    for (const LayerSpec& layer : spec.layers) {
      host::located([&] { return place_of(layer) + where; }, [&] { stack.add(layer); });
    }
    host::Net net =
        host::located([&] { return "loss" + where; }, [&] { return stack.finish(spec.loss); });
    net.name = name;
    return net;
  };
  Model model;
  model.forward = build(Phase::training, "train");
  model.evaluate = build(Phase::evaluation, "evaluate");
  model.predict = build(Phase::prediction, spec.name);
  refuse_unread_layers(spec);
  model.schema = schema;
  model.has_probabilities = schema.task == Task::classes && takes_logits(spec.loss);
  model.init = std::move(set.init);
  model.parameters = std::move(set.parameters);
  model.pretrained = std::move(set.pretrained);
  model.constants = std::move(set.constants);
  model.baked = std::move(set.baked);
  return model;
}

}  // namespace opdock::train
