// Gathering nodes that can share a launch.
#pragma once

#include <functional>
#include <optional>

#include "opdock/replacement.hpp"
#include "opdock/standard/optimizer_layout.hpp"

namespace opdock::cuda {

// Nodes with equal keys may be merged. A node without a key stays as it is.
using BatchKey = std::optional<std::string>;

// Calls `merge` with the ascending positions of up to `most` nodes that have one key, and that can
// all be put off until the last of them.
void for_each_batch(const RewriteContext& c, int most,
                    const std::function<BatchKey(const Node&)>& key_of,
                    const std::function<void(std::span<const int64_t>)>& merge);

// The key of an update: its type, its device, its settings, its rate and its iteration.
BatchKey key_of_update(const Node& node);

}  // namespace opdock::cuda
