#include "host/compile/sharing.hpp"

#include <algorithm>
#include <map>

namespace opdock::host {
namespace {

class Sharer {
 public:
  Sharer(const Graph& graph, const SharingRules& rules)
      : graph_(graph), rules_(rules), needed_until_(graph.values.size(), 0) {
    result_.is_read.resize(graph.values.size());
    result_.placements.resize(graph.values.size());
    result_.overwritten_after.resize(graph.nodes.size());
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const GraphNode& node = graph.nodes[index];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        result_.is_read[node.inputs[i]] = true;
        if (node.reads_elements(i)) needed_until_[node.inputs[i]] = index;
      }
    }
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      if (graph.values[id].is_observed()) needed_until_[id] = kNone;
      if (graph.values[id].source != nullptr) start_region(id, {});
    }
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (node->outputs.empty() || !node->output_slot(0).is(OPD_SLOT_VIEW)) continue;
      const ValueId view = node->outputs[0];
      if (graph.values[view].is_stored && !graph.values[node->inputs[0]].is_observed() &&
          graph.values[view].type == graph.values[node->inputs[0]].type)
        stored_views_.emplace(node->inputs[0], view);
    }
  }

  Sharing run() {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const GraphNode& node = graph_.nodes[index];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.reads_elements(i)) use(region_of(node.inputs[i]), index);
      }
      // Views go first: they may keep an input from being overwritten by the same node.
      for (const bool views : {true, false}) {
        for (size_t o = 0; o < node.outputs.size(); ++o) {
          if (node.output_slot(o).is(OPD_SLOT_VIEW) == views) place_output(index, o);
        }
      }
    }
    return std::move(result_);
  }

 private:
  struct RegionState {
    size_t needed_until = 0;
    size_t last_writer = kNone;
    size_t first_reader = 0;  // the position in `users` after the last writer
  };

  size_t region_of(ValueId id) const { return result_.placements[id].region; }

  // The blob whose own memory the region is, if any.
  const GraphValue* blob_of(size_t region) const {
    const GraphValue& first = graph_.values[result_.regions[region].first];
    return first.source != nullptr ? &first : nullptr;
  }

  // Whether the value goes into that blob, itself or through a view.
  bool updates(ValueId id, const GraphValue& blob) const {
    const auto view = stored_views_.find(id);
    return graph_.values[id].name == blob.name ||
           (view != stored_views_.end() && graph_.values[view->second].name == blob.name);
  }

  void use(size_t region, size_t node) {
    std::vector<size_t>& users = result_.regions[region].users;
    if (users.empty() || users.back() != node) users.push_back(node);
  }

  void join(ValueId id, Placement placement) {
    result_.placements[id] = placement;
    Region& region = result_.regions[placement.region];
    RegionState& state = states_[placement.region];
    state.needed_until = std::max(state.needed_until, needed_until_[id]);
    region.is_observed = region.is_observed || graph_.values[id].is_observed();
    if (graph_.values[id].is_stored) region.stored = id;
  }

  void start_region(ValueId id, Placement placement) {
    placement.region = result_.regions.size();
    result_.regions.push_back({id});
    states_.emplace_back();
    join(id, placement);
  }

  void place_output(size_t index, size_t output) {
    const GraphNode& node = graph_.nodes[index];
    const ValueId id = node.outputs[output];
    const Slot& slot = node.output_slot(output);
    Placement placement;
    if (slot.is(OPD_SLOT_VIEW) &&
        graph_.values[id].device != graph_.values[node.inputs[0]].device) {
      placement = {Source::transfer, 0};
    } else if (slot.is(OPD_SLOT_VIEW)) {
      if (can_view(id, region_of(node.inputs[0]))) {
        return join(id, {Source::view, 0, region_of(node.inputs[0])});
      }
      placement = {Source::copy, 0};
    } else {
      placement = choose_memory(index, output);
    }
    if (placement.source == Source::absent) {
      result_.placements[id] = placement;
      return;
    }
    if (placement.source == Source::in_place) {
      join(id, placement);
      const std::vector<size_t>& users = result_.regions[placement.region].users;
      const auto first_reader = static_cast<ptrdiff_t>(states_[placement.region].first_reader);
      std::vector<size_t>& earlier = result_.overwritten_after[index];
      std::copy_if(users.begin() + first_reader, users.end(), std::back_inserter(earlier),
                   [&](size_t user) { return user != index; });
    } else {
      start_region(id, placement);
    }
    use(region_of(id), index);
    states_[region_of(id)].last_writer = index;
    states_[region_of(id)].first_reader = result_.regions[region_of(id)].users.size();
  }

  // What the caller sees must not depend on memory that changes hands when the run ends.
  bool can_view(ValueId id, size_t region) const {
    const GraphValue& value = graph_.values[id];
    if (value.type.kind == OPD_STRINGS) return false;  // they could not have two shapes
    if (!value.is_observed()) return true;
    const GraphValue* blob = blob_of(region);
    return blob != nullptr ? blob->name == value.name && !blob->is_read_only
                           : !result_.regions[region].is_observed;
  }

  Placement choose_memory(size_t index, size_t output) {
    const GraphNode& node = graph_.nodes[index];
    const ValueId id = node.outputs[output];
    const auto applies = [&](const opd_in_place& pair) {
      return static_cast<size_t>(pair.output) == output &&
             static_cast<size_t>(pair.input) < node.inputs.size();
    };
    for (const opd_in_place& pair : node.definition->in_place) {
      if (!applies(pair) || pair.is_required == 0) continue;
      const auto input = static_cast<size_t>(pair.input);
      require(graph_.values[id].device == graph_.values[node.inputs[input]].device,
              graph_.label(node), ": its kernel wants '", graph_.values[id].name,
              "' on two devices, yet updates it in place");
      if (!can_overwrite(index, input, output)) return {Source::copy_to_update, input};
      return overwrite(node, input);
    }
    if (!result_.is_read[id] && !graph_.values[id].is_observed() &&
        (rules_.skips_unread_outputs[index] || node.output_slot(output).is(OPD_SLOT_INFERRED))) {
      return {Source::absent};
    }
    for (const opd_in_place& pair : node.definition->in_place) {
      const auto input = static_cast<size_t>(pair.input);
      if (applies(pair) && is_worth_overwriting(index, input, output) &&
          can_overwrite(index, input, output)) {
        result_.equal_shapes.emplace_back(node.inputs[input], id);
        return overwrite(node, input);
      }
      if (applies(pair) && resizes_blob(node.inputs[input], id))
        result_.resized_blobs.emplace_back(node.inputs[input], id);
    }
    return {};
  }

  Placement overwrite(const GraphNode& node, size_t input) {
    const ValueId id = node.inputs[input];
    for (size_t other = 0; other < node.inputs.size(); ++other) {
      const ValueId view = node.inputs[other];
      if (view != id && node.reads_elements(other) && region_of(view) == region_of(id))
        result_.equal_shapes.emplace_back(view, id);
    }
    return {Source::in_place, input, region_of(id)};
  }

  bool resizes_blob(ValueId input, ValueId output) const {
    const GraphValue& blob = graph_.values[input];
    return blob.source != nullptr && !blob.is_read_only && updates(output, blob) &&
           blob.type.shape != graph_.values[output].type.shape;
  }

  bool are_alike(ValueId a, ValueId b) const {
    return graph_.values[a].type == graph_.values[b].type &&
           !rules_.unequal_shapes.contains({a, b});
  }

  bool is_worth_overwriting(size_t index, size_t input, size_t output) const {
    const GraphNode& node = graph_.nodes[index];
    const GraphValue& from = graph_.values[node.inputs[input]];
    const GraphValue& to = graph_.values[node.outputs[output]];
    if (!node.reads_elements(input) || !are_alike(node.inputs[input], node.outputs[output]) ||
        from.device != to.device || !to.type.shape.is_known()) {
      return false;
    }
    const size_t region = region_of(node.inputs[input]);
    if (blob_of(region) != nullptr) return true;
    const bool is_only_reader =
        result_.regions[region].users.size() - states_[region].first_reader <= 1;
    return rules_.reuse && to.type.is_dense() && (!rules_.is_parallel || is_only_reader);
  }

  bool can_overwrite(size_t index, size_t input, size_t output) const {
    const GraphNode& node = graph_.nodes[index];
    const size_t region = region_of(node.inputs[input]);
    if (states_[region].needed_until > index || states_[region].last_writer == index) return false;
    const GraphValue* blob = blob_of(region);
    if (blob != nullptr && blob->is_read_only) return false;
    if (blob != nullptr && !updates(node.outputs[output], *blob)) return false;
    // The same memory may come in twice, but only where the kernel expects that.
    for (size_t other = 0; other < node.inputs.size(); ++other) {
      if (other == input || !node.reads_elements(other) ||
          region_of(node.inputs[other]) != region) {
        continue;
      }
      if (node.definition->find_pair(other, output) == nullptr ||
          !are_alike(node.inputs[other], node.inputs[input])) {
        return false;
      }
    }
    return true;
  }

  const Graph& graph_;
  const SharingRules& rules_;
  std::vector<size_t> needed_until_;         // by value: the last node that reads its elements
  std::map<ValueId, ValueId> stored_views_;  // by what they view
  std::vector<RegionState> states_;
  Sharing result_;
};

}  // namespace

Sharing share_memory(const Graph& graph, const SharingRules& rules) {
  return Sharer(graph, rules).run();
}

}  // namespace opdock::host
