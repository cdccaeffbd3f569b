/* A version 2 program that uses what embed.h has gained. */
#include <string.h>

#include "expect.h"

static void check_raw_columns(opdock_host* host) {
  opdock_model* model = NULL;
  opdock_session* session = NULL;
  opdock_tensor best = {.struct_size = sizeof best};
  EXPECT_OK(opdock_model_open(host, "job_2/export/model.opdock", NULL, NULL, &model));
  EXPECT_OK(opdock_session_create(model, NULL, &session));
  EXPECT(opdock_model_column(model, 3) != NULL && opdock_model_column(model, 4) == NULL);
  const opdock_values numbers = {.struct_size = sizeof numbers,
                                 .count = 2,
                                 .numbers = (const double[]){0.5, 4},
                                 .dtype = OPD_FLOAT64};
  opdock_values weights = numbers;
  weights.numbers = (const double[]){-0.1, -0.5};
  const opdock_values texts = {
      .struct_size = sizeof texts, .count = 2, .strings = (const char* const[]){"r", "g"}};
  EXPECT_OK(opdock_session_set_column(session, "size", &numbers));
  EXPECT_OK(opdock_session_set_column(session, "weight", &weights));
  EXPECT_OK(opdock_session_set_column(session, "colour", &texts));
  EXPECT_OK(opdock_session_set_column(session, "note", &texts));
  EXPECT_OK(opdock_session_run(session));
  EXPECT_OK(opdock_session_output(session, "class", &best));
  EXPECT(best.device == NULL && ((const int64_t*)best.data)[0] == 1 &&
         ((const int64_t*)best.data)[1] == 0);
  opdock_session_release(session);
  opdock_model_release(model);
}

static void check_state(opdock_host* host) {
  const opdock_session_options options = {
      .struct_size = sizeof options,
      .outputs = (const char* const[]){"y", NULL},
      .precision = OPD_PRECISION_TF32,
      .state = (const char* const[]){"y", "x", NULL},
      .disabled_rewrites = (const char* const[]){"cpu.fuse_elementwise", NULL},
      .fallback = OPDOCK_FALLBACK_FAIL,
      .outputs_stay_on_device = 1};
  const opdock_tensor x = {
      sizeof x, OPD_FLOAT32, 2, (const int64_t[]){1, 3}, (const float[]){1, 2, 3}, 12, "cpu"};
  opdock_tensor y = {.struct_size = sizeof y};
  opdock_model* model = NULL;
  opdock_session* session = NULL;
  EXPECT_OK(opdock_model_open(host, "nets/seven.v2add", NULL, NULL, &model));
  EXPECT(strcmp(opdock_model_dim_name(model, "x", 0), "batch") == 0);
  EXPECT_OK(opdock_session_create(model, &options, &session));
  EXPECT_OK(opdock_session_set_input(session, "x", &x));
  EXPECT_OK(opdock_session_run(session));
  EXPECT_OK(opdock_session_run(session));
  EXPECT_OK(opdock_session_output(session, "y", &y));
  EXPECT(((const float*)y.data)[2] == 31);
  EXPECT_OK(opdock_session_reset(session));
  opdock_session_release(session);
  opdock_model_release(model);
}

int main(void) {
  const opdock_host_options options = {
      .struct_size = sizeof options,
      .plugin_paths = (const char* const[]){"./v2_formats.so", NULL}};
  opdock_host* host = NULL;
  EXPECT_OK(opdock_host_create(&options, &host));
  check_raw_columns(host);
  check_state(host);
  opdock_host_release(host);
  return 0;
}
