#include "optimizer/walks.hpp"

#include "compute/parallel.hpp"
#include "simd/prefetch.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kBlock = 2048;  // elements that go through a small buffer at a time
constexpr float kZeros[kBlock] = {};
constexpr int64_t kMostBatchRows = 2048;

// Hands chosen rows of the gradient to the rule, a batch at a time.
class Batches {
 public:
  Batches(const RunContext& c, const Operands& operands, const GradientRows& gradient)
      : operands_(operands),
        indices_(gradient.indices),
        rows_(gradient.rows),
        is_computed_(rows_.is_half || rows_.offsets != nullptr || rows_.weights != nullptr),
        size_(
            std::clamp<int64_t>((is_computed_ ? 2 : 8) * kGrain / rows_.width, 1, kMostBatchRows)),
        buffers_(is_computed_ ? c.scratch<float>(size_ * rows_.width * c.thread_count())
                              : nullptr) {}

  int64_t size() const { return size_; }

  // Updates the rows at those positions in [begin, end) whose index `wants` accepts.
  template <class Wants>
  void update(int64_t begin, int64_t end, int worker, const Wants& wants) const {
    int64_t positions[kMostBatchRows];
    while (begin < end) {
      int64_t count = 0;
      for (; begin < end && count < size_; ++begin) {
        positions[count] = begin;
        count += wants(indices_[begin]) ? 1 : 0;
      }
      update(std::span(positions, positions + count), worker);
    }
  }

  // Valid until this worker's next call.
  const float* row(int64_t position, int worker) const {
    if (!is_computed_) return stored() + rows_.row(position) * rows_.width;
    segment_loops().sum_bags(rows_, position, position + 1, buffer(worker));
    return buffer(worker);
  }

 private:
  const float* stored() const { return static_cast<const float*>(rows_.table); }
  float* buffer(int worker) const { return buffers_ + worker * size_ * rows_.width; }

  void update(std::span<const int64_t> positions, int worker) const {
    const int64_t count = std::ssize(positions);
    const int64_t width = rows_.width;
    int64_t weights_at[kMostBatchRows];
    int64_t gradient_at[kMostBatchRows];
    int64_t steps_at[kMostBatchRows];
    for (int64_t i = 0; i < count; ++i) {
      weights_at[i] = indices_[positions[i]] * width;
      gradient_at[i] = (is_computed_ ? i : rows_.row(positions[i])) * width;
      steps_at[i] = positions[i] * width;
    }
    // The rule fetches later rows itself. These arrive while the gradient is summed.
    for (int64_t i = 0; i < std::min(count, kRowsAhead); ++i) operands_.prefetch(weights_at[i]);
    for (int64_t first = 0, last = 0; is_computed_ && first < count; first = last) {
      while (last < count && positions[last] - positions[first] == last - first) ++last;
      segment_loops().sum_bags(rows_, positions[first], positions[last - 1] + 1,
                               buffer(worker) + first * width);
    }
    operands_.apply(
        {count, weights_at, is_computed_ ? buffer(worker) : stored(), gradient_at, steps_at});
  }

  const Operands& operands_;
  IndexList indices_;
  Bags rows_;
  bool is_computed_;  // the rows must be summed or converted first
  int64_t size_;
  float* buffers_;
};

}  // namespace

void Operands::apply(int64_t at, int64_t count, const float* gradient, int64_t step_at) const {
  const float* in[kMostOperands];
  float* out[kMostOperands] = {};
  for (int i = 0; i < input_count_; ++i) {
    in[i] = inputs_[i].in == nullptr ? gradient : inputs_[i].in + offset(inputs_[i], at);
  }
  for (int i = 0; i < output_count_; ++i) {
    const Array& array = outputs_[i];
    if (array.out != nullptr) {
      out[i] = array.out + offset(array, array.follows_gradient ? step_at : at);
    }
  }
  rule_.apply(in, out, count);
  if (half_copy_ != nullptr) segment_loops().narrow(master_ + at, half_copy_ + at, count);
}

