// Fuses a lookup's gradient with the optimizer that takes it, so that its rows are never written
// out.
#include "opdock/standard/lookup_update.hpp"
#include "optimizer/optimizer.hpp"

namespace opdock::cpu {
namespace {

void try_to_fuse(const RewriteContext& c, int64_t position) {
  const Node update = c.node(position);
  if (update.device() != "cpu") return;
  const std::optional<optim::LookupUpdate> found = optim::LookupUpdate::at(c, position);
  if (!found) return;
  Replacement fused(c);
  fused.add(found->fused->name, found->inputs, outputs_of(update), {{"mean", found->is_mean}},
            update);
  fused.replace(found->positions);
}

void fuse(const RewriteContext& c) {
  for (int64_t position = 0; position < c.node_count(); ++position) try_to_fuse(c, position);
}

}  // namespace

void add_fusion(Registry& r) {
  r.rewrite<fuse>("cpu.fuse_lookup_update",
                  "Fuses the gradient of an embedding bag with its optimizer.");
}

}  // namespace opdock::cpu
