/* Times requests of raw values from C. Prints the milliseconds that opening the model takes, the
 * microseconds of a request, and then each row's last score.
 * Usage: opdock-bench-request BUNDLE ROWS < FILE, with a line for each cell, in the model's order.
 */
#define _POSIX_C_SOURCE 200809L
#include <string.h>

#include "measure.h"

enum { kRounds = 5 };

static float score_of(opdock_model* model, opdock_session* session, const char* const* cells) {
  const char* name = NULL;
  for (size_t i = 0; (name = opdock_model_column(model, i)) != NULL; ++i) {
    const opdock_values values = {.struct_size = sizeof values, .count = 1, .strings = cells + i};
    check(opdock_session_set_column(session, name, &values));
  }
  check(opdock_session_run(session));
  opdock_tensor scores = {.struct_size = sizeof scores};
  check(opdock_session_output(session, "scores", &scores));
  return ((const float*)scores.data)[scores.shape[1] - 1];
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const size_t rows = strtoul(argv[2], NULL, 10);
  const opdock_host_options options = {.struct_size = sizeof options, .threads = 1};
  opdock_host* host;
  opdock_model* model;
  opdock_session* session;
  check(opdock_host_create(&options, &host));
  double start = microseconds();
  check(opdock_model_open(host, argv[1], NULL, NULL, &model));
  check(opdock_session_create(model, NULL, &session));
  printf("%g\n", (microseconds() - start) / 1e3);

  size_t columns = 0;
  while (opdock_model_column(model, columns) != NULL) ++columns;
  if (rows * columns == 0) return 2;
  char** cells = (char**)calloc(rows * columns, sizeof *cells);
  for (size_t i = 0; i < rows * columns; ++i) {
    size_t room = 0;
    if (getline(&cells[i], &room, stdin) < 0) exit(2);
    cells[i][strcspn(cells[i], "\n")] = '\0';
  }
  const char* const* table = (const char* const*)cells;
  start = microseconds();
  for (size_t i = 0; i < kRounds * rows; ++i) score_of(model, session, table + i % rows * columns);
  printf("%g\n", (microseconds() - start) / (double)(kRounds * rows));
  for (size_t i = 0; i < rows; ++i) printf("%.9g\n", score_of(model, session, table + i * columns));

  for (size_t i = 0; i < rows * columns; ++i) free(cells[i]);
  free((void*)cells);
  opdock_session_release(session);
  opdock_model_release(model);
  opdock_host_release(host);
  return 0;
}
