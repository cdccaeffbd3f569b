#include <cmath>

#include "boxes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::vision {
namespace {

// The scores and the boxes of one class, for all regions.
struct ClassColumn {
  const float* scores;
  int64_t score_stride;
  const float* boxes;
  int64_t box_stride;

  Box box(int64_t region) const { return Box::at(boxes + region * box_stride); }
};

// Non-maximum suppression within one class. Candidates are regions.
class Suppression {
 public:
  explicit Suppression(const Node& node)
      : geometry_(node),
        most_overlap_(node.real("nms")),
        is_soft_(node.flag("soft_nms_enabled")),
        is_gaussian_(node.text("soft_nms_method") == "gaussian"),
        sigma_(node.real("soft_nms_sigma")),
        least_soft_score_(node.real("soft_nms_min_score_thres")) {
    require(is_gaussian_ || node.text("soft_nms_method") == "linear", "the soft_nms_method '",
            node.text("soft_nms_method"), "' is neither linear nor gaussian");
  }

  // Writes up to `most` survivors to `kept`, the best first, and returns their number. `boxes` is
  // scratch memory for as many.
  int64_t run(const ClassColumn& column, std::span<Candidate> candidates, int64_t most, Box* boxes,
              Candidate* kept) const {
    if (is_soft_) return run_softly(column, candidates, most, kept);
    int64_t count = 0;
    for (Ranking ranking(candidates); count < most && !ranking.is_empty();) {
      kept[count] = ranking.take();
      boxes[count] = column.box(kept[count].index);
      if (geometry_.stands_apart(boxes[count], {boxes, boxes + count}, most_overlap_)) ++count;
    }
    return count;
  }

 private:
  // An overlap lowers a score, and only a score that falls too low is dropped.
  int64_t run_softly(const ClassColumn& column, std::span<Candidate> rest, int64_t most,
                     Candidate* kept) const {
    int64_t count = 0;
    for (; count < most && !rest.empty(); ++count) {
      const Candidate best = *std::ranges::min_element(rest, Candidate::is_better);
      kept[count] = best;
      size_t left = 0;
      for (Candidate other : rest) {
        if (other.index == best.index) continue;
        const float overlap = geometry_.overlap(column.box(best.index), column.box(other.index));
        if (is_gaussian_) {
          other.score *= std::exp(-overlap * overlap / sigma_);
        } else if (overlap > most_overlap_) {
          other.score *= 1 - overlap;
        }
        if (other.score >= least_soft_score_) rest[left++] = other;
      }
      rest = rest.first(left);
    }
    return count;
  }

  BoxGeometry geometry_;
  float most_overlap_;
  bool is_soft_;
  bool is_gaussian_;
  float sigma_;
  float least_soft_score_;
};

// scores, boxes, batch_splits. Class 0 is the background, which is never detected. A detection's
// index is class * regions + region.
class BoxWithNMSLimit {
 public:
  explicit BoxWithNMSLimit(const Node& node)
      : suppression_(node),
        least_score_(node.real("score_thresh")),
        limit_(node.integer("detections_per_im")),
        shares_boxes_(node.flag("cls_agnostic_bbox_reg")),
        first_input_class_(node.flag("input_boxes_include_bg_cls") ? 0 : 1),
        first_output_class_(node.flag("output_classes_include_bg_cls") ? 0 : 1) {}

  static void infer(const InferContext& c) {
    const BoxWithNMSLimit settings(c);
    const auto expect_matrix = [&](int input, int64_t columns) {
      const Shape matrix{c.shape(0)[0], columns};
      c.expect_dtype(input, DType::float32);
      c.expect_shape(input, c.input(input).rank() == 4 ? Shape{matrix[0], columns, 1, 1} : matrix);
    };
    c.expect_least_rank(0, 2);
    expect_matrix(0, kUnknown);
    const int64_t classes = c.shape(0)[1];
    require(classes != 0, "'", c.input_name(0), "' has no classes");
    const int64_t boxed = classes == kUnknown ? kUnknown : classes - settings.first_input_class_;
    expect_matrix(1, settings.shares_boxes_ ? 4 : dim_product(boxed, 4));
    if (c.input_count() == 3) c.expect_rank(2, 1);
    const int64_t images = c.input_count() == 3 ? c.shape(2)[0] : 1;
    c.output(0, DType::float32, {kUnknown});
    c.output(1, DType::float32, {kUnknown, 4});
    c.output(2, DType::float32, {kUnknown});
    c.output(3, DType::float32, {images});
    c.output(4, DType::int32, {kUnknown});
    c.output(5, DType::int32, {images, classes});
  }

  void run(const RunContext& c) const {
    const int64_t regions = c.input(0).dim(0);
    const int64_t images = c.input_count() == 3 ? c.input(2).count() : 1;
    const int64_t* starts = image_starts(c, images);
    const Scratch scratch{c.scratch<Candidate>(regions), c.scratch<Box>(regions)};
    auto* detections = c.scratch<Candidate>(c.input(0).count());
    auto* ends = c.scratch<int64_t>(images);
    int64_t total = 0;
    for (int64_t n = 0; n < images; ++n) {
      total += detect(c, starts[n], starts[n + 1], scratch, detections + total);
      ends[n] = total;
    }

    auto* scores = c.allocate(0, {total}).data<float>();
    auto* boxes = c.allocate(1, {total, 4}).data<float>();
    auto* classes = c.allocate(2, {total}).data<float>();
    auto* splits = c.out<float>(3);
    int32_t* keeps = c.output_count() > 4 ? c.allocate(4, {total}).data<int32_t>() : nullptr;
    auto* class_counts = c.out<int32_t>(5);
    if (class_counts != nullptr) std::fill_n(class_counts, c.output(5).count(), 0);
    for (int64_t n = 0, i = 0; n < images; ++n) {
      if (splits != nullptr) splits[n] = static_cast<float>(ends[n] - i);
      for (; i < ends[n]; ++i) {
        const int64_t kind = detections[i].index / regions;
        const int64_t region = detections[i].index % regions;
        scores[i] = detections[i].score;
        column_of(c, kind).box(region).store(boxes + 4 * i);
        classes[i] = static_cast<float>(kind - first_output_class_);
        if (keeps != nullptr) keeps[i] = static_cast<int32_t>(region - starts[n]);
        if (class_counts != nullptr) ++class_counts[n * c.input(0).dim(1) + kind];
      }
    }
  }

