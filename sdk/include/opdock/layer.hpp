// Declaring the parameters that an operator has as a layer of a model.
#pragma once

#include "opdock/abi/operator.h"
#include "opdock/node.hpp"
#include "opdock/tensor.hpp"

namespace opdock {

// The node has the layer's own inputs alone. Each parameter becomes its next input.
class LayerContext : public Node {
 public:
  explicit LayerContext(const opd_layer_context* context)
      : Node(context->node), context_(context) {}

  Tensor input(int index) const {
    require(index < input_count(), "the layer has ", input_count(), " input(s), and needs more");
    return Tensor(context_->inputs[index]);
  }
  // The layer's "size", or else the number of classes, numbers or tokens that the model predicts.
  int64_t size() const { return context_->size(context_->host); }

  // `fill` is the operator that gives the first values, and `settings` are its attributes.
  void parameter(const char* name, const Shape& shape, const char* fill,
                 std::initializer_list<Setting> settings = {}) const {
    add(name, shape, fill, settings, 0);
  }
  // One that the optimizer leaves alone.
  void untrained_parameter(const char* name, const Shape& shape, const char* fill,
                           std::initializer_list<Setting> settings = {}) const {
    add(name, shape, fill, settings, OPD_PARAMETER_UNTRAINED);
  }

 private:
  void add(const char* name, const Shape& shape, const char* fill,
           std::initializer_list<Setting> settings, uint64_t flags) const {
    std::vector<const opd_attribute*> attributes;
    for (const Setting& setting : settings) attributes.push_back(setting.abi());
    const Names none;
    const opd_node node = make_node(fill, none, none, attributes);
    const opd_parameter parameter{sizeof parameter, name,  shape.begin(),
                                  shape.rank(),     &node, flags};
    check(context_->add_parameter(context_->host, &parameter));
  }

  const opd_layer_context* context_;
};

}  // namespace opdock
