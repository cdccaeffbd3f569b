// The kernel of every optimizer: it checks, finds each tensor's rows, and hands them to the rule.
#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "optimizer/optimizer.hpp"

namespace opdock::cpu {
namespace {

constexpr int kMostOperands = 6;
constexpr int64_t kBlock = 2048;  // elements that go through a small buffer at a time
constexpr float kZeros[kBlock] = {};

// The gradient's rows, and the weights' rows that they belong to.
struct GradientRows {
  IndexList indices;
  Bags rows;

  // `buffer` is used if the row has to be computed.
  const float* row(int64_t position, float* buffer) const {
    if (!rows.is_half && rows.offsets == nullptr && rows.weights == nullptr) {
      return static_cast<const float*>(rows.table) + rows.row(position) * rows.width;
    }
    segment_loops().sum_bags(rows, position, position + 1, buffer);
    return buffer;
  }
};

// The rule's arguments, as arrays over all the weights.
class Operands {
 public:
  struct Array {
    const float* in = nullptr;  // null for the gradient
    float* out = nullptr;       // null if it is left out
    int64_t scale = 1;          // floats for each weight; 0: one for each row
    bool follows_gradient = false;
  };

  Operands(const Rule& rule, int64_t width) : rule_(rule), width_(std::max<int64_t>(width, 1)) {}

  void add_input(const Array& array) { inputs_[input_count_++] = array; }
  void add_output(const Array& array) { outputs_[output_count_++] = array; }
  void copy_as_half(const float* weights, Half* target) { master_ = weights, half_copy_ = target; }

  // Updates `count` weights from `at` on. Outputs that follow the gradient go to `gradient_at`.
  void apply(int64_t at, int64_t count, const float* gradient, int64_t gradient_at) const {
    const float* in[kMostOperands];
    float* out[kMostOperands] = {};
    for (int i = 0; i < input_count_; ++i) {
      in[i] = inputs_[i].in == nullptr ? gradient : inputs_[i].in + offset(inputs_[i], at);
    }
    for (int i = 0; i < output_count_; ++i) {
      const Array& array = outputs_[i];
      if (array.out != nullptr) {
        out[i] = array.out + offset(array, array.follows_gradient ? gradient_at : at);
      }
    }
    rule_.apply(in, out, count);
    if (half_copy_ != nullptr) segment_loops().narrow(master_ + at, half_copy_ + at, count);
  }

  void prefetch(int64_t row) const {
    for (int i = 0; i < input_count_; ++i) {
      if (inputs_[i].in == nullptr) continue;
      const float* start = inputs_[i].in + offset(inputs_[i], row * width_);
      const int64_t length = std::clamp<int64_t>(inputs_[i].scale * width_, 1, 256);
      for (int64_t at = 0; at < length; at += 16) __builtin_prefetch(start + at, 1);
    }
  }

 private:
  int64_t offset(const Array& array, int64_t at) const {
    return array.scale == 0 ? at / width_ : at * array.scale;
  }

  const Rule& rule_;
  int64_t width_;
  Array inputs_[kMostOperands];
  Array outputs_[kMostOperands];
  int input_count_ = 0;
  int output_count_ = 0;
  const float* master_ = nullptr;
  Half* half_copy_ = nullptr;
};

// Makes an output a copy of a row_sparse input, or with `expands` one that stores every row.
void carry_over(const RunContext& c, const Tensor& from, int output, bool expands) {
  const int64_t stored = from.indices().count();
  const int64_t rows = expands ? from.dim(0) : stored;
  if (from.abi() == c.output(output).abi() && rows == stored) return;
  const int64_t size = from.shape().count(1) * size_of(from.dtype());
  // Allocating the output may take the input's memory away.
  auto* indices = c.scratch<int64_t>(stored);
  auto* values = c.scratch<std::byte>(stored * size);
  std::ranges::copy(from.indices().elements<int64_t>(), indices);
  parallel_copy(c, from.values().bytes(), values, stored * size);
  const MutableTensor to = c.allocate(output, from.shape(), rows);
  if (rows > stored) zero(c, to.values());
  for (int64_t row = 0; row < rows; ++row) {
    to.indices().data<int64_t>()[row] = expands ? row : indices[row];
  }
  for_each_row(c, stored, size / 4, [&](int64_t at) {
    std::copy_n(values + at * size, size,
                to.values().bytes() + (expands ? indices[at] : at) * size);
  });
}

class UpdateKernel {
 public:
  explicit UpdateKernel(const KernelSetup& setup)
      : layout_(setup),
        form_(layout_.optimizer().form),
        rule_(layout_.optimizer().make_rule(setup)),
        is_mean_(setup.has("mean") && setup.flag("mean")) {
    const bool is_sparse = form_ == GradientForm::lookup ||
                           setup.input(layout_.gradient()).storage() != Storage::dense;
    const UpdateInputs inputs = layout_.update_inputs();
    if (is_sparse) {
      mode_ = inputs.is_lazy(setup, [&](int input) { return setup.input(input).storage(); })
                  ? Mode::lazy
                  : Mode::standard;
    } else if (form_ != GradientForm::whole) {
      mode_ = Mode::one_by_one;
    }
  }

