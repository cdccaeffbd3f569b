// cpu::Elementwise, and the view that guards a rewrite's assumption about sizes.
#include "compute/dtypes.hpp"
#include "fused/names.hpp"
#include "fused/program.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

class Elementwise {
 public:
  explicit Elementwise(const KernelSetup& setup) : program_(setup, 0, false) {}

  static void infer(const InferContext& c) {
    const Program program(c, 0, false);
    c.output(0, program.result_dtype(), program.result_shape(c, {}));
  }

  void run(const RunContext& c) const {
    const ProgramRun run(c, program_);
    c.parallel_for(c.output(0).count(), kGrain / 2, [&](int64_t begin, int64_t end, int worker) {
      run.compute(begin, end - begin, nullptr, worker);
    });
  }

 private:
  Program program_;
};

void infer_view_if_equal(const InferContext& c) {
  c.expect_like(2, 1);
  require(c.input(1).has_contents() && c.input(2).has_contents() &&
              std::ranges::equal(c.input(1).elements<int64_t>(), c.input(2).elements<int64_t>()),
          "the sizes that a rewrite took to be equal are not");
  c.output_like(0, 0);
}

}  // namespace

void add_fused_elementwise(Registry& r) {
  r.define(kElementwise, "Several elementwise operators in one pass. A rewrite makes it.")
      .with(Program::declare)
      .output("Y", "The last step's result.")
      .may_run_in_place(0, 0)
      .infer(Elementwise::infer);
  r.kernel<Elementwise>(kElementwise, {kFloat32 | kBytes});

  r.define(kViewIfEqual,
           "X itself. Where A and B differ, the net is planned anew. A rewrite makes it.")
      .input("X", "Any shape and dtype.")
      .input("A", "Sizes, as int64.", kReadByInference)
      .input("B", "As many.", kReadByInference)
      .output("Y", "The same elements.", kView)
      .infer(infer_view_if_equal)
      .gradient([](const GradientContext& g) { g.pass_gradient(0, g.output_gradient(0)); });
}

}  // namespace opdock::cpu
