// The order of the passes.
#include "host/passes/passes.hpp"

#include <algorithm>

#include "host/passes/scopes.hpp"

namespace opdock::host {

Graph open_graph(std::shared_ptr<const Net> net, Host& host, Workspace& workspace,
                 const PlanOptions& options, Evaluator evaluate) {
  const auto exists = [&](const std::string& name) { return workspace.find(name) != nullptr; };
  const auto is_root = [&](const std::string& name) {
    return options.store_all || std::ranges::count(options.fetches, name) > 0 ||
           (exists(name) && !workspace.is_read_only(name));
  };
  Graph graph =
      validate(expose_scopes(std::move(net), host.registry(), exists, is_root), host.registry());
  graph.options = options;
  graph.evaluate = evaluate;
  mark_roots(graph, workspace, options);
  prune(graph);
  find_inputs(graph, workspace, options);
  place(graph, host, options);
  return graph;
}

Graph analyse(std::shared_ptr<const Net> net, Host& host, Workspace& workspace,
              const PlanOptions& options, Evaluator evaluate) {
  Graph graph = open_graph(std::move(net), host, workspace, options, evaluate);
  offer_subgraphs(graph, host);
  std::vector<const RewriteEntry*> rewrites;
  if (options.rewrite) rewrites = enabled_rewrites(host.registry(), options);
  infer(graph, host, {.folds = options.rewrite, .later_rewrites = rewrites});
  prune(graph);
  if (options.rewrite) rewrite(graph, host);
  separate_shape_arithmetic(graph);
  return graph;
}

}  // namespace opdock::host
