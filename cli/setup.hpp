// From arguments to a host and a loaded model.
#pragma once

#include <memory>

#include "cli/commands.hpp"
#include "host/run/session.hpp"

namespace opdock::cli {

// With the bundled plugins, those in OPDOCK_PLUGIN_PATH and those named.
std::unique_ptr<host::Host> make_host(const Arguments& arguments);

host::PlanOptions plan_options(const Arguments& arguments);

// The init net has run and its blobs are frozen; the inputs are fed.
struct LoadedModel {
  explicit LoadedModel(const Arguments& arguments);

  std::unique_ptr<host::Host> host;
  host::Workspace workspace;
  std::vector<std::string> outputs;
  std::unique_ptr<host::Session> session;
};

}  // namespace opdock::cli
