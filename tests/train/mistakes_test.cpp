// Every value of a job and of a net is made wrong in turn, so that the sanitizers see each path
// that an error takes.
#include "host/net/net_json.hpp"
#include "tests/support/support.hpp"
#include "train/job.hpp"

namespace opdock::test {
namespace {

constexpr const char* kJobWithEveryKey = R"({
  "seed": 1, "data": {"format": "csv", "train": "a.csv", "test": "b.csv", "label": "y",
    "features": {"x": {"type": "dense", "columns": ["p"], "standardize": true},
                 "c": {"type": "category"}}, "shuffle": true, "workers": 1},
  "layers": [
    {"type": "EmbeddingBag", "size": 2, "mode": "sum", "storage": "dense", "dtype": "float16",
     "name": "bag", "inputs": ["c"], "tags": ["output", "training"], "device": "cpu"},
    {"type": "Embedding", "size": 2, "train": false, "share": "bag"},
    {"type": "Densify", "ids": [1]}, {"type": "CosineScore", "scale": 2},
    {"type": "LSTM", "size": 2, "layers": 2, "dropout": 0.5, "steps": "last", "forget_bias": 1},
    {"type": "ResNet", "size": 4, "blocks": [1], "bottleneck": false, "stem": "small"},
    {"type": "Conv", "size": 2, "kernel": 1, "bias": false, "engine": "A", "dtype": "float32",
     "init": {"type": "UniformFill", "min": 0}, "rate_multiplier": 1, "decay_multiplier": 1},
    {"type": "Mul", "parameters": [{"name": "w", "shape": [1, "channels"], "dtype": "float32",
                                    "init": {"type": "ConstantFill", "value": 1}}]}],
  "loss": {"type": "SoftmaxWithLoss", "scale": 1},
  "optimizer": {"type": "adam", "beta1": 0.9, "weight_decay": 0.1, "clip_norm": 1},
  "schedule": {"epochs": 1, "batch_size": 2, "rate": 0.1, "policy": "poly", "power": 1},
  "checkpoints": {"every_epochs": 1, "every_steps": 1, "keep": 1}})";

constexpr const char* kNetWithEveryKey = R"({
  "name": "n", "type": "dag", "inputs": ["x"], "outputs": ["y"], "device": "cpu", "args": {"a": 1},
  "ops": [{"type": "If", "inputs": ["x"], "outputs": ["y"], "name": "o", "engine": "A",
    "args": {"f": [1.5, {"float": "inf"}], "s": {"hex": "ff"}, "n": {"ops": [{"type": "Relu"}]}},
    "ignored_args": ["f"], "device": {"type": 1, "index": 0, "kind": "cuda", "random_seed": 1},
    "control_inputs": ["c"], "domain": "d", "version": 1, "is_gradient": true,
    "debug_info": "i"}]})";

// Calls `read` once for each wrong value in each place within `part`.
void spoil_each(host::Json& part, const std::function<void()>& read) {
  if (auto* items = std::get_if<host::Json::Array>(&part.variant())) {
    for (host::Json& item : *items) spoil_each(item, read);
  } else if (auto* members = std::get_if<host::Json::Object>(&part.variant())) {
    for (auto& member : *members) spoil_each(member.second, read);
  }
  const host::Json right = part;
  for (const char* wrong : {"[[]]", "-1", "\"?\""}) {
    part = host::parse_json(wrong);
    read();
  }
  part = right;
}

// No place takes a list of lists, so at least one of its three values is refused.
void check_mistakes(const char* text, const std::function<void(const host::Json&)>& read) {
  host::Json json = host::parse_json(text);
  read(json);
  int tries = 0;
  spoil_each(json, [&] {
    const std::string error = error_of([&] { read(json); });
    if (tries++ % 3 == 0) CHECK_MESSAGE(!error.empty(), host::json_text(json, -1));
  });
}

}  // namespace

TEST_CASE_FIXTURE(Bench, "a mistake anywhere in a job is an error") {
  check_mistakes(kJobWithEveryKey, [&](const host::Json& job) {
    train::parse_job(host::json_text(job, -1), "job.json", host.registry(), {});
  });
}

TEST_CASE("a mistake anywhere in a JSON net is an error") {
  check_mistakes(kNetWithEveryKey, [](const host::Json& json) { host::net_from_json(json); });
}

}  // namespace opdock::test
