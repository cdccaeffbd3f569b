// Finding a group of nodes in a rewrite, with the checks that every fusion needs.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "opdock/rewrite.hpp"

namespace opdock {

class Match {
 public:
  // What the part of the pattern with that name has matched. For a node, `blob` is its output.
  const char* blob(std::string_view name) const { return blobs_.at(name); }
  Node node(std::string_view name) const { return nodes_.at(name); }
  // Of all its nodes, ascending.
  std::span<const int64_t> positions() const { return positions_; }

 private:
  friend class Pattern;
  std::map<std::string_view, const char*> blobs_;
  std::map<std::string_view, Node> nodes_;
  std::vector<int64_t> positions_;
  Names leaves_;
};

// A node with the nodes and blobs that lead to its inputs. It borrows its names.
//
// Parts with one name match one blob. The nodes of a match are on one device, and no engine has
// been asked for them. Only the last one's outputs are seen by anybody else, so one kernel can
// stand for them all.
class Pattern {
 public:
  // Any blob.
  static Pattern blob(std::string_view name = {}) { return Pattern().named(name); }
  // A blob whose contents are known.
  static Pattern constant(std::string_view name = {}) {
    return blob(name).with_value(
        [](const Tensor& value) { return value.is_constant() && value.has_contents(); });
  }
  // The first output of a node of one of these types, with just these inputs.
  static Pattern op(std::vector<std::string_view> types, std::vector<Pattern> inputs) {
    Pattern pattern;
    pattern.types_ = std::move(types);
    pattern.inputs_ = std::move(inputs);
    return pattern;
  }

  Pattern named(std::string_view name) && { return name_ = name, std::move(*this); }
  // Its two inputs may come in either order.
  Pattern commutative() && { return is_commutative_ = true, std::move(*this); }
  Pattern with_node(std::function<bool(const Node&)> test) && {
    return node_tests_.push_back(std::move(test)), std::move(*this);
  }
  Pattern with_value(std::function<bool(const Tensor&)> test) && {
    return value_tests_.push_back(std::move(test)), std::move(*this);
  }

  // The match whose last node is at `position`, if there is one.
  std::optional<Match> match(const RewriteContext& c, int64_t position) const {
    const Node last = c.node(position);
    if (std::ranges::count(types_, last.type()) == 0 || last.output_count() == 0) return {};
    return Search{c, last, position}.extend({}, {{this, last.output_name(0)}});
  }

 private:
  using Goals = std::vector<std::pair<const Pattern*, const char*>>;

  struct Search {
    const RewriteContext& c;
    Node last;
    int64_t last_position;

    // Matches each pattern in `goals` with its blob. A choice that fails later is taken back.
    std::optional<Match> extend(Match match, Goals goals) const {
      if (goals.empty()) return is_closed(match) ? std::optional(std::move(match)) : std::nullopt;
      const auto [pattern, blob] = goals.back();
      goals.pop_back();
      for (const auto& test : pattern->value_tests_) {
        if (!test(c.value(blob))) return {};
      }
      if (!pattern->name_.empty() &&
          std::string_view(match.blobs_.emplace(pattern->name_, blob).first->second) != blob)
        return {};
      if (pattern->types_.empty()) {
        match.leaves_.push_back(blob);
        return extend(std::move(match), std::move(goals));
      }

      const std::optional<int64_t> writer = c.writer(blob);
      if (!writer || !fits(*pattern, c.node(*writer), blob)) return {};
      const Node node = c.node(*writer);
      if (!pattern->name_.empty()) match.nodes_.emplace(pattern->name_, node);
      if (const auto at = std::ranges::lower_bound(match.positions_, *writer);
          at == match.positions_.end() || *at != *writer)
        match.positions_.insert(at, *writer);
      for (int i = 0; i < node.input_count(); ++i)
        goals.emplace_back(&pattern->inputs_[static_cast<size_t>(i)], node.input_name(i));
      if (pattern->is_commutative_ && node.input_count() == 2) {
        if (std::optional<Match> found = extend(match, goals)) return found;
        std::swap(goals.back().second, goals[goals.size() - 2].second);
      }
      return extend(std::move(match), std::move(goals));
    }

    bool fits(const Pattern& pattern, const Node& node, std::string_view blob) const {
      return std::ranges::count(pattern.types_, node.type()) > 0 && node.output_name(0) == blob &&
             node.input_count() == std::ssize(pattern.inputs_) && *node.abi()->engine == '\0' &&
             node.device() == last.device() && node.device_index() == last.device_index() &&
             std::ranges::all_of(pattern.node_tests_, [&](const auto& test) { return test(node); });
    }

    bool is_closed(const Match& match) const {
      const auto is_inside = [&](int64_t position) {
        return std::ranges::binary_search(match.positions_, position);
      };
      for (const int64_t position : match.positions_) {
        const Node node = c.node(position);
        for (int i = 0; position != last_position && i < node.output_count(); ++i) {
          const char* output = node.output_name(i);
          if (c.is_observed(output) || !std::ranges::all_of(c.readers(output), is_inside))
            return false;
        }
      }
      // The new nodes could not read a blob that goes with the old ones.
      return std::ranges::none_of(
          match.leaves_, [&](const char* blob) { return is_inside(c.writer(blob).value_or(-1)); });
    }
  };

  std::string_view name_;
  std::vector<std::string_view> types_;  // none for a blob
  std::vector<Pattern> inputs_;
  bool is_commutative_ = false;
  std::vector<std::function<bool(const Node&)>> node_tests_;
  std::vector<std::function<bool(const Tensor&)>> value_tests_;
};

// Calls visit(match) for each match, in the order of their last nodes.
template <class Visit>
void for_each_match(const RewriteContext& c, const Pattern& pattern, const Visit& visit) {
  for (int64_t position = 0; position < c.node_count(); ++position) {
    if (const std::optional<Match> match = pattern.match(c, position)) visit(*match);
  }
}

}  // namespace opdock
