// Building the nodes that a rewrite puts in place of others.
#pragma once

#include <algorithm>
#include <list>
#include <utility>

#include "opdock/rewrite.hpp"

namespace opdock {

// It keeps its own copies of the lists, and borrows the names and the texts in them.
class Replacement {
 public:
  explicit Replacement(const RewriteContext& c) : c_(c) {}

  // The new node also gets the attributes that the net gives `model`, unless a setting has the
  // name.
  void add(std::string_view type, Names inputs, Names outputs, std::vector<Setting> settings = {},
           const std::optional<Node>& model = {}) {
    Parts& parts = parts_.emplace_back();
    parts.type = type;
    parts.inputs = std::move(inputs);
    parts.outputs = std::move(outputs);
    parts.settings = std::move(settings);
    for (const Setting& setting : parts.settings) parts.attributes.push_back(setting.abi());
    for (int i = 0; model && i < model->abi()->attribute_count; ++i) {
      const opd_attribute* given = model->abi()->attributes[i];
      const auto is_it = [&](const opd_attribute* own) {
        return std::string_view(own->name) == given->name;
      };
      if (given->is_default == 0 && std::ranges::none_of(parts.attributes, is_it))
        parts.attributes.push_back(given);
    }
    nodes_.push_back(make_node(parts.type.c_str(), parts.inputs, parts.outputs, parts.attributes));
  }

  // Adds a node with one output, and returns the new blob.
  const char* compute(std::string_view type, Names inputs, std::vector<Setting> settings = {},
                      const std::optional<Node>& model = {}) {
    const char* result = c_.temporary();
    add(type, std::move(inputs), {result}, std::move(settings), model);
    return result;
  }

  // Puts the nodes in place of those at the ascending positions, and starts anew. False if the host
  // cannot do that, and has changed nothing.
  bool replace(std::span<const int64_t> positions) {
    const bool is_done = c_.replace(positions, nodes_);
    nodes_.clear();
    parts_.clear();
    return is_done;
  }

 private:
  struct Parts {
    std::string type;
    Names inputs;
    Names outputs;
    std::vector<Setting> settings;
    std::vector<const opd_attribute*> attributes;
  };

  RewriteContext c_;
  std::list<Parts> parts_;
  std::vector<opd_node> nodes_;
};

inline Names inputs_of(const Node& node) {
  return {node.abi()->inputs, node.abi()->inputs + node.input_count()};
}
inline Names outputs_of(const Node& node) {
  return {node.abi()->outputs, node.abi()->outputs + node.output_count()};
}

}  // namespace opdock
