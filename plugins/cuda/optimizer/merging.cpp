// Merges the dense updates of small parameters, each of which takes less time than its launch.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "opdock/replacement.hpp"
#include "optimizer/merged_layout.hpp"
#include "optimizer/rule.hpp"

namespace opdock::cuda {
namespace {

// A larger update gains nothing, and its gradient would stay in memory for longer.
constexpr int64_t kMostWeights = int64_t{1} << 20;

// Of all that updates may be given, this alone means nothing to dense ones.
bool is_setting(const opd_attribute& attribute) {
  return attribute.is_default == 0 && std::string_view(attribute.name) != "lazy_update";
}

// Updates with equal keys may be merged. A node without a key stays as it is.
std::optional<std::string> key_of(const RewriteContext& c, const Node& node) {
  if (node.device() != kDeviceName || *node.abi()->engine != '\0') return std::nullopt;
  const optim::Optimizer* optimizer = optim::find_optimizer(node.type());
  if (optimizer == nullptr || !has_merged_form(*optimizer) ||
      node.output_count() != MergedLayout::own_outputs(*optimizer)) {
    return std::nullopt;
  }
  const optim::Layout layout(node);
  const int64_t weights = c.value(node.input_name(layout.tensors().front())).count();
  if (weights == kUnknown || weights > kMostWeights) return std::nullopt;
  std::string key = concat(node.type(), " ", node.device_index());
  for (int input = 0; input < node.input_count(); ++input) {
    if (c.value(node.input_name(input)).storage() != Storage::dense) return std::nullopt;
    if (is_shared(layout.part(input))) key += concat(" ", node.input_name(input));
  }
  for (const opd_attribute* given :
       std::span(node.abi()->attributes, node.abi()->attribute_count)) {
    if (!is_setting(*given)) continue;
    if (given->type != OPD_ATTRIBUTE_INT && given->type != OPD_ATTRIBUTE_FLOAT) return std::nullopt;
    key += given->type == OPD_ATTRIBUTE_INT ? concat(" ", given->name, "=", *given->ints)
                                            : concat(" ", given->name, "=", *given->floats);
  }
  return key;
}

// Updates that will all run where the last of them stands.
class Batch {
 public:
  // Whether they can be put off until then.
  bool admits(int64_t position) const {
    return position < first_reader_ && std::ssize(positions_) < kMostParameters;
  }

  void add(const RewriteContext& c, int64_t position) {
    positions_.push_back(position);
    const Node node = c.node(position);
    for (int output = 0; output < node.output_count(); ++output) {
      const std::span<const int64_t> readers = c.readers(node.output_name(output));
      if (!readers.empty()) first_reader_ = std::min(first_reader_, readers.front());
    }
  }

  // If the host refuses, the updates stay apart.
  void merge(const RewriteContext& c) const {
    if (positions_.size() < 2) return;
    const Node first = c.node(positions_.front());
    const MergedLayout layout(optim::Layout(first), static_cast<int>(positions_.size()));
    Names inputs(layout.input_count());
    Names outputs;
    for (int update = 0; update < layout.count(); ++update) {
      const Node node = c.node(positions_[update]);
      for (int input = 0; input < node.input_count(); ++input) {
        inputs[layout.input(update, input)] = node.input_name(input);
      }
      outputs.insert(outputs.end(), node.abi()->outputs, node.abi()->outputs + node.output_count());
    }
    Replacement merged(c);
    merged.add(merged_type(layout.one().optimizer()), inputs, outputs, {}, first);
    merged.replace(positions_);
  }

 private:
  std::vector<int64_t> positions_;
  int64_t first_reader_ = INT64_MAX;  // of any of their outputs
};

void merge_updates(const RewriteContext& c) {
  std::map<std::string, Batch> open;
  for (int64_t position = 0; position < c.node_count(); ++position) {
    const std::optional<std::string> key = key_of(c, c.node(position));
    if (!key) continue;
    Batch& batch = open[*key];
    if (!batch.admits(position)) std::exchange(batch, {}).merge(c);
    batch.add(c, position);
  }
  for (const auto& [key, batch] : open) batch.merge(c);
}

}  // namespace

void add_update_merging(Registry& r) {
  r.rewrite<merge_updates>(r.keep(concat(kDeviceName, ".merge_updates")),
                           "Runs the dense updates of small parameters in one launch.");
}

}  // namespace opdock::cuda
