#include "train/pretrained/tuner.hpp"

#include <cmath>

#include "host/core/text.hpp"
#include "host/model/plugin_writer.hpp"
#include "train/job_layers.hpp"
#include "train/model/head.hpp"
#include "train/prepared_job.hpp"
#include "train/run/checkpoint.hpp"

namespace opdock::train {
namespace {

using host::Json;
using host::JsonPath;

constexpr const char* kLayerName = "model";
// Of a checkpoint's note.
constexpr int64_t kNoteVersion = 1;

ModelLayerSettings open_layer(host::Host& host, const std::string& path, const JsonPath& json) {
  std::vector<std::string> keys = kModelLayerKeys;
  keys.insert(keys.end(), {"parameters", "layers", "loss", "optimizer", "schedule", "seed"});
  json.allow_only(keys);
  ModelLayerSettings layer = read_model_layer(json);
  layer.source = std::make_shared<const ModelFile>(host, layer.file = path);
  return layer;
}

host::Value& resized(host::Workspace& workspace, host::Allocator& allocator,
                     const std::string& blob, DType dtype, const Shape& shape) {
  host::Value& value = workspace.create(blob).edit();
  value.describe(host::ValueType::tensor(dtype, shape));
  value.allocate(allocator);
  return value;
}

Task task_of(DType dtype, int rank) {
  if (is_floating(dtype)) return Task::numbers;
  require(rank == 1 || rank == 2,
          "labels that are integers should have the shape [batch] or [batch, tokens]");
  return rank == 1 ? Task::classes : Task::next_token;
}

// As a job's data has them.
void feed_labels(const Tensor& given, host::Workspace& workspace, host::Allocator& allocator) {
  require(given.rank() > 0 && given.count() > 0, "the batch has no labels");
  const Task task = task_of(given.dtype(), given.rank());
  if (task == Task::numbers) {
    auto* numbers = resized(workspace, allocator, kLabelBlob, DType::float32,
                            {given.dim(0), given.shape().count(1)})
                        .data<float>();
    visit_among<float, double, Half, BFloat16>(given.dtype(), [&]<class T>(T) {
      std::ranges::transform(given.elements<T>(), numbers, [](T x) { return convert<float>(x); });
    });
    return;
  }
  auto* classes =
      resized(workspace, allocator, kLabelBlob, DType::int32, given.shape()).data<int32_t>();
  float* weights = task == Task::classes ? nullptr
                                         : resized(workspace, allocator, kLabelWeightsBlob,
                                                   DType::float32, given.shape())
                                               .data<float>();
  visit(given.dtype(), [&]<class T>(T) {
    for (int64_t i = 0; i < given.count(); ++i) {
      const auto label = convert<double>(given.data<T>()[i]);
      require(label <= INT32_MAX && (label >= 0 || weights != nullptr), "the label ", label,
              " is no class");
      classes[i] = static_cast<int32_t>(std::max(label, 0.0));
      if (weights != nullptr) weights[i] = label < 0 ? 0 : 1;
    }
  });
  require(weights == nullptr || std::count(weights, weights + given.count(), 1.0F) > 0,
          "all labels of the batch are negative, so no token counts");
}

// Infinities in an input may be a mask.
void refuse_poison(const Tuner::Input& input) {
  if (!is_floating(input.tensor.dtype())) return;
  const bool is_label = input.name == kLabelBlob;
  visit_among<float, double, Half, BFloat16>(input.tensor.dtype(), [&]<class T>(T) {
    const auto spoils = [&](T element) {
      const auto number = convert<double>(element);
      return is_label ? !std::isfinite(number) : std::isnan(number);
    };
    require(std::ranges::none_of(input.tensor.elements<T>(), spoils), "'", input.name,
            "' holds NaN", is_label ? " or infinity" : "", ", which would spoil the weights");
  });
}

Json type_to_json(const std::string& name, const host::ValueType& type) {
  return Json::object({{"name", name},
                       {"dtype", name_of(type.dtype)},
                       {"shape", Json::Array(type.shape.begin(), type.shape.end())}});
}

float mean_loss(const Tally& tally) { return static_cast<float>(tally.loss / tally.weight); }

}  // namespace

struct Tuner::Predictor {
  Predictor(Replica& replica, host::PlanOptions options)
      : snapshot(replica),
        session(replica.host(), snapshot.blobs(), snapshot.net(), std::move(options)) {}

