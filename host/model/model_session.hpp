// A model's net, ready to be fed and run.
#pragma once

#include "host/model/model.hpp"
#include "host/run/session.hpp"

namespace opdock::host {

// A workspace that shares the model's weights, and a session on it. The model must outlive it.
struct ModelSession {
  // Without fetches, it takes the model's outputs.
  ModelSession(Host& host, const Model& model, PlanOptions options);

  const std::vector<std::string> outputs;  // the fetches
  Workspace workspace;
  Session session;
};

}  // namespace opdock::host
