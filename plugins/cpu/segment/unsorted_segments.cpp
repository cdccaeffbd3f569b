#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "compute/scatter_sums.hpp"
#include "opdock/plugin.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

// For each segment, 1 over its number of rows.
const float* inverse_sizes(const RunContext& c, const IndexList& ids, int64_t segments) {
  auto* sizes = c.scratch<int64_t>(segments);
  auto* inverses = c.scratch<float>(segments);
  std::fill_n(sizes, segments, 0);
  for (int64_t row = 0; row < ids.count; ++row) ++sizes[ids[row]];
  for (int64_t id = 0; id < segments; ++id) {
    inverses[id] = 1 / static_cast<float>(std::max<int64_t>(sizes[id], 1));
  }
  return inverses;
}

template <bool IsMean>
void unsorted_segments(const RunContext& c) {
  const Tensor data = c.input(0);
  int64_t segments = c.output(0).dim(0);
  if (segments == kUnknown) segments = count_up_to_largest(index_list(c.input(1)));
  const IndexList ids = checked_indices(c.input(1), segments, "segment id");
  const MutableTensor y = c.allocate(0, data.shape().with(0, segments));
  if (y.count() == 0) return;
  const int64_t width = y.count() / segments;
  float* sums = y.data<float>();
  if (data.dtype() == DType::float32) {
    sum_by_id(c, {data.data<float>(), ids, width, sums, 0, segments});
  } else {
    auto* widened = c.scratch<float>(data.count());
    sum_bags(c, rows_of(data), ids.count, widened);
    sum_by_id(c, {widened, ids, width, sums, 0, segments});
  }
  if (!IsMean) return;
  const float* inverses = inverse_sizes(c, ids, segments);
  const ScalarLoop scale = arithmetic_loops().multiply.scalar_right;
  for_each_row(c, segments, width, [&](int64_t id) {
    map(scale, {inverses[id]}, {sums + id * width}, {sums + id * width}, width);
  });
}

template <bool IsMean>
void segments_gradient(const RunContext& c) {
  const int64_t segments = c.input(0).dim(0);
  const int64_t width = c.input(0).shape().count(1);
  const IndexList ids = checked_indices(c.input(1), segments, "segment id");
  const float* inverses = IsMean ? inverse_sizes(c, ids, segments) : nullptr;
  const ScalarLoop scale = arithmetic_loops().multiply.scalar_right;
  const float* dy = c.in<float>(0);
  float* dx = c.out<float>(0);
  for_each_row(c, ids.count, width, [&](int64_t row) {
    map(scale, {IsMean ? inverses[ids[row]] : 1}, {dy + ids[row] * width}, {dx + row * width},
        width);
  });
}

template <bool IsMean>
void add_unsorted(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("data", "N rows, float32 or float16.")
      .input("ids", "A segment for each row, in any order.")
      .output("Y", "A float32 row for each segment; 0 for an empty one.")
      .attribute("num_segments", -1, "By default one more than the largest id.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        c.expect_shape(1, {c.shape(0)[0]});
        c.output(0, DType::float32,
                 c.shape(0).with(
                     0, c.integer("num_segments") < 0 ? kUnknown : c.integer("num_segments")));
      })
      .gradient([](const GradientContext& g) {
        g.emit(concat(g.type(), "Gradient").c_str(), {g.output_gradient(0), g.input(1)},
               {g.input_gradient(0)});
      });
  r.kernel<unsorted_segments<IsMean>>(name, {kFloat32 | kFloat16, kIndex}).runs_when_empty();
}

// The sorted reductions have the same gradients.
template <bool IsMean>
void add_gradient(Registry& r, const char* gradient) {
  r.define(gradient, "Hands each row its segment's gradient.")
      .input("dY", "The gradient of the result.")
      .input("ids", "As for the forward operator.")
      .output("ddata", "The gradient of data.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        c.expect_rank(1, 1);
        c.output(0, c.dtype(0), c.shape(0).with(0, c.input(1).count()));
      });
  r.kernel<segments_gradient<IsMean>>(gradient, {kFloat32, kIndex}).runs_when_empty();
}

}  // namespace

void add_unsorted_segments(Registry& r) {
  add_unsorted<false>(r, "UnsortedSegmentSum", "The sum of the rows with each id.");
  add_unsorted<true>(r, "UnsortedSegmentMean", "The mean of the rows with each id.");
  add_gradient<false>(r, "UnsortedSegmentSumGradient");
  add_gradient<true>(r, "UnsortedSegmentMeanGradient");
  add_gradient<false>(r, "SortedSegmentSumGradient");
  add_gradient<true>(r, "SortedSegmentMeanGradient");
}

}  // namespace opdock::cpu
