#include "host/run/plan.hpp"

#include "host/passes/passes.hpp"
#include "host/run/engine_use.hpp"
#include "host/run/session.hpp"
#include "host/run/subplan.hpp"
#include "opdock/random.hpp"

namespace opdock::host {
namespace {

// Two nets in one workspace get different streams.
uint64_t seed_for(const Net& net, uint64_t seed) {
  for (const char letter : net.name) seed = mix_bits(seed + 1) ^ static_cast<unsigned char>(letter);
  return seed;
}

bool differs_in_sizes_alone(const ValueType& planned, ValueType actual) {
  if (actual.shape.rank() != planned.shape.rank()) return false;
  actual.shape = planned.shape;
  return planned.admits(actual);
}

}  // namespace

Plan::Plan(Host& host, Workspace& workspace, std::shared_ptr<const Net> net,
           const PlanOptions& options, std::atomic<bool>& stop, Device* outer_device)
    : workspace_(workspace),
      outer_device_(outer_device),
      plan_nested_([&host, &stop](std::unique_ptr<NestedNet> nested) {
        return std::make_shared<Subplan>(host, std::move(nested), stop);
      }),
      compiled_(analyse(std::move(net), host, workspace, options, evaluate_operator), host,
                plan_nested_),
      state_{host, graph(), stop, seed_for(*graph().net, options.seed)},
      run_counter_(workspace.run_counter(graph().net->name)),
      sizes_(host, compiled_.graph),
      shape_steps_(state_, compiled_),
      program_(std::in_place, state_, compiled_, workspace, outer_device),
      workspace_version_(workspace.version()),
      needs_fixed_sizes_(graph().needs_fixed_sizes) {
  for (ValueId id = 0; id < graph().values.size(); ++id) {
    const GraphValue& value = graph().values[id];
    if (!value.is_external || value.source == nullptr) continue;
    if (value.is_constant) {
      constants_.push_back({value.source, value.source->stamp()});
    } else {
      inputs_.emplace_back(id, &value);
    }
  }
  for (size_t index = 0; index < compiled_.kernels.size(); ++index) {
    const KernelInstance& kernel = compiled_.kernels[index];
    if (kernel.depends_on_sizes()) sized_kernels_.push_back(index);
    for (const std::shared_ptr<Subplan>& nested : kernel.subplans())
      needs_fixed_sizes_ = needs_fixed_sizes_ || nested->plan().needs_fixed_sizes();
  }
  check_engine_use(host, *this);
}

std::set<const KernelEntry*> Plan::kernels() const {
  std::set<const KernelEntry*> used;
  for (const KernelInstance& kernel : compiled_.kernels) {
    if (kernel.entry() != nullptr) used.insert(kernel.entry());
    for (const std::shared_ptr<Subplan>& nested : kernel.subplans())
      used.merge(nested->plan().kernels());
  }
  return used;
}

Plan::Fit Plan::fit() {
  if (!program_ || (workspace_.version() != workspace_version_ && !names_are_unchanged()))
    return Fit::none;
  workspace_version_ = workspace_.version();
  for (const auto& [blob, stamp] : constants_) {
    if (blob->stamp() != stamp) return Fit::none;
  }
  Fit fit = is_half_bound_ ? Fit::other_sizes : Fit::bound;
  for (const auto& [id, planned] : inputs_) {
    const Blob& blob = *planned->source;
    if (planned->device != blob.value().device() ||
        (!blob.is_frozen() && blob.is_lent() != planned->is_read_only)) {
      return Fit::none;
    }
    if (planned->is_from_sizes) {
      const std::byte* fed = blob.value().tensor().bytes();
      if (planned->type != blob.value().type() || fed == nullptr) return Fit::none;
      if (std::ranges::equal(planned->inferred_contents,
                             std::span(fed, planned->inferred_contents.size())))
        continue;
    } else if (planned->type.admits(blob.value().type())) {
      continue;
    }
    if (needs_fixed_sizes_ || !differs_in_sizes_alone(planned->type, blob.value().type()))
      return Fit::none;
    fit = Fit::other_sizes;
  }
  return program_->can_store() ? fit : Fit::none;
}

// A blob that has appeared since must be kept up to date, if the net writes it.
bool Plan::names_are_unchanged() {
  return std::ranges::all_of(graph().values, [&](const GraphValue& value) {
    const Blob* blob = workspace_.find(value.name);
    if (value.is_external) return value.source == nullptr || value.source == blob;
    const bool is_writable = blob != nullptr && !workspace_.is_read_only(value.name);
    return !value.is_final || blob == nullptr || value.is_stored == is_writable;
  });
}

bool Plan::bind() {
  if (const Fit found = fit(); found != Fit::other_sizes) return found == Fit::bound;
  is_half_bound_ = true;
  try {
    bind_sizes();
  } catch (const Error&) {
    return false;  // a new plan serves these sizes, or says in the net's own terms what is wrong
  }
  sizes_.forget_changes();
  is_half_bound_ = false;
  return true;
}

void Plan::bind_sizes() {
  for (const auto& [id, planned] : inputs_) {
    const Value& fed = planned->source->value();
    planned->is_from_sizes ? sizes_.set_scalar(id, fed.tensor())
                           : sizes_.set_input(id, fed.shape());
  }
  sizes_.propagate([&](size_t index) { shape_steps_.run(index, plan_nested_); });
  for (const size_t index : sized_kernels_) {
    const GraphNode& node = graph().nodes[index];
    if (sizes_.has_changed(node))
      compiled_.kernels[index].bind(state_.host, graph(), node, plan_nested_);
  }
  if (compiled_.sharing_holds() && program_->bind(sizes_)) return;
  program_.reset();
  compiled_.share_again();
  program_.emplace(state_, compiled_, workspace_, outer_device_);
}

void Plan::run(Trace* trace) {
  state_.run_number = run_counter_;
  program_->run(trace);
  ++run_counter_;
}

void Plan::queue() {
  state_.run_number = run_counter_ + queued_count_;
  program_->queue();
  ++queued_count_;
}

void Plan::complete() {
  const uint64_t count = std::exchange(queued_count_, 0);
  program_->complete();
  queued_count_ = count - 1;
  ++run_counter_;
}

const ValueType& Plan::output_type(std::string_view name) const {
  const auto found = std::ranges::find_if(graph().values, [&](const GraphValue& value) {
    return value.is_observed() && value.name == name;
  });
  require(found != graph().values.end(), "the plan has no blob '", name, "'");
  return found->type;
}

}  // namespace opdock::host
