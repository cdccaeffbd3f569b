#include "host/model/model_session.hpp"

#include <algorithm>

namespace opdock::host {
namespace {

const std::vector<std::string>& complete_fetches(PlanOptions& options, const Model& model,
                                                 const SessionState& state) {
  if (!options.fetches.empty()) return options.fetches;
  for (const Port& port : model.outputs()) {
    if (std::ranges::count(options.fetches, port.name) == 0 && !state.has_output(port.name))
      options.fetches.push_back(port.name);
  }
  return options.fetches;
}

PlanOptions with_checks(PlanOptions options, const Model& model, SessionState& state) {
  options.check_feeds = [&model, &state](Workspace& workspace) {
    model.check_feeds(workspace);
    state.fill_in();
  };
  return options;
}

}  // namespace

ModelSession::ModelSession(Host& host, const Model& model, PlanOptions options,
                           std::span<const StatePattern> kept)
    : state(host, model, kept, workspace),
      outputs(complete_fetches(options, model, state)),
      session(host, workspace, state.net(), with_checks(options, model, state)) {
  model.share_with(workspace);
  if (model.net_with_front() == nullptr || !kept.empty()) return;
  options.check_feeds = [&model](Workspace& fed) { model.front().check_feeds(fed); };
  options.variable_inputs.clear();
  for (const ColumnPort& column : model.front().columns)
    options.variable_inputs.insert(options.variable_inputs.end(),
                                   {column.values_blob, column.sizes_blob});
  from_columns.emplace(host, workspace, model.net_with_front(), std::move(options));
}

}  // namespace opdock::host
