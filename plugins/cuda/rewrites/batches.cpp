#include "rewrites/batches.hpp"

#include <map>

#include "optimizer/merged_layout.hpp"

namespace opdock::cuda {

void for_each_batch(const RewriteContext& c, int most,
                    const std::function<BatchKey(const Node&)>& key_of,
                    const std::function<void(std::span<const int64_t>)>& merge) {
  struct Batch {
    std::vector<int64_t> positions;
    int64_t first_reader = INT64_MAX;  // of any of their outputs
  };
  std::map<std::string, Batch> open;
  for (int64_t position = 0; position < c.node_count(); ++position) {
    const Node node = c.node(position);
    const BatchKey key = key_of(node);
    if (!key) continue;
    Batch& batch = open[*key];
    if (position >= batch.first_reader || std::ssize(batch.positions) == most) {
      merge(batch.positions);
      batch = {};
    }
    batch.positions.push_back(position);
    for (const char* output : outputs_of(node)) {
      if (!c.readers(output).empty())
        batch.first_reader = std::min(batch.first_reader, c.readers(output).front());
    }
  }
  for (const auto& [key, batch] : open) merge(batch.positions);
}

BatchKey key_of_update(const Node& node) {
  const optim::Layout layout(node);
  std::string key = concat(node.type(), " ", node.device_index());
  for (int input = 0; input < node.input_count(); ++input) {
    if (is_shared(layout.part(input))) key += concat(" ", node.input_name(input));
  }
  for (const opd_attribute* given :
       std::span(node.abi()->attributes, node.abi()->attribute_count)) {
    // A merged update is dense or else lazy, whatever that attribute says.
    if (given->is_default != 0 || std::string_view(given->name) == "lazy_update") continue;
    if (given->type != OPD_ATTRIBUTE_INT && given->type != OPD_ATTRIBUTE_FLOAT) return std::nullopt;
    key += given->type == OPD_ATTRIBUTE_INT ? concat(" ", given->name, "=", *given->ints)
                                            : concat(" ", given->name, "=", *given->floats);
  }
  return key;
}

}  // namespace opdock::cuda
