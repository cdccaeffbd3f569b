#include "train/pretrained/snapshot.hpp"

#include "train/pretrained/tuning.hpp"

namespace opdock::train {

Snapshot::Snapshot(Replica& replica) : host_(replica.host()), net_(replica.model().predict) {
  for (const auto& [name, blob] : replica.model().constants) blobs_.link(name, *blob);
  for (const Parameter& parameter : replica.model().parameters)
    borrow(parameter.name, replica.workspace().get(parameter.name));
  bake(replica.model().baked);
}

Snapshot::Snapshot(Replica& replica, const PretrainedPart& part)
    : host_(replica.host()), file_(&part.tuning->source().model()) {
  Tuning::Tuned tuned = part.tuning->net({.merges = true, .widens = false});
  net_ = std::move(tuned.net);
  part.tuning->source().share_with(blobs_);
  for (const auto& [name, blob] : part.blobs) borrow(name, replica.workspace().get(blob));
  bake(tuned.baked);

  // What has taken a constant's place takes its name too, once nothing reads that any more.
  std::set<std::string> taken;
  for (const auto& weight : view().weights) taken.insert(weight.first);
  std::map<std::string, std::string> names;
  for (const auto& [blob, constant] : tuned.replaced) {
    if (taken.contains(blob) && taken.insert(constant).second) names[blob] = constant;
  }
  rename_blobs(net_,
               [&](const std::string& blob) { return names.contains(blob) ? names[blob] : blob; });
  for (const auto& [blob, constant] : names) blobs_.link(constant, blobs_.at(blob));
}

void Snapshot::borrow(const std::string& name, const host::Value& value) {
  host::Value& own = blobs_.create(name).edit();
  if (value.type().is_dense() && value.device() == nullptr) {
    own.describe(value.type());
    own.borrow(value.location());
  } else {
    own.assign(host_.allocator(), value);
  }
  blobs_.at(name).freeze();
}

void Snapshot::bake(const std::vector<std::string>& baked) {
  for (const std::string& blob : baked) {
    const auto writer =
        std::ranges::find(net_.operators, std::vector{blob}, &host::Operator::outputs);
    if (writer == net_.operators.end()) continue;
    // Without rewrites, so that nothing is folded or packed and then kept with the constants.
    host::Session session(host_, blobs_, net_,
                          {.fetches = {blob}, .device = "cpu", .rewrite = false});
    session.run();
    host::Value value;
    value.assign(host_.allocator(), session.output(blob));
    blobs_.set(blob, std::move(value));
    blobs_.at(blob).freeze();
    net_.operators.erase(writer);
  }
}

host::ModelView Snapshot::view(host::ExportOptions options) {
  if (file_ == nullptr) return host::extract_model(host_, blobs_, net_, options);
  options = {.inputs = file_->inputs(),
             .metadata = file_->metadata(),
             .has_signature = file_->has_signature()};
  for (const host::Port& port : file_->outputs()) options.outputs.push_back(port.name);
  host::ModelView model = host::extract_model(host_, blobs_, net_, options);
  model.outputs = file_->outputs();
  return model;
}

}  // namespace opdock::train
