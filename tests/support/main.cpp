#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>

#include "host/host.hpp"

int main(int argc, char** argv) try {
  if (std::getenv("OPDOCK_CPU_TARGET") != nullptr) {
    opdock::host::Host host({.threads = 1});
    host.load_bundled_plugins();
    // CTest knows the plugin's words for a vector target that the machine lacks, and skips.
    for (const auto& declined : host.declined()) return std::puts(declined.cause.c_str()), 1;
  }
  return doctest::Context(argc, argv).run();
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
