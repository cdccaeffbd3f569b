#include "cli/made_up_inputs.hpp"

#include <charconv>
#include <cmath>

#include "host/core/text.hpp"

namespace opdock::cli {
namespace {

using Sizes = std::map<std::string, int64_t>;

Sizes symbol_sizes(const host::Model& model, const std::vector<std::string>& dims,
                   host::Workspace& workspace) {
  Sizes sizes;
  std::vector<std::string> symbols;
  for (const host::Port& port : model.inputs()) {
    const host::Blob* fed = workspace.find(port.name);
    for (int axis = 0; axis < std::ssize(port.dim_names); ++axis) {
      const std::string& symbol = port.dim_names[axis];
      if (symbol.empty()) continue;
      if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
      if (fed != nullptr && axis < fed->value().shape().rank())
        sizes[symbol] = fed->value().shape()[axis];
    }
  }
  for (const std::string& entry : dims) {
    const std::string symbol = entry.substr(0, entry.rfind('='));
    require(std::ranges::count(symbols, symbol) > 0, "no input has the dimension '", symbol, "'",
            symbols.empty() ? "" : "; there are ", host::joined(symbols));
    const char* end = entry.data() + entry.size();
    int64_t size = -1;
    require(std::from_chars(entry.data() + symbol.size() + 1, end, size).ptr == end && size >= 0,
            "--dim ", entry, " gives no size");
    sizes[symbol] = size;
  }
  return sizes;
}

// Ones are valid as ids and leave a mask open. A flag is off.
void fill_plausibly(const MutableTensor& tensor) {
  visit(tensor.dtype(), [&]<class T>(T) {
    float phase = 0;
    for (T& element : std::span(tensor.data<T>(), tensor.count()))
      element = convert<T>(is_floating(tensor.dtype())
                               ? std::sin(phase += 0.7F)
                               : (std::is_same_v<T, bool> && tensor.count() == 1 ? 0.0F : 1.0F));
  });
}

}  // namespace

std::string make_up_inputs(host::Host& host, const host::Model& model,
                           const std::vector<std::string>& dims, host::Workspace& workspace) {
  const Sizes sizes = symbol_sizes(model, dims, workspace);
  std::set<std::string> unsized;
  for (const host::Port& port : model.inputs()) {
    if (!model.has_signature() || workspace.find(port.name) != nullptr || !port.type) continue;
    if (port.type->has_open_rank || port.type->dtype == DType::none) continue;
    Shape shape = port.type->shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const auto given = port.dim_names.empty() ? sizes.end() : sizes.find(port.dim_names[axis]);
      if (shape[axis] != kUnknown) continue;
      shape[axis] = given == sizes.end() ? 1 : given->second;
      if (given == sizes.end())
        unsized.insert(port.dim_names.empty() || port.dim_names[axis].empty()
                           ? concat("axis ", axis, " of ", port.name)
                           : port.dim_names[axis]);
    }
    host::Value value(host.allocator(), port.type->dtype, given_shape(shape));
    fill_plausibly(value.tensor());
    workspace.set(port.name, std::move(value));
  }
  if (unsized.empty()) return "";
  return concat("\nThe inputs were made up, with a size of 1 for ",
                host::joined(std::vector(unsized.begin(), unsized.end())),
                ". Give other sizes with --dim, or files with --input.");
}

}  // namespace opdock::cli
