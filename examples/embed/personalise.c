/* Teaches an image classifier new classes from a few pictures, and saves the result.
 * Usage: personalise MODEL BLOB TUNED CLASS PICTURE [CLASS PICTURE]...
 * BLOB holds the model's features, a CLASS is a number from 0 on, and the pictures are binary PPM
 * files of the size that the model takes. TUNED is ONNX if its name ends with .onnx. */
#include <opdock/train.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSteps = 40, kMostSide = 4096, kMostClasses = 1000 };

static void stop(const char* subject, const char* message) {
  fprintf(stderr, "personalise: %s%s\n", subject, message);
  exit(1);
}

static void check(opdock_error* error) {
  if (error != NULL) stop("", opdock_error_message(error));
}

/* Reads picture `index` of the batch, with its channels first and its values from -1 to 1. The
 * first one sets the size, and makes the memory. */
static void read_picture(const char* path, int64_t index, int64_t shape[4], float** pixels) {
  FILE* file = fopen(path, "rb");
  int width = 0;
  int height = 0;
  /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): five digits fit an int */
  if (file == NULL || fscanf(file, "P6 %5d %5d 255", &width, &height) != 2 || fgetc(file) == EOF ||
      width < 1 || height < 1 || width > kMostSide || height > kMostSide)
    stop(path, " is no binary PPM file with 8 bits for a colour and no comments");
  const int64_t area = (int64_t)width * height;
  if (index == 0) {
    shape[2] = height;
    shape[3] = width;
    *pixels = calloc((size_t)(shape[0] * 3 * area), sizeof(float));
  }
  if (*pixels == NULL) stop("", "out of memory");
  if (shape[2] != height || shape[3] != width) stop(path, " has not the size of the first picture");
  for (int64_t at = 0; at < 3 * area; ++at) {
    const int value = fgetc(file);
    if (value == EOF) stop(path, " is cut short");
    (*pixels)[(index * 3 + at % 3) * area + at / 3] = (float)value / 127.5F - 1;
  }
  fclose(file);
}

int main(int argc, char** argv) {
  if (argc < 6 || argc % 2 != 0) stop("", "give MODEL BLOB TUNED CLASS PICTURE [CLASS PICTURE]...");
  int64_t shape[4] = {(argc - 4) / 2, 3, 0, 0};
  float* pixels = NULL;
  int64_t* labels = calloc((size_t)shape[0], sizeof *labels);
  if (labels == NULL) stop("", "out of memory");
  int classes = 2;
  for (int64_t i = 0; i < shape[0]; ++i) {
    char* end = NULL;
    labels[i] = strtol(argv[4 + 2 * i], &end, 10);
    if (*end != '\0' || labels[i] < 0 || labels[i] >= kMostClasses)
      stop(argv[4 + 2 * i], " is no class");
    if (labels[i] >= classes) classes = (int)labels[i] + 1;
    read_picture(argv[5 + 2 * i], i, shape, &pixels);
  }

  /* A new last layer learns on the model's features, and its own weights stay as they are. */
  char settings[1024];
  snprintf(
      settings, sizeof settings,
      "{\"output\": \"%.500s\", \"train\": false, \"layers\": [{\"type\": \"FC\", \"size\": %d}],"
      " \"schedule\": {\"rate\": 0.01, \"steps\": %d, \"policy\": \"cosine\"}}",
      argv[2], classes, kSteps);
  opdock_host* host = NULL;
  opdock_model* model = NULL;
  opdock_tuner* tuner = NULL;
  const char* input = NULL;
  check(opdock_host_create(NULL, &host));
  check(opdock_model_open(host, argv[1], NULL, NULL, &model));
  check(opdock_model_input(model, 0, &input, NULL));
  check(opdock_tuner_open(host, argv[1], settings, NULL, &tuner));

  const uint64_t count = (uint64_t)shape[0];
  const opdock_tensor pictures = {
      sizeof pictures, OPD_FLOAT32, 4,
      shape,           pixels,      count * 3 * (uint64_t)(shape[2] * shape[3]) * sizeof *pixels};
  const opdock_tensor wanted = {sizeof wanted, OPD_INT64, 1, shape, labels, count * sizeof *labels};
  check(opdock_tuner_set_input(tuner, input, &pictures));
  check(opdock_tuner_set_input(tuner, "label", &wanted));
  opdock_model_release(model);
  for (int step = 0; step < kSteps; ++step) {
    float loss = 0;
    check(opdock_tuner_step(tuner, &loss));
    if (step == 0 || step == kSteps - 1) printf("step %d: loss %.4f\n", step + 1, loss);
  }
  check(opdock_tuner_save(tuner, argv[3]));

  opdock_tuner_release(tuner);
  opdock_host_release(host);
  free(pixels);
  free(labels);
  return 0;
}
