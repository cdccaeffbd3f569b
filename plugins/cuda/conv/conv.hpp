// Convolutions, transposed ones and the gradients of both. Each is made of passes in three
// directions, which this class computes as matrix products, and the engine CUDNN in cuDNN.
#pragma once

#include <variant>

#include "compute/epilogue.hpp"
#include "conv/direction.hpp"
#include "conv/engines.hpp"
#include "opdock/standard/conv_transpose.hpp"
#include "rewrites/names.hpp"

namespace opdock::cuda {

// The tensors of a convolution from x to y, or their gradients. The direction says which is
// written.
struct ConvPass {
  ConvDirection direction;
  Tensor x;
  Tensor w;
  Tensor y;
  Epilogue epilogue = {};

  const Tensor& result() const {
    if (direction == ConvDirection::forward) return y;
    return direction == ConvDirection::filter ? w : x;
  }
  bool is_empty() const { return x.count() == 0 || w.count() == 0 || y.count() == 0; }
};

class ConvKernel {
 public:
  explicit ConvKernel(const KernelSetup& setup);
  virtual ~ConvKernel() = default;

  void run(const RunContext& c);

 protected:
  // `Context` is a setup or a run's.
  template <class Context>
  ConvShape shape_of(const Context& c) const {
    return std::visit(
        [&](const auto& settings) {
          return settings.shape_for(c.input(0).shape(), c.input(1).shape());
        },
        settings_);
  }

  // Those whose results the node has.
  template <class Context>
  std::vector<ConvPass> passes(const Context& c) const {
    using enum ConvDirection;
    const bool is_transposed = std::holds_alternative<TransposeSettings>(settings_);
    const Tensor x = c.input(0);
    const Tensor w = c.input(1);
    if (!gradient_outputs_) {
      const Epilogue epilogue = Epilogue::of(c, activation_);
      return {is_transposed ? ConvPass{data, c.output(0), w, x, epilogue}
                            : ConvPass{forward, x, w, c.output(0), epilogue}};
    }
    const Tensor dy = c.input(2);
    std::vector<ConvPass> list;
    if (const int dx = gradient_outputs_->dx(); dx < c.output_count() && c.output(dx).is_present())
      list.push_back(is_transposed ? ConvPass{forward, dy, w, c.output(dx)}
                                   : ConvPass{data, c.output(dx), w, dy});
    if (c.output(0).is_present())
      list.push_back(is_transposed ? ConvPass{filter, dy, c.output(0), x}
                                   : ConvPass{filter, x, c.output(0), dy});
    return list;
  }

  // For a pass that is not empty. True if it has applied the epilogue too.
  virtual bool compute(const RunContext& c, const ConvShape& shape, const ConvPass& pass);

  opd_precision precision() const { return precision_; }

 private:
  std::variant<ConvSettings, TransposeSettings> settings_;
  std::optional<ConvGradientOutputs> gradient_outputs_;
  Activation activation_;
  opd_precision precision_;
};

template <class Kernel>
void add_conv_kernels(Registry& r, const Engine& engine) {
  for (const DType dtype : kEachFloat) {
    for (const char* type : {"Conv", "ConvTranspose", kFusedConv})
      add_to_engine<Kernel>(r, engine, type, {dtype});
    for (const char* type : {"ConvGradient", "ConvTransposeGradient"})
      add_to_engine<Kernel>(r, engine, type, {dtype}, true);
  }
}

}  // namespace opdock::cuda
