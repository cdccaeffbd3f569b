#include <cmath>

#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

class Accuracy {
 public:
  explicit Accuracy(const KernelSetup& setup) : top_k_(setup.integer("top_k")) {}

  void run(const RunContext& c) const {
    const int64_t rows = c.input(0).dim(0);
    const int64_t width = c.input(0).dim(1);
    const IndexList labels = checked_indices(c.input(1), width, "label");
    const double right =
        parallel_sum(c, rows, rows_per_piece(width), [&](int64_t begin, int64_t end) {
          double count = 0;
          for (int64_t row = begin; row < end; ++row) {
            if (is_among_best(c.in<float>(0) + row * width, width, labels[row])) ++count;
          }
          return count;
        });
    *c.out<float>(0) = rows == 0 ? 0 : static_cast<float>(right / static_cast<double>(rows));
  }

 private:
  bool is_among_best(const float* scores, int64_t width, int64_t label) const {
    const float own = scores[label];
    const auto ahead =
        std::count_if(scores, scores + label, [own](float score) { return score >= own; }) +
        std::count_if(scores + label, scores + width, [own](float score) { return score > own; });
    return ahead < top_k_ && !std::isnan(own);
  }

  int64_t top_k_;
};

}  // namespace

void add_accuracy(Registry& r) {
  r.define("Accuracy",
           "The share of rows whose label is among the best scores. Of equal scores, the lower "
           "index wins.")
      .input("X", "Scores, N x D.")
      .input("label", "A class for each row.")
      .output("accuracy", "A scalar; 0 for an empty batch.")
      .attribute("top_k", 1, "How many of the best count.")
      .infer([](const InferContext& c) {
        c.expect_rank(0, 2);
        c.expect_count(1, c.shape(0)[0], "one label for each row");
        c.output(0, DType::float32, {});
      })
      .no_gradient();
  r.kernel<Accuracy>("Accuracy", {kFloat32, kIndex});
}

}  // namespace opdock::cpu
