// Offers the graph to each plugin's rewrites, and carries out their replacements.
#include <algorithm>
#include <map>

#include "host/core/text.hpp"
#include "host/passes/kernel_lookup.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/value_names.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {
namespace {

class Rewriting : public Call {
 public:
  Rewriting(Graph& graph, Host& host, bool needs_gradients)
      : graph_(graph),
        needs_gradients_(needs_gradients),
        host_(host),
        registry_(host.registry()),
        is_replaced_(graph.nodes.size()),
        names_(graph),
        node_views_(graph.nodes.size()) {
    graph.absent();  // a replacement may read it
    writers_ = graph.writers();
    readers_.resize(graph.values.size());
    for (size_t position = 0; position < graph.nodes.size(); ++position) {
      const GraphNode& node = graph.nodes[position];
      for (const auto* list : {&node.inputs, &node.control_inputs}) {
        for (const ValueId id : *list) {
          std::vector<int64_t>& readers = readers_[id];
          if (readers.empty() || readers.back() != static_cast<int64_t>(position)) {
            readers.push_back(static_cast<int64_t>(position));
          }
        }
      }
    }
  }

  // Returns whether the graph has changed.
  bool apply(const RewriteEntry& entry) {
    auto call = context<opd_rewrite_context>();
    call.node_count = std::ssize(graph_.nodes);
    call.node = kThunk<&Rewriting::node>;
    call.value = kThunk<&Rewriting::value>;
    call.writer = kThunk<&Rewriting::writer>;
    call.readers = kThunk<&Rewriting::readers>;
    call.is_observed = kThunk<&Rewriting::is_observed>;
    call.temporary = kThunk<&Rewriting::temporary>;
    call.replace = kThunk<&Rewriting::replace>;
    call.find_interface = no_interface;
    call.operator_flags = kThunk<&Rewriting::operator_flags>;
    call.constant = kThunk<&Rewriting::constant>;
    call.device_has_kernel = kThunk<&Rewriting::has_kernel>;
    finish(entry.abi.apply(entry.abi.user, &call));
    if (has_shown_sizes_ && (entry.abi.flags & OPD_REWRITE_ANY_SIZE) == 0)
      graph_.needs_fixed_sizes = true;
    if (replacements_.empty()) return false;

    std::vector<GraphNode> old = std::exchange(graph_.nodes, {});
    for (size_t position = 0; position < old.size(); ++position) {
      if (!is_replaced_[position]) {
        graph_.nodes.push_back(std::move(old[position]));
      } else if (!old[position].fallback.empty()) {
        graph_.replaced_fallbacks.push_back(std::move(old[position]));
      }
      const auto found = replacements_.find(position);
      if (found != replacements_.end()) {
        std::ranges::move(found->second, std::back_inserter(graph_.nodes));
      }
    }
    check_order();
    return true;
  }

 private:
  ValueId id_of(std::string_view blob) { return names_.id_of(blob); }

  size_t checked(int64_t position) const {
    require(position >= 0 && position < std::ssize(graph_.nodes), "there is no node ", position);
    return static_cast<size_t>(position);
  }

  const opd_node* node(int64_t position) {
    const GraphNode& node = graph_.nodes[checked(position)];
    auto& [view, names] = node_views_[checked(position)];
    if (view.struct_size != 0) return &view;
    view = names_.rename(node, names);
    // Or a rewrite for one version of a standard operator would take another for it.
    if (!node.definition->has_domain()) view.type = node.view->versioned_type();
    return &view;
  }

  uint32_t operator_flags(int64_t position) {
    return graph_.nodes[checked(position)].definition->abi.flags;
  }

  int32_t has_kernel(const char* device, const char* type, opd_dtype dtype) {
    return device_has_kernel(registry_, device, type, dtype) ? 1 : 0;
  }

  const opd_value* value(const char* blob) {
    if (names_.find(blob) == kNone) return nullptr;
    const GraphValue& value = graph_.values[id_of(blob)];
    has_shown_sizes_ = has_shown_sizes_ || !value.is_constant;
    return &value_views_.emplace_back(value.abi());
  }

  int64_t writer(const char* blob) {
    const size_t position = writers_[id_of(blob)];
    return position == kNone ? -1 : static_cast<int64_t>(position);
  }

