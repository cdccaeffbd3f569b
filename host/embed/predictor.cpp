#include "host/embed/predictor.hpp"

#include <cstring>

#include "host/core/text.hpp"
#include "host/devices/device.hpp"

namespace opdock::host {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> is_before;
  return !a.empty() && !b.empty() && is_before(a.data(), b.data() + b.size()) &&
         is_before(b.data(), a.data() + a.size());
}

bool is_aligned(const void* data, DType dtype) {
  return reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0;
}

Device* require_addresses(Device* device) {
  require(device == nullptr || device->has_addresses(), "the memory of ", name_of(device),
          " has no addresses, so its tensors must go through the CPU's");
  return device;
}

template <class Ports>
std::vector<std::string> names_of(const Ports& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const auto& port : ports) names.push_back(port.name);
  return names;
}

PlanOptions& with_separate_fetches(PlanOptions& options) {
  options.separate_fetches = true;
  return options;
}

}  // namespace

Predictor::Predictor(Host& host, const Model& model, PlanOptions options,
                     std::span<const StatePattern> state)
    : host_(host),
      model_(model),
      may_lack_columns_(options.fetches.empty()),
      own_(host, model, with_separate_fetches(options), state) {
  host.device(options.device);
  outputs_.reserve(own_.outputs.size());
  for (const std::string& name : own_.outputs) outputs_.push_back({name});
}

Predictor::Input& Predictor::input_named(std::string_view name) {
  const auto found = std::ranges::find(inputs_, name, &Input::name);
  if (found != inputs_.end()) return *found;
  if (!model_.reads(std::string(name))) {
    fail("the model has no input '", name, "'; its inputs are ", joined(names_of(model_.inputs())));
  }
  return inputs_.emplace_back(Input{std::string(name)});
}

Predictor::Output& Predictor::output_named(std::string_view name) {
  const auto found = std::ranges::find(outputs_, name, &Output::name);
  if (found == outputs_.end()) {
    fail("the session has no output '", name, "'; its outputs are ", joined(names_of(outputs_)));
  }
  return *found;
}

Device* Predictor::device_named(std::string_view name) {
  return require_addresses(host_.device(std::string(name)));
}

void Predictor::set_input(std::string_view name, const ValueType& type, const void* data,
                          Device* device) {
  Input& input = input_named(name);
  Range memory(static_cast<const std::byte*>(data), type.byte_size());
  require(data != nullptr || memory.empty(), "the data of '", name, "' is null");
  require(is_aligned(data, type.dtype), "the data of '", name, "' is not aligned for ", type.dtype);
  if (memory.empty()) device = nullptr;
  if (device != nullptr) {
    const uint64_t alignment = device->properties().offset_alignment;
    require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "the data of '", name,
            "' is not aligned to ", alignment, " bytes, as ", device->name(), " needs");
  }
  require(type.dtype != DType::boolean || device != nullptr ||
              std::ranges::all_of(memory, [](std::byte byte) { return byte <= std::byte{1}; }),
          "a bool in '", name, "' is neither 0 nor 1");
  // Even an empty tensor has an address.
  alignas(OPD_ALIGNMENT) static const std::byte kNothing{};
  if (data == nullptr) data = &kNothing;
  Location location{device, const_cast<void*>(data)};
  if (own_.state.has_input(name)) {
    Blob lent;
    lent.lend_at(type, location);
    return own_.state.set(input.name, lent.value());
  }
  // The next run would overwrite an output while it reads it.
  if (std::ranges::any_of(outputs_, [&](const Output& output) {
        return output.is_own && overlap(output.result, memory);
      })) {
    input.copy.describe(type);
    input.copy.allocate(host_.allocator(device));
    if (device == nullptr) {
      std::memmove(input.copy.tensor().bytes(), data, memory.size());
    } else if (input.copy.location().buffer != data) {
      copy_now(location, input.copy.location(), std::ssize(memory));
    }
    location = input.copy.location();
    memory = {};
  }
  own_.workspace.create(input.name).lend_at(type, location);
  input.lent = memory;
  if (session_ != &own_.session && std::ranges::count(model_.inputs(), name, &Port::name) > 0)
    session_ = &own_.session;
}

