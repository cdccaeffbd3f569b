#include "host/run/plan.hpp"

#include "host/core/text.hpp"
#include "host/passes/arena.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/transfers.hpp"
#include "host/run/device_executor.hpp"
#include "opdock/random.hpp"

namespace opdock::host {
namespace {

NetType net_type_of(const Net& net, const PlanOptions& options) {
  if (options.net_type) return *options.net_type;
  // Caffe2 has several names for executors of each kind.
  const bool is_dag =
      net.type.ends_with("dag") || net.type.starts_with("async_") || net.type == "parallel";
  return is_dag ? NetType::dag : NetType::simple;
}

// Two nets in one workspace get different streams.
uint64_t seed_for(const Net& net, uint64_t seed) {
  for (const char letter : net.name) seed = mix_bits(seed + 1) ^ static_cast<unsigned char>(letter);
  return seed;
}

// Caffe2 ignores a NetDef's undeclared attributes too, but one that is nearly a declared one is
// probably meant as that.
void warn_of_misspellings(const Graph& graph, Host& host) {
  std::set<std::pair<const OperatorEntry*, std::string_view>> seen;
  for (const GraphNode& node : graph.nodes) {
    if (node.op->is_gradient) continue;  // it has its forward operator's
    for (const Attribute& attribute : node.op->attributes) {
      if (node.definition->find_attribute(attribute.name) != nullptr ||
          !seen.emplace(node.definition, attribute.name).second) {
        continue;
      }
      std::vector<std::string> names;
      for (const AttributeSpec& spec : node.definition->attributes) {
        if (std::abs(std::ssize(spec.name) - std::ssize(attribute.name)) <= 1) {
          names.push_back(spec.name);
        }
      }
      const std::string near = suggestion(attribute.name, names);
      if (near.empty()) continue;
      const std::string message =
          concat(node.op->type, " ignores the attribute '", attribute.name, "'", near);
      host.warn_once(message, concat(graph.label(node), ": ", message));
    }
  }
}

void apply_fallback_policy(const Graph& graph, const GraphNode& node, Host& host) {
  if (node.fallback.empty() || graph.options.fallback == FallbackPolicy::allow) return;
  if (graph.options.fallback == FallbackPolicy::fail) {
    decline(graph.label(node), ": the fallback policy is 'fail', and this is one: ", node.fallback);
  }
  host.warn_once(node.fallback, concat(graph.label(node), ": ", node.fallback));
}

}  // namespace

Plan::Plan(Host& host, Workspace& workspace, std::shared_ptr<const Net> net,
           const PlanOptions& options, std::atomic<bool>& stop, Device* outer_device)
    : host_(host),
      workspace_(workspace),
      graph_(analyse(std::move(net), host, workspace, options)),
      net_type_(net_type_of(*graph_.net, options)),
      state_{host, graph_, stop, seed_for(*graph_.net, options.seed)},
      run_counter_(workspace.run_counter(graph_.net->name)),
      workspace_version_(workspace.version()) {
  std::vector<KernelInstance> kernels = choose_kernels(options);
  insert_transfers(graph_, kernels, host, options);
  const std::vector<Device*> devices = devices_of(graph_);
  // Streams work side by side even where one thread feeds them.
  SharingRules rules{options.reuse_memory,
                     net_type_ == NetType::dag && (host.pool().size() > 1 || !devices.empty())};
  rules.skips_unread_outputs.resize(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    rules.skips_unread_outputs[i] = kernels[i].skips_unread_outputs();
  }
  Sharing sharing = share_memory(graph_, rules);
  const Schedule schedule =
      rules.is_parallel ? Schedule(graph_, sharing) : Schedule(graph_.nodes.size());
  arenas_[nullptr];
  for (Device* device : devices) {
    arenas_[device];
    pin(device->kind().plugin);
  }
  for (auto& [device, arena] : arenas_) {
    arena.size = lay_out_arena(graph_, schedule, device, sharing);
    check_memory(sharing, device);
    arena.buffer = host.allocator(device).allocate(arena.size);
  }

  const std::vector<Value*> values = make_values(sharing);
  for (size_t i = 0; i < std::min<size_t>(schedule.lane_count(), host.pool().size()); ++i) {
    state_.scratches.add(host.allocator());
  }
  make_steps(sharing, values, std::move(kernels));
  executor_ = schedule.lane_count() > 1 && host.pool().size() > 1
                  ? make_dag_executor(state_, steps_, schedule)
                  : make_simple_executor(state_, steps_);
  state_.is_inline = outer_device != nullptr && stays_on(outer_device);
  if (!devices.empty() && !state_.is_inline) {
    executor_ = std::make_unique<DeviceExecutor>(state_, steps_, schedule, std::move(executor_),
                                                 options.replay);
  }
  note_inputs_and_outputs(sharing, values, options);
}

bool Plan::stays_on(const Device* device) const {
  const auto is_there = [&](const Step& step) {
    const bool copies =
        !step.outputs().empty() && step.outputs().front().source == Source::transfer;
    return step.node().device == nullptr || (step.node().device == device && !copies);
  };
  return std::ranges::all_of(steps_, is_there) &&
         std::ranges::all_of(graph_.values, [&](const GraphValue& value) {
           return !value.is_fetched || value.device == device;
         });
}

void Plan::join(Site& site, size_t stream) {
  for (Step& step : steps_) {
    if (step.node().device != nullptr) step.place(site, stream, {}, false);
  }
}

int64_t Plan::arena_size() const {
  int64_t size = 0;
  for (const auto& entry : arenas_) size += entry.second.size;
  return size;
}

void Plan::pin(Plugin* plugin) {
  if (!pins_.contains(plugin)) pins_[plugin] = plugin->pin(graph_.label());
}

void Plan::make_steps(const Sharing& sharing, const std::vector<Value*>& values,
                      std::vector<KernelInstance> kernels) {
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const GraphNode& node = graph_.nodes[index];
    std::vector<const Value*> inputs;
    std::vector<StepOutput> outputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) inputs.push_back(values[id]);
    for (const ValueId id : node.outputs) {
      const Placement& placement = sharing.placements[id];
      const Region* region =
          placement.region == kNone ? nullptr : &sharing.regions[placement.region];
      const bool is_fixed = region != nullptr && region->first == id && region->arena_offset >= 0;
      outputs.push_back(
          {values[id], placement.source, placement.input, is_fixed, sharing.is_read[id]});
    }
    steps_.emplace_back(state_, node, std::move(kernels[index]), std::move(inputs),
                        std::move(outputs));
  }
}

