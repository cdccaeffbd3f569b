#include "host/run/program.hpp"

#include "host/compile/transfers.hpp"
#include "host/core/text.hpp"
#include "host/run/device_executor.hpp"

namespace opdock::host {

Program::Program(RunState& state, CompiledGraph& compiled, Workspace& workspace,
                 Device* outer_device)
    : state_(state),
      graph_(compiled.graph),
      sharing_(compiled.sharing),
      schedule_(compiled.schedule),
      workspace_(workspace) {
  const std::vector<Device*> devices = devices_of(graph_);
  const std::vector<Value*> values = make_values();
  const std::vector<bool> in_arena = make_arenas(values, devices);
  place_values();
  make_steps(values, in_arena, compiled.kernels);
  note_outputs(values, in_arena);

  const size_t threads = std::min<size_t>(schedule_.lane_count(), state.host.pool().size());
  state.scratches.reserve(threads, state.host.allocator());
  executor_ = threads > 1 ? make_dag_executor(state, steps_, schedule_)
                          : make_simple_executor(state, steps_);
  state.is_inline = outer_device != nullptr && stays_on(outer_device);
  if (!devices.empty() && !state.is_inline) {
    executor_ = std::make_unique<DeviceExecutor>(state, steps_, schedule_, std::move(executor_),
                                                 graph_.options.replay);
  }
}

// For each value of the graph, the object that holds it in a run. In-place outputs use their
// input's.
std::vector<Value*> Program::make_values() {
  std::vector<Value*> values(graph_.values.size());
  for (ValueId id = 0; id < values.size(); ++id) {
    // Steps write through this only for a blob that run() has opened for editing.
    if (const Blob* blob = graph_.values[id].source) {
      values[id] = const_cast<Value*>(&blob->value());
    }
  }
  for (const GraphNode& node : graph_.nodes) {
    for (const ValueId id : node.outputs) {
      const Placement& placement = sharing_.placements[id];
      const ValueType& type = graph_.values[id].type;
      const bool is_same = placement.source == Source::in_place ||
                           (placement.source == Source::view && !type.is_dense());
      values[id] = is_same ? values[node.inputs[placement.input]] : &values_.emplace_back();
      if (placement.source == Source::absent) absent_values_.emplace_back(&type, values[id]);
    }
  }
  return values;
}

std::vector<bool> Program::make_arenas(std::span<Value* const> values,
                                       std::vector<Device*> devices) {
  std::vector<bool> in_arena(values.size());
  devices.insert(devices.begin(), nullptr);
  for (Device* device : devices) {
    const Arena& arena =
        arenas_.emplace_back(graph_, sharing_, schedule_, state_.host.allocator(device), values);
    for (const LiveRange& range : arena.ranges()) in_arena[range.region->first] = true;
    check_memory(arena, device, in_arena);
  }
  return in_arena;
}

// Refuses at planning what would otherwise be found out after filling half the machine.
void Program::check_memory(const Arena& arena, Device* device,
                           const std::vector<bool>& in_arena) const {
  int64_t total = arena.size();
  const Region* largest = nullptr;
  const auto type_of = [&](const Region* region) -> const ValueType& {
    return graph_.values[region->first].type;
  };
  for (const Region& region : sharing_.regions) {
    const GraphValue& first = graph_.values[region.first];
    if (first.device != device || first.source != nullptr || !first.type.has_fixed_size()) continue;
    if (!in_arena[region.first]) total = dim_sum(total, type_of(&region).byte_size());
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
      [&] { state_.host.allocator(device).require_room(total); });
}

void Program::make_steps(std::span<Value* const> values, const std::vector<bool>& in_arena,
                         std::vector<KernelInstance>& kernels) {
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const GraphNode& node = graph_.nodes[index];
    std::vector<const Value*> inputs;
    std::vector<StepOutput> outputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) inputs.push_back(values[id]);
    for (const ValueId id : node.outputs) {
      const Placement& placement = sharing_.placements[id];
      outputs.push_back(
          {values[id], placement.source, placement.input, in_arena[id], sharing_.is_read[id]});
    }
    steps_.emplace_back(state_, node, kernels[index], std::move(inputs), std::move(outputs));
    if (kernels[index].depends_on_sizes() || steps_.back().is_late())
      sized_steps_.push_back(&steps_.back());
  }
}

