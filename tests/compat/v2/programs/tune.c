/* A version 2 program that calls every function of train.h. It takes three steps, from the start or
 * from the checkpoint that it is given, and prints the number of steps and the loss. */
#include <opdock/train.h>

#include "expect.h"

int main(int argc, char** argv) {
  float pixels[2 * 2 * 6 * 6];
  for (int i = 0; i < 2 * 2 * 6 * 6; ++i) pixels[i] = (float)(i * i % 13) / 6 - 1;
  const opdock_tensor x = {sizeof x, OPD_FLOAT32,   4,   (const int64_t[]){2, 2, 6, 6},
                           pixels,   sizeof pixels, NULL};
  const opdock_tensor labels = {sizeof labels,           OPD_INT64, 1,   (const int64_t[]){2},
                                (const int64_t[]){2, 0}, 16,        NULL};
  const opdock_tuner_options options = {.struct_size = sizeof options,
                                        .fallback = OPDOCK_FALLBACK_FAIL};
  opdock_host* host = NULL;
  opdock_tuner* tuner = NULL;
  float loss = 0;

  EXPECT_OK(opdock_host_create(NULL, &host));
  EXPECT_OK(opdock_tuner_open(host, "tuner/model.onnx", "{\"schedule\": {\"rate\": 0.02}}",
                              &options, &tuner));
  EXPECT(opdock_tuner_weight(tuner, 0) != NULL);
  if (argc > 1) EXPECT_OK(opdock_tuner_load_checkpoint(tuner, argv[1]));
  EXPECT_OK(opdock_tuner_set_input(tuner, "v1", &x));
  EXPECT_OK(opdock_tuner_set_input(tuner, "label", &labels));
  for (int step = 0; step < 3; ++step) EXPECT_OK(opdock_tuner_step(tuner, NULL));
  EXPECT_OK(opdock_tuner_evaluate(tuner, &loss));
  EXPECT_OK(opdock_tuner_save(tuner, "tuned.onnx"));
  EXPECT_OK(opdock_tuner_save_checkpoint(tuner, "tuned.checkpoint"));
  printf("%d %.3f\n", (int)opdock_tuner_steps(tuner), loss);
  opdock_tuner_release(tuner);
  opdock_host_release(host);
  return 0;
}
