#include "train/model/declared_parameters.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/passes/graph.hpp"
#include "host/registry/call.hpp"

namespace opdock::train {
namespace {

class Declaring : public host::Call {
 public:
  explicit Declaring(int64_t size) : size_(size) {}

  DeclaredParameters run(const host::OperatorEntry& definition, const host::Operator& op,
                         const std::vector<host::ValueType>& inputs) {
    const host::NodeView node(op, definition);
    std::vector<opd_value> values(inputs.size());
    std::vector<const opd_value*> pointers(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) pointers[i] = &(values[i] = inputs[i].abi(nullptr));
    auto call = context<opd_layer_context>();
    call.node = node.abi();
    call.inputs = pointers.data();
    call.size = host::kThunk<&Declaring::size>;
    call.add_parameter = host::kThunk<&Declaring::add>;
    call.find_interface = no_interface;
    finish(definition.abi.declare_parameters(definition.abi.user, &call));
    return std::move(declared_);
  }

 private:
  int64_t size() { return declared_.depend_on_size = true, size_; }

  void add(const opd_parameter* given) {
    const opd_parameter abi = host::read_struct(given, "a parameter");
    Parameter parameter;
    parameter.name = host::required_text(abi.name, "a parameter's name");
    require(std::ranges::count(declared_.parameters, parameter.name, &Parameter::name) == 0,
            "it declares '", parameter.name, "' twice");
    parameter.shape = given_shape(host::items(abi.shape, abi.rank));
    parameter.fill = host::Operator::from_abi(abi.fill);
    require(parameter.fill.inputs.empty(), "the fill of '", parameter.name, "' takes inputs");
    std::ranges::for_each(parameter.fill.attributes, host::refuse_if_ignored);
    parameter.is_trained = (abi.flags & OPD_PARAMETER_UNTRAINED) == 0;
    declared_.parameters.push_back(std::move(parameter));
  }

  int64_t size_;
  DeclaredParameters declared_;
};

}  // namespace

DeclaredParameters declared_parameters(const host::Registry& registry, const host::Operator& op,
                                       const std::vector<host::ValueType>& inputs, int64_t size) {
  return host::located([&] { return "the parameters of " + op.type; },
                       [&] { return Declaring(size).run(registry.at(op.type), op, inputs); });
}

}  // namespace opdock::train
