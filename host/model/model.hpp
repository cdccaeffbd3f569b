// A loaded model: a net, and the frozen weights that all its sessions share.
#pragma once

#include <set>

#include "host/core/workspace.hpp"
#include "host/host.hpp"
#include "host/model/contents.hpp"
#include "host/passes/options.hpp"

namespace opdock::host {

// Thread-safe. The host must outlive it, and it the workspaces that it has been shared with.
class Model {
 public:
  // Checks both nets, and runs the init net with these options.
  Model(Host& host, ModelContents contents, PlanOptions options);

  const std::shared_ptr<const Net>& net() const { return net_; }
  const Front& front() const { return front_; }
  // The front's operators, and then the net's. Null if there is no front.
  const std::shared_ptr<const Net>& net_with_front() const { return net_with_front_; }
  // Throws, naming the plugin, unless the front's operators are defined. A program that feeds the
  // inputs themselves can do without them.
  void require_front() const;
  // Files often declare too much or too little, so these are what the net reads and nothing gives
  // it, and what the init net only holds a place for.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Metadata& metadata() const { return metadata_; }
  // Empty unless it is a bundle that names them.
  const std::vector<PluginNeed>& plugins() const { return plugins_; }
  bool has_signature() const { return has_signature_; }

  // Whether feeding this blob has an effect: it is an input, a weight, or one that an operator
  // takes if it is there.
  bool reads(const std::string& name) const;

  // Throws for an input in the workspace that the file's declaration rules out.
  void check_feeds(Workspace& workspace) const;
  void check_feed(const Port& port, const ValueType& fed) const;

  // Links the weights into a session's workspace, and copies those that the net updates. It leaves
  // out the inputs, so a run that needs one fails unless that is fed.
  void share_with(Workspace& workspace) const;
  // Links what the files hold in the inputs' places. That serves for shapes, and not for a run.
  void share_placeholders_with(Workspace& workspace) const;

 private:
  void run_init(ModelContents& contents, PlanOptions options);
  void find_inputs(const ModelContents& contents);
  bool has_weight(const std::string& name) const;

  Host& host_;
  std::shared_ptr<const Net> net_;
  Front front_;
  std::shared_ptr<const Net> net_with_front_;
  mutable Workspace weights_;  // what is derived from them is added under their own locks
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Metadata metadata_;
  std::vector<PluginNeed> plugins_;
  bool has_signature_;
  std::set<std::string> state_;        // read, and then written
  std::set<std::string> overwritten_;  // written before it is read
};

}  // namespace opdock::host
