// opdock.Net.
#include "host/core/text.hpp"
#include "host/net/net_file.hpp"
#include "host/net/net_svg.hpp"
#include "host/passes/differentiate.hpp"
#include "host/passes/graph.hpp"
#include "host/passes/ignored_attributes.hpp"
#include "host/passes/scopes.hpp"
#include "python/native/attributes.hpp"
#include "python/native/pickles.hpp"
#include "python/native/sessions.hpp"

namespace opdock::python {
namespace {

using host::Net;

nb::object add_operator(Net& net, const std::string& name, nb::handle inputs, nb::handle outputs,
                        const nb::kwargs& keywords) {
  const std::shared_ptr<Runtime> runtime = Runtime::current();
  std::string type = full_operator_name(runtime->host().registry(), name);
  const host::OperatorEntry& definition = runtime->host().registry().at(type);
  host::Operator op{type, names_in(inputs, "the inputs"), names_in(outputs, "the outputs")};
  for (const auto& [key, value] : keywords) {
    const auto keyword = nb::cast<std::string>(key);
    if (keyword != "device" && keyword != "engine") {
      add_attribute(op.attributes, definition, keyword, value);
    } else if (!value.is_none()) {
      if (keyword == "device") op.device = host::DeviceOption::named(text_of(value, keyword));
      if (keyword == "engine") op.engine = text_of(value, keyword);
    }
  }
  // A mistake is reported at the line that makes it.
  host::located([&] { return type; },
                [&] { host::make_node(std::make_shared<host::Operator>(op), definition, 0); });
  const Names& written = net.operators.emplace_back(std::move(op)).outputs;
  return nb::isinstance<nb::str>(outputs) ? nb::borrow(outputs) : nb::tuple(nb::cast(written));
}

nb::list describe_operators(const Net& net) {
  const nb::object record = from_package("_records", "Node");
  nb::list nodes;
  // A copy, as making a record lets other threads run.
  for (const host::Operator& op : std::vector(net.operators)) {
    nb::dict attributes;
    for (const host::Attribute& attribute : op.attributes)
      attributes[nb::cast(attribute.name)] = to_python(attribute);
    nodes.append(record(host::OperatorKey::of(op).name, nb::tuple(nb::cast(op.inputs)),
                        nb::tuple(nb::cast(op.outputs)), attributes, op.is_gradient, op.engine));
  }
  return nodes;
}

std::pair<Net, std::map<std::string, std::string>> differentiate_net(
    const Net& net, nb::handle loss, nb::handle by,
    const std::optional<std::map<std::string, std::string>>& output_gradients, nb::handle types) {
  host::GradientRequest request{.losses = names_in(loss, "the losses"),
                                .inputs = names_in(by, "the blobs to differentiate by")};
  if (output_gradients) request.seeds = *output_gradients;
  const std::shared_ptr<Runtime> runtime = Runtime::current();
  host::BlobUses uses = host::blob_uses(net, runtime->host().registry());
  uses.read.merge(uses.written);
  for (const std::string& name : request.inputs) {
    if (uses.read.contains(name)) continue;
    fail("the net has no blob '", name, "' to differentiate by",
         host::suggestion(name, {uses.read.begin(), uses.read.end()}));
  }
  auto result = host::differentiate(types.is_none() ? net : recognised(net, types, request),
                                    runtime->host().registry(), request);
  return {std::move(result.net), std::move(result.gradients)};
}

}  // namespace

void bind_nets(nb::module_& module) {
  nb::class_<Net>(module, "Net", nb::is_final(),
                  "Operators in order, which read and write named blobs.")
      .def(
          "__init__", [](Net* self, const std::string& name) { new (self) Net{name}; },
          "name"_a = "")
      .def_static(
          "load", [](nb::handle path) { return host::read_net(path_of(path)); }, "path"_a,
          "Reads a NetDef, binary or text, or JSON.")
      .def(
          "save",
          [](Net net, nb::handle path) {
            host::prepare_to_save(net, Runtime::current()->host().registry());
            host::write_net(net, path_of(path));
          },
          "path"_a,
          "Writes JSON for .json, text for .pbtxt and .prototxt, and else a binary NetDef.")
      .def("add", &add_operator,
           nb::sig("def add(self, type, inputs, outputs, /, *, device=None, engine=None, "
                   "**attributes)"),
           "Appends an operator, and returns the names of its outputs.")
      .def("differentiate", &differentiate_net, "loss"_a, "by"_a, nb::kw_only(),
           "output_gradients"_a = nb::none(), "types"_a = nb::none(),
           "A copy with the backward operators, and for each of `by` its gradient's blob.")
      .def_rw("name", &Net::name)
      .def_prop_rw(
          "outputs", [](const Net& net) { return nb::tuple(nb::cast(net.default_outputs())); },
          [](Net& net, nb::handle names) { net.outputs = names_in(names, "the outputs"); },
          "Unless they are set, the blobs that no later operator reads.")
      .def_prop_ro("operators", &describe_operators)
      .def("__len__", [](const Net& net) { return net.operators.size(); })
      .def(
          "__eq__", [](const Net& a, const Net& b) { return a == b; }, nb::is_operator())
      .def("__repr__",
           [](const Net& net) {
             return concat("<opdock.Net '", net.name, "' of ", net.operators.size(), " operators>");
           })
      .def("__str__", [](const Net& net) { return serialize_net(net, host::NetFormat::text); })
      .def("_repr_svg_", &host::net_svg)
      .def("__getstate__", [](const Net& net) { return nb::make_tuple(pickled(net)); })
      .def("__setstate__",
           [](Net* self, const nb::tuple& state) { new (self) Net(unpickled_net(state[0])); })
      .attr("__hash__") = nb::none();
}

}  // namespace opdock::python