  void run(const RunContext& c) {
    const int rate = std::max(layout_.position(Part::rate), layout_.position(Part::optional_rate));
    const int iteration = layout_.position(Part::iteration);
    rule_->prepare(rate < 0 ? nullptr : c.in<float>(rate),
                   iteration < 0 ? nullptr : c.in<int64_t>(iteration));
    const Tensor weight = c.input(layout_.tensors().front());
    if (mode_ == Mode::dense) return update_all(c, open(c, 1, {}), weight.count());

    // Everything is checked before anything changes.
    check_weights_are_whole(c);
    const int64_t width = weight.shape().count(1);
    const GradientRows gradient = read_gradient(c, weight.dim(0), width);
    const Operands operands = open(c, width, gradient.indices);
    if (width == 0) return;
    auto* buffers = c.scratch<float>(round_up(width, 16) * c.thread_count());
    const Rows rows{operands, gradient, width, buffers};
    if (mode_ == Mode::lazy) return update_lazily(c, rows);
    mode_ == Mode::standard ? update_standard(c, rows, weight.dim(0)) : update_one_by_one(c, rows);
  }

 private:
  enum class Mode { dense, lazy, standard, one_by_one };

  struct Rows {
    const Operands& operands;
    const GradientRows& gradient;
    int64_t width;
    float* buffers;

    void update(int64_t position, int worker, bool is_standard = false) const {
      const int64_t at = gradient.indices[position] * width;
      operands.apply(at, width, gradient.row(position, buffers + worker * round_up(width, 16)),
                     is_standard ? at : position * width);
    }
  };

  void check_weights_are_whole(const RunContext& c) const {
    for (int input = 0; input < c.input_count(); ++input) {
      const Tensor tensor = c.input(input);
      if (tensor.storage() == Storage::dense ||
          (layout_.part(input) != Part::weight && layout_.part(input) != Part::half_copy)) {
        continue;
      }
      require(tensor.indices().count() == tensor.dim(0),
              "a row_sparse weight must store every row, but this one stores ",
              tensor.indices().count(), " of ", tensor.dim(0));
    }
  }

  GradientRows read_gradient(const RunContext& c, int64_t bound, int64_t width) const {
    const Tensor given = c.input(layout_.gradient());
    if (form_ == GradientForm::whole) return {index_list(given.indices()), rows_of(given.values())};
    const IndexList indices =
        checked_indices(c.input(layout_.position(Part::indices)), bound, "index");
    const Bags rows{
        .table = given.bytes(), .is_half = given.dtype() == DType::float16, .width = width};
    if (form_ == GradientForm::slices) return {indices, rows};
    const Tensor lengths = c.input(layout_.position(Part::lengths));
    const Bags bags{.offsets = offsets_from_lengths(c, lengths, indices.count),
                    .is_mean = is_mean_};
    const Bags entries = entry_gradients(c, bags, lengths.count(), rows);
    if (form_ == GradientForm::bagged_slices) return {indices, entries};
    const PendingRows merged = merge_by_index(c, entries, indices, bound);
    return {merged.indices, merged.rows};
  }

  // The elements of an output that replaces an input. Unless all of them will be written, they
  // start as the input's.
  std::byte* open_state(const RunContext& c, int output, bool will_change) const {
    const Tensor from = c.input(layout_.replaced_by(output));
    if (from.storage() != Storage::dense && c.wants(output)) {
      carry_over(c, from, output, will_change);
      return c.output(output).values().bytes();
    }
    std::byte* target =
        c.wants(output) ? c.output(output).bytes() : c.scratch<std::byte>(from.byte_size());
    if (mode_ == Mode::dense) return target;
    if (from.storage() == Storage::dense) {
      return parallel_copy(c, from.bytes(), target, from.byte_size()), target;
    }
    const int64_t size = from.shape().count(1) * size_of(from.dtype());
    parallel_zero(c, target, from.byte_size());
    for_each_row(c, from.indices().count(), size / 4, [&](int64_t at) {
      std::copy_n(from.values().bytes() + at * size, size,
                  target + from.indices().integer(at) * size);
    });
    return target;
  }

  float* open_step(const RunContext& c, int output, const IndexList& indices) const {
    if (!c.wants(output)) return nullptr;
    const MutableTensor step = c.output(output);
    if (step.storage() == Storage::dense) return step.data<float>();
    if (step.abi() != c.input(layout_.gradient()).abi()) {
      auto* rows = c.allocate(output, step.shape(), indices.count).indices().data<int64_t>();
      for (int64_t i = 0; i < indices.count; ++i) rows[i] = indices[i];
    }
    return step.values().data<float>();
  }

