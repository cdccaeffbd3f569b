#include "train/pretrained/model_layer.hpp"

#include "host/core/text.hpp"
#include "train/job_layers.hpp"

namespace opdock::train {
namespace {

using host::JsonPath;

Patterns patterns_at(const JsonPath& json) {
  if (json->is_string()) return {json.text()};
  Patterns patterns;
  for (const JsonPath& item : json.items()) patterns.push_back(item.text());
  return patterns;
}

// Drops the operators that those blobs do not need.
void keep_needed(host::Net& net, std::set<std::string> needed) {
  std::vector<host::Operator> kept;
  for (auto op = net.operators.rbegin(); op != net.operators.rend(); ++op) {
    if (std::ranges::none_of(op->outputs,
                             [&](const std::string& blob) { return needed.contains(blob); }))
      continue;
    needed.insert(op->inputs.begin(), op->inputs.end());
    kept.push_back(std::move(*op));
  }
  net.operators.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

// The layer's part of one net.
class ModelLayer {
 public:
  ModelLayer(NetBuilder& b, const ModelLayerSettings& settings)
      : b_(b),
        settings_(settings),
        part_(b.pretrained(settings)),
        source_(part_.tuning->source()),
        prefix_(b.layer().name + "/"),
        tokens_(net_, b.name("/")) {}

  Flow build() {
    for (const Parameter& parameter : part_.tuning->parameters()) add_parameter(parameter);
    connect_inputs();
    Tuning::Tuned tuned =
        part_.tuning->net({.merges = b_.phase() == Phase::prediction, .widens = true});
    const std::string output = b_.phase() == Phase::prediction || settings_.logits.empty()
                                   ? settings_.output_of(source_)
                                   : settings_.logits;
    std::vector<std::string> wanted = b_.layer().read_blobs;
    wanted.insert(wanted.begin(), output);
    require_blobs(tuned.net, wanted);
    keep_needed(tuned.net, {wanted.begin(), wanted.end()});
    rename_blobs(tuned.net, [&](const std::string& blob) { return name_for(blob); });
    for (std::string& blob : wanted) blob = name_for(blob);
    for (const std::string& blob : tuned.baked) b_.bake(name_for(blob));
    // Pooling reads the derived inputs again.
    for (const host::Operator& op : net_.operators) wanted.push_back(op.outputs.front());
    std::ranges::move(tuned.net.operators, std::back_inserter(net_.operators));
    b_.add(net_, wanted);
    return finish(wanted.front());
  }

 private:
  void add_parameter(Parameter parameter) {
    const std::string blob = Tuning::blob_of(parameter.name);
    for (std::string& constant : parameter.fill.inputs) constant = name_for(constant);
    names_[blob] = b_.parameter(std::move(parameter));
    part_.blobs[blob] = names_[blob];
  }

  const host::Port& port_for(size_t input) const {
    const std::vector<host::Port>& ports = source_.model().inputs();
    std::vector<std::string> names;
    names.reserve(ports.size());
    for (const host::Port& port : ports) names.push_back(port.name);
    const auto found = settings_.ports.empty()
                           ? ports.begin() + static_cast<ptrdiff_t>(std::min(input, ports.size()))
                           : std::ranges::find(ports, settings_.ports[input], &host::Port::name);
    if (found != ports.end()) return *found;
    require(!settings_.ports.empty(), "the model has only the inputs ", host::joined(names));
    fail("the model has no input '", settings_.ports[input], "'",
         host::suggestion(settings_.ports[input], names));
  }

  static DType dtype_of(const host::Port& port) {
    const DType dtype = port.type ? port.type->dtype : DType::none;
    return dtype == DType::none || (is_floating(dtype) && size_of(dtype) == 2) ? DType::float32
                                                                               : dtype;
  }

  void connect_inputs() {
    for (size_t i = 0; i < b_.inputs().size(); ++i) {
      const Flow& flow = b_.inputs()[i];
      const host::Port& port = port_for(i);
      require(flow.layout == Layout::dense || flow.layout == Layout::sequences, "'", flow.blob,
              "' is lists or a sparse matrix; for tokens, give the feature the type 'sequence' and "
              "the unit 'id'");
      std::string blob = flow.integers.empty() ? flow.blob : flow.integers;
      host::ValueType type = b_.type_of(blob);
      // The data gives some arrays a channel axis, which the model need not want.
      if (flow.layout == Layout::dense && port.type && !port.type->has_open_rank &&
          type.shape.rank() == port.type->shape.rank() + 1 && type.shape.rank() > 1 &&
          type.shape[1] == 1) {
        blob = tokens_.add("Squeeze", {blob}, {host::Attribute::integers("dims", {1})});
        type.shape = type.shape.slice(0, 1).append(type.shape.slice(2));
      }
      if (flow.layout == Layout::sequences) {
        blob = swap_steps_and_batch(blob, type.shape.rank());
        if (lengths_.empty()) lengths_ = flow.lengths;
      }
      blob = names_[port.name] = tokens_.cast(blob, dtype_of(port));
      const DType dtype = dtype_of(port);
      if (port.name == "attention_mask") {
        tokens_.set_mask(blob);
      } else if (!is_floating(dtype) && type.shape.rank() == 2) {
        tokens_.set_ids(blob, flow.lengths);
      }
      if (!source_.model().has_signature() || !port.type || port.type->has_open_rank) continue;
      Shape shape = type.shape;
      if (flow.layout == Layout::sequences) std::swap(shape[0], shape[1]);
      source_.model().check_feed(port, host::ValueType::tensor(port.type->dtype, shape));
    }
  }

  std::string swap_steps_and_batch(const std::string& blob, int rank) {
    std::vector<int64_t> axes{1, 0};
    while (std::ssize(axes) < rank) axes.push_back(std::ssize(axes));
    return tokens_.add("Transpose", {blob}, {host::Attribute::integers("axes", axes)});
  }

  void require_blobs(const host::Net& net, const std::vector<std::string>& wanted) const {
    std::vector<std::string> blobs;
    for (const host::Operator& op : net.operators)
      blobs.insert(blobs.end(), op.outputs.begin(), op.outputs.end());
    for (const std::string& blob : wanted)
      require(std::ranges::count(blobs, blob) > 0, source_.path(), " computes no blob '", blob, "'",
              host::suggestion(blob, blobs));
  }

  std::string name_for(const std::string& blob) {
    if (const auto found = names_.find(blob); found != names_.end()) return found->second;
    if (host::Blob* constant = source_.constant(blob)) {
      b_.link(part_.name + "/" + blob, *constant);
      return names_[blob] = part_.name + "/" + blob;
    }
    const auto port = std::ranges::find(source_.model().inputs(), blob, &host::Port::name);
    if (port == source_.model().inputs().end()) return prefix_ + blob;
    const std::string derived = tokens_.derive(*port);
    require(!derived.empty(), "nothing gives the model its input '", blob, "', which is ",
            host::type_text(*port));
    return names_[blob] = tokens_.cast(derived, dtype_of(*port));
  }

  Flow finish(std::string blob) {
    const int rank = b_.type_of(blob).shape.rank();
    const bool has_steps = settings_.pool == Pool::none && rank == 3 &&
                           (!lengths_.empty() || b_.schema().task == Task::next_token);
    if (settings_.pool != Pool::none) blob = tokens_.pooled(blob, rank, settings_.pool);
    if (has_steps && !lengths_.empty()) blob = swap_steps_and_batch(blob, rank);
    net_.add("Cast@2", {blob}, {b_.name()}, {host::Attribute::text("to", "float32")});
    b_.add(net_, {b_.name()});
    return has_steps ? Flow{b_.name(), Layout::sequences, lengths_} : Flow{b_.name()};
  }

  NetBuilder& b_;
  const ModelLayerSettings& settings_;
  PretrainedPart& part_;
  const ModelFile& source_;
  std::string prefix_;
  host::Net net_;
  TokenInputs tokens_;
  std::map<std::string, std::string> names_;
  std::string lengths_;
};

}  // namespace

ModelLayerSettings read_model_layer(const JsonPath& json) {
  ModelLayerSettings settings;
  settings.output = json.text_or("output", "");
  if (json.has("pool"))
    settings.pool = static_cast<Pool>(json["pool"].choice({"none", "mean", "first", "last"}));
  TuningSettings& tuning = settings.tuning;
  if (json.has("train")) {
    const JsonPath train = json["train"];
    tuning.train = !train->is_bool() ? patterns_at(train) : Patterns(train.boolean() ? 1 : 0, "*");
  }
  if (json.has("freeze")) tuning.freeze = patterns_at(json["freeze"]);
  if (!json.has("lora")) return settings;
  const JsonPath lora = json["lora"];
  lora.allow_only({"on", "rank", "alpha"});
  tuning.adapted = patterns_at(lora["on"]);
  if (tuning.adapted.empty()) lora["on"].refuse("should have a pattern");
  tuning.rank = lora.integer_or("rank", tuning.rank, 1, 4096);
  tuning.alpha = lora.has("alpha") ? read_amount(lora["alpha"]) : static_cast<float>(tuning.rank);
  return settings;
}

Layer model_layer(ModelLayerSettings settings) {
  return
      [settings = std::move(settings)](NetBuilder& b) { return ModelLayer(b, settings).build(); };
}

}  // namespace opdock::train
