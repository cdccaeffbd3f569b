// A case that is planned in one way, and ready to be timed.
#pragma once

#include "conformance/case.hpp"
#include "host/run/session.hpp"

namespace opdock::speed {

// Its inputs and outputs stay on the options' device. The host and the case must outlive it.
class Entrant {
 public:
  // Throws if the case cannot be planned so.
  Entrant(host::Host& host, const conformance::Case& c, const host::PlanOptions& options);

  const host::Plan& plan() { return session_.plan(); }
  // The seconds that one of so many runs takes.
  double time(int64_t runs);

 private:
  void feed(const conformance::NamedValue& input);

  host::Allocator& memory_;
  std::vector<const conformance::NamedValue*> updated_;  // the inputs that a run overwrites
  host::Workspace workspace_;
  host::Session session_;
};

}  // namespace opdock::speed
