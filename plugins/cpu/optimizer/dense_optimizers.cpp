// Caffe2's optimizers on whole tensors. Adagrad, Adam and Adadelta add rate x step, so their rate
// is negative; MomentumSGDUpdate subtracts, so its rate is positive.
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/updates.hpp"

namespace opdock::cpu {
namespace {

// Each list holds input positions. All `tensors` have as many elements as the first.
void infer_update(const InferContext& c, std::initializer_list<int> tensors,
                  std::initializer_list<int> scalars, std::initializer_list<int> outputs_like) {
  for (const int input : tensors)
    c.expect_count(input, c.input(*tensors.begin()).count(), "one for each parameter");
  for (const int input : scalars) c.expect_count(input, 1, "a single number");
  int output = 0;
  for (const int input : outputs_like) c.output_like(output++, input);
}

template <class Settings>
Settings with_rate(Settings settings, const RunContext& c, int input) {
  settings.rate = *c.in<float>(input);
  return settings;
}

void momentum_sgd(const MomentumSettings& s, const RunContext& c) {
  parallel_map(c, update_loops().momentum_step, with_rate(s, c, 2),
               {c.in<float>(0), c.in<float>(1)}, {c.out<float>(0), c.out<float>(1)},
               c.input(0).count());
}

void momentum_sgd_update(const MomentumSettings& s, const RunContext& c) {
  parallel_map(c, update_loops().momentum_update, with_rate(s, c, 2),
               {c.in<float>(0), c.in<float>(1), c.in<float>(3)},
               {c.out<float>(0), c.out<float>(1), c.out<float>(2)}, c.input(0).count());
}

void adagrad(const AdagradSettings& s, const RunContext& c) {
  parallel_map(c, update_loops().adagrad, with_rate(s, c, 3),
               {c.in<float>(0), c.in<float>(1), c.in<float>(2)},
               {c.out<float>(0), c.out<float>(1), c.out<float>(2), c.out<float>(3)},
               c.input(0).count());
}

void adam(const AdamSettings& settings, const RunContext& c) {
  AdamSettings s = with_rate(settings, c, 4);
  s.set_iteration(*c.in<int64_t>(5));
  parallel_map(
      c, update_loops().adam, s, {c.in<float>(0), c.in<float>(1), c.in<float>(2), c.in<float>(3)},
      {c.out<float>(0), c.out<float>(1), c.out<float>(2), c.out<float>(3)}, c.input(0).count());
}

void rms_prop(const RmsPropSettings& s, const RunContext& c) {
  parallel_map(c, update_loops().rms_prop, with_rate(s, c, 3),
               {c.in<float>(0), c.in<float>(1), c.in<float>(2)},
               {c.out<float>(0), c.out<float>(1), c.out<float>(2)}, c.input(0).count());
}

void adadelta(const AdadeltaSettings& s, const RunContext& c) {
  parallel_map(c, update_loops().adadelta, with_rate(s, c, 4),
               {c.in<float>(0), c.in<float>(1), c.in<float>(2), c.in<float>(3)},
               {c.out<float>(0), c.out<float>(1), c.out<float>(2)}, c.input(0).count());
}

void ftrl(const FtrlSettings& settings, const RunContext& c) {
  const FtrlSettings s = c.input_count() == 4 ? with_rate(settings, c, 3) : settings;
  c.parallel_for(c.input(0).count(), kGrain, [&](int64_t begin, int64_t end) {
    map(update_loops().ftrl, s,
        {c.in<float>(0) + begin, c.in<float>(1) + 2 * begin, c.in<float>(2) + begin},
        {c.out<float>(0) + begin, c.out<float>(1) + 2 * begin}, end - begin);
  });
}

template <class Settings, void (*Update)(const Settings&, const RunContext&)>
struct UpdateKernel {
  Settings settings;
  explicit UpdateKernel(const KernelSetup& setup) : settings(setup) {}
  void run(const RunContext& c) const { Update(settings, c); }
};

// `state` names the leading inputs, which are also the leading outputs.
template <class Settings, void (*Update)(const Settings&, const RunContext&)>
Definition& define_update(Registry& r, const char* name, const char* doc,
                          std::initializer_list<const char*> state,
                          std::initializer_list<DTypes> dtypes = {kFloat32}) {
  KernelEntry& kernel = r.kernel<UpdateKernel<Settings, Update>>(name, dtypes);
  if (!std::is_same_v<Settings, FtrlSettings>) kernel.skips_unread_outputs();
  Definition& definition = r.define(name, doc).with(Settings::declare).forbid_gradient();
  int position = 0;
  for (const char* slot : state) {
    definition.input(slot, "").output(slot, "").may_run_in_place(position, position);
    ++position;
  }
  return definition;
}

}  // namespace

void add_dense_optimizers(Registry& r) {
  define_update<MomentumSettings, momentum_sgd>(
      r, "MomentumSGD", "moment = momentum moment + lr grad. The step replaces grad.",
      {"grad", "moment"})
      .input("lr", "")
      .infer([](const InferContext& c) {
        infer_update(c, {1, 0}, {2}, {0, 1});
      });

  define_update<MomentumSettings, momentum_sgd_update>(
      r, "MomentumSGDUpdate", "As MomentumSGD, and subtracts the step from param.",
      {"grad", "moment"})
      .input("lr", "Positive.")
      .input("param", "")
      .output("param", "")
      .may_run_in_place(3, 2)
      .infer([](const InferContext& c) {
        infer_update(c, {3, 0, 1}, {2}, {0, 1, 3});
      });

  define_update<AdagradSettings, adagrad>(
      r, "Adagrad", "moment += grad^2, then param += lr grad / (sqrt(moment) + epsilon).",
      {"param", "moment"})
      .input("grad", "")
      .input("lr", "Negative.")
      .output("rate", "Each element's effective rate.", kOptional)
      .output("update", "What was added.", kOptional)
      .infer([](const InferContext& c) {
        infer_update(c, {0, 1, 2}, {3}, {0, 1, 0, 0});
      });

  define_update<AdamSettings, adam>(
      r, "Adam", "Adam, with the bias correction applied to the step.", {"param", "m", "v"},
      {kFloat32, kFloat32, kFloat32, kFloat32, kFloat32, kInt64})
      .input("grad", "")
      .input("lr", "Negative.")
      .input("iter", "The number of earlier steps.")
      .output("direction", "The step before the rate.", kOptional)
      .infer([](const InferContext& c) {
        infer_update(c, {0, 1, 2, 3}, {4, 5}, {0, 1, 2, 0});
      });

  define_update<RmsPropSettings, rms_prop>(
      r, "RmsProp", "RMSProp with momentum. The step replaces grad; no parameter is changed.",
      {"grad", "squares", "moment"})
      .input("lr", "")
      .infer([](const InferContext& c) {
        infer_update(c, {1, 0, 2}, {3}, {0, 1, 2});
      });

  define_update<AdadeltaSettings, adadelta>(r, "Adadelta", "Adadelta.",
                                            {"param", "squares", "deltas"})
      .input("grad", "")
      .input("lr", "Negative.")
      .infer([](const InferContext& c) {
        infer_update(c, {0, 1, 2, 3}, {4}, {0, 1, 2});
      });

  define_update<FtrlSettings, ftrl>(
      r, "Ftrl", "Follow the regularised leader. n_z holds n and z, on a last axis of 2.",
      {"param", "n_z"})
      .input("grad", "")
      .input("alpha", "In place of the attribute.", kOptional)
      .infer([](const InferContext& c) {
        c.expect_count(1, dim_product(c.input(0).count(), 2), "two for each parameter");
        if (c.input_count() == 4) c.expect_count(3, 1, "a single number");
        infer_update(c, {0, 2}, {}, {0, 1});
      });
}

}  // namespace opdock::cpu
