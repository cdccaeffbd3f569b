// The device "opencl", and its kernels for the standard operators.
#include "opdock/plugin.hpp"
#include "runtime/device.hpp"

// Each family is a file in operators/ with a function add_FAMILY. Adding one takes a line here.
// clang-format off
#define OPDOCK_OPENCL_FAMILIES(X) \
  X(arithmetic) \
  X(conv) \
  X(dropout) \
  X(fills) \
  X(functions) \
  X(linear) \
  X(lookups) \
  X(optimizers) \
  X(pooling) \
  X(reductions) \
  X(segments) \
  X(shapes) \
  X(softmax) \
  X(storage)
// clang-format on

namespace opdock::opencl {

#define OPDOCK_DECLARE(family) void add_##family(Registry& registry);
OPDOCK_OPENCL_FAMILIES(OPDOCK_DECLARE)

static void add_all(Registry& registry) {
  registry.serve_any_size();
  registry.device<OpenClDevice>();
#define OPDOCK_ADD(family) add_##family(registry);
  OPDOCK_OPENCL_FAMILIES(OPDOCK_ADD)
}

}  // namespace opdock::opencl

OPDOCK_PLUGIN("opencl", OPDOCK_VERSION, opdock::opencl::add_all)
