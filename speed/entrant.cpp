#include "speed/entrant.hpp"

#include <algorithm>
#include <chrono>

#include "host/passes/scopes.hpp"

namespace opdock::speed {
namespace {

host::PlanOptions for_timing(host::PlanOptions options, const conformance::Case& c) {
  options.fetches = conformance::fetches_of(c);
  options.fetch_to_cpu = false;
  return options;
}

}  // namespace

Entrant::Entrant(host::Host& host, const conformance::Case& c, const host::PlanOptions& options)
    : memory_(host.allocator(host.device(options.device))),
      session_(host, workspace_, conformance::net_of(c), for_timing(options, c)) {
  const host::BlobUses uses = host::blob_uses(conformance::net_of(c), host.registry());
  for (const conformance::NamedValue& input : c.inputs) {
    feed(input);
    if (uses.written.contains(input.name)) {
      updated_.push_back(&input);
    } else if (std::ranges::count(c.constants, input.name) > 0) {
      workspace_.at(input.name).freeze();
    }
  }
  session_.plan();
}

void Entrant::feed(const conformance::NamedValue& input) {
  workspace_.create(input.name).edit().assign(memory_, input.value);
}

double Entrant::time(int64_t runs) {
  // Or they would drift to infinities and subnormal numbers, which take other times.
  for (const conformance::NamedValue* input : updated_) feed(*input);
  session_.plan();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t run = 0; run < runs; ++run) session_.run();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(runs);
}

}  // namespace opdock::speed
