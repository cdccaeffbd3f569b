/* Scores one request of raw values with a job's model.
 * Usage: score MODEL COLUMN=VALUE..., such as: score model.opdock userId=15 'genres=Drama|War' */
#include <opdock/embed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(opdock_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "score: %s\n", opdock_error_message(error));
  opdock_error_release(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: score MODEL COLUMN=VALUE...\n", stderr), 2;
  opdock_host* host;
  opdock_model* model;
  opdock_session* session; /* a server would have one for each thread */
  check(opdock_host_create(NULL, &host));
  check(opdock_model_open(host, argv[1], NULL, NULL, &model));
  check(opdock_session_create(model, NULL, &session));

  for (int i = 2; i < argc; ++i) {
    char* sign = strchr(argv[i], '=');
    const char* cell = sign != NULL ? sign + 1 : "";
    if (sign != NULL) *sign = '\0';
    /* Any column takes strings, which mean what they would in a CSV file. */
    const opdock_values values = {.struct_size = sizeof values, .count = 1, .strings = &cell};
    check(opdock_session_set_column(session, argv[i], &values));
  }
  check(opdock_session_run(session));
  opdock_tensor scores = {.struct_size = sizeof scores};
  check(opdock_session_output(session, "scores", &scores));
  for (size_t i = 0; i < scores.byte_size / sizeof(float); ++i)
    printf("%s%g", i > 0 ? " " : "", ((const float*)scores.data)[i]);
  printf("\n");

  opdock_session_release(session);
  opdock_model_release(model);
  opdock_host_release(host);
  return 0;
}
