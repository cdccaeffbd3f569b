/* Prints the microseconds that a whole prediction takes from C, on a row of float32 named x.
 * Usage: opdock-bench-predict BUNDLE WIDTH CALLS */
#define _POSIX_C_SOURCE 199309L
#include "measure.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int64_t shape[] = {1, strtoll(argv[2], NULL, 10)};
  const int64_t calls = strtoll(argv[3], NULL, 10);
  float* row = calloc((size_t)shape[1], sizeof(float));
  const opdock_tensor input = {.struct_size = sizeof input,
                               .dtype = OPD_FLOAT32,
                               .rank = 2,
                               .shape = shape,
                               .data = row,
                               .byte_size = (size_t)shape[1] * sizeof(float)};
  const opdock_host_options options = {.struct_size = sizeof options, .threads = 1};
  opdock_host* host;
  opdock_model* model;
  opdock_session* session;
  check(opdock_host_create(&options, &host));
  check(opdock_model_open(host, argv[1], NULL, NULL, &model));
  check(opdock_session_create(model, NULL, &session));

  double start = 0;
  for (int64_t call = -calls; call < calls; ++call) {
    if (call == 0) start = microseconds(); /* those before it warm up */
    opdock_tensor output = {.struct_size = sizeof output};
    check(opdock_session_set_input(session, "x", &input));
    check(opdock_session_run(session));
    check(opdock_session_output(session, "y", &output));
  }
  printf("%f\n", (microseconds() - start) / (double)calls);

  opdock_session_release(session);
  opdock_model_release(model);
  opdock_host_release(host);
  free(row);
  return 0;
}