 private:
  struct Scratch {
    Candidate* candidates;
    Box* boxes;
  };

  // The first region of each image, and then the number of regions.
  static const int64_t* image_starts(const RunContext& c, int64_t images) {
    const int64_t regions = c.input(0).dim(0);
    auto* starts = c.scratch<int64_t>(images + 1);
    starts[0] = 0;
    if (c.input_count() < 3) return starts[1] = regions, starts;
    const Tensor splits = c.input(2);
    for (int64_t n = 0; n < images; ++n) {
      const double count = splits.dtype() == DType::float32
                               ? double{splits.data<float>()[n]}
                               : static_cast<double>(splits.integer(n));
      require(count >= 0 && count <= static_cast<double>(regions) && count == std::floor(count),
              "image ", n, " cannot have ", count, " of the ", regions, " regions");
      starts[n + 1] = starts[n] + static_cast<int64_t>(count);
    }
    require(starts[images] == regions, "the batch splits add up to ", starts[images],
            ", but there are ", regions, " regions");
    return starts;
  }

  ClassColumn column_of(const RunContext& c, int64_t kind) const {
    const int64_t column = kind - first_input_class_;
    return {c.in<float>(0) + column, c.input(0).dim(1),
            c.in<float>(1) + (shares_boxes_ ? 0 : 4 * column), c.input(1).dim(1)};
  }

  // Writes one image's detections, by class and then by score, and returns their number.
  int64_t detect(const RunContext& c, int64_t begin, int64_t end, const Scratch& scratch,
                 Candidate* detections) const {
    if (begin == end) return 0;
    const int64_t regions = c.input(0).dim(0);
    int64_t count = 0;
    for (int64_t kind = 1; kind < c.input(0).dim(1); ++kind) {
      const ClassColumn column = column_of(c, kind);
      Candidate* last = scratch.candidates;
      for (int64_t region = begin; region < end; ++region) {
        const float score = column.scores[region * column.score_stride];
        if (score > least_score_) *last++ = {score, region};
      }
      const int64_t kept =
          suppression_.run(column, {scratch.candidates, last}, limit_ > 0 ? limit_ : regions,
                           scratch.boxes, detections + count);
      for (int64_t i = 0; i < kept; ++i) detections[count++].index += kind * regions;
    }
    if (limit_ <= 0 || count <= limit_) return count;
    std::nth_element(detections, detections + limit_, detections + count, Candidate::is_better);
    std::sort(detections, detections + limit_, [regions](const Candidate& a, const Candidate& b) {
      return a.index / regions == b.index / regions ? Candidate::is_better(a, b)
                                                    : a.index < b.index;
    });
    return limit_;
  }

  Suppression suppression_;
  float least_score_;
  int64_t limit_;
  bool shares_boxes_;
  int64_t first_input_class_;
  int64_t first_output_class_;
};

}  // namespace

void add_box_with_nms_limit(Registry& r) {
  r.define("BoxWithNMSLimit", "Suppresses overlapping boxes in each class, and keeps the best.")
      .input("scores", "R x K. Class 0 is the background.")
      .input("boxes", "R x 4K.")
      .input("batch_splits", "The number of regions in each image; float32 or int32.", kOptional)
      .exempt("nan", "a score that is NaN passes no threshold")
      .output("scores", "Of the detections: by image, then by class, then by score.")
      .output("boxes", "Four columns.")
      .output("classes", "As float32.")
      .output("batch_splits", "The number of detections in each image, as float32.", kOptional)
      .output("keeps", "Each detection's region within its image, as int32.", kOptional)
      .output("keeps_size", "N x K numbers of detections, as int32.", kOptional)
      .attribute("score_thresh", 0.05, "A detection's score is above this.")
      .attribute("nms", 0.3, "The most intersection over union with a better box of the class.")
      .attribute("detections_per_im", 100, "The most for each image; 0 for no limit.")
      .attribute("soft_nms_enabled", 0, "An overlap lowers a score instead.")
      .attribute("soft_nms_method", "linear", "linear: by 1 - overlap. gaussian: see the sigma.")
      .attribute("soft_nms_sigma", 0.5, "gaussian lowers by exp(-overlap^2 / sigma).")
      .attribute("soft_nms_min_score_thres", 0.001, "A score that falls below this is dropped.")
      .attribute("cls_agnostic_bbox_reg", 0, "A region has one box for all classes.")
      .attribute("input_boxes_include_bg_cls", 1,
                 "Without it, there are K - 1 boxes, and the background's score is the last.")
      .attribute("output_classes_include_bg_cls", 1, "Without it, classes count from 0.")
      .with(BoxGeometry::declare)
      .infer(BoxWithNMSLimit::infer);
  r.kernel<BoxWithNMSLimit>("BoxWithNMSLimit", {kFloat32, kFloat32, kFloat32 | kInt32});
}

}  // namespace opdock::vision
