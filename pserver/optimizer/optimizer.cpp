#include "pserver/optimizer/optimizer.hpp"

#include <xxhash.h>

#include <cmath>
#include <cstring>

#include "train/methods.hpp"

namespace opdock::pserver {
namespace {

constexpr const char* kWeights = "weights";
constexpr const char* kGradient = "gradient";
constexpr const char* kRate = "rate";
constexpr const char* kSteps = "steps";
constexpr const char* kFactor = "factor";

// A saved state is this, one line that describes the blobs, their elements, and a hash.
constexpr std::string_view kStateMagic = "opdock optimizer state 1\n";

uint64_t hash_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string contents_line(const std::string& type, const std::vector<std::string>& blobs,
                          host::Workspace& workspace) {
  std::string line = type;
  for (const std::string& name : blobs) line += concat("; ", name, " ", workspace.get(name).type());
  return line;
}

}  // namespace

Optimizer::Optimizer(host::Host& host, OptimizerConfig config, const Shape& shape)
    : host_(host), config_(std::move(config)), shape_(shape), saved_blobs_{kSteps, kWeights} {
  workspace_.set(kWeights, host::Value(host.allocator(), DType::float32, shape));
  weights_ = &workspace_.at(kWeights);
  gradient_ = &workspace_.create(kGradient);
  rate_ = add_blob(kRate, DType::float32, {1}).data<float>();
  steps_ = add_blob(kSteps, DType::int64, {1}).data<int64_t>();

  const host::OperatorEntry& definition = host.registry().at(config_.update.type);
  is_lazy_ = train::is_lazy(definition, config_.update.attributes);
  const train::Update update = train::wire_update(
      definition, config_.update.attributes, config_.weight_decay * config_.decay_multiplier,
      {kWeights, kGradient, kRate, kSteps, "state/"}, shape);
  for (const train::Update::State& state : update.state) {
    add_blob(state.blob, DType::float32, state.shape);
    saved_blobs_.push_back(state.blob);
  }
  const host::PlanOptions options{.net_type = host::NetType::simple, .rewrite = false};
  update_ = std::make_unique<host::Session>(
      host, workspace_, host::Net{.name = "optimizer", .operators = {update.op}}, options);
  gradient_->lend(weights_->value().type(), weights().data());
  update_->plan();
  if (!config_.schedule) return;
  host::Operator schedule = *config_.schedule;
  schedule.inputs = {kSteps};
  schedule.outputs = {kFactor};
  schedule_ = std::make_unique<host::Session>(
      host, workspace_, host::Net{.name = "schedule", .operators = {schedule}},
      host::PlanOptions{.fetches = {kFactor}});
  schedule_->plan();
}

host::Value& Optimizer::add_blob(const std::string& name, DType dtype, const Shape& shape) {
  workspace_.set(name, host::Value(host_.allocator(), dtype, shape));
  host::Value& value = workspace_.at(name).edit();
  std::fill_n(value.tensor().bytes(), value.type().byte_size(), std::byte{});
  return value;
}

std::span<float> Optimizer::weights() {
  return {weights_->edit().data<float>(), static_cast<size_t>(shape_.count())};
}

void Optimizer::update(const float* gradient, std::optional<float> rate) {
  gradient_->lend(weights_->value().type(), gradient);
  step(rate);
}

int64_t* Optimizer::sparse_gradient(int64_t rows, const float* values) {
  host::Value& gradient = gradient_->edit();
  gradient.describe(host::ValueType::tensor(DType::float32, shape_, Storage::row_sparse));
  gradient.allocate(host_.allocator(), rows);
  std::copy_n(values, rows * shape_.count(1), gradient.tensor().values().data<float>());
  return gradient.tensor().indices().data<int64_t>();
}

void Optimizer::step(std::optional<float> rate) {
  if (!rate) {
    rate = config_.rate;
    if (schedule_) {
      schedule_->run();
      *rate *= schedule_->output(kFactor).elements<float>().front();
    }
  }
  require(std::isfinite(*rate) && *rate >= 0, "the rate ", *rate,
          " should be finite and not negative");
  *rate_ = config_.rate_sign * *rate * config_.rate_multiplier;
  if (config_.rate_multiplier != 0) update_->run();
  ++*steps_;
}

std::string Optimizer::save() {
  std::string saved =
      concat(kStateMagic, contents_line(config_.update.type, saved_blobs_, workspace_), "\n");
  size_t size = saved.size() + sizeof(uint64_t);
  for (const std::string& name : saved_blobs_) size += workspace_.get(name).type().byte_size();
  saved.reserve(size);
  for (const std::string& name : saved_blobs_) {
    const Tensor tensor = workspace_.get(name).tensor();
    saved.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  }
  const uint64_t hash = hash_of(saved);
  return saved.append(reinterpret_cast<const char*>(&hash), sizeof hash), saved;
}

void Optimizer::restore(std::string_view saved) {
  uint64_t hash = 0;
  require(saved.starts_with(kStateMagic) && saved.size() > kStateMagic.size() + sizeof hash,
          "the state is not an optimizer's, or comes from a newer opdock");
  std::memcpy(&hash, saved.data() + saved.size() - sizeof hash, sizeof hash);
  saved.remove_suffix(sizeof hash);
  require(hash == hash_of(saved), "the state is damaged or cut short");
  saved.remove_prefix(kStateMagic.size());
  const std::string expected = contents_line(config_.update.type, saved_blobs_, workspace_);
  require(saved.starts_with(expected + "\n"), "the state holds '",
          saved.substr(0, std::min<size_t>(saved.find('\n'), 400)), "', not '", expected, "'");
  saved.remove_prefix(expected.size() + 1);

  std::vector<std::string_view> parts;
  parts.reserve(saved_blobs_.size());
  for (const std::string& name : saved_blobs_) {
    const auto size = static_cast<size_t>(workspace_.get(name).type().byte_size());
    require(size <= saved.size(), "the state is cut short in '", name, "'");
    parts.push_back(saved.substr(0, size));
    saved.remove_prefix(size);
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    std::ranges::copy(std::as_bytes(std::span(parts[i])),
                      workspace_.at(saved_blobs_[i]).edit().tensor().bytes());
  }
}

}  // namespace opdock::pserver