  int64_t readers(const char* blob, const int64_t** positions) {
    const std::vector<int64_t>& readers = readers_[id_of(blob)];
    *positions = readers.data();
    return std::ssize(readers);
  }

  int32_t is_observed(const char* blob) { return graph_.values[id_of(blob)].is_observed() ? 1 : 0; }

  const char* name_of_new(ValueId id) {
    writers_.resize(graph_.values.size(), kNone);
    readers_.resize(graph_.values.size());
    return names_.name_of(id);
  }

  const char* temporary() {
    return name_of_new(graph_.add_value(concat("rewritten ", graph_.values.size())));
  }
  const char* constant(const opd_value* tensor) {
    return name_of_new(graph_.add_constant(host_.allocator(), tensor));
  }

  // Whether the new nodes can stand where the last of the old ones did.
  bool keeps_order(std::span<const int64_t> positions, const std::vector<GraphNode>& nodes) const {
    const auto is_old = [&](int64_t position) {
      return std::ranges::binary_search(positions, position);
    };
    const auto is_written_anew = [&](ValueId id) {
      return std::ranges::any_of(nodes, [&](const GraphNode& node) {
        return std::ranges::find(node.outputs, id) != node.outputs.end();
      });
    };
    for (const int64_t position : positions) {
      const GraphNode& old = graph_.nodes[checked(position)];
      if (is_replaced_[checked(position)] || !old.control_inputs.empty()) {
        return false;
      }
      for (const ValueId id : old.outputs) {
        if (graph_.values[id].is_observed() && !is_written_anew(id)) return false;
        for (const int64_t reader : readers_[id]) {
          if (!is_old(reader) && (reader < positions.back() || !is_written_anew(id))) return false;
        }
      }
    }
    return true;
  }

  opd_status replace(const int64_t* first_position, int64_t position_count,
                     const opd_node* const* given, int64_t node_count) {
    const auto positions = items(first_position, position_count);
    require(!positions.empty() && std::ranges::is_sorted(positions),
            "the positions to replace must ascend");
    const size_t last = checked(positions.back());
    std::vector<GraphNode> nodes;
    for (const opd_node* node : items(given, node_count)) {
      nodes.push_back(names_.node_for(Operator::from_abi(node), registry_, graph_.nodes[last]));
    }
    const auto blocks_gradients = [](const GraphNode& node) {
      // One without inference always expands, and has the gradient of what it expands to.
      const opd_operator& definition = node.definition->abi;
      return (definition.gradient == OPD_GRADIENT_MISSING && definition.infer != nullptr) ||
             definition.gradient == OPD_GRADIENT_FORBIDDEN;
    };
    if (!keeps_order(positions, nodes) ||
        (needs_gradients_ && std::ranges::any_of(nodes, blocks_gradients)))
      return OPD_UNSUPPORTED;
    for (const int64_t position : positions) is_replaced_[checked(position)] = true;
    replacements_[last] = std::move(nodes);
    return OPD_OK;
  }

  void check_order() const {
    std::vector<bool> exists;
    exists.reserve(graph_.values.size());
    for (const GraphValue& value : graph_.values) exists.push_back(value.source != nullptr);
    for (const GraphNode& node : graph_.nodes) {
      for (const ValueId id : node.inputs) {
        require(exists[id], node.op->type, " would read '", graph_.values[id].name,
                "' before it is written");
      }
      for (const ValueId id : node.outputs) {
        require(!exists[id], node.op->type, " would write '", graph_.values[id].name,
                "' a second time");
        exists[id] = true;
      }
    }
  }

