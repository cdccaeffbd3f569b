#include "python/native/call_types.hpp"

#include "host/passes/passes.hpp"

namespace opdock::python {

nb::list infer_call(Runtime& runtime, CallNet call, const nb::list& inputs) {
  host::Workspace types;
  for (size_t i = 0; i < call.feeds.size(); ++i) {
    const auto [name, dims] = nb::cast<std::pair<std::string, std::vector<int64_t>>>(inputs[i]);
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype) raise(PyExc_TypeError, concat("'", call.feeds[i], "' cannot be of ", name));
    types.create(call.feeds[i]).edit().describe(host::ValueType::tensor(*dtype, Shape(dims)));
  }
  std::vector<host::ValueType> results;
  runtime.work([&] {
    host::Graph graph = host::open_graph(
        std::make_shared<const host::Net>(std::move(call.net)), runtime.host(), types,
        {.fetches = call.results, .device = "cpu"}, host::evaluate_operator);
    host::infer(graph, runtime.host(), {});
    for (const std::string& name : call.results)
      results.push_back(graph.values[graph.final_values.at(name)].type);
  });
  nb::list described;
  for (size_t i = 0; i < results.size(); ++i) {
    const host::ValueType& type = results[i];
    require(type.kind == OPD_TENSOR && !type.has_open_rank, "the output '", call.results[i],
            "' is ", type, ", and no tensor of a known rank");
    described.append(nb::make_tuple(std::string(name_of(type.dtype)),
                                    std::vector<int64_t>(type.shape.begin(), type.shape.end())));
  }
  return described;
}

}  // namespace opdock::python
