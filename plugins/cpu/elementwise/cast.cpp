#include "compute/conversion.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/typed.hpp"

namespace opdock::cpu {
namespace {

class Cast {
 public:
  explicit Cast(const KernelSetup& setup)
      : loop_(cast_loop(setup.input(0).dtype(), setup.output(0).dtype())) {}

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const MutableTensor y = c.output(0);
    c.parallel_for(x.count(), kGrain, [&](int64_t begin, int64_t end) {
      loop_(x.bytes() + begin * size_of(x.dtype()), y.bytes() + begin * size_of(y.dtype()),
            end - begin);
    });
  }

 private:
  CastLoop loop_;
};

}  // namespace

void add_cast(Registry& r) {
  r.define(
       "Cast",
       "Converts to another dtype. Floats are truncated to integers, and saturate; NaN gives 0.")
      .input("X", "Any shape and dtype.")
      .output("Y", "The shape of X.")
      .required("to", AttributeType::any,
                "A TensorProto.DataType number, or a name such as \"int32\".")
      .optional("from_type", AttributeType::any, "The dtype of X's gradient; float32 by default.")
      .infer([](const InferContext& c) { c.output(0, dtype_attribute(c, "to"), c.shape(0)); })
      .gradient([](const GradientContext& g) {
        if (!is_floating(dtype_attribute(g, "to"))) return;
        const DType from = g.has("from_type") ? dtype_attribute(g, "from_type") : DType::float32;
        g.emit_plain("Cast", {g.output_gradient(0)}, {g.input_gradient(0)},
                     {{"to", netdef_number(from)}});
      });
  r.kernel<Cast>("Cast", {kAnyDType});
}

}  // namespace opdock::cpu
