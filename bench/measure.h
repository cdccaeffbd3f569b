/* What the benchmarks in C share. */
#ifndef OPDOCK_BENCH_MEASURE_H
#define OPDOCK_BENCH_MEASURE_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "host/embed/embed.h"

static void check(opdock_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", opdock_error_message(error));
  exit(1);
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

#endif
