/* A library that, like MPI, cannot start twice in one process. */
#define _POSIX_C_SOURCE 200112L
#include <stdlib.h>

__attribute__((constructor)) static void start(void) {
  if (getenv("VENDOR_HAS_STARTED") != NULL) abort();
  setenv("VENDOR_HAS_STARTED", "1", 1);
}
