// Lets a cache that a session keeps grow in place, and Attention read it there.
#include <map>

#include "attention/settings.hpp"
#include "attention/state.hpp"
#include "fused/names.hpp"
#include "opdock/standard/rearrange.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class Caches : public Matcher {
 public:
  using Matcher::Matcher;

  void visit(int64_t position, const Node& node) {
    if (node.type() == "Concat" || node.type() == "CacheUpdate@2") append(position, node);
    if (stores_.empty()) return;
    if (node.type() == "Attention@2") attend(position, node);
    if (node.type() != kWriteState) return;
    const auto found = stores_.find(source(node.input_name(0)));
    if (found == stores_.end()) return;
    for (const int i : {0, 1}) nodes.add("Copy", {found->second[i]}, {node.output_name(i)});
    replace(position);
  }

 private:
  bool grows_along_positions(const Node& node) const {
    if (node.type() == "Concat") {
      const char* sizes = node.output_name(1);
      return node.input_count() == 2 && !node.flag("add_axis") &&
             joining_axis(node, 4) == kCacheAxis && c.readers(sizes).empty() &&
             !c.is_observed(sizes);
    }
    return canonical_axis(node.integer("axis"), 4) == kCacheAxis && node.text("mode") == "linear" &&
           node.input_count() > 2 && *node.input_name(2) != '\0';
  }

  void append(int64_t position, const Node& node) {
    const std::optional<Node> past = maker(node.input_name(0), kReadState);
    const char* present = node.output_name(0);
    if (!past || !c.value(present).shape().is_known() || !grows_along_positions(node)) return;
    Names inputs = inputs_of(node);
    inputs[0] = past->input_name(1);
    inputs.insert(inputs.begin(), past->input_name(0));
    const Names store{c.temporary(), c.temporary()};
    nodes.add(kAppend, inputs, store);
    nodes.add(kReadState, store, {present});
    if (nodes.replace({&position, 1})) stores_[present] = store;
  }

  void attend(int64_t position, const Node& node) {
    if (node.input_count() > kKeyExtent) return;
    Names inputs = inputs_of(node);
    inputs.resize(kValueExtent + 1, "");
    for (const int input : {kKeys, kValues}) {
      std::vector<Node> guards;
      const char* heads = inputs[input];
      for (; maker(heads, kViewIfEqual); heads = guards.back().input_name(0))
        guards.push_back(*maker(heads));
      const auto found = stores_.find(source(heads));
      if (found == stores_.end() || AttentionSettings(node).is_by_position(input)) continue;
      inputs[input] = found->second[0];
      inputs[extent_of(input)] = found->second[1];
      for (const Node& guard : guards)
        inputs[input] =
            nodes.compute(kViewIfEqual, {inputs[input], guard.input_name(1), guard.input_name(2)});
    }
    nodes.add(node.abi()->type, inputs, outputs_of(node), {}, node);
    replace(position);
  }

  std::map<std::string_view, Names> stores_;  // with their extents, by the tensors that they hold
};

}  // namespace

void add_caches(Registry& r) {
  r.rewrite<visit_plain_nodes<Caches>>(
      "cpu.grow_caches",
      "Lets the keys and values that a session keeps grow in place, and Attention read them there.",
      kCaches);
}

}  // namespace opdock::cpu
