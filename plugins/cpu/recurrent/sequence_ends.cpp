// What a batch of padded sequences holds up to, and at, each one's end.
#include <algorithm>

#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/recurrent/units.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

// Calls body(row, sequence, steps to go) for each row of input 0. The last step has 1 to go.
template <class Body>
void for_each_step_row(const RunContext& c, const Body& body) {
  const Tensor x = c.input(0);
  const auto* lengths = c.in<int32_t>(1);
  const int64_t batch = x.dim(1);
  for (int64_t n = 0; n < batch; ++n) recurrent::check_length(lengths[n], n, x.dim(0));
  if (x.count() == 0) return;  // however many steps it has
  for_each_row(c, x.dim(0) * batch, x.dim(2),
               [&](int64_t row) { body(row, row % batch, lengths[row % batch] - row / batch); });
}

void copy_or_clear(bool copies, const float* from, float* to, int64_t count) {
  copies ? std::copy_n(from, count, to) : std::fill_n(to, count, 0.0F);
}

void run_sequence_ends(const RunContext& c) {
  const int64_t width = c.input(0).dim(2);
  const auto* x = c.in<float>(0);
  auto* all = c.out<float>(0);
  auto* last = c.out<float>(1);
  if (last != nullptr) zero(c, c.output(1));
  for_each_step_row(c, [&](int64_t row, int64_t sequence, int64_t to_go) {
    if (last != nullptr && to_go == 1) std::copy_n(x + row * width, width, last + sequence * width);
    if (all != nullptr) copy_or_clear(to_go > 0, x + row * width, all + row * width, width);
  });
}

void run_sequence_ends_gradient(const RunContext& c) {
  const int64_t width = c.input(0).dim(2);
  for_each_step_row(c, [&](int64_t row, int64_t sequence, int64_t to_go) {
    float* dx = c.out<float>(0) + row * width;
    copy_or_clear(to_go > 0, c.in<float>(0) + row * width, dx, width);
    if (to_go == 1)
      map(arithmetic_loops().add.both, {}, {dx, c.in<float>(2) + sequence * width}, {dx}, width);
  });
}

void infer_padded(const InferContext& c) {
  c.expect_rank(0, 3);
  c.expect_shape(1, {c.shape(0)[1]});
  c.output_like(0, 0);
}

}  // namespace

void add_sequence_ends(Registry& r) {
  r.define("SequenceEnds", "Clears the padding of sequences, and picks each one's last step.")
      .input("X", "[T, N, D].")
      .input("lengths", "[N] int32, each from 0 to T.")
      .output("all", "X, with zeros after each sequence's end.")
      .output("last", "[N, D]; zeros for an empty sequence.")
      .infer([](const InferContext& c) {
        infer_padded(c);
        c.output(1, c.dtype(0), c.shape(0).without(0));
      })
      .gradient([](const GradientContext& g) {
        g.emit("SequenceEndsGradient", {g.output_gradient(0), g.input(1), g.output_gradient(1)},
               {g.input_gradient(0)});
      });
  r.kernel<run_sequence_ends>("SequenceEnds", {kFloat32, kInt32})
      .skips_unread_outputs()
      .runs_when_empty();

  r.define("SequenceEndsGradient", "The gradient of SequenceEnds.")
      .input("d_all", "The gradient of all.")
      .input("lengths", "As for the forward operator.")
      .input("d_last", "The gradient of last.")
      .output("dX", "The gradient of X.")
      .infer([](const InferContext& c) {
        infer_padded(c);
        c.expect_shape(2, c.shape(0).without(0));
      });
  r.kernel<run_sequence_ends_gradient>("SequenceEndsGradient", {kFloat32, kInt32, kFloat32});
}

}  // namespace opdock::cpu
