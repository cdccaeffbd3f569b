#include "host/compile/kernel_instance.hpp"

#include <algorithm>

#include "host/core/limits.hpp"
#include "host/passes/kernel_lookup.hpp"
#include "host/passes/net_queries.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

// All that binding can change of what a kernel is shown.
void list_sizes(const Graph& graph, const GraphNode& node, std::vector<std::byte>& sizes) {
  sizes.clear();
  for (const std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      const GraphValue& value = graph.values[id];
      const auto dims = std::as_bytes(std::span<const int64_t>(value.type.shape));
      sizes.insert(sizes.end(), dims.begin(), dims.end());
      sizes.insert(sizes.end(), value.inferred_contents.begin(), value.inferred_contents.end());
    }
  }
}

}  // namespace

// One call of a kernel's `create` or `bind`, and what it may ask of the host meanwhile.
class KernelInstance::Setup : public Call {
 public:
  Setup(Host& host, const Graph& graph, const GraphNode& node, const KernelEntry& entry,
        const NestedPlanner& plan_nested, Created& kernel)
      : host_(host),
        graph_(graph),
        node_(node),
        entry_(entry),
        plan_nested_(plan_nested),
        kernel_(kernel) {}

  void create() {
    if (entry_.abi.create == nullptr) return;
    call([&](const opd_kernel_setup* setup) {
      void* instance = nullptr;
      const opd_status status = entry_.abi.create(entry_.abi.user, setup, &instance);
      if (status == OPD_OK) kernel_.instance = {instance, Destroy{&entry_}};
      return status;
    });
  }

  void bind() {
    call([&](const opd_kernel_setup* setup) {
      return entry_.abi.bind(entry_.abi.user, kernel_.instance.get(), setup);
    });
  }

 private:
  void call(FunctionRef<opd_status(const opd_kernel_setup*)> body) {
    ValueViews inputs(graph_, node_.inputs);
    ValueViews outputs(graph_, node_.outputs);
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      inputs.place(i, input_device(graph_, node_, &entry_, i));
    for (size_t o = 0; o < node_.outputs.size(); ++o)
      outputs.place(o, output_device(graph_, node_, &entry_, o));
    auto setup = context<opd_kernel_setup>();
    setup.node = node_.view->abi();
    setup.inputs = inputs.abi();
    setup.outputs = outputs.abi();
    setup.derived = kThunk<&Setup::derived>;
    setup.derived_from = kThunk<&Setup::derived_from>;
    setup.precision = graph_.options.precision;
    setup.log = [](void* host, opd_log_level level, const char* message) noexcept {
      from<Setup>(host).host_.log(level, message);
    };
    setup.find_interface = kThunk<&Setup::find_interface>;
    inputs_ = inputs.abi();
    finish(body(&setup));
    for (const Blob* blob : packed_) blob->value().release_pages();
  }

  void derived(int32_t input, const char* key, uint64_t size, opd_derive_fn derive, void* user,
               const void** memory) {
    derived_from(&input, 1, key, size, derive, user, memory);
  }

  Blob& constant_at(int32_t input) const {
    require(input >= 0 && input < std::ssize(node_.inputs), "there is no input ", input);
    const GraphValue& value = graph_.values[node_.inputs[static_cast<size_t>(input)]];
    require(value.is_constant, "'", value.name,
            "' is no constant, so nothing can be derived from it");
    return *value.source;
  }

  // The result belongs to the first input, under a key that tells the others' contents apart.
  void derived_from(const int32_t* first, int32_t count, const char* key, uint64_t size,
                    opd_derive_fn derive, void* user, const void** memory) {
    const std::span inputs = items(first, count);
    require(!inputs.empty(), "nothing can be derived from no input");
    std::string full_key = concat(entry_.plugin->name(), "/", size, "/", text_or_empty(key));
    for (const int32_t input : inputs.subspan(1)) full_key += constant_at(input).identity();
    const std::shared_ptr<const Buffer> made = constant_at(inputs[0]).derived(full_key, [&] {
      Buffer buffer = host_.allocator().allocate(static_cast<int64_t>(size));
      finish(derive(user, buffer.data()));
      for (const int32_t input : inputs) packed_.push_back(&constant_at(input));
      return buffer;
    });
    if (std::ranges::find(kernel_.held, made) == kernel_.held.end()) kernel_.held.push_back(made);
    *memory = made->data();
  }

