#include "lowering.hpp"

namespace opdock::onnx {
namespace {

template <class T>
Text bytes_of(std::span<const T> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

}  // namespace

Lowering::Lowering(Emitter& emitter, const NodeProto& node, std::vector<AttributeProto> attributes,
                   Blobs inputs, int64_t opset, Inliner inliner)
    : emitter_(emitter),
      node_(node),
      attributes_(std::move(attributes)),
      inputs_(std::move(inputs)),
      opset_(opset),
      inliner_(std::move(inliner)),
      first_node_(emitter.nodes().size()),
      results_(node.outputs.size()) {
  while (!inputs_.empty() && inputs_.back().empty()) inputs_.pop_back();
  while (!results_.empty() && node.outputs[results_.size() - 1].empty()) results_.pop_back();
}

const Blob& Lowering::in(size_t index) const {
  require(index < inputs_.size() && !inputs_[index].empty(), "its input ", index, " is missing");
  return inputs_[index];
}

Blobs Lowering::inputs(size_t first) const {
  return {inputs_.begin() + static_cast<ptrdiff_t>(std::min(first, inputs_.size())), inputs_.end()};
}

const ElementType* Lowering::short_type(size_t index) const {
  const auto found = emitter_.short_types.find(optional(index));
  return found == emitter_.short_types.end() ? nullptr : found->second;
}

const AttributeProto& Lowering::attribute(Text name, AttributeProto::Type type) const {
  const auto found = std::ranges::find(attributes_, name, &AttributeProto::name);
  require(found != attributes_.end(), "its attribute '", name, "' is missing");
  require(found->type == type && (type != AttributeProto::kGraph || found->graph != nullptr),
          "its attribute '", name, "' has the wrong type");
  return *found;
}

int Lowering::choice(Text name, std::initializer_list<Text> options) const {
  const Text given = text(name, *options.begin());
  const auto* found = std::ranges::find(options, given);
  require(found != options.end(), "its attribute '", name, "' has the unknown value '", given, "'");
  return static_cast<int>(found - options.begin());
}

Argument Lowering::argument(const AttributeProto& attribute) const {
  const Text name = attribute.name;
  switch (attribute.type) {
    case AttributeProto::kFloat: return {name, attribute.floats.front()};
    case AttributeProto::kInt: return {name, attribute.ints.front()};
    case AttributeProto::kString: return {name, attribute.strings.front()};
    case AttributeProto::kFloats: return {name, attribute.floats};
    case AttributeProto::kInts: return {name, attribute.ints};
    case AttributeProto::kStrings:
      return {name, Blobs(attribute.strings.begin(), attribute.strings.end())};
    case AttributeProto::kTensor: {
      const TensorProto tensor = parse_tensor(attribute.nested);
      if (element_type(tensor.type).held != DType::none)
        return {name, std::make_shared<const Elements>(emitter_.context(), tensor)};
      const std::vector<Text> strings = listed_strings(tensor);
      return {name, Blobs(strings.begin(), strings.end())};
    }
    default: fail("its attribute '", name, "' is of a type that an operator cannot be given");
  }
}

Arguments Lowering::pass(Text names, Arguments more) const {
  const std::string spaced = concat(" ", names, " ");
  for (const AttributeProto& attribute : attributes_) {
    if (spaced.find(concat(" ", attribute.name, " ")) != std::string::npos)
      more.push_back(argument(attribute));
  }
  return more;
}

Blobs Lowering::emit(Text type, Blobs inputs, size_t output_count, Arguments arguments) {
  const Text stem = node_.outputs.empty() ? node_.type : node_.outputs.front();
  Blobs outputs;
  while (outputs.size() < output_count)
    own_.insert(outputs.emplace_back(emitter_.new_name(concat(stem, "#", own_.size()))));
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  emitter_.nodes().push_back({std::string(type), std::move(inputs), outputs, std::move(arguments),
                              node_.name.empty() ? node_.type : node_.name});
  return outputs;
}

Blobs Lowering::call(Text graph, const Blobs& inputs) {
  return inliner_(*attribute(graph, AttributeProto::kGraph).graph, inputs);
}

Blobs Lowering::branch(const Blob& condition, const std::function<Blobs()>& then,
                       const std::function<Blobs()>& otherwise) {
  const NestedNet first = emitter_.nest({}, node_.name, then);
  const NestedNet second = emitter_.nest({}, node_.name, otherwise);
  require(first.fetches.size() == second.fetches.size(), "one branch has ", first.fetches.size(),
          " outputs, and the other ", second.fetches.size());
  Blobs feeds = first.read;
  const std::unordered_set<Text> known(first.read.begin(), first.read.end());
  std::ranges::copy_if(second.read, std::back_inserter(feeds),
                       [&](const Blob& blob) { return !known.contains(blob); });
  Blobs inputs = feeds;
  inputs.insert(inputs.begin(), condition);
  return emit("If@2", inputs, first.fetches.size(),
              {{"then_net", first.net},
               {"else_net", second.net},
               {"feeds", feeds},
               {"then_fetches", first.fetches},
               {"else_fetches", second.fetches}});
}

Blobs Lowering::loop(const Blob& limit, const Blob& condition, const Blobs& carried,
                     const LoopBody& body) {
  Blobs feeds{emitter_.new_name("step"), emitter_.new_name("condition")};
  for (const Blob& blob : carried) feeds.push_back(emitter_.new_name(blob));
  const NestedNet nested = emitter_.nest(feeds, node_.name, [&] { return body(feeds); });
  require(nested.fetches.size() > carried.size(), "its body has too few outputs");
  Blobs inputs{limit.empty() ? whole(INT64_MAX) : limit, condition};
  inputs.insert(inputs.end(), carried.begin(), carried.end());
  for (Blobs* list : {&inputs, &feeds})
    list->insert(list->end(), nested.read.begin(), nested.read.end());
  const size_t count = inputs.size();
  Blobs outputs = emit("Loop@2", std::move(inputs), nested.fetches.size() - 1,
                       {{"body", nested.net},
                        {"carried", carried.size()},
                        {"feeds", feeds},
                        {"fetches", nested.fetches}});
  emitter_.nodes().back().inputs.resize(
      count);  // there is a feed for each, also for one that is left out
  return outputs;
}

Blob Lowering::whole(int64_t number) const {
  return emitter_.constant(DType::int64, {}, bytes_of<int64_t>({&number, 1}));
}
Blob Lowering::list(const Integers& numbers) const {
  return emitter_.constant(DType::int64, {std::ssize(numbers)}, bytes_of<int64_t>(numbers));
}
Blob Lowering::like(double number, const Blob& model) {
  return cast_like(scalar(number, DType::float64), model);
}
Blob Lowering::scalar(double number, DType dtype) {
  const Blob exact = emitter_.constant(DType::float64, {}, bytes_of<double>({&number, 1}));
  return dtype == DType::float64 ? exact : cast(exact, dtype);
}

void Lowering::out(size_t index, const Blob& blob, const ElementType* type) {
  if (!has_output(index)) return;
  results_[index] = blob;
  if (type == nullptr || !type->is_short()) return;
  emitter_.short_types[results_[index] = op("Copy", {blob})] =
      type;  // the blob itself may serve as another type too
}

void Lowering::out(const Blobs& blobs) {
  for (size_t index = 0; index < blobs.size(); ++index) out(index, blobs[index]);
}

Blobs Lowering::finish(const std::function<Blob(Text)>& name_for) {
  std::unordered_map<Blob, Blob> names;
  const auto rename = [&](Blob& blob) {
    if (const auto found = names.find(blob); found != names.end()) blob = found->second;
  };
  for (size_t index = 0; index < results_.size(); ++index) {
    const Blob& result = results_[index];
    require(!has_output(index) || !result.empty(), "it has more outputs than that operator gives");
    if (own_.erase(result) == 0) continue;
    names[result] = name_for(node_.outputs[index]);
    if (const auto found = emitter_.short_types.find(result); found != emitter_.short_types.end())
      emitter_.short_types.emplace(names[result], found->second);
  }
  for (Emitted& emitted : std::span(emitter_.nodes()).subspan(first_node_)) {
    std::ranges::for_each(emitted.inputs, rename);
    std::ranges::for_each(emitted.outputs, rename);
  }
  std::ranges::for_each(results_, rename);
  return std::move(results_);
}

// Each family is a file in operators/.
#define OPDOCK_ONNX_FAMILIES(X) \
  X(attention)                  \
  X(control)                    \
  X(elementwise)                \
  X(images) X(learning) X(microsoft) X(quantized) X(random) X(reductions) X(shapes) X(signals)
#define OPDOCK_DECLARE(family) void add_##family(Operators& table);
OPDOCK_ONNX_FAMILIES(OPDOCK_DECLARE)

Operators::Operators() {
#define OPDOCK_ADD(family) add_##family(*this);
  OPDOCK_ONNX_FAMILIES(OPDOCK_ADD)
}

const Lower* Operators::find(const std::string& name) const {
  const auto found = lowerings_.find(name);
  return found == lowerings_.end() ? nullptr : &found->second;
}

void Operators::add(const char* name, size_t most_inputs, Lower lower) {
  lowerings_[name] = [most_inputs, lower = std::move(lower)](Lowering& l) {
    require(most_inputs == kMany || l.inputs(most_inputs).empty(), "it has more than ", most_inputs,
            " input(s), which is not supported");
    lower(l);
  };
}

void Operators::same(const char* name, const char* standard, const char* attributes) {
  add(name, kMany, [=](Lowering& l) {
    l.out(l.emit(standard, l.inputs(), std::max<size_t>(l.output_count(), 1), l.pass(attributes)));
  });
}

}  // namespace opdock::onnx
