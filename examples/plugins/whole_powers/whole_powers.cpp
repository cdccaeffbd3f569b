// An engine for a standard operator. Pow's default kernel takes a logarithm for most exponents;
// this one multiplies, for whole exponents from 3 to 6. The definition and the gradient stay the
// CPU plugin's. A net asks for it with the engine "WHOLE_POWERS".
#include <opdock/plugin.hpp>

using namespace opdock;

namespace {

template <int Exponent>
void raise_each(const float* x, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    float power = x[i];
    for (int factor = 1; factor < Exponent; ++factor) power *= x[i];
    y[i] = power;
  }
}

class WholePower {
 public:
  // Declining is no error: the host passes the node on to the default engine.
  explicit WholePower(const KernelSetup& setup) {
    if (setup.input_count() != 1) decline("the exponent is a tensor");
    const float exponent = setup.real("exponent");
    if (exponent == 3) loop_ = raise_each<3>;
    if (exponent == 4) loop_ = raise_each<4>;
    if (exponent == 5) loop_ = raise_each<5>;
    if (exponent == 6) loop_ = raise_each<6>;
    if (loop_ == nullptr) decline("the exponent ", exponent, " is not 3, 4, 5 or 6");
  }

  // Pow's definition lets the output be the input, so every engine must allow that.
  void run(const RunContext& c) const {
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    c.parallel_for(c.input(0).count(), 65536,
                   [&](int64_t begin, int64_t end) { loop_(x + begin, y + begin, end - begin); });
  }

 private:
  void (*loop_)(const float*, float*, int64_t) = nullptr;
};

void add_kernels(Registry& registry) {
  registry.kernel<WholePower>("Pow", {kFloat32}).engine("WHOLE_POWERS");
}

}  // namespace

OPDOCK_PLUGIN("whole_powers", "1.0", add_kernels)
