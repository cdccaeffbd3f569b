/* For LD_PRELOAD. It kills the process before its rename number KILL_AT_RENAME, counted from 1, and
 * appends the inode of everything that it flushes to the file FLUSH_LOG. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int rename(const char* from, const char* to) {
  static long count;
  const char* fatal = getenv("KILL_AT_RENAME");
  if (fatal != NULL && ++count == strtol(fatal, NULL, 10)) raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int fsync(int descriptor) {
  const char* path = getenv("FLUSH_LOG");
  FILE* log = path == NULL ? NULL : fopen(path, "a");
  if (log == NULL) return 0; /* a kill loses nothing that is in the system's cache */
  struct stat status;
  if (fstat(descriptor, &status) == 0) fprintf(log, "%llu\n", (unsigned long long)status.st_ino);
  fclose(log);
  return (int)syscall(SYS_fsync, descriptor);
}
