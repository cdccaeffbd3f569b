/* A plugin in plain C99, with one operator: c::Twice. */
#include <stddef.h>

#include "opdock/abi.h"

static opd_status infer(void* user, const opd_infer_context* context) {
  (void)user;
  return context->set_output(context->host, 0, context->inputs[0]);
}

static opd_status run(void* user, void* instance, const opd_run_context* context) {
  const float* x = context->inputs[0]->data;
  float* y = context->outputs[0]->data;
  (void)user;
  (void)instance;
  for (int64_t i = 0; i < context->inputs[0]->count; ++i) y[i] = 2 * x[i];
  return OPD_OK;
}

static opd_status init(void* user, const opd_host* host, const opd_registrar* registrar,
                       void** state) {
  const opd_slot slot = {.struct_size = sizeof slot, .name = "X"};
  const opd_slot* slots[] = {&slot};
  const opd_operator definition = {.struct_size = sizeof definition,
                                   .domain = "c",
                                   .name = "Twice",
                                   .inputs = slots,
                                   .outputs = slots,
                                   .input_count = 1,
                                   .output_count = 1,
                                   .infer = infer};
  const opd_dtype floats[] = {OPD_FLOAT32, OPD_DTYPE_NONE};
  const opd_dtype* dtypes[] = {floats};
  /* As if built against headers that end before `destroy`. */
  const opd_kernel kernel = {.struct_size = offsetof(opd_kernel, destroy),
                             .type = "c::Twice",
                             .dtypes = dtypes,
                             .dtype_list_count = 1,
                             .run = run};
  const opd_status status = registrar->add_operator(registrar->host, &definition);
  (void)user;
  (void)host;
  (void)state;
  return status != OPD_OK ? status : registrar->add_kernel(registrar->host, &kernel);
}

OPD_EXPORT const opd_plugin* opdock_plugin_entry(const opd_host* host) {
  static const opd_plugin plugin = {.struct_size = sizeof plugin,
                                    .name = "c",
                                    .version = "1",
                                    .oldest_abi = 1,
                                    .newest_abi = OPD_ABI_VERSION,
                                    .init = init};
  (void)host;
  return &plugin;
}