std::vector<KernelInstance> Plan::choose_kernels(const PlanOptions& options) {
  host_.registry().require_engine(options.engine);
  warn_of_misspellings(graph_, host_);
  for (const GraphNode& node : graph_.replaced_fallbacks)
    apply_fallback_policy(graph_, node, host_);
  std::vector<KernelInstance> kernels;
  kernels.reserve(graph_.nodes.size());
  for (GraphNode& node : graph_.nodes) {
    located([&] { return graph_.label(node); },
            [&] { kernels.push_back(KernelInstance::choose(host_, graph_, node, state_.stop)); });
    // Later kernels may want to know where their inputs will be.
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      graph_.values[node.outputs[o]].device =
          output_device(graph_, node, kernels.back().entry(), o);
    }
    apply_fallback_policy(graph_, node, host_);
    pin(node.definition->plugin);
    if (kernels.back().entry() != nullptr) pin(kernels.back().entry()->plugin);
  }
  return kernels;
}

// Refuses at planning what would otherwise be found out after filling half the machine.
void Plan::check_memory(const Sharing& sharing, Device* device) const {
  int64_t total = arenas_.at(device).size;
  const Region* largest = nullptr;
  const auto type_of = [&](const Region* region) -> const ValueType& {
    return graph_.values[region->first].type;
  };
  for (const Region& region : sharing.regions) {
    const GraphValue& first = graph_.values[region.first];
    if (first.device != device || first.source != nullptr || !first.type.has_fixed_size()) continue;
    if (region.arena_offset < 0) total = dim_sum(total, type_of(&region).byte_size());
    if (largest == nullptr || type_of(&region).byte_size() > type_of(largest).byte_size()) {
      largest = &region;
    }
  }
  if (largest == nullptr) return;
  located(
      [&] {
        return concat(graph_.label(graph_.nodes[largest->users.front()]), " makes '",
                      graph_.values[largest->first].name, "' as ", type_of(largest),
                      ", and the plan");
      },
      [&] { host_.allocator(device).require_room(total); });
}

