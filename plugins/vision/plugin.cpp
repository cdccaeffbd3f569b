// Operators of particular model families: object detection and style transfer.
#include "opdock/plugin.hpp"

namespace opdock::vision {

void add_bbox_transform(Registry& registry);
void add_box_with_nms_limit(Registry& registry);
void add_deform_conv(Registry& registry);
void add_generate_proposals(Registry& registry);
void add_grid_sample(Registry& registry);
void add_non_max_suppression(Registry& registry);
void add_roi_align(Registry& registry);
void add_roi_pooling(Registry& registry);
void add_stylizer(Registry& registry);

static void add_all(Registry& registry) {
  registry.serve_any_size();
  add_bbox_transform(registry);
  add_box_with_nms_limit(registry);
  add_deform_conv(registry);
  add_generate_proposals(registry);
  add_grid_sample(registry);
  add_non_max_suppression(registry);
  add_roi_align(registry);
  add_roi_pooling(registry);
  add_stylizer(registry);
}

}  // namespace opdock::vision

OPDOCK_PLUGIN("vision", OPDOCK_VERSION, opdock::vision::add_all)
