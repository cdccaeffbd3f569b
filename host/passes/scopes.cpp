#include "host/passes/scopes.hpp"

#include <algorithm>
#include <set>

namespace opdock::host {
namespace {

using Names = std::set<std::string>;

bool shares_scope(const OperatorEntry* definition) {
  return definition != nullptr && definition->is(OPD_OPERATOR_SHARES_SCOPE);
}

// The slot that comes after the operator's last input, if that is an implicit one.
const Slot* open_implicit_slot(const Operator& op, const OperatorEntry* definition) {
  if (definition == nullptr || op.inputs.size() >= definition->inputs.all().size()) return nullptr;
  const Slot& slot = definition->inputs.all()[op.inputs.size()];
  return slot.is(OPD_SLOT_IMPLICIT) ? &slot : nullptr;
}

void append_new(std::vector<std::string>& list, const Names& names) {
  const Names present(list.begin(), list.end());
  std::ranges::set_difference(names, present, std::back_inserter(list));
}

class Exposure {
 public:
  Exposure(const Registry& registry, BlobTest exists) : registry_(registry), exists_(exists) {}

  const OperatorEntry* definition_of(const Operator& op) const {
    return registry_.find(OperatorKey::of(op));
  }

  // Adds what an operator reads before anything in `written` gives it, and then what it writes.
  void scan(const Operator& op, Names& read, Names& written) const {
    const auto note_read = [&](const std::string& name) {
      if (!name.empty() && !written.contains(name)) read.insert(name);
    };
    std::ranges::for_each(op.inputs, note_read);
    const OperatorEntry* definition = definition_of(op);
    if (const Slot* slot = open_implicit_slot(op, definition);
        slot != nullptr && exists_(slot->name))
      note_read(slot->name);
    if (shares_scope(definition)) {
      const auto [inner_read, inner_written] = nested_uses(op);
      std::ranges::for_each(inner_read, note_read);
      // A branch that is not taken hands on the earlier value.
      for (const std::string& name : inner_written) {
        if (is_there(name)) note_read(name);
      }
      written.insert(inner_written.begin(), inner_written.end());
    }
    written.insert(op.outputs.begin(), op.outputs.end());
  }

  std::pair<Names, Names> nested_uses(const Operator& op) const {
    Names read;
    Names written;
    for (const Attribute& attribute : op.attributes) {
      for (const Net& net : attribute.nets) {
        Names own;
        for (const Operator& inner : net.operators) scan(inner, read, own);
        written.merge(own);
      }
    }
    return {read, written};
  }

  void expose(Net& net, BlobTest is_root) {
    std::vector<Names> earlier_values(net.operators.size());
    for (size_t i = 0; i < net.operators.size(); ++i) {
      Operator& op = net.operators[i];
      const OperatorEntry* definition = definition_of(op);
      for (const Slot* slot;
           (slot = open_implicit_slot(op, definition)) != nullptr && is_there(slot->name);) {
        op.inputs.push_back(slot->name);
      }
      if (shares_scope(definition)) {
        const auto [read, written] = nested_uses(op);
        append_new(op.inputs, read);
        append_new(op.outputs, written);
        for (const std::string& name : op.outputs) {
          if (is_there(name)) earlier_values[i].insert(name);
        }
      }
      written_.insert(op.outputs.begin(), op.outputs.end());
    }
    // A branch's own temporaries stay inside it.
    Names read_later;
    for (size_t i = net.operators.size(); i-- > 0;) {
      Operator& op = net.operators[i];
      if (shares_scope(definition_of(op))) {
        const auto is_unneeded = [&](const std::string& name) {
          return !read_later.contains(name) && !is_root(name);
        };
        std::erase_if(op.outputs, is_unneeded);
        std::erase_if(earlier_values[i], is_unneeded);
        append_new(op.inputs, earlier_values[i]);
      }
      read_later.insert(op.inputs.begin(), op.inputs.end());
    }
  }

 private:
  bool is_there(const std::string& name) const { return written_.contains(name) || exists_(name); }

  const Registry& registry_;
  BlobTest exists_;
  Names written_;  // by the outermost net, so far
};

}  // namespace

std::shared_ptr<const Net> expose_scopes(std::shared_ptr<const Net> net, const Registry& registry,
                                         BlobTest exists, BlobTest is_root) {
  Exposure exposure(registry, exists);
  const bool has_any = std::ranges::any_of(net->operators, [&](const Operator& op) {
    const OperatorEntry* definition = exposure.definition_of(op);
    return shares_scope(definition) || open_implicit_slot(op, definition) != nullptr;
  });
  if (!has_any) return net;
  auto exposed = std::make_shared<Net>(*net);
  exposure.expose(*exposed, is_root);
  return exposed;
}

BlobUses blob_uses(const Net& net, const Registry& registry) {
  const auto exists = [](const std::string&) { return false; };
  const Exposure exposure(registry, exists);
  BlobUses uses;
  for (const Operator& op : net.operators) exposure.scan(op, uses.read, uses.written);
  return uses;
}

bool contains_side_effect(const Operator& op, const Registry& registry) {
  for (const Attribute& attribute : op.attributes) {
    for (const Net& net : attribute.nets) {
      for (const Operator& inner : net.operators) {
        const OperatorEntry* definition = registry.find(OperatorKey::of(inner));
        if (definition != nullptr &&
            definition->is(OPD_OPERATOR_SIDE_EFFECT | OPD_OPERATOR_COLLECTIVE))
          return true;
        if (contains_side_effect(inner, registry)) return true;
      }
    }
  }
  return false;
}

}  // namespace opdock::host