// For each value of the graph, the object that holds it in a run. In-place outputs use their
// input's.
std::vector<Value*> Plan::make_values(const Sharing& sharing) {
  std::vector<Value*> values(graph_.values.size());
  for (ValueId id = 0; id < values.size(); ++id) {
    // Steps write through this only for a blob that run() has opened for editing.
    if (const Blob* blob = graph_.values[id].source) {
      values[id] = const_cast<Value*>(&blob->value());
    }
  }
  for (const GraphNode& node : graph_.nodes) {
    for (const ValueId id : node.outputs) {
      const Placement& placement = sharing.placements[id];
      const ValueType& type = graph_.values[id].type;
      if (placement.source == Source::in_place ||
          (placement.source == Source::view && !type.is_dense())) {
        values[id] = values[node.inputs[placement.input]];
        continue;
      }
      values[id] = &values_.emplace_back();
      if (placement.source == Source::absent) {
        values[id]->describe({.dtype = type.dtype, .shape = type.shape});
      } else if (const int64_t offset = sharing.regions[placement.region].arena_offset;
                 offset >= 0) {
        values[id]->describe(type);
        values[id]->borrow(arenas_.at(graph_.values[id].device).buffer.location() + offset);
      }
    }
  }
  return values;
}

void Plan::note_inputs_and_outputs(const Sharing& sharing, const std::vector<Value*>& values,
                                   const PlanOptions& options) {
  for (const std::string& name : options.fetches) fetches_[name] = nullptr;
  for (ValueId id = 0; id < values.size(); ++id) {
    const GraphValue& value = graph_.values[id];
    if (value.source != nullptr) inputs_.push_back({&value, value.source->thaw_count()});
    if (value.is_stored) {
      const ValueId first = sharing.regions[sharing.placements[id].region].first;
      stores_.push_back({&value, values[id], values[first], workspace_.find(value.name)});
    } else if (value.is_fetched) {
      fetches_[value.name] = values[id];
      const Region& region = sharing.regions[sharing.placements[id].region];
      const bool is_own = graph_.values[region.first].source == nullptr && region.stored == kNone;
      if (is_own && region.arena_offset < 0 && value.device == nullptr && value.type.is_dense()) {
        fetch_holders_[value.name] = values[region.first];
      }
    }
  }
}

bool Plan::fits_workspace() {
  if (workspace_.version() != workspace_version_ && !names_are_unchanged()) return false;
  workspace_version_ = workspace_.version();
  for (const auto& [planned, thaw_count] : inputs_) {
    const Blob& blob = *planned->source;
    if (!planned->type.admits(blob.value().type()) || planned->device != blob.value().device())
      return false;
    if (planned->is_constant ? blob.thaw_count() != thaw_count
                             : !blob.is_frozen() && blob.is_lent() != planned->is_read_only) {
      return false;
    }
  }
  return std::ranges::none_of(
      stores_, [](const Store& store) { return store.blob != nullptr && store.blob->is_lent(); });
}

// A blob that has appeared since must be kept up to date, if the net writes it.
bool Plan::names_are_unchanged() {
  return std::ranges::all_of(graph_.values, [&](const GraphValue& value) {
    const Blob* blob = workspace_.find(value.name);
    if (value.is_external) return value.source == nullptr || value.source == blob;
    const bool is_writable = blob != nullptr && !workspace_.is_read_only(value.name);
    return !value.is_final || blob == nullptr || value.is_stored == is_writable;
  });
}

void Plan::offer(std::string_view name, std::span<std::byte> memory) {
  const auto found = fetch_holders_.find(name);
  if (found == fetch_holders_.end()) return;
  const bool is_aligned = reinterpret_cast<uintptr_t>(memory.data()) % sizeof(double) == 0;
  found->second->offer(is_aligned ? memory : std::span<std::byte>());
}

bool Plan::give_up(std::string_view name, Value& target) {
  const auto found = fetch_holders_.find(name);
  if (found == fetch_holders_.end() || !found->second->owns_elements()) return false;
  found->second->reshape(fetched(name)->shape());
  target.swap(*found->second);
  return true;
}

void Plan::run(Trace* trace) {
  for (const Store& store : stores_) {
    if (store.blob != nullptr) store.blob->edit();
  }
  if (trace != nullptr) trace->resize(steps_.size());
  state_.run_number = run_counter_;
  executor_->run(trace);
  state_.scratches.even_out();
  ++run_counter_;
  for (Store& store : stores_) commit(store);
}

// A blob that was not updated in place trades memory with the plan, so nothing is copied, and a run
// that fails leaves it as it was.
void Plan::commit(Store& store) {
  if (store.blob == nullptr) store.blob = &workspace_.create(store.planned->name);
  Value& target = store.blob->edit();
  if (store.value != store.holder) store.holder->reshape(store.value->shape());
  if (store.holder != &target) target.swap(*store.holder);
}

const Value* Plan::fetched(std::string_view name) const {
  const auto found = fetches_.find(name);
  if (found == fetches_.end()) return nullptr;
  return found->second != nullptr ? found->second : &workspace_.get(name);
}

}  // namespace opdock::host
