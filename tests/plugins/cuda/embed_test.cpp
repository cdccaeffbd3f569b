#include "tests/embed/models.hpp"
#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {
namespace {

TEST_CASE("a C caller passes a device's memory in and out") {
  const char* plugins[] = {CudaBench::plugin_path(), nullptr};
  embed::HostOptions on_device;
  on_device.plugin_paths = plugins;
  on_device.device = CudaBench::device_name();
  const embed::Model model = affine_model(make_host(1, on_device));
  embed::SessionOptions staying;
  staying.outputs_stay_on_device = 1;
  embed::Session first = make_session(model, staying);
  embed::Session second = make_session(model);

  const Floats x{0, 1};
  REQUIRE_OK(set_vector(first, "x", x));
  embed::Tensor y;
  for (const Floats& expected : {Floats{4, 13}, Floats{13, 40}, Floats{40, 121}}) {
    REQUIRE_OK(first.run());
    REQUIRE_OK(first.output("y", y));
    CHECK(std::string(y.device) == on_device.device);
    REQUIRE_OK(second.set_input("x", y));
    REQUIRE_OK(second.run());
    CHECK(output_of(second, "y") == expected);
    REQUIRE_OK(first.set_input("x", y));
  }

  Floats buffer(2);
  REQUIRE_OK(first.set_output_buffer("y", buffer.data(), sizeof(float) * buffer.size()));
  REQUIRE_OK(first.run());
  CHECK(buffer == Floats{40, 121});
  y.data = y.begin<float>() + 1;
  CHECK_FAILS(second.set_input("x", y), "is not aligned to 256 bytes");
  y.device = "nothing:0";
  CHECK_FAILS(second.set_input("x", y), "nothing");
}

}  // namespace
}  // namespace opdock::test
