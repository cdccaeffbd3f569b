// The C functions of train.h.
#include "host/embed/handles.hpp"
#include "train/embed/train.h"
#include "train/pretrained/tuner.hpp"

using namespace opdock;
using namespace opdock::host;

// Members are destroyed before what they rely on.
struct opdock_tuner {
  std::shared_ptr<SharedHost> shared;
  train::Tuner tuner;
  std::map<std::string, Value> inputs;
};

namespace {

train::Tuner& usable(opdock_tuner* tuner) {
  given(tuner, "the tuner").shared->usable();
  return tuner->tuner;
}

opdock_error* run(opdock_tuner* tuner, float (train::Tuner::*pass)(train::Tuner::Batch),
                  float* loss) {
  return attempt([&] {
    train::Tuner& own = usable(tuner);
    std::vector<train::Tuner::Input> batch;
    batch.reserve(tuner->inputs.size());
    for (const auto& [name, value] : tuner->inputs) batch.push_back({name, value.tensor()});
    const float mean = (own.*pass)(batch);
    if (loss != nullptr) *loss = mean;
  });
}

}  // namespace

opdock_error* opdock_tuner_open(opdock_host* host, const char* path, const char* settings,
                                const opdock_tuner_options* given_options, opdock_tuner** tuner) {
  return create(tuner, [&] {
    Host& inner = given(host, "the host").shared->usable();
    const opdock_tuner_options options = read_options(given_options);
    PlanOptions plan = checked_plan_options(options.precision, options.fallback);
    plan.device = host->shared->device;
    return new opdock_tuner{host->shared,
                            {inner, required_text(path, "the model's path"),
                             required_text(settings, "the settings"), plan}};
  });
}

void opdock_tuner_release(opdock_tuner* tuner) { release(tuner); }

const char* opdock_tuner_weight(const opdock_tuner* tuner, size_t index) {
  if (tuner == nullptr || index >= tuner->tuner.trained().size()) return nullptr;
  return tuner->tuner.trained()[index].name.c_str();
}

opdock_error* opdock_tuner_set_input(opdock_tuner* tuner, const char* name,
                                     const opdock_tensor* given_tensor) {
  return attempt([&] {
    usable(tuner);
    const std::string blob = required_text(name, "the name");
    tuner->tuner.require_input(blob);
    const opdock_tensor tensor = read_sized(given_tensor, "the tensor");
    const ValueType type = checked_type(tensor);
    require(tensor.device == nullptr, "a tuner takes its batches from the CPU's memory");
    require(tensor.data != nullptr || type.byte_size() == 0, "the tensor's data is null");
    Value copy(tuner->shared->host.allocator(), type.dtype, type.shape);
    std::copy_n(static_cast<const std::byte*>(tensor.data), type.byte_size(),
                copy.tensor().bytes());
    tuner->inputs[blob] = std::move(copy);
  });
}

opdock_error* opdock_tuner_step(opdock_tuner* tuner, float* loss) {
  return run(tuner, &train::Tuner::step, loss);
}

opdock_error* opdock_tuner_evaluate(opdock_tuner* tuner, float* loss) {
  return run(tuner, &train::Tuner::evaluate, loss);
}

int64_t opdock_tuner_steps(const opdock_tuner* tuner) {
  return tuner == nullptr ? 0 : tuner->tuner.steps();
}

opdock_error* opdock_tuner_save(opdock_tuner* tuner, const char* path) {
  return attempt([&] { usable(tuner).save(required_text(path, "the path")); });
}

opdock_error* opdock_tuner_save_checkpoint(opdock_tuner* tuner, const char* path) {
  return attempt([&] { usable(tuner).save_checkpoint(required_text(path, "the path")); });
}

opdock_error* opdock_tuner_load_checkpoint(opdock_tuner* tuner, const char* path) {
  return attempt([&] { usable(tuner).load_checkpoint(required_text(path, "the path")); });
}
