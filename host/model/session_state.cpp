#include "host/model/session_state.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {
namespace {

std::string store_of(const Port& input) { return input.name + " (kept)"; }
std::string extent_of(const Port& input) { return input.name + " (extent)"; }

// The output's name, if the input's fits the pattern.
std::optional<std::string> output_for(const StatePattern& pattern, const std::string& input) {
  const size_t star = pattern.input.find('*');
  if (star == std::string::npos)
    return input == pattern.input ? std::optional(pattern.output) : std::nullopt;
  const size_t fixed = pattern.input.size() - 1;
  if (input.size() < fixed || !input.starts_with(pattern.input.substr(0, star)) ||
      !input.ends_with(pattern.input.substr(star + 1)))
    return std::nullopt;
  return std::string(pattern.output)
      .replace(pattern.output.find('*'), 1, input.substr(star, input.size() - fixed));
}

std::string_view symbol_of(const Port& port, int axis) {
  return axis < std::ssize(port.dim_names) ? std::string_view(port.dim_names[axis]) : "";
}

}  // namespace

SessionState::SessionState(Host& host, const Model& model, std::span<const StatePattern> patterns,
                           Workspace& workspace)
    : host_(host), model_(model), workspace_(workspace) {
  for (const StatePattern& pattern : patterns) add(pattern);
}

void SessionState::add(const StatePattern& pattern) {
  const auto stars = std::ranges::count(pattern.input, '*');
  require(stars <= 1 && stars == std::ranges::count(pattern.output, '*'), "the state's output '",
          pattern.output, "' and input '", pattern.input, "' should have one '*' each, or none");
  const size_t before = pairs_.size();
  for (const Port& input : model_.inputs()) {
    const std::optional<std::string> name = output_for(pattern, input.name);
    if (!name) continue;
    const auto output = std::ranges::find(model_.outputs(), *name, &Port::name);
    require(output != model_.outputs().end(), "the model has no output '", *name,
            "' to keep for its input '", input.name, "'");
    require(!has_input(input.name), "the input '", input.name, "' is paired twice");
    pairs_.push_back({&*output, &input, &workspace_.create(store_of(input)),
                      &workspace_.create(extent_of(input))});
  }
  require(pairs_.size() > before, "the model has no input like '", pattern.input,
          "'; the state pairs each output with an input, in that order");
}

std::shared_ptr<const Net> SessionState::net() const {
  if (pairs_.empty()) return model_.net();
  auto net = std::make_shared<Net>(*model_.net());
  std::vector<Operator> reads;
  for (const Pair& pair : pairs_) {
    const Port& input = *pair.input;
    Operator& read = reads.emplace_back(operator_for_role(
        host_.registry(), OPD_ROLE_READ_STATE, {store_of(input), extent_of(input)}, input.name));
    if (input.type && input.type->dtype != DType::none)
      read.set(Attribute::text("dtype", std::string(name_of(input.type->dtype))));
    net->operators
        .emplace_back(operator_for_role(host_.registry(), OPD_ROLE_WRITE_STATE, {pair.output->name},
                                        store_of(input)))
        .outputs.push_back(extent_of(input));
  }
  net->operators.insert(net->operators.begin(), reads.begin(), reads.end());
  return net;
}

bool SessionState::has_input(std::string_view name) const {
  return std::ranges::any_of(pairs_, [&](const Pair& pair) { return pair.input->name == name; });
}

bool SessionState::has_output(std::string_view name) const {
  return std::ranges::any_of(pairs_, [&](const Pair& pair) { return pair.output->name == name; });
}

void SessionState::note_extent(const Pair& pair) {
  Value& extent = pair.extent->edit();
  extent.describe(ValueType::tensor(DType::uint8, Shape(pair.store->value().shape()).append(0)));
  extent.allocate(host_.allocator());
}

void SessionState::set(const std::string& input, const Value& value) {
  for (const Pair& pair : pairs_) {
    if (pair.input->name != input) continue;
    require(value.type().is_dense(), "the state '", input, "' cannot be ", value.type());
    model_.check_feed(*pair.input, value.type());
    // The value may be an output that lies in the store.
    Value copy;
    copy.assign(host_.allocator(), value);
    pair.store->edit() = std::move(copy);
    note_extent(pair);
  }
}

void SessionState::reset() {
  for (const Pair& pair : pairs_) pair.store->edit() = Value();
}

// An open axis is the batch if a fed input starts with its symbol, and a cache's length if the
// output gives it another.
int64_t SessionState::first_size(const Pair& pair, int axis) const {
  const std::string_view symbol = symbol_of(*pair.input, axis);
  for (const Port& port : model_.inputs()) {
    const Blob* fed = workspace_.find(port.name);
    if (!symbol.empty() && symbol_of(port, 0) == symbol && fed != nullptr &&
        fed->value().shape().rank() > 0)
      return fed->value().shape()[0];
  }
  return !symbol.empty() && symbol != symbol_of(*pair.output, axis) && axis > 0 ? 0 : kUnknown;
}

void SessionState::fill_in() {
  for (const Pair& pair : pairs_) {
    if (pair.store->value().type().kind != OPD_ABSENT) continue;
    ValueType type = pair.input->type.value_or(ValueType());
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (type.shape[axis] == kUnknown) type.shape[axis] = first_size(pair, axis);
    }
    require(type.has_fixed_size() && type.dtype != DType::none && !type.has_open_rank,
            "the model does not say what shape the state '", pair.input->name,
            "' starts with, so feed it in the first run, and after each reset");
    Value zeros(host_.allocator(), type.dtype, type.shape);
    std::fill_n(zeros.tensor().bytes(), type.byte_size(), std::byte{0});
    pair.store->edit() = std::move(zeros);
    note_extent(pair);
  }
}

}  // namespace opdock::host
