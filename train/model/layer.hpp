// A layer, and what it builds its operators with.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <variant>

#include "host/host.hpp"
#include "train/data/examples.hpp"
#include "train/model/parameters.hpp"

namespace opdock::train {

// The prediction net's outputs, and the other nets' loss.
inline constexpr const char* kScoresBlob = "scores";
inline constexpr const char* kClassBlob = "class";
inline constexpr const char* kLossBlob = "loss";

// One model yields a net for each.
enum class Phase { training, evaluation, prediction };

struct Tags {
  // In any other net, the layer passes its first input on.
  std::set<Phase> phases{Phase::training, Phase::evaluation, Phase::prediction};
  bool is_output = false;  // of the prediction net, if it is in that
  bool is_loss = false;    // its mean is added to the loss
};

// What goes from layer to layer.
struct Flow {
  std::string blob;
  Layout layout = Layout::dense;  // sequences are ids, [T, N], or numbers, [T, N, size]
  std::string lengths;            // of lists and sequences
  int64_t ids = 0;                // see Feature
  std::string integers;           // of a dense feature that has ids: its blob before the cast
};

// A dimension that is told from the layer's input or from the data.
enum class InferredDim { channels, features, classes };

struct ListedParameter {
  std::string name;
  ParameterSettings settings;
  std::optional<std::vector<std::variant<int64_t, InferredDim>>> shape;
};

class NetBuilder;
class Tuning;
struct ModelLayerSettings;
// Adds the layer's operators to one of the nets.
using Layer = std::function<Flow(NetBuilder&)>;

struct LayerSpec {
  std::string name;
  Layer build;
  std::vector<std::string> inputs;  // features or earlier layers; by default the layer before
  Tags tags;
  std::optional<host::DeviceOption> device;
  ParameterSettings settings;  // of those parameters that are trained; the fill is the weights'
  std::vector<ListedParameter> parameters;
  std::vector<std::string> read_blobs;  // of a model file, by later layers
  std::string place;                    // for messages
};

// A layer that is a model file.
struct PretrainedPart {
  std::string name;
  std::shared_ptr<const Tuning> tuning;
  std::map<std::string, std::string> blobs;  // of its parameters, by what its tuned net calls them
};

// What the nets of a model share.
struct ParameterSet {
  host::Net init;
  std::vector<Parameter> parameters;
  std::map<std::string, std::pair<size_t, std::string>> positions_and_owners;
  std::set<std::string> other_names;  // of features, layers and outputs
  std::deque<PretrainedPart> pretrained;
  std::map<std::string, host::Blob*> constants;
  std::vector<std::string> baked;
};

class NetBuilder {
 public:
  // `batch` holds the inputs for some examples. Only their types count.
  NetBuilder(host::Host& host, const Schema& schema, host::Workspace& batch,
             ParameterSet& parameters, Phase phase);

  Phase phase() const { return phase_; }
  const host::Registry& registry() const { return host_.registry(); }
  const Schema& schema() const { return schema_; }
  bool has_type(const std::string& blob) { return types_.find(blob) != nullptr; }
  const host::ValueType& type_of(const std::string& blob) { return types_.get(blob).type(); }

  // Builds a layer. Until it returns, the next five are about that one.
  Flow build(const LayerSpec& layer, std::vector<Flow> inputs);
  const LayerSpec& layer() const { return *layer_; }
  const std::vector<Flow>& inputs() const { return inputs_; }
  // Its blob, or with a `part` one of its other blobs.
  std::string name(const std::string& part = "") const;
  // Creates or finds the parameter that is called `usual.name` within the layer, as the layer's
  // settings change it. Returns its blob.
  std::string stored_parameter(Parameter usual, bool is_weight);
  // The same, in float32.
  std::string parameter(Parameter usual, bool is_weight = false);

  // Infers the outputs' types, and returns the first output.
  std::string add(host::Operator op);
  // The same for an operator without outputs: it gets those that it needs in this phase.
  const host::Operator& apply(host::Operator op, const std::string& first_output);

  // The same for all of a net's operators, which it takes. Only those outputs get types.
  void add(host::Net& net, const std::vector<std::string>& outputs);

  // The layer's model file, which is opened once. With `share`, it is the other layer's.
  PretrainedPart& pretrained(const ModelLayerSettings& settings);
  // Lets all nets read a frozen blob of such a file.
  void link(const std::string& name, host::Blob& constant);
  // An export stores this blob of the prediction net, in place of its operator.
  void bake(const std::string& blob);

  host::Net take() { return std::move(net_); }

 private:
  void infer(const host::Operator& op, host::Workspace& types);
  const Parameter& find_or_create(Parameter parameter, const std::string& shared);

  host::Host& host_;
  const Schema& schema_;
  ParameterSet& set_;
  Phase phase_;
  host::Net net_;
  host::Workspace types_;  // every blob so far, described but without elements
  const LayerSpec* layer_ = nullptr;
  std::vector<Flow> inputs_;
  std::vector<std::string> parameter_names_;  // that the layer has asked for
};

}  // namespace opdock::train
