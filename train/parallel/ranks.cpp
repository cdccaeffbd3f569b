#include "train/parallel/ranks.hpp"

#include "host/engines.hpp"
#include "host/run/session.hpp"
#include "train/parallel/exchange.hpp"
#include "train/parallel/recipe.hpp"

namespace opdock::train {

using host::Attribute;

std::unique_ptr<Ranks> Ranks::of_threads(host::Host& host, const std::string& name, int size,
                                         int rank, int64_t timeout_ms) {
  return std::make_unique<Ranks>(
      host,
      host::Operator{.attributes = {Attribute::text("name", name), Attribute::integer("size", size),
                                    Attribute::integer("rank", rank),
                                    Attribute::integer("timeout_ms", timeout_ms)}});
}

std::unique_ptr<Ranks> Ranks::of_mpi(host::Host& host, int64_t timeout_ms) {
  if (const std::optional<std::string> cause = host::load_engine_plugin(host, "MPI")) {
    fail("it was started as one of several MPI ranks, but ", *cause);
  }
  return std::make_unique<Ranks>(
      host, host::Operator{.attributes = {Attribute::integer("timeout_ms", timeout_ms)},
                           .engine = "MPI"});
}

Ranks::Ranks(host::Host& host, host::Operator creation) : host_(host) {
  creation.type = "CreateCommonWorld";
  creation.outputs = {kCpuWorldBlob};
  host::run_init_net(host, worlds_, {"ranks", {std::move(creation)}},
                     {.fallback = host::FallbackPolicy::fail});
  world_ = &worlds_.get(kCpuWorldBlob);
}

std::optional<std::string> Ranks::join_gpus(const std::string& device) {
  host::Net net{"gpus"};
  net.add("CreateCommonWorld", {kCpuWorldBlob}, {kGpuWorldBlob},
          {Attribute::integer("timeout_ms", world().abi().timeout_ms)})
      .engine = "NCCL";
  host::Session creation(
      host_, worlds_, std::move(net),
      {.store_all = true, .device = device, .fallback = host::FallbackPolicy::fail});
  const auto refusal_of = [](const auto& action) -> std::optional<std::string> {
    try {
      action();
      return std::nullopt;
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED) throw;
      return error.what();
    }
  };
  std::optional<std::string> cause;
  if (host::DeviceOption::named(device).kind == "cuda") {
    cause = host::load_engine_plugin(host_, "NCCL");
  }
  if (!cause) cause = refusal_of([&] { creation.plan(); });
  double unable[] = {cause ? 1.0 : 0.0};
  sum(unable);
  if (unable[0] > 0) return cause.value_or("another rank's device cannot use NCCL");
  return refusal_of([&] { creation.run(); });
}

void Ranks::lend_worlds(host::Workspace& workspace) {
  for (const std::string& name : worlds_.names()) {
    workspace.create(name).edit().clone(host_.allocator(), worlds_.get(name));
  }
}

void Ranks::run(const opd_collective& collective) {
  world().run(collective, [] { return false; });
}

void Ranks::sum(std::span<double> numbers) {
  run(collective::summing(OPD_ALLREDUCE, DType::float64, std::ssize(numbers), numbers.data(),
                          numbers.data()));
}

void Ranks::wait_for_all() {
  double nothing[] = {0};
  sum(nothing);
}

void Ranks::broadcast_bytes(void* bytes, int64_t size) {
  run(collective::moving(OPD_BROADCAST, size, bytes, bytes));
}

void Ranks::broadcast(std::string& text) {
  int64_t size = std::ssize(text);
  broadcast_bytes(&size, sizeof size);
  text.resize(size);
  broadcast_bytes(text.data(), size);
}

void Ranks::broadcast(host::Value& tensor) {
  require(tensor.type().kind == OPD_TENSOR, tensor.type(), " cannot be sent to other ranks");
  host::Value staged;
  if (tensor.device() != nullptr) staged.assign(host_.allocator(), tensor);
  host::Value& on_cpu = tensor.device() != nullptr ? staged : tensor;
  int64_t stored = on_cpu.stored();
  broadcast_bytes(&stored, sizeof stored);
  if (stored != on_cpu.stored()) on_cpu.allocate(host_.allocator(), stored);
  for (const host::Value* part : on_cpu.parts()) {
    if (part != nullptr) broadcast_bytes(part->abi()->data, part->type().byte_size());
  }
  if (&on_cpu == &staged && rank() != 0) tensor.assign(host_.allocator(tensor.device()), staged);
}

void Ranks::require_same(std::string_view what, const std::string& text) {
  std::string of_first = text;
  broadcast(of_first);
  constexpr size_t kMostShown = 300;
  require(of_first == text, "rank ", rank(), " and rank 0 differ in their ", what, ": '",
          first_differing_line(text, of_first).substr(0, kMostShown), "' against '",
          first_differing_line(of_first, text).substr(0, kMostShown), "'");
  wait_for_all();
}

void Ranks::abandon() {
  for (const std::string& name : worlds_.names()) {
    collective::World(worlds_.get(name).tensor()).abandon();
  }
}

}  // namespace opdock::train
