// Reductions of consecutive rows, which are given by lengths or by sorted ids.
#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"

namespace opdock::cpu {
namespace {

// The offsets of ids that count up from 0 and skip none.
std::span<const int64_t> offsets_from_ids(const RunContext& c, const IndexList& ids) {
  auto* offsets = c.scratch<int64_t>(ids.count + 1);
  int64_t segments = 0;
  for (int64_t row = 0; row < ids.count; ++row) {
    if (row > 0 && ids[row] == segments - 1) continue;
    if (ids[row] != segments) fail(unsorted_id_message(ids[row], row, ids[row] > segments));
    offsets[segments++] = row;
  }
  offsets[segments] = ids.count;
  return {offsets, offsets + segments + 1};
}

template <bool IsMean>
void by_ids(const RunContext& c) {
  const std::span<const int64_t> offsets = offsets_from_ids(c, index_list(c.input(1)));
  const int64_t segments = std::ssize(offsets) - 1;
  Bags bags = rows_of(c.input(0));
  bags.offsets = offsets.data();
  bags.is_mean = IsMean;
  sum_bags(c, bags, segments, c.allocate(0, c.input(0).shape().with(0, segments)).data<float>());
}

template <bool IsMean>
void by_lengths(const RunContext& c) {
  Bags bags = rows_of(c.input(0));
  bags.offsets = offsets_from_lengths(c, c.input(1), c.input(0).dim(0));
  bags.is_mean = IsMean;
  sum_bags(c, bags, c.input(1).count(), c.out<float>(0));
}

// dY, lengths, data
template <bool IsMean>
void lengths_gradient(const RunContext& c) {
  const int64_t rows = c.input(2).dim(0);
  const Bags forward{.offsets = offsets_from_lengths(c, c.input(1), rows), .is_mean = IsMean};
  sum_bags(c, entry_gradients(c, forward, c.input(1).count(), rows_of(c.input(0))), rows,
           c.out<float>(0));
}

template <bool IsMean>
void add_reductions(Registry& r, const char* word) {
  const char* name = r.keep(concat("SortedSegment", word));
  r.define(name,
           IsMean ? "The mean of the rows with each id." : "The sum of the rows with each id.")
      .input("data", "N rows, float32 or float16.")
      .input("ids", "A segment for each row: ascending from 0, with none skipped.")
      .output("Y", "A float32 row for each segment.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        c.expect_shape(1, {c.shape(0)[0]});
        c.output(0, DType::float32, c.shape(0).with(0, kUnknown));
      })
      .gradient([](const GradientContext& g) {
        g.emit(concat(g.type(), "Gradient").c_str(), {g.output_gradient(0), g.input(1)},
               {g.input_gradient(0)});
      });
  r.kernel<by_ids<IsMean>>(name, {kFloat32 | kFloat16, kIndex});

  name = r.keep(concat("Lengths", word));
  r.define(name, IsMean ? "The mean of each run of rows." : "The sum of each run of rows.")
      .input("data", "float32 or float16.")
      .input("lengths", "Each run's number of rows.")
      .output("Y", "A float32 row for each run; 0 for an empty one.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        c.expect_rank(1, 1);
        c.output(0, DType::float32, c.shape(0).with(0, c.input(1).count()));
      })
      .gradient([](const GradientContext& g) {
        g.emit(
            IsMean ? "LengthsIndicesInGradientMeanGradient" : "LengthsIndicesInGradientSumGradient",
            {g.output_gradient(0), g.input(1), g.input(0)}, {g.input_gradient(0)});
      });
  r.kernel<by_lengths<IsMean>>(name, {kFloat32 | kFloat16, kIndex}).runs_when_empty();

  name = r.keep(concat("LengthsIndicesInGradient", word, "Gradient"));
  r.define(name, "Hands each row its run's gradient.")
      .input("dY", "The gradient of the result.")
      .input("lengths", "As for the forward operator.")
      .input("data", "As for the forward operator.", kShapeOnly)
      .output("ddata", "The gradient of data.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(2, 1);
        c.expect_shape(0, c.shape(2).with(0, c.input(1).count()));
        c.output(0, DType::float32, c.shape(2));
      });
  r.kernel<lengths_gradient<IsMean>>(name, {kFloat32, kIndex, kAnyDType}).runs_when_empty();
}

}  // namespace

void add_sorted_segments(Registry& r) {
  add_reductions<false>(r, "Sum");
  add_reductions<true>(r, "Mean");
}

}  // namespace opdock::cpu
