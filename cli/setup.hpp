// From arguments to a host and a loaded model.
#pragma once

#include <memory>

#include "cli/commands.hpp"
#include "host/model/model_session.hpp"

namespace opdock::cli {

// With the bundled plugins, those in OPDOCK_PLUGIN_PATH, those named, and the named device's.
std::unique_ptr<host::Host> make_host(const Arguments& arguments);

host::HostOptions host_options(const Arguments& arguments);
host::PlanOptions plan_options(const Arguments& arguments);

// The init net has run and its blobs are frozen; the inputs are fed.
struct LoadedModel {
  // To look at a model, its placeholders stand in for the inputs that are not fed. To plan or time
  // it, inputs are also made up from their declared types. When timed, outputs stay on their
  // device.
  enum class Use { look, plan, run, time };
  explicit LoadedModel(const Arguments& arguments, Use use = Use::look);

  std::unique_ptr<host::Host> host;
  std::unique_ptr<host::Model> model;
  std::unique_ptr<host::ModelSession> ready;
  std::vector<std::string> fed;
};

}  // namespace opdock::cli
