#include "emitter.hpp"

#include <utility>

namespace opdock::onnx {
namespace {

struct AddArgument {
  AttributeList& list;
  Text name;

  void operator()(int64_t value) const { list.integer(name, value); }
  void operator()(float value) const { list.real(name, value); }
  void operator()(const std::string& value) const { list.text(name, value); }
  void operator()(const Integers& values) const { list.integers(name, values); }
  void operator()(const std::vector<float>& values) const { list.reals(name, values); }
  void operator()(const std::vector<std::string>& values) const { list.texts(name, values); }
  void operator()(const opd_net* net) const { list.net(name, net); }
  void operator()(const std::shared_ptr<const Elements>& tensor) const {
    list.tensor(name, tensor->type().held, tensor->shape(), tensor->bytes());
  }
};

}  // namespace

Blob Emitter::new_name(Text wish) {
  Blob name(wish);
  while (name.empty() || !names_.insert(name).second) name = concat(wish, "#", ++serial_);
  return name;
}

Blob Emitter::constant(DType dtype, const Shape& shape, Text bytes, Text wish) {
  constexpr size_t kMostShared = 64;
  Blob own;
  Blob& name = bytes.size() <= kMostShared ? small_constants_[concat(dtype, shape, bytes)] : own;
  if (name.empty()) c_.constant(name = new_name(wish), dtype, shape, bytes);
  return name;
}

NestedNet Emitter::nest(const Blobs& feeds, Text origin, const std::function<Blobs()>& build) {
  std::vector<Emitted> outer = std::exchange(nodes_, {});
  NestedNet nested{};
  // A result may be a feed, an outer blob or another result, so each gets a name of its own.
  for (const Blob& result : build()) {
    require(!result.empty(), "one of its graphs gives nothing for an output");
    nodes_.push_back(
        {"Copy", {result}, {nested.fetches.emplace_back(new_name(result))}, {}, origin});
  }
  std::unordered_set<Text> known(feeds.begin(), feeds.end());
  for (const Emitted& node : nodes_) {
    for (const Blob& input : node.inputs) {
      if (!input.empty() && known.insert(input).second) nested.read.push_back(input);
    }
    known.insert(node.outputs.begin(), node.outputs.end());
  }
  const NetBuilder net = c_.new_net();
  write_to(net);
  nested.net = net.abi();
  nodes_ = std::move(outer);
  return nested;
}

void Emitter::write_to(const NetBuilder& net) const {
  for (const Emitted& node : nodes_) {
    AttributeList list;
    for (const Argument& argument : node.arguments)
      std::visit(AddArgument{list, argument.name}, argument.value);
    net.add(node.type, node.inputs, node.outputs, list, node.origin);
  }
}

}  // namespace opdock::onnx