  Graph& graph_;
  bool needs_gradients_;
  Host& host_;
  const Registry& registry_;
  std::vector<size_t> writers_;
  std::vector<std::vector<int64_t>> readers_;
  std::vector<bool> is_replaced_;
  std::map<size_t, std::vector<GraphNode>> replacements_;
  bool has_shown_sizes_ = false;
  // What the plugin has been shown, which must stay in place.
  ValueNames names_;
  std::vector<std::pair<opd_node, std::vector<const char*>>> node_views_;  // by position
  std::deque<opd_value> value_views_;
};

// A replacement may leave other nodes without a reader. Their fallbacks are still reported.
void prune_replaced(Graph& graph) {
  std::vector<GraphNode> noted;
  for (const GraphNode& node : graph.nodes) {
    if (node.fallback.empty() || node.outputs.empty()) continue;
    GraphNode& note = noted.emplace_back(make_node(node.op, *node.definition, node.position));
    note.outputs = node.outputs;
    note.fallback = node.fallback;
  }
  prune(graph);
  const std::vector<size_t> writers = noted.empty() ? std::vector<size_t>() : graph.writers();
  for (GraphNode& node : noted) {
    if (writers[node.outputs.front()] == kNone) graph.replaced_fallbacks.push_back(std::move(node));
  }
}

void count_kernels(const Graph& graph, int sign, std::map<const OperatorEntry*, int>& counts) {
  for (const GraphNode& node : graph.nodes) {
    if (!node.is_shape_arithmetic && node.needs_kernel()) counts[node.definition] += sign;
  }
}

void apply(const RewriteEntry& entry, Graph& graph, Host& host, InferOptions options) {
  located([&] { return concat("the rewrite '", entry.name, "'"); },
          [&] {
            RewriteEffect effect{entry.name};
            count_kernels(graph, -1, effect.counts);
            const bool has_replaced =
                Rewriting(graph, host, options.precedes_gradients).apply(entry);
            bool has_changed = has_replaced;
            for (GraphNode& node : graph.nodes) {
              if (!entry.unfolded.empty() &&
                  std::ranges::count(entry.unfolded, node.definition->full_name()) > 0)
                node.is_inferred = false, has_changed = true;
            }
            if (!has_changed) return;
            prune_replaced(graph);
            infer(graph, host, options);
            prune(graph);
            count_kernels(graph, 1, effect.counts);
            std::erase_if(effect.counts, [](const auto& count) { return count.second == 0; });
            if (has_replaced && !effect.counts.empty())
              graph.rewrite_effects.push_back(std::move(effect));
          });
}

}  // namespace

std::vector<const RewriteEntry*> enabled_rewrites(const Registry& registry,
                                                  const PlanOptions& options) {
  std::vector<const RewriteEntry*> entries = registry.rewrites();
  for (const std::string& name : options.disabled_rewrites) {
    const auto found = std::ranges::find(entries, name, &RewriteEntry::name);
    if (found == entries.end()) {
      fail("no plugin has the rewrite '", name, "'", suggestion(name, registry.rewrite_names()));
    }
    require((*found)->device.empty(), "the rewrite '", name, "' cannot be turned off: the device ",
            (*found)->device, " needs it to run a net");
  }
  std::erase_if(entries, [&](const RewriteEntry* entry) {
    return std::ranges::count(options.disabled_rewrites, entry->name) > 0;
  });
  return entries;
}

void offer_subgraphs(Graph& graph, Host& host) {
  const std::vector<const RewriteEntry*> entries = enabled_rewrites(host.registry(), graph.options);
  InferOptions options{.folds = graph.options.rewrite, .keeps_devices = true};
  if (graph.options.rewrite) options.later_rewrites = entries;
  bool is_inferred = false;
  for (const RewriteEntry* entry : entries) {
    const auto is_on_it = [&](const GraphNode& node) {
      return entry->device == kind_of(node.device);
    };
    if (entry->device.empty() || std::ranges::none_of(graph.nodes, is_on_it)) continue;
    if (!std::exchange(is_inferred, true)) infer(graph, host, options);
    apply(*entry, graph, host, options);
  }
}

void rewrite(Graph& graph, Host& host) {
  const std::vector<const RewriteEntry*> entries = enabled_rewrites(host.registry(), graph.options);
  for (std::span rest(entries); !rest.empty(); rest = rest.subspan(1)) {
    if (!rest.front()->device.empty()) continue;
    apply(*rest.front(), graph, host,
          {.folds = true, .later_rewrites = rest.subspan(1), .drops_copies = true});
  }
}

void rewrite_before_gradients(Graph& graph, Host& host) {
  for (const RewriteEntry* entry : enabled_rewrites(host.registry(), graph.options)) {
    if (entry->device.empty() && (entry->abi.flags & OPD_REWRITE_BEFORE_GRADIENTS) != 0)
      apply(*entry, graph, host,
            {.folds = true, .serves_all_inputs = true, .precedes_gradients = true});
  }
}

}  // namespace opdock::host
