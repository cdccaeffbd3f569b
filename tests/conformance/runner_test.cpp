#include "conformance/runner.hpp"

#include "tests/support/probes.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {

TEST_CASE_FIXTURE(Bench, "with an engine, only its own kernels pass or fail a case") {
  using conformance::Verdict;
  host.add_plugin(probes_entry);
  const auto verdict = [&](const std::string& op, const char* engine) {
    const auto cases = conformance::read_cases(
        host.allocator(), host::installed_path("share/opdock/cases/elementwise/" + op + ".jsonl"));
    return conformance::run_case(host, cases.front(), {.engine = engine}).verdict;
  };
  CHECK(verdict("Relu", "") == Verdict::passed);
  CHECK(verdict("Relu", "PLUS_ONE") == Verdict::failed);
  CHECK(verdict("Relu", "PICKY") == Verdict::skipped);
  CHECK(verdict("Tanh", "PLUS_ONE") == Verdict::skipped);
}

}  // namespace opdock::test