  Operands open(const RunContext& c, int64_t width, const IndexList& indices) const {
    const auto scale_of = [&](int input) -> int64_t {
      return layout_.part(input) == Part::paired_state
                 ? 2
                 : (layout_.part(input) == Part::row_state ? 0 : 1);
    };
    Operands operands(*rule_, width);
    std::byte* states[Layout::kMostInputs] = {};
    for (int output = 0; output < c.output_count(); ++output) {
      const int input = layout_.replaced_by(output);
      if (input < 0) {
        operands.add_output({.out = open_step(c, output, indices), .follows_gradient = true});
        continue;
      }
      states[input] = open_state(c, output, mode_ != Mode::lazy || indices.count > 0);
      if (layout_.part(input) != Part::half_copy) {
        operands.add_output(
            {.out = reinterpret_cast<float*>(states[input]), .scale = scale_of(input)});
      }
    }
    for (int input = 0; input < c.input_count(); ++input) {
      const Part part = layout_.part(input);
      if (part == Part::gradient) {
        operands.add_input({});
      } else if (part == Part::half_copy) {
        operands.copy_as_half(reinterpret_cast<float*>(states[layout_.tensors().front()]),
                              reinterpret_cast<Half*>(states[input]));
      } else if (is_updated(part)) {
        operands.add_input({.in = mode_ == Mode::dense ? c.in<float>(input)
                                                       : reinterpret_cast<float*>(states[input]),
                            .scale = scale_of(input)});
      }
    }
    return operands;
  }

  void update_all(const RunContext& c, const Operands& operands, int64_t count) const {
    const Tensor gradient = c.input(layout_.gradient());
    c.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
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

  static constexpr int64_t kRowsAhead = 8;

  static void update_lazily(const RunContext& c, const Rows& rows) {
    const IndexList& indices = rows.gradient.indices;
    c.parallel_for(indices.count, 2 * rows_per_piece(std::max<int64_t>(rows.width, 16)),
                   [&](int64_t begin, int64_t end, int worker) {
                     for (int64_t position = begin; position < end; ++position) {
                       if (position + kRowsAhead < end) {
                         rows.operands.prefetch(indices[position + kRowsAhead]);
                       }
                       rows.update(position, worker);
                     }
                   });
  }

  // The rows between the gradient's get zeros from one small buffer.
  static void update_standard(const RunContext& c, const Rows& rows, int64_t row_count) {
    const auto* first = static_cast<const int64_t*>(rows.gradient.indices.data);
    const int64_t* last = first + rows.gradient.indices.count;
    c.parallel_for(
        row_count, rows_per_piece(rows.width), [&](int64_t begin, int64_t end, int worker) {
          for (const int64_t* next = std::lower_bound(first, last, begin); begin < end; ++next) {
            const int64_t stored = next == last ? end : std::min(*next, end);
            for (int64_t at = begin * rows.width; at < stored * rows.width; at += kBlock) {
              rows.operands.apply(at, std::min(kBlock, stored * rows.width - at), kZeros, at);
            }
            if (stored == end) break;
            rows.update(next - first, worker, true);
            begin = stored + 1;
          }
        });
  }

  // A row always goes to the same thread, which keeps the order of its steps.
  static void update_one_by_one(const RunContext& c, const Rows& rows) {
    constexpr int64_t kBatch = 1024;
    const IndexList& indices = rows.gradient.indices;
    const int64_t parts =
        std::clamp<int64_t>(indices.count * rows.width / kGrain, 1, c.thread_count());
    const auto part_of = [&](int64_t row) {
      return static_cast<int64_t>(
          (static_cast<uint64_t>(row / 16) * 0x9E3779B97F4A7C15ULL >> 32U) * parts >> 32U);
    };
    c.parallel_for(parts, 1, [&](int64_t part, int64_t, int worker) {
      int64_t own[kBatch];
      for (int64_t start = 0; start < indices.count; start += kBatch) {
        int64_t count = 0;
        for (int64_t position = start; position < std::min(start + kBatch, indices.count);
             ++position) {
          own[count] = position;
          count += part_of(indices[position]) == part ? 1 : 0;
        }
        for (int64_t i = 0; i < count; ++i) {
          if (i + kRowsAhead < count) rows.operands.prefetch(indices[own[i + kRowsAhead]]);
          rows.update(own[i], worker);
        }
      }
    });
  }

  Layout layout_;
  GradientForm form_;
  std::unique_ptr<Rule> rule_;
  bool is_mean_;
  Mode mode_ = Mode::dense;
};

}  // namespace

KernelEntry& add_update_kernel(Registry& registry, const char* type,
                               std::span<const DTypes> dtypes) {
  return registry.kernel<UpdateKernel>(type, {dtypes.begin(), dtypes.end()});
}

}  // namespace opdock::cpu
