#include "train/parallel/exchange.hpp"

#include "opdock/abi/world.h"
#include "train/accumulation.hpp"

namespace opdock::train {
namespace {

int64_t byte_size_of(const Gradient& gradient) {
  return dim_product(gradient.parameter.shape.count(), size_of(DType::float32));
}

// Never so small that the world would run out of channels.
int64_t bucket_size_for(const TrainingStep& step, const Exchange& exchange) {
  int64_t total = 0;
  for (const Gradient& gradient : step.gradients) {
    if (gradient.storage == Storage::dense) total += byte_size_of(gradient);
  }
  return std::max(exchange.bucket_bytes, ceil_div(total, OPD_WORLD_CHANNELS / 2));
}

// By the position of the last operator that writes each.
std::multimap<size_t, const Gradient*> in_order_of_completion(const TrainingStep& step) {
  std::map<std::string_view, size_t> last_writers;
  for (size_t position = 0; position < step.backward.operators.size(); ++position) {
    for (const std::string& blob : step.backward.operators[position].outputs) {
      last_writers[blob] = position;
    }
  }
  std::multimap<size_t, const Gradient*> order;
  for (const Gradient& gradient : step.gradients) {
    order.emplace(last_writers.at(gradient.blob), &gradient);
  }
  return order;
}

class ExchangeBuilder {
 public:
  ExchangeBuilder(const TrainingStep& step, const Exchange& exchange)
      : step_(step),
        exchange_(exchange),
        bucket_bytes_(bucket_size_for(step, exchange)),
        cpu_{kCpuWorldBlob, host::DeviceOption()},
        gpu_{kGpuWorldBlob, exchange.gpu} {}

  host::Net build() {
    net_ = step_.backward;
    const std::vector<host::Operator> backward = std::exchange(net_.operators, {});
    const std::multimap<size_t, const Gradient*> order = in_order_of_completion(step_);
    auto next = order.begin();
    for (size_t position = 0; position < backward.size(); ++position) {
      net_.operators.push_back(backward[position]);
      for (; next != order.end() && next->first == position; ++next) {
        if (next->second->storage == Storage::dense) add_to_bucket(*next->second);
      }
    }
    send_bucket(gpu_);
    send_bucket(cpu_);
    // These wait for the other ranks, so they come when all buckets are under way.
    for (const Gradient& gradient : step_.gradients) {
      if (gradient.storage != Storage::dense) gather_rows(gradient);
    }
    net_.operators.insert(net_.operators.end(), finishes_.begin(), finishes_.end());
    net_.operators.insert(net_.operators.end(), step_.updates.begin(), step_.updates.end());
    scale_gradients(net_, kShareBlob);
    return std::move(net_);
  }

 private:
  // A world, and the bucket that is being filled for it.
  struct Route {
    std::string world;
    std::optional<host::DeviceOption> device;
    std::vector<std::string> blobs;
    int64_t bytes = 0;
  };

  Route& route_of(const Gradient& gradient) {
    return exchange_.gpu && gradient.parameter.fill.device == exchange_.gpu ? gpu_ : cpu_;
  }

  void add_to_bucket(const Gradient& gradient) {
    Route& route = route_of(gradient);
    route.blobs.push_back(gradient.blob);
    route.bytes += byte_size_of(gradient);
    if (route.bytes >= bucket_bytes_) send_bucket(route);
  }

  void send_bucket(Route& route) {
    if (route.blobs.empty()) return;
    host::Operator op{.type = "StartAllreduce",
                      .inputs = {route.world},
                      .attributes = {host::Attribute::integer("bucket", std::ssize(finishes_))},
                      .device = route.device};
    op.inputs.insert(op.inputs.end(), route.blobs.begin(), route.blobs.end());
    net_.operators.push_back(op);
    op.type = "FinishAllreduce";
    op.outputs = std::exchange(route.blobs, {});
    route.bytes = 0;
    finishes_.push_back(std::move(op));
  }

  // Each gradient carries its own row numbers, so tables that share an index blob need no care.
  void gather_rows(const Gradient& gradient) {
    const Route& route = route_of(gradient);
    std::vector<std::string> parts;
    parts.reserve(exchange_.ranks);
    for (int rank = 0; rank < exchange_.ranks; ++rank) {
      parts.push_back(concat("optimizer/", gradient.parameter.name, "/gradient_of_rank", rank));
    }
    net_.add("SparseAllgather", {route.world, gradient.blob}, parts).device = route.device;
    net_.add("Sum", parts, {gradient.blob}).device = route.device;
  }

  const TrainingStep& step_;
  const Exchange& exchange_;
  int64_t bucket_bytes_;
  Route cpu_;
  Route gpu_;
  host::Net net_;
  std::vector<host::Operator> finishes_;
};

}  // namespace

host::Net with_exchange(const TrainingStep& step, const Exchange& exchange) {
  return ExchangeBuilder(step, exchange).build();
}

}  // namespace opdock::train
