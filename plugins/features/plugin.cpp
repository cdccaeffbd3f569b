// The operators that turn raw columns into a model's inputs.
#include "opdock/plugin.hpp"

namespace opdock::features {

void add_ids(Registry& registry);
void add_numbers(Registry& registry);
void add_tokens(Registry& registry);

static void add_all(Registry& registry) {
  registry.serve_any_size();
  add_ids(registry);
  add_numbers(registry);
  add_tokens(registry);
}

}  // namespace opdock::features

OPDOCK_PLUGIN("features", OPDOCK_VERSION, opdock::features::add_all)