void Program::note_outputs(std::span<Value* const> values, const std::vector<bool>& in_arena) {
  for (const std::string& name : graph_.options.fetches) fetches_[name] = nullptr;
  for (ValueId id = 0; id < values.size(); ++id) {
    const GraphValue& value = graph_.values[id];
    if (!value.is_observed()) continue;
    const Region& region = sharing_.regions[sharing_.placements[id].region];
    const Blob* origin = graph_.values[region.first].source;
    const bool is_in_place = origin != nullptr && origin == workspace_.find(value.name) &&
                             values[id] == &origin->value();
    const bool is_download = sharing_.placements[region.first].source == Source::transfer;
    may_overlap_ = may_overlap_ && (!value.is_fetched || value.device != nullptr || is_download) &&
                   (!value.is_stored || is_in_place);
    if (value.is_stored) {
      stores_.push_back({&value, values[id], values[region.first], workspace_.find(value.name)});
      continue;
    }
    fetches_[value.name] = values[id];
    const bool is_own = graph_.values[region.first].source == nullptr && region.stored == kNone;
    if (is_own && !in_arena[region.first] && value.type.is_dense())
      fetch_holders_[value.name] = values[region.first];
  }
}

bool Program::place_values() {
  for (const auto& [type, value] : absent_values_)
    value->describe({.dtype = type->dtype, .shape = type->shape});
  return std::ranges::all_of(arenas_, &Arena::bind);
}

bool Program::bind(const SizeBinder& sizes) {
  if (!place_values()) return false;
  if (sizes.has_emptiness_changed()) std::ranges::for_each(steps_, &Step::refresh);
  std::ranges::for_each(sized_steps_, &Step::refresh);
  executor_->forget_sizes();
  return true;
}

bool Program::can_store() const {
  return std::ranges::none_of(
      stores_, [](const Store& store) { return store.blob != nullptr && store.blob->is_lent(); });
}

bool Program::stays_on(const Device* device) const {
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

void Program::join(DeviceContext& device_context, size_t stream) {
  for (Step& step : steps_) {
    if (step.node().device != nullptr) step.place(device_context, stream, {}, false);
  }
}

int64_t Program::arena_size() const {
  int64_t size = 0;
  for (const Arena& arena : arenas_) size += arena.size();
  return size;
}

Device* Program::output_device(std::string_view name) const {
  const auto is_it = [&](const GraphValue& value) {
    return value.is_fetched && value.name == name;
  };
  return graph_.options.fetch_to_cpu ? nullptr : std::ranges::find_if(graph_.values, is_it)->device;
}

void Program::offer(std::string_view name, std::span<std::byte> memory) {
  const auto found = fetch_holders_.find(name);
  if (found == fetch_holders_.end() || output_device(name) != nullptr) return;
  const bool is_aligned = reinterpret_cast<uintptr_t>(memory.data()) % sizeof(double) == 0;
  found->second->offer(is_aligned ? memory : std::span<std::byte>());
}

bool Program::give_up(std::string_view name, Value& target) {
  const auto found = fetch_holders_.find(name);
  if (found == fetch_holders_.end() || !found->second->owns_elements()) return false;
  found->second->reshape(fetched(name)->shape());
  target.swap(*found->second);
  return true;
}

void Program::open_stores() {
  for (const Store& store : stores_) {
    if (store.blob != nullptr) store.blob->edit();
  }
}

void Program::queue() {
  open_stores();
  executor_->queue();
}

void Program::run(Trace* trace) {
  open_stores();
  if (trace != nullptr) trace->resize(steps_.size());
  executor_->run(trace);
  state_.scratches.even_out();
  for (Store& store : stores_) commit(store);
}

// A blob that was not updated in place trades memory with the plan, so nothing is copied, and a run
// that fails leaves it as it was.
void Program::commit(Store& store) {
  if (store.blob == nullptr) store.blob = &workspace_.create(store.planned->name);
  Value& target = store.blob->edit();
  if (store.value != store.holder) store.holder->reshape(store.value->shape());
  if (store.holder != &target) target.swap(*store.holder);
}

const Value* Program::fetched(std::string_view name) const {
  const auto found = fetches_.find(name);
  if (found == fetches_.end()) return nullptr;
  return found->second != nullptr ? found->second : &workspace_.get(name);
}

}  // namespace opdock::host
