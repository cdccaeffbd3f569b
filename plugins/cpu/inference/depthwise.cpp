#include "compute/window_runs.hpp"
#include "inference/algorithm.hpp"

namespace opdock::cpu {
namespace {

class Depthwise final : public ConvAlgorithm {
 public:
  const char* name() const override { return "depthwise"; }
  int64_t packed_size(const ConvShape& shape) const override { return shape.taps() * shape.groups; }

  void pack(const ConvShape& shape, const Filters& filters, float* packed) const override {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      for (int64_t filter = 0; filter < shape.groups; ++filter)
        *packed++ = filters.at(filter, 0, tap);
    }
  }

  void run(const RunContext& c, const ConvShape& shape, const ConvOperands& operands) override {
    const auto depthwise = channelwise_loops().depthwise;
    const int64_t row_size = shape.window.axes[2].kernel * shape.groups;
    for_each_window_run(
        c, shape.window, shape.batch, shape.groups, operands.x, operands.y,
        [&](const WindowRun& run, const Taps& rows, const Taps& columns) {
          depthwise(run,
                    {operands.packed + rows.first * row_size + columns.first * shape.groups,
                     row_size, operands.factors, operands.bias,
                     operands.addend == nullptr ? nullptr : operands.addend + (run.y - operands.y),
                     operands.activation});
        },
        [&, size = shape.window.axes[2].steps * shape.groups](int64_t row, int worker) {
          operands.finish(operands.y + row * size, 1, size, size, worker);
        });
  }
};

}  // namespace

std::unique_ptr<ConvAlgorithm> make_depthwise() { return std::make_unique<Depthwise>(); }

}  // namespace opdock::cpu