void Operands::apply(const Batch& batch) const {
  const float* in[kMostOperands];
  float* out[kMostOperands] = {};
  bool fits_rows_loop = rule_.has_rows_loop();
  for (int i = 0; i < input_count_; ++i) in[i] = inputs_[i].in;
  for (int i = 0; i < output_count_; ++i) {
    out[i] = outputs_[i].out;
    if (out[i] != nullptr && outputs_[i].follows_gradient) fits_rows_loop = false;
  }
  if (!fits_rows_loop) return apply_row_by_row(batch);
  rule_.apply_to_rows(in, out,
                      {batch.count, width_, batch.weights_at, batch.gradient, batch.gradient_at});
  for (int64_t row = 0; half_copy_ != nullptr && row < batch.count; ++row) {
    segment_loops().narrow(master_ + batch.weights_at[row], half_copy_ + batch.weights_at[row],
                           width_);
  }
}

void Operands::prefetch(int64_t at) const {
  for (int i = 0; i < input_count_; ++i) {
    if (inputs_[i].in == nullptr) continue;
    const int64_t floats = std::max<int64_t>(inputs_[i].scale * width_, 1);
    prefetch_row(inputs_[i].in + offset(inputs_[i], at), floats * 4);
  }
}

void Operands::apply_row_by_row(const Batch& batch) const {
  for (int64_t row = 0; row < batch.count; ++row) {
    if (row + kRowsAhead < batch.count) prefetch(batch.weights_at[row + kRowsAhead]);
    apply(batch.weights_at[row], width_, batch.gradient + batch.gradient_at[row],
          batch.steps_at[row]);
  }
}

void update_all(const RunContext& c, const Operands& operands, const Tensor& gradient) {
  c.parallel_for(gradient.count(), kGrain, [&](int64_t begin, int64_t end) {
    if (gradient.dtype() == DType::float32) {
      return operands.apply(begin, end - begin, gradient.data<float>() + begin, begin);
    }
    float buffer[kBlock];
    for (int64_t at = begin; at < end; at += kBlock) {
      segment_loops().widen(gradient.data<Half>() + at, buffer, std::min(kBlock, end - at));
      operands.apply(at, std::min(kBlock, end - at), buffer, at);
    }
  });
}

void update_lazily(const RunContext& c, const Operands& operands, const GradientRows& gradient) {
  const Batches batches(c, operands, gradient);
  c.parallel_for(gradient.indices.count, std::min<int64_t>(batches.size(), 1024),
                 [&](int64_t begin, int64_t end, int worker) {
                   batches.update(begin, end, worker, [](int64_t) { return true; });
                 });
}

// The rows between the gradient's get zeros from one small buffer.
void update_standard(const RunContext& c, const Operands& operands, const GradientRows& gradient,
                     int64_t row_count) {
  const Batches batches(c, operands, gradient);
  const int64_t width = gradient.rows.width;
  const auto* first = static_cast<const int64_t*>(gradient.indices.data);
  const int64_t* last = first + gradient.indices.count;
  c.parallel_for(row_count, rows_per_piece(width), [&](int64_t begin, int64_t end, int worker) {
    for (const int64_t* next = std::lower_bound(first, last, begin); begin < end; ++next) {
      const int64_t stored = next == last ? end : std::min(*next, end);
      for (int64_t at = begin * width; at < stored * width; at += kBlock) {
        operands.apply(at, std::min(kBlock, stored * width - at), kZeros, at);
      }
      if (stored == end) break;
      operands.apply(stored * width, width, batches.row(next - first, worker), stored * width);
      begin = stored + 1;
    }
  });
}

// A row always goes to the same thread, which keeps the order of its steps.
void update_one_by_one(const RunContext& c, const Operands& operands,
                       const GradientRows& gradient) {
  const Batches batches(c, operands, gradient);
  const int64_t count = gradient.indices.count;
  const int64_t parts =
      std::clamp<int64_t>(count * gradient.rows.width / kGrain, 1, c.thread_count());
  if (parts == 1) return batches.update(0, count, 0, [](int64_t) { return true; });
  c.parallel_for(parts, 1, [&](int64_t part, int64_t, int worker) {
    batches.update(0, count, worker, [&](int64_t row) {
      const uint64_t hash = static_cast<uint64_t>(row / 16) * 0x9E3779B97F4A7C15ULL >> 32U;
      return static_cast<int64_t>(hash * parts >> 32U) == part;
    });
  });
}

}  // namespace opdock::cpu
