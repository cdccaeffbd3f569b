#include "host/model/model_session.hpp"

#include <algorithm>

namespace opdock::host {
namespace {

const std::vector<std::string>& complete_fetches(PlanOptions& options, const Model& model) {
  if (!options.fetches.empty()) return options.fetches;
  for (const Port& port : model.outputs()) {
    if (std::ranges::count(options.fetches, port.name) == 0) options.fetches.push_back(port.name);
  }
  return options.fetches;
}

PlanOptions with_checks(PlanOptions options, const Model& model) {
  options.check_feeds = [&model](Workspace& workspace) { model.check_feeds(workspace); };
  return options;
}

}  // namespace

ModelSession::ModelSession(Host& host, const Model& model, PlanOptions options)
    : outputs(complete_fetches(options, model)),
      session(host, workspace, model.net(), with_checks(options, model)) {
  model.share_with(workspace);
}

}  // namespace opdock::host
