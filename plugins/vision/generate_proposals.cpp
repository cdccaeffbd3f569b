#include <cmath>

#include "boxes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::vision {
namespace {

// One image's part of the inputs. Candidates are numbered as the scores are.
struct AnchorGrid {
  const float* scores;
  const float* deltas;
  const float* anchors;
  int64_t count;
  int64_t cells;
  int64_t width;
  ImageInfo image;
};

// scores, deltas, im_info, anchors
class GenerateProposals {
 public:
  explicit GenerateProposals(const Node& node)
      : geometry_(node),
        most_candidates_(node.integer("pre_nms_topN")),
        most_proposals_(node.integer("post_nms_topN")),
        most_overlap_(node.real("nms_thresh")),
        least_size_(node.real("min_size")) {
    const float scale = node.real("spatial_scale");
    require(scale > 0, "spatial_scale should be positive, but is ", scale);
    cell_size_ = 1 / scale;
  }

  static void infer(const InferContext& c) {
    const GenerateProposals checked(c);
    c.expect_rank(0, 4);
    c.expect_rank(3, 2);
    require(c.shape(3)[1] != 5, "rotated boxes, which anchors of 5 columns are, are not supported");
    const Shape scores = c.shape(0);
    c.expect_shape(1, scores.with(1, dim_product(scores[1], 4)));
    c.expect_shape(2, {scores[0], 3});
    c.expect_shape(3, {scores[1], 4});
    c.output(0, DType::float32, {kUnknown, 5});
    c.output(1, DType::float32, {kUnknown});
  }

  void run(const RunContext& c) const {
    const Shape shape = c.input(0).shape();
    const int64_t count = shape[0] == 0 ? 0 : shape.count(1);
    const int64_t images = count == 0 ? 0 : shape[0];
    const int64_t room = most_proposals_ > 0 ? std::min(most_proposals_, count) : count;
    auto* candidates = c.scratch<Candidate>(count * c.thread_count());
    auto* boxes = c.scratch<Box>(images * room);
    auto* scores = c.scratch<float>(images * room);
    auto* found = c.scratch<int64_t>(images);
    c.parallel_for(images, 1, [&](int64_t n, int64_t, int worker) {
      const AnchorGrid grid{.scores = c.in<float>(0) + n * count,
                            .deltas = c.in<float>(1) + 4 * n * count,
                            .anchors = c.in<float>(3),
                            .count = count,
                            .cells = shape.count(2),
                            .width = shape[3],
                            .image = ImageInfo::of(c.in<float>(2), n)};
      found[n] =
          propose(grid, candidates + worker * count, room, boxes + n * room, scores + n * room);
    });

    int64_t total = 0;
    for (int64_t n = 0; n < images; ++n) total += found[n];
    auto* rois = c.allocate(0, {total, 5}).data<float>();
    auto* probabilities = c.allocate(1, {total}).data<float>();
    for (int64_t n = 0; n < images; ++n) {
      probabilities = std::copy_n(scores + n * room, found[n], probabilities);
      for (int64_t i = 0; i < found[n]; ++i, rois += 5) {
        rois[0] = static_cast<float>(n);
        boxes[n * room + i].store(rois + 1);
      }
    }
  }

 private:
  // Boxes are made as their turn comes, so the work ends with the last one that is kept.
  int64_t propose(const AnchorGrid& grid, Candidate* candidates, int64_t room, Box* boxes,
                  float* scores) const {
    Candidate* end = candidates;
    for (int64_t i = 0; i < grid.count; ++i) {
      if (!std::isnan(grid.scores[i])) *end++ = {grid.scores[i], i};
    }
    Ranking ranking({candidates, end});
    const int64_t most_tried = most_candidates_ > 0 ? most_candidates_ : grid.count;
    int64_t kept = 0;
    for (int64_t tried = 0; tried < most_tried && kept < room && !ranking.is_empty(); ++tried) {
      const Candidate next = ranking.take();
      const Box box = box_of(grid, next.index);
      if (is_usable(box, grid.image) &&
          geometry_.stands_apart(box, {boxes, boxes + kept}, most_overlap_)) {
        boxes[kept] = box;
        scores[kept++] = next.score;
      }
    }
    return kept;
  }

  Box box_of(const AnchorGrid& grid, int64_t index) const {
    const int64_t kind = index / grid.cells;
    const int64_t cell = index % grid.cells;
    const int64_t row = cell / grid.width;
    const float x = static_cast<float>(cell % grid.width) * cell_size_;
    const float y = static_cast<float>(row) * cell_size_;
    const Box anchor = Box::at(grid.anchors + 4 * kind);
    const float* deltas = grid.deltas + 4 * kind * grid.cells + cell;
    const Box moved = geometry_.moved(
        {anchor.left + x, anchor.top + y, anchor.right + x, anchor.bottom + y},
        {deltas[0], deltas[grid.cells], deltas[2 * grid.cells], deltas[3 * grid.cells]});
    return geometry_.clipped(moved, grid.image.height, grid.image.width);
  }

  // A box with a NaN is not.
  bool is_usable(const Box& box, const ImageInfo& image) const {
    const float width = geometry_.width(box);
    const float height = geometry_.height(box);
    return width >= least_size_ * image.scale && height >= least_size_ * image.scale &&
           box.left + width / 2 < image.width && box.top + height / 2 < image.height;
  }

  BoxGeometry geometry_;
  int64_t most_candidates_;
  int64_t most_proposals_;
  float most_overlap_;
  float least_size_;
  float cell_size_;
};

}  // namespace

void add_generate_proposals(Registry& r) {
  // Older Detectron exports use the second name.
  for (const char* name : {"GenerateProposals", "GenerateProposalsCPP"}) {
    r.define(name, "The best-scored anchors of each image, moved, clipped, and not overlapping.")
        .input("scores", "N x A x H x W: one for each of A anchors in each cell.")
        .input("bbox_deltas", "N x 4A x H x W.")
        .input("im_info", "N x 3: each image's height, width and scale.")
        .input("anchors", "A x 4: x1, y1, x2 and y2 in the first cell.")
        .output("rois", "R x 5: the image's index and a box; by image, and then by score.")
        .output("rois_probs", "Their scores.")
        .exempt("nan", "a box with a NaN in it is dropped or clipped")
        .attribute("spatial_scale", 1.0 / 16, "Cells for each pixel.")
        .attribute("pre_nms_topN", 6000, "Anchors that are tried in each image; 0 for all.")
        .attribute("post_nms_topN", 300, "The most proposals for each image; 0 for no limit.")
        .attribute("nms_thresh", 0.7, "The most intersection over union with a better proposal.")
        .attribute("min_size", 16.0, "The least width and height, before the image's scale.")
        .with(BoxGeometry::declare)
        .infer(GenerateProposals::infer);
    r.kernel<GenerateProposals>(name, {kFloat32});
  }
}

}  // namespace opdock::vision
