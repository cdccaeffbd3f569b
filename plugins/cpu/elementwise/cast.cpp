#include "compute/conversion.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

using CastLoop = void (*)(const std::byte* source, std::byte* target, int64_t count);

template <class To, class From>
void cast_loop(const std::byte* source, std::byte* target, int64_t count) {
  const auto* __restrict from = reinterpret_cast<const From*>(source);
  auto* __restrict to = reinterpret_cast<To*>(target);
  // Whole blocks of constant length, which the compiler turns into vector code.
  constexpr int64_t kBlock = 16;
  int64_t at = 0;
  for (; std::is_same_v<To, float> && at + kBlock <= count; at += kBlock) {
    for (int64_t i = at; i < at + kBlock; ++i) to[i] = cast_element<To>(from[i]);
  }
  for (; at < count; ++at) to[at] = cast_element<To>(from[at]);
}

class Cast {
 public:
  explicit Cast(const KernelSetup& setup) {
    visit(setup.input(0).dtype(), [&]<class From>(From) {
      visit(setup.output(0).dtype(), [&]<class To>(To) { loop_ = cast_loop<To, From>; });
    });
  }

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const MutableTensor y = c.output(0);
    c.parallel_for(x.count(), kGrain, [&](int64_t begin, int64_t end) {
      loop_(x.bytes() + begin * size_of(x.dtype()), y.bytes() + begin * size_of(y.dtype()),
            end - begin);
    });
  }

 private:
  CastLoop loop_ = nullptr;
};

}  // namespace

void add_cast(Registry& r) {
  r.define(
       "Cast",
       "Converts to another dtype. Floats are truncated to integers, and saturate; NaN gives 0.")
      .input("X", "")
      .output("Y", "")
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
