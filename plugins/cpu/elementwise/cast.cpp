#include "compute/conversion.hpp"
#include "compute/dtypes.hpp"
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

void copy_bits(const RunContext& c) {
  copy_bytes(c, c.input(0).bytes(), c.output(0).bytes(), c.input(0).byte_size());
}

// DType::none stands for strings.
void expand_cast(const Expansion& e, DType to) {
  const char* x = e.in(0);
  if (e.input(0).holds_strings())
    return e.output(0, to == DType::none ? x : e.compute("ParseNumbers@2", {x}, {{"to", to}}));
  if (to == DType::none) return e.output(0, e.compute("FormatNumbers@2", {x}));
  e.output(0, to == e.input(0).dtype() ? x : e.compute("Cast", {x}, {{"to", to}}));
}

Definition& define_conversion(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc).input("X", "Any shape and dtype.").output("Y", "The shape of X.");
}

}  // namespace

void add_cast(Registry& r) {
  r.define(
       "Cast",
       "Converts to another dtype. Floats are truncated to integers, and saturate; NaN gives 0.")
      .input("X", "Any shape and dtype.")
      .output("Y", "The shape of X.")
      .required("to", AttributeType::any,
                "A TensorProto.DataType number, or a name such as \"int32\".")
      .optional("from_type", AttributeType::any,
                "The dtype of X's gradient; float32 unless X is known to be float64.")
      .attribute("implicit", 0,
                 "An expansion made it, so a rewrite may keep the value in the wider dtype.")
      .infer([](const InferContext& c) { c.output(0, dtype_attribute(c, "to"), c.shape(0)); })
      .expand([](const Expansion& e) {
        if (e.input(0).dtype() == DType::float64 && !e.has("from_type"))
          e.outputs(e.emit("Cast", e.inputs(), 1, {{"from_type", DType::float64}}, true));
      })
      .gradient([](const GradientContext& g) {
        if (!is_floating(dtype_attribute(g, "to"))) return;
        const DType from = g.has("from_type") ? dtype_attribute(g, "from_type") : DType::float32;
        g.emit_plain("Cast", {g.output_gradient(0)}, {g.input_gradient(0)},
                     {{"to", netdef_number(from)}});
      });
  r.kernel<Cast>("Cast", {kElements});

  define_conversion(r, "Cast@2", "As the first version, and also to and from strings.")
      .required("to", AttributeType::text, "The name of a dtype, or \"string\".")
      .expand([](const Expansion& e) {
        expand_cast(e, e.text("to") == "string" ? DType::none : dtype_attribute(e, "to"));
      });
  define_conversion(r, "CastLike@2", "Converts to the dtype of another tensor.")
      .input("like", "Only its dtype is read.", kShapeOnly)
      .expand([](const Expansion& e) { expand_cast(e, e.input(1).dtype()); });
  define_conversion(
      r, "WidenFloats@2",
      "Converts float16 and bfloat16 to float32, and leaves other dtypes as they are.")
      .expand([](const Expansion& e) {
        e.output(0, converted(e, e.in(0), wider_float(e.input(0).dtype())));
      });

  define_conversion(r, "BitCast@2", "The same bits as another dtype of the same size.")
      .required("to", AttributeType::text, "The name of a dtype.")
      .infer([](const InferContext& c) {
        const DType to = dtype_attribute(c, "to");
        require(size_of(to) == size_of(c.dtype(0)), c.dtype(0), " and ", to, " differ in size");
        c.output(0, to, c.shape(0));
      })
      .expand([](const Expansion& e) {
        if (dtype_attribute(e, "to") != DType::boolean) return;
        e.infer();
        expand_cast(e, DType::boolean);  // or a bool could be neither 0 nor 1
      })
      .no_gradient();
  r.kernel<copy_bits>("BitCast@2", {kElements});
}

}  // namespace opdock::cpu
