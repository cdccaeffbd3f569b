#include "train/prepared_job.hpp"

namespace opdock::train {
namespace {

// Layers that name the CPU stay there: that is how a job keeps a large table off a device.
void move_net(host::Net& net, const host::DeviceOption& device) {
  net.device = device;
  for (host::Operator& op : net.operators) {
    if (op.device && !op.device->is_cpu()) op.device.reset();
  }
}

std::unique_ptr<PartCache> cache_for(const Dataset* dataset, const Job& job, bool reads_ahead) {
  if (dataset == nullptr || dataset->byte_size() > job.cache_bytes) return nullptr;
  return std::make_unique<PartCache>(*dataset, reads_ahead);
}

}  // namespace

void place_model(Model& model, host::Host& host, const std::string& device) {
  for (host::Net* net : {&model.init, &model.forward, &model.evaluate}) {
    if (!device.empty()) move_net(*net, host::DeviceOption::named(device));
    host.load_device_plugins(*net);
  }
}

PreparedJob::PreparedJob(host::Host& host, const Job& job, host::PlanOptions plan, Team& team)
    : data(job.load_data()), host_(host), plan_(std::move(plan)), team_(team) {
  require(data.train != nullptr && data.train->size() > 0, "the training data has no examples");
  train_cache = cache_for(data.train.get(), job, job.workers > 0);
  validation_cache = cache_for(data.validation.get(), job, false);
  steps_per_epoch = ceil_div(data.train->size(), job.schedule.batch_size);
  BatchStream first(data.schema, *data.train,
                    {.batch_size = ceil_div(job.schedule.batch_size, team.shard().count),
                     .window_bytes = 1,
                     .workers = 0});
  first_batch_ = first.next()->examples;

  host::Workspace batch;
  feed(data.schema, first_batch_, batch, host.allocator());
  model = build_model(job.model, host, data.schema, batch);
  place_model(model, host, plan_.device);
  step_ = team.arrange(
      model, build_training_step(model, host, batch, job.optimizer, job.schedule, steps_per_epoch));
  plan_.seed = job.seed;
  plan_.device.clear();  // the nets have it
}

std::unique_ptr<Replica> PreparedJob::make_replica() const {
  auto replica = std::make_unique<Replica>(host_, model, step_, plan_);
  team_.equip(*replica);
  replica->feed(first_batch_);
  return replica;
}

}  // namespace opdock::train
