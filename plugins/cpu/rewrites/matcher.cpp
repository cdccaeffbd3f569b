#include "rewrites/matcher.hpp"

#include "fused/names.hpp"

namespace opdock::cpu {

bool Matcher::is_plain(const Node& node) const {
  if ((node.device() != "cpu" && !suits_device(node, DType::float32)) ||
      *node.abi()->engine != '\0' || node.input_count() == 0 || node.output_count() == 0)
    return false;
  const std::string_view type = node.type();
  if (type != "Add" && type != "Sub" && type != "Mul" && type != "Div")
    return c.value(node.input_name(0)).storage() == Storage::dense;
  return !node.flag("broadcast") && c.value(node.input_name(0)).storage() == Storage::dense &&
         c.value(node.input_name(1)).storage() == Storage::dense;
}

const char* Matcher::source(const char* blob) const {
  for (auto writer = c.writer(blob); writer && is(c.node(*writer), "Copy"); writer = c.writer(blob))
    blob = c.node(*writer).input_name(0);
  return blob;
}

std::optional<Node> Matcher::maker(const char* blob, std::string_view type) const {
  blob = source(blob);
  const std::optional<int64_t> writer = c.writer(blob);
  if (!writer) return std::nullopt;
  const Node node = c.node(*writer);
  const bool fits = (type.empty() || node.type() == type) && is_plain(node) &&
                    node.output_name(0) == std::string_view(blob);
  return fits ? std::optional(node) : std::nullopt;
}

std::optional<int64_t> Matcher::only_reader(const char* blob) const {
  if (!c.is_private(blob)) return std::nullopt;
  const int64_t position = c.readers(blob).front();
  const Node node = c.node(position);
  if (!is_plain(node)) return std::nullopt;
  return node.type() == "Copy" ? only_reader(node.output_name(0)) : position;
}

std::optional<double> Matcher::number(const char* blob) const {
  const Tensor value = c.value(blob);
  if (!value.is_constant() || value.count() != 1 || !value.has_contents() ||
      value.dtype() == DType::none || value.storage() != Storage::dense)
    return std::nullopt;
  double result = 0;
  visit(value.dtype(), [&]<class T>(T) { result = convert<double>(*value.data<T>()); });
  return result;
}

bool Matcher::is_near(const char* blob, double value) const {
  const std::optional<double> found = number(blob);
  return found && is_about(*found, value);
}

bool Matcher::is_row(const char* blob, int64_t columns, int rank, DType dtype) const {
  const Tensor value = c.value(blob);
  return value.dtype() == dtype && value.rank() <= rank && columns != kUnknown &&
         value.count() == columns && (columns == 1 || value.dim(-1) == columns);
}

Matcher::Multiple Matcher::as_multiple(const char* blob) const {
  if (const auto node = maker(blob); node && (node->type() == "Mul" || node->type() == "Div")) {
    if (const auto right = number(node->input_name(1)))
      return {node->input_name(0), node->type() == "Mul" ? *right : 1 / *right};
    if (const auto left = number(node->input_name(0)); left && node->type() == "Mul")
      return {node->input_name(1), *left};
  }
  return {blob, 1};
}

Shape Matcher::permutation(const char* blob) const {
  const std::optional<Node> node = maker(blob, "Transpose");
  return node ? Shape(node->integers("axes")) : Shape();
}

const char* Matcher::assuming_equal(const char* x, const char* a, std::span<const int64_t> a_axes,
                                    const char* b, std::span<const int64_t> b_axes) {
  return nodes.compute(kViewIfEqual, {x, nodes.compute("Shape", {a}, {{"axes", a_axes}}),
                                      nodes.compute("Shape", {b}, {{"axes", b_axes}})});
}

void Matcher::replace(int64_t position, const char* result) {
  nodes.add("Copy", {result}, {c.node(position).output_name(0)});
  replace(position);
}

}  // namespace opdock::cpu