void Predictor::set_strings(std::string_view name, const Shape& shape, const ColumnView& strings) {
  Input& input = input_named(name);
  require(strings.dtype == DType::none && strings.sizes.empty() &&
              std::ssize(strings.ends) == shape.count(),
          "'", name, "' has the shape ", shape, ", so it takes ", shape.count(), " strings");
  input.lent = {};
  copy_strings(strings, shape, own_.workspace.create(input.name).edit(), host_.allocator());
}

void Predictor::set_column(std::string_view name, const ColumnView& column) {
  if (session_ == &own_.session) model_.require_front();
  require(own_.from_columns.has_value(), "a session that keeps state takes no columns");
  const std::vector<ColumnPort>& columns = model_.front().columns;
  const auto port = std::ranges::find(columns, name, &ColumnPort::name);
  if (port == columns.end())
    fail("the model has no column '", name, "'; its columns are ", joined(names_of(columns)));
  feed_column(*port, column, own_.workspace, host_.allocator());
  session_ = &*own_.from_columns;
}

void Predictor::cancel() {
  own_.session.cancel();
  if (own_.from_columns) own_.from_columns->cancel();
}

void Predictor::set_output_buffer(std::string_view name, std::span<std::byte> memory) {
  Output& output = output_named(name);
  own_.session.offer_output(output.name, memory.data(), std::ssize(memory));
  if (own_.from_columns)
    own_.from_columns->offer_output(output.name, memory.data(), std::ssize(memory));
  output.buffer = memory;
}

void Predictor::prepare() {
  for (Output& output : outputs_) {
    output.type.reset();
    output.is_own = false;
  }
}

void Predictor::reset() {
  prepare();
  own_.state.reset();
}

const ValueType& Predictor::describe_output(std::string_view name) {
  output_named(name);
  prepare();
  return session_->plan().output_type(name);
}

void Predictor::require_columns() {
  std::vector<std::string> missing;
  for (const ColumnPort& column : model_.front().columns) {
    if (own_.workspace.find(column.values_blob) == nullptr) missing.push_back(column.name);
  }
  require(missing.empty(), "these of the model's columns have not been set: ", joined(missing));
  may_lack_columns_ = false;
}

void Predictor::run() {
  prepare();
  if (may_lack_columns_ && session_ != &own_.session) require_columns();
  for (const Output& output : outputs_) {
    const auto require_apart = [&](const std::string& other, Range memory) {
      require(!overlap(output.buffer, memory), "the buffer for '", output.name, "' overlaps '",
              other, "'");
    };
    for (const Input& input : inputs_) require_apart(input.name, input.lent);
    for (const Output* other = outputs_.data(); other != &output; ++other) {
      require_apart(other->name, other->buffer);
    }
  }
  session_->run();
  for (Output& output : outputs_) {
    const Value& value = session_->output(output.name);
    output.device = require_addresses(value.device());
    output.type = value.type();
    output.result = value.type().is_dense()
                        ? Range(value.location().address(), value.type().byte_size())
                        : Range();
    const auto holds_it = [&](Range memory) { return overlap(memory, output.result); };
    output.is_own = std::ranges::none_of(inputs_, holds_it, &Input::lent) &&
                    std::ranges::none_of(outputs_, holds_it, &Output::buffer);
  }
  for (Output& output : outputs_) deliver(output);
}

// Where the plan could not write into the buffer itself.
void Predictor::deliver(Output& output) {
  if (output.buffer.data() == nullptr || output.result.data() == output.buffer.data()) return;
  const ValueType& type = *output.type;
  require(type.is_dense(), "'", output.name, "' is ", type, ", and a buffer takes dense tensors");
  require(output.result.size() <= output.buffer.size(), "'", output.name, "' is ", type,
          " and takes ", output.result.size(), " bytes, but its buffer has ", output.buffer.size());
  require(is_aligned(output.buffer.data(), type.dtype), "the buffer for '", output.name,
          "' is not aligned for ", type.dtype);
  copy_now({std::exchange(output.device, nullptr), const_cast<std::byte*>(output.result.data())},
           {nullptr, output.buffer.data()}, std::ssize(output.result));
  output.result = output.buffer.first(output.result.size());
  output.is_own = false;
}

Predictor::Result Predictor::output(std::string_view name) {
  const Output& output = output_named(name);
  require(output.type.has_value(), "'", name,
          "' cannot be read: the session has not run, or its last run failed");
  require(output.type->is_dense(), "'", name, "' is ", *output.type,
          ", and only dense tensors of numbers can be read from C");
  return {*output.type, output.result.data(), output.device};
}

}  // namespace opdock::host
