// A model's net, ready to be fed and run.
#pragma once

#include "host/model/session_state.hpp"
#include "host/run/session.hpp"

namespace opdock::host {

// A workspace that shares the model's weights, and a session on it. The model must outlive it.
struct ModelSession {
  // Without fetches, it takes those of the model's outputs that are no state.
  ModelSession(Host& host, const Model& model, PlanOptions options,
               std::span<const StatePattern> kept = {});

  Workspace workspace;
  SessionState state;
  const std::vector<std::string> outputs;  // the fetches
  Session session;
  // For a model with a front and no state: it reads raw columns in place of the inputs.
  std::optional<Session> from_columns;
};

}  // namespace opdock::host