  Snapshot snapshot;
  host::Session session;
};

Tuner::Tuner(host::Host& host, const std::string& path, std::string_view settings,
             host::PlanOptions options)
    : host_(host),
      options_(std::move(options)),
      settings_(host::parse_json(settings)),
      layer_(open_layer(host, path, JsonPath(settings_))),
      tuning_(layer_.source, layer_.tuning) {
  const JsonPath json(settings_);
  const host::Registry& registry = host.registry();
  first_.name = kLayerName;
  first_.place = path;
  first_.parameters = read_parameters(json, registry);
  if (json.has("layers")) layers_ = read_layers(json["layers"], registry, "");
  loss_ = json.has("loss") ? read_operator(json["loss"], registry) : host::Operator();
  const Json adamw = Json::object({{"type", "adamw"}});
  optimizer_ =
      read_optimizer(json.has("optimizer") ? json["optimizer"] : JsonPath(adamw), registry);
  schedule_ = read_schedule(json["schedule"], registry, &planned_steps_);
  const std::string policy = json["schedule"].text_or("policy", "");
  if (policy == "linear" || policy == "cosine" || policy == "poly")
    last_update_ = json["schedule"].integer_or("max_iter", planned_steps_, 1);
  options_.seed = static_cast<uint64_t>(json.integer_or("seed", 0, 0));
}

void Tuner::require_input(const std::string& name) const {
  std::vector<std::string> names{kLabelBlob};
  for (const host::Port& port : replica_ == nullptr ? layer_.source->model().inputs() : inputs_)
    names.push_back(port.name);
  require(std::ranges::count(names, name) > 0,
          replica_ == nullptr ? "the model has" : "the first batch had", " no input '", name,
          "'; its inputs are ", host::joined(std::vector(names.begin() + 1, names.end())));
}

void Tuner::feed(Batch batch, host::Workspace& workspace) const {
  for (const auto& [name, tensor] : batch) {
    require(std::ranges::count(batch, name, &Input::name) == 1, "the input '", name,
            "' is given twice");
    if (name == kLabelBlob) {
      feed_labels(tensor, workspace, host_.allocator());
      continue;
    }
    const auto port = std::ranges::find(inputs_, name, &host::Port::name);
    require_input(name);
    require(port == inputs_.end() ||
                (port->type->dtype == tensor.dtype() && port->type->shape.rank() == tensor.rank()),
            "the input '", name, "' is ", host::ValueType::of(tensor),
            ", which has not the dtype and rank of the first batch");
    std::copy_n(tensor.bytes(), tensor.byte_size(),
                resized(workspace, host_.allocator(), name, tensor.dtype(), tensor.shape())
                    .tensor()
                    .bytes());
  }
  for (const host::Port& port : inputs_)
    require(std::ranges::count(batch, port.name, &Input::name) > 0, "the batch lacks the input '",
            port.name, "'");
}

void Tuner::prepare(Batch batch) {
  const auto label = std::ranges::find(batch, kLabelBlob, &Input::name);
  require(label != batch.end(), "the batch lacks its labels, whose name is '", kLabelBlob, "'");
  // The loss would take any labels of the right number.
  const auto is_as_long = [&](const Input& input) {
    return &input != &*label && input.tensor.rank() > 0 && label->tensor.rank() > 0 &&
           input.tensor.dim(0) == label->tensor.dim(0);
  };
  require(batch.size() > 1, "the batch has labels, but no input");
  require(std::ranges::any_of(batch, is_as_long), "the labels are ",
          host::ValueType::of(label->tensor), ", but no input has that many examples");
  if (replica_ == nullptr) {
    host::Workspace first;
    feed(batch, first);
    std::vector<host::Port> inputs;
    for (const Input& input : batch) {
      if (input.name != kLabelBlob) inputs.push_back({input.name, first.get(input.name).type()});
    }
    build(first, std::move(inputs));
  }
  require(task_of(label->tensor.dtype(), label->tensor.rank()) == model_.schema.task,
          "the labels are ", host::ValueType::of(label->tensor),
          ", unlike those of the first batch");
  feed(batch, replica_->workspace());
}

void Tuner::build(host::Workspace& batch, std::vector<host::Port> inputs) {
  // In the file's order, in which the ids come first.
  const std::vector<host::Port>& declared = layer_.source->model().inputs();
  std::ranges::stable_sort(inputs, {}, [&](const host::Port& port) {
    return std::ranges::find(declared, port.name, &host::Port::name);
  });
  const host::ValueType& label = batch.get(kLabelBlob).type();
  Schema schema{.task = task_of(label.dtype, label.shape.rank())};
  ModelSpec spec{layer_.source->net().name, layers_, loss_};
  ModelLayerSettings settings = layer_;
  const host::Operator* squashing =
      is_whole_file() ? squashing_of(layer_.source->net(), layer_.output_of(*layer_.source))
                      : nullptr;
  const bool is_sigmoid = squashing != nullptr && squashing->type == "Sigmoid";
  if (loss_.type.empty()) {
    spec.loss.type = schema.task == Task::numbers ? "SquaredL2Distance"
                     : is_sigmoid                 ? kLogisticLoss
                                                  : kSoftmaxLoss;
  }
  // The loss does the file's last step itself.
  if (squashing != nullptr && takes_logits(spec.loss) &&
      is_sigmoid == (spec.loss.type == kLogisticLoss))
    settings.logits = squashing->inputs.at(0);
  if (schema.task == Task::numbers) schema.outputs = label.shape[1];
  if (schema.task == Task::classes && spec.loss.type == kLogisticLoss) schema.outputs = 2;
  LayerSpec& first = *spec.layers.insert(spec.layers.begin(), first_);
  for (const host::Port& port : inputs) {
    schema.features.push_back({port.name, Layout::dense, port.type->dtype});
    first.inputs.push_back(settings.ports.emplace_back(port.name));
  }
  first.build = model_layer(std::move(settings));
  note_read_blobs(spec.layers);

  model_ = build_model(spec, host_, schema, batch);
  place_model(model_, host_, options_.device);
  step_ = build_training_step(model_, host_, batch, optimizer_, schedule_, planned_steps_);
  host::PlanOptions options = options_;
  options.device.clear();
  replica_ = std::make_unique<Replica>(host_, model_, step_.whole(), options);
  inputs_ = std::move(inputs);
  label_type_ = label;
}

Replica& Tuner::replica(const char* wish) {
  require(replica_ != nullptr, "it cannot ", wish,
          " before a batch with labels has been given to a step or an evaluation");
  return *replica_;
}

float Tuner::step(Batch batch) {
  std::ranges::for_each(batch, refuse_poison);
  require(steps_ / schedule_.parts < last_update_,
          "the schedule has lowered the rate to 0 after its ", last_update_,
          " 'steps', so nothing more can be learned");
  prepare(batch);
  predictor_.reset();
  float loss = 0;
  if (schedule_.parts == 1) {
    loss = mean_loss(replica_->train());
  } else {
    loss = mean_loss(
        replica_->accumulate(1 / static_cast<float>(schedule_.parts), steps_ % schedule_.parts));
    if ((steps_ + 1) % schedule_.parts == 0) replica_->training().run();
  }
  ++steps_;
  require(std::isfinite(loss), "the loss is not finite at step ", steps_,
          ", which has spoiled the weights; go back to a checkpoint, and try a lower rate or the "
          "optimizer's 'clip_norm'");
  return loss;
}

float Tuner::evaluate(Batch batch) {
  prepare(batch);
  return mean_loss(replica_->evaluate());
}

Tuner::Results Tuner::predict(Batch batch) {
  host::PlanOptions options = options_;
  options.fetches = is_whole_file() ? std::vector<std::string>{kLayerName} : model_.predict.outputs;
  if (predictor_ == nullptr) predictor_ = std::make_shared<Predictor>(replica("predict"), options);
  feed(batch, predictor_->snapshot.blobs());
  predictor_->session.run();
  const std::string& own = layer_.output_of(*layer_.source);
  Results results;
  for (const std::string& blob : options.fetches)
    results[is_whole_file() ? own : blob].assign(host_.allocator(),
                                                 predictor_->session.output(blob));
  return results;
}

Tuner::Results Tuner::gradients(Batch batch) {
  prepare(batch);
  require(schedule_.parts == 1, "it gives no gradients while it accumulates them");
  host::PlanOptions options = replica_->options();
  for (const Gradient& gradient : step_.gradients) options.fetches.push_back(gradient.blob);
  host::Net net = step_.backward;
  net.name += "/gradients";
  host::Session session(host_, replica_->workspace(), std::move(net), options);
  session.run();
  const std::string prefix = concat(kLayerName, "_");
  Results results;
  for (const Gradient& gradient : step_.gradients) {
    const std::string& name = gradient.parameter.name;
    results[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] =
        host::dense_on_cpu(host_.allocator(), session.output(gradient.blob));
  }
  return results;
}

void Tuner::save(const std::string& path) {
  Snapshot snapshot = is_whole_file() ? Snapshot(replica("save"), model_.pretrained.front())
                                      : Snapshot(replica("save"));
  host::ExportOptions options{.inputs = inputs_, .has_signature = true};
  const host::Model& file = layer_.source->model();
  for (host::Port& port : options.inputs) {
    const host::Port& own = *std::ranges::find(file.inputs(), port.name, &host::Port::name);
    if (file.has_signature() && own.type && !own.type->has_open_rank) {
      port.type->shape = own.type->shape;
      port.dim_names = own.dim_names;
    } else {
      port.type->shape[0] = kUnknown;
    }
  }
  const host::ModelView model = snapshot.view(options);
  require_finite_weights();
  host::write_model(host_, model, path);
}

void Tuner::require_finite_weights() const {
  for (const std::string& blob : replica_->state()) {
    host::Value copy;
    copy.clone(host_.allocator(), replica_->workspace().get(blob));
    require(is_finite(copy), "training has left NaN or infinity in '", blob,
            "', so nothing is saved");
  }
}

std::vector<std::string> Tuner::saved_blobs() const {
  std::vector<std::string> blobs = replica_->state();
  std::ranges::move(blobs_created_by(model_.accumulators), std::back_inserter(blobs));
  return blobs;
}

std::string Tuner::identity() const {
  return concat(layer_.source->checksum(), " ", optimizer_.type, " ", schedule_.parts, " ",
                layer_.tuning.alpha);
}

void Tuner::save_checkpoint(const std::string& path) {
  Replica& own = replica("write a checkpoint");
  require_finite_weights();
  Json::Array batch;
  for (const host::Port& port : inputs_) batch.push_back(type_to_json(port.name, *port.type));
  const Json note = Json::object({{"tuner", kNoteVersion},
                                  {"identity", identity()},
                                  {"steps", steps_},
                                  {"runs", own.training_runs()},
                                  {"inputs", std::move(batch)},
                                  {"label", type_to_json(kLabelBlob, label_type_)}});
  write_checkpoint(host_, own.workspace(), saved_blobs(), host::json_text(note, -1), path,
                   optimizer_.type);
}

void Tuner::load_checkpoint(const std::string& path) {
  host::located([&] { return "cannot resume from " + path; },
                [&] {
                  Checkpoint checkpoint = read_checkpoint(host_, host::map_file(path));
                  const Json parsed = host::parse_json(checkpoint.note);
                  const JsonPath note(parsed);
                  require(note.has("tuner"), "it is a job's checkpoint");
                  note["tuner"].integer(kNoteVersion, kNoteVersion);
                  require(note["identity"].text() == identity(),
                          "it is of another model file, optimizer, 'accumulate' or 'alpha'");
                  const int64_t steps = note["steps"].integer(0);
                  const int64_t runs = note["runs"].integer(0);
                  if (replica_ == nullptr) {
                    host::Workspace types;
                    const auto describe = [&](const JsonPath& json) {
                      const std::optional<DType> dtype = dtype_named(json["dtype"].text());
                      require(dtype.has_value(), "its note names an unknown dtype");
                      const host::ValueType type =
                          host::ValueType::tensor(*dtype, given_shape(json["shape"].integers()));
                      types.create(json["name"].text()).edit().describe(type);
                      return host::Port{json["name"].text(), type};
                    };
                    std::vector<host::Port> inputs;
                    for (const JsonPath& input : note["inputs"].items())
                      inputs.push_back(describe(input));
                    const Shape labels = describe(note["label"]).type->shape;
                    types.create(kLabelWeightsBlob)
                        .edit()
                        .describe(host::ValueType::tensor(DType::float32, labels));
                    build(types, std::move(inputs));
                  }
                  predictor_.reset();
                  restore(host_, std::move(checkpoint), saved_blobs(), replica_->workspace());
                  steps_ = steps;
                  replica_->training_runs() = runs;
                });
}

}  // namespace opdock::train