  const void* find_interface(const char* name, int32_t version) {
    static constexpr opd_nested_nets kNestedNets{.struct_size = sizeof kNestedNets,
                                                 .list_blobs = kThunk<&Setup::list_blobs>,
                                                 .infer = kThunk<&Setup::infer_nested>,
                                                 .plan = kThunk<&Setup::plan_nested>};
    return version == 1 && text_or_empty(name) == OPD_NESTED_NETS ? &kNestedNets : nullptr;
  }

  void list_blobs(const opd_net* net, const opd_net_binding** blobs) {
    *blobs = queries_.list_blobs(host_.registry(), net);
  }

  void infer_nested(const opd_net* net, const opd_net_binding* binding,
                    const opd_value* const* feeds, const opd_value** fetches) {
    queries_.infer(host_, graph_, node_, inputs_, net, binding, feeds, fetches);
  }

  void plan_nested(const opd_net* net, const opd_net_binding* binding,
                   const opd_value* const* feeds, opd_subplan** plan) {
    const std::shared_ptr<Subplan> made = plan_nested_(
        std::make_unique<NestedNet>(host_, graph_, node_, inputs_, net, binding, feeds));
    kernel_.subplans.push_back(made);
    *plan = reinterpret_cast<opd_subplan*>(made.get());
  }

  Host& host_;
  const Graph& graph_;
  const GraphNode& node_;
  const KernelEntry& entry_;
  const NestedPlanner& plan_nested_;
  Created& kernel_;
  const opd_value* const* inputs_ = nullptr;
  std::vector<const Blob*> packed_;  // in this call
  NetQueries queries_;
};

void KernelInstance::Destroy::operator()(void* instance) const {
  if (entry->abi.destroy != nullptr) entry->abi.destroy(entry->abi.user, instance);
}

void KernelInstance::Created::swap(Created& other) noexcept {
  sizes.swap(other.sizes);
  held.swap(other.held);
  subplans.swap(other.subplans);
  instance.swap(other.instance);
}

KernelInstance::KernelInstance(Host& host, const Graph& graph, const GraphNode& node,
                               const KernelEntry& entry, const NestedPlanner& plan_nested)
    : entry_(&entry) {
  Setup(host, graph, node, entry, plan_nested, current_).create();
  if (depends_on_sizes()) list_sizes(graph, node, current_.sizes);
}

bool KernelInstance::depends_on_sizes() const {
  if (entry_ == nullptr) return false;
  return has(OPD_KERNEL_ANY_SIZE) ? entry_->abi.bind != nullptr : entry_->abi.create != nullptr;
}

void KernelInstance::bind(Host& host, const Graph& graph, const GraphNode& node,
                          const NestedPlanner& plan_nested) {
  list_sizes(graph, node, wanted_sizes_);
  if (wanted_sizes_ == current_.sizes) return;
  if (has(OPD_KERNEL_ANY_SIZE)) {
    Setup(host, graph, node, *entry_, plan_nested, current_).bind();
    current_.sizes = wanted_sizes_;
    return;
  }
  auto found = std::ranges::find(earlier_, wanted_sizes_, &Created::sizes);
  if (found == earlier_.end()) {
    Created made;
    made.sizes = wanted_sizes_;
    Setup(host, graph, node, *entry_, plan_nested, made).create();
    if (earlier_.size() + 1 < kMaxCachedPlans) earlier_.emplace(earlier_.begin());
    found = earlier_.begin();
    found->swap(made);
  }
  found->swap(current_);
  for (; std::next(found) != earlier_.end(); ++found) found->swap(*std::next(found));
}

}  // namespace opdock::host
