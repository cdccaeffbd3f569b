#include <cmath>

#include "opdock/plugin.hpp"

namespace opdock::vision {
namespace {

// From low to high on two axes.
struct Extent {
  std::array<float, 2> low;
  std::array<float, 2> high;

  Extent(const float* box, bool is_centred) {
    for (const int i : {0, 1}) {
      low[i] = is_centred ? box[i] - box[2 + i] / 2 : std::min(box[i], box[2 + i]);
      high[i] = is_centred ? box[i] + box[2 + i] / 2 : std::max(box[i], box[2 + i]);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  float overlap_ratio(const Extent& other) const {
    float shared = 1;
    for (const int i : {0, 1})
      shared *= std::max(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

struct NonMaxSuppression {
  explicit NonMaxSuppression(const KernelSetup& setup)
      : is_centred(setup.flag("center_point_box")) {}

  static void infer(const InferContext& c) {
    c.expect_rank(1, 3);
    c.expect_shape(0, {c.shape(1)[0], c.shape(1)[2], 4});
    for (const int input : {2, 3, 4}) {
      if (c.has_input(input)) c.expect_count(input, 1, "a single number");
    }
    c.output(0, DType::int64, {kUnknown, 3});
  }

  void run(const RunContext& c) const {
    const Shape shape = c.input(1).shape();
    const int64_t most = c.has_input(2) ? c.input(2).integer(0) : 0;
    const float most_overlap = c.has_input(3) ? *c.in<float>(3) : 0;
    std::vector<int64_t> chosen;
    for (int64_t list = 0; list * shape[2] < shape.count(); ++list) {
      const float* scores = c.in<float>(1) + list * shape[2];
      std::vector<int64_t> order;
      for (int64_t box = 0; box < shape[2]; ++box) {
        if (c.has_input(4) ? scores[box] > *c.in<float>(4) : !std::isnan(scores[box]))
          order.push_back(box);
      }
      std::ranges::stable_sort(order, std::greater(), [&](int64_t box) { return scores[box]; });
      std::vector<Extent> kept;
      for (auto box = order.begin(); box != order.end() && std::ssize(kept) < most; ++box) {
        const Extent own(c.in<float>(0) + (list / shape[1] * shape[2] + *box) * 4, is_centred);
        if (std::ranges::any_of(
                kept, [&](const Extent& other) { return own.overlap_ratio(other) > most_overlap; }))
          continue;
        kept.push_back(own);
        chosen.insert(chosen.end(), {list / shape[1], list % shape[1], *box});
      }
    }
    std::ranges::copy(chosen, c.allocate(0, {std::ssize(chosen) / 3, 3}).data<int64_t>());
  }

  bool is_centred;
};

}  // namespace

void add_non_max_suppression(Registry& r) {
  r.define("NonMaxSuppression@2",
           "For each image and class, keeps the best boxes that overlap no better one too much.")
      .input("boxes", "N x boxes x 4: two opposite corners.")
      .input("scores", "N x classes x boxes.")
      .input("most", "How many to keep for each image and class; none by default.", kSkippable)
      .input("iou_threshold", "The largest intersection over union; 0 by default.", kSkippable)
      .input("score_threshold", "Only boxes with a higher score count.", kSkippable)
      .output("selected", "A row of image, class and box for each, as int64.")
      .attribute("center_point_box", 0, "A box is its centre and its size.")
      .infer(NonMaxSuppression::infer)
      .no_gradient();
  r.kernel<NonMaxSuppression>("NonMaxSuppression@2", {kFloat32, kFloat32, kIndex, kFloat32});
}

}  // namespace opdock::vision
