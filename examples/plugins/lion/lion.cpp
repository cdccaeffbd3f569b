// An optimizer: Lion, which moves each weight by the sign of its smoothed gradient. The trainer
// knows param, grad and lr by their names, and keeps any other input as state.
#include <opdock/plugin.hpp>
#include <opdock/storage.hpp>

using namespace opdock;

namespace {

enum Input { kParam, kMoment, kGrad, kRate };
constexpr int kUpdated[] = {kParam, kMoment};
constexpr UpdateInputs kInputs{.gradient = kGrad, .weight_and_state = kUpdated};

// Null if a row_sparse tensor does not store the row.
template <class AnyTensor>
auto* find_row(const AnyTensor& tensor, int64_t row, int64_t width) {
  if (tensor.storage() == Storage::dense) return tensor.template data<float>() + row * width;
  const auto rows = tensor.indices().template elements<int64_t>();
  const auto found = std::ranges::lower_bound(rows, row);
  if (found == rows.end() || *found != row) return decltype(tensor.template data<float>()){};
  return tensor.values().template data<float>() + (found - rows.begin()) * width;
}

class Lion {
 public:
  explicit Lion(const KernelSetup& setup)
      : beta1_(setup.real("beta1")),
        beta2_(setup.real("beta2")),
        decay_(setup.real("weight_decay")),
        is_lazy_(kInputs.is_lazy(setup, [&](int i) { return setup.input(i).storage(); })) {}

  // The outputs are the inputs' memory, so they hold the old values.
  void run(const RunContext& c) const {
    const Tensor grad = c.input(kGrad);
    const float rate = *c.in<float>(kRate);
    if (grad.storage() == Storage::dense) {
      c.parallel_for(grad.count(), kGrain, [&](int64_t begin, int64_t end) {
        step(c.out<float>(kParam) + begin, c.out<float>(kMoment) + begin,
             grad.data<float>() + begin, end - begin, rate);
      });
      return;
    }
    const int64_t width = grad.shape().count(1);
    const int64_t rows = is_lazy_ ? grad.indices().count() : grad.dim(0);
    const auto row_at = [&](int64_t i) { return is_lazy_ ? grad.indices().integer(i) : i; };
    for (int64_t i = 0; i < rows; ++i) {
      for (const int input : kUpdated) {
        require(find_row(c.output(input), row_at(i), width) != nullptr, "the row ", row_at(i),
                " of the weights or their moment is not stored");
      }
    }
    c.parallel_for(rows, 1 + kGrain / width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = row_at(i);
        step(find_row(c.output(kParam), row, width), find_row(c.output(kMoment), row, width),
             find_row(grad, row, width), width, rate);
      }
    });
  }

 private:
  static constexpr int64_t kGrain = 32768;

  // A null gradient is zeros.
  void step(float* weights, float* moment, const float* grad, int64_t count, float rate) const {
    for (int64_t i = 0; i < count; ++i) {
      const float g = grad == nullptr ? 0 : grad[i];
      const float mix = beta1_ * moment[i] + (1 - beta1_) * g;
      const float sign = mix > 0 ? 1.0F : (mix < 0 ? -1.0F : mix);  // 0 and NaN stay
      weights[i] -= rate * (sign + decay_ * weights[i]);
      moment[i] = beta2_ * moment[i] + (1 - beta2_) * g;
    }
  }

  float beta1_;
  float beta2_;
  float decay_;
  bool is_lazy_;
};

void infer(const InferContext& c) {
  c.expect_like(kMoment, kParam);
  c.expect_like(kGrad, kParam);
  c.expect_count(kRate, 1, "a single number");
  for (const int input : kUpdated) c.output_like(input, input);
}

Dispatch infer_storage(const StorageContext& c) {
  const Dispatch dispatch = kInputs.dispatch(c);
  if (dispatch != Dispatch::sparse) return dispatch;
  for (const int input : kUpdated) c.output(input, c.input(input));
  return dispatch;
}

void add_optimizer(Registry& registry) {
  registry.serve_any_size();
  registry.define("example::Lion", "One step of the Lion optimizer.")
      .input("param", "The weights.")
      .input("moment", "The moving average of the gradient.")
      .input("grad", "The gradient, dense or row_sparse.")
      .input("lr", "The rate, as one positive number.")
      .output("param", "The next weights.")
      .output("moment", "The next average.")
      .attribute("beta1", 0.9, "The average's share in the direction of a step.")
      .attribute("beta2", 0.99, "The share of the average that a step keeps.")
      .attribute("weight_decay", 0.0, "The weights shrink by this times the rate.")
      .attribute("lazy_update", 1, "With a row_sparse gradient, change only its rows.")
      .updates_in_place(kParam, kParam)
      .updates_in_place(kMoment, kMoment)
      .infer(infer)
      .storage(infer_storage)
      .exempt("sparse", "a lazy update leaves the rows without a gradient as they are")
      .forbid_gradient();
  registry.kernel<Lion>("example::Lion", {kFloat32}).dense_and_sparse();
}

}  // namespace

OPDOCK_PLUGIN("lion", "1.0", add_optimizer)
