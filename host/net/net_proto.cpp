#include "host/net/net_proto.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/net/net_size.hpp"
#include "opdock/net.pb.h"

namespace opdock::host {
namespace {

namespace protobuf = google::protobuf;

// A net takes three levels of messages. One net too many still parses, to get the clearer error.
constexpr int kMostMessageLevels = 3 * (kMaxNetNesting + 2) + 3;

// A NetDef knows devices by number alone, so a name goes into the last of its extra strings.
constexpr std::string_view kDeviceKindKey = "opdock.device=";

template <class List>
std::vector<typename List::value_type> to_vector(const List& list) {
  if constexpr (std::is_arithmetic_v<typename List::value_type>) {
    return {list.data(), list.data() + list.size()};  // pointers make it one memcpy
  } else {
    return {list.begin(), list.end()};
  }
}

// The readers below take the fields that they understand out of the message, and keep the rest.
Net read(wire::NetDef& message, int depth);

DeviceOption read(wire::DeviceOption& message) {
  DeviceOption device{message.device_type(),
                      message.has_device_id() ? message.device_id() : message.cuda_gpu_id()};
  if (message.has_random_seed()) device.random_seed = message.random_seed();
  if (message.extra_info_size() > 0 && message.extra_info().rbegin()->starts_with(kDeviceKindKey)) {
    device.kind = message.extra_info().rbegin()->substr(kDeviceKindKey.size());
    message.mutable_extra_info()->RemoveLast();
  }
  message.clear_device_type();
  message.clear_device_id();
  message.clear_cuda_gpu_id();
  message.clear_random_seed();
  device.other_fields = message.SerializeAsString();
  return device;
}

Attribute read(wire::Argument& message, int depth) {
  Attribute attribute{.name = message.name()};
  if (message.has_f()) {
    attribute = Attribute::real(message.name(), message.f());
  } else if (message.has_i()) {
    attribute = Attribute::integer(message.name(), message.i());
  } else if (message.has_s()) {
    attribute = Attribute::text(message.name(), message.s());
  } else if (message.floats_size() > 0) {
    attribute = Attribute::reals(message.name(), to_vector(message.floats()));
  } else if (message.ints_size() > 0) {
    attribute = Attribute::integers(message.name(), to_vector(message.ints()));
  } else if (message.strings_size() > 0) {
    attribute.type = OPD_ATTRIBUTE_STRINGS;
    attribute.strings = to_vector(message.strings());
  } else if (message.has_n()) {
    attribute.type = OPD_ATTRIBUTE_NET;
    attribute.nets.push_back(read(*message.mutable_n(), depth + 1));
  } else if (message.nets_size() > 0) {
    attribute.type = OPD_ATTRIBUTE_NETS;
    for (wire::NetDef& net : *message.mutable_nets()) {
      attribute.nets.push_back(read(net, depth + 1));
    }
  } else {
    message.clear_name();
    attribute.other_fields = message.SerializeAsString();
  }
  wire::Argument().Swap(&message);  // weights are large: do not hold them all twice
  return attribute;
}

Operator read(wire::OperatorDef& message, int depth) {
  Operator op{.type = message.type(),
              .inputs = to_vector(message.input()),
              .outputs = to_vector(message.output()),
              .name = message.name(),
              .engine = message.engine(),
              .control_inputs = to_vector(message.control_input()),
              .domain = message.domain(),
              .version = message.op_version(),
              .is_gradient = message.is_gradient_op(),
              .debug_info = message.debug_info()};
  if (message.has_device_option()) op.device = read(*message.mutable_device_option());
  for (wire::Argument& arg : *message.mutable_arg()) op.attributes.push_back(read(arg, depth));
  return op;
}

Net read(wire::NetDef& message, int depth) {
  require(depth <= kMaxNetNesting, "nets are nested deeper than the limit of ", kMaxNetNesting);
  require(message.op_size() <= kMaxOperatorsPerNet, "the net has ", message.op_size(),
          " operators, and the limit is ", kMaxOperatorsPerNet);
  Net net{.name = message.name(),
          .inputs = to_vector(message.external_input()),
          .outputs = to_vector(message.external_output()),
          .type = message.type()};
  if (message.has_device_option()) net.device = read(*message.mutable_device_option());
  net.operators.reserve(static_cast<size_t>(message.op_size()));
  for (wire::OperatorDef& op : *message.mutable_op()) net.operators.push_back(read(op, depth));
  for (wire::Argument& arg : *message.mutable_arg()) net.attributes.push_back(read(arg, depth));
  wire::NetDef rest;
  if (message.has_num_workers()) rest.set_num_workers(message.num_workers());
  rest.mutable_partition_info()->Swap(message.mutable_partition_info());
  net.other_fields = rest.SerializeAsString();
  return net;
}

void write(const Net& net, wire::NetDef& message);

void restore(const std::string& other_fields, protobuf::MessageLite& message) {
  require(message.ParseFromString(other_fields), "a net's other fields are damaged");
}

void write(const DeviceOption& device, wire::DeviceOption& message) {
  restore(device.other_fields, message);
  if (device.type != 0) message.set_device_type(device.type);
  if (device.index != 0) message.set_device_id(device.index);
  if (!device.kind.empty()) message.add_extra_info(concat(kDeviceKindKey, device.kind));
  if (device.random_seed) message.set_random_seed(*device.random_seed);
}

void write(const Attribute& attribute, wire::Argument& message) {
  restore(attribute.other_fields, message);
  message.set_name(attribute.name);
  switch (attribute.type) {
    case OPD_ATTRIBUTE_INT: return message.set_i(attribute.ints.at(0));
    case OPD_ATTRIBUTE_FLOAT: return message.set_f(attribute.floats.at(0));
    case OPD_ATTRIBUTE_STRING: return message.set_s(attribute.strings.at(0));
    case OPD_ATTRIBUTE_NET: return write(attribute.nets.at(0), *message.mutable_n());
    default:
      message.mutable_ints()->Add(attribute.ints.begin(), attribute.ints.end());
      message.mutable_floats()->Add(attribute.floats.begin(), attribute.floats.end());
      for (const std::string& text : attribute.strings) message.add_strings(text);
      for (const Net& net : attribute.nets) write(net, *message.add_nets());
  }
}

void write(const Operator& op, wire::OperatorDef& message) {
  message.set_type(op.type);
  for (const std::string& name : op.inputs) message.add_input(name);
  for (const std::string& name : op.outputs) message.add_output(name);
  for (const std::string& name : op.control_inputs) message.add_control_input(name);
  for (const Attribute& attribute : op.attributes) write(attribute, *message.add_arg());
  if (op.device) write(*op.device, *message.mutable_device_option());
  if (!op.name.empty()) message.set_name(op.name);
  if (!op.engine.empty()) message.set_engine(op.engine);
  if (!op.domain.empty()) message.set_domain(op.domain);
  if (!op.debug_info.empty()) message.set_debug_info(op.debug_info);
  if (op.version != 0) message.set_op_version(op.version);
  if (op.is_gradient) message.set_is_gradient_op(true);
}

void write(const Net& net, wire::NetDef& message) {
  restore(net.other_fields, message);
  if (!net.name.empty()) message.set_name(net.name);
  if (!net.type.empty()) message.set_type(net.type);
  if (net.device) write(*net.device, *message.mutable_device_option());
  for (const Operator& op : net.operators) write(op, *message.add_op());
  for (const Attribute& attribute : net.attributes) write(attribute, *message.add_arg());
  for (const std::string& name : net.inputs) message.add_external_input(name);
  for (const std::string& name : net.outputs) message.add_external_output(name);
}

// Almost any bytes parse as some message, so this also asks that they look like a net.
bool parse_binary(std::string_view bytes, wire::NetDef& message) {
  if (!check_binary_net_size(bytes)) return false;
  protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                        static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(kMostMessageLevels);
  if (!message.ParsePartialFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !message.IsInitialized()) {
    return false;
  }
  return message.op().empty() ? message.unknown_fields().empty() : message.op(0).has_type();
}

class FirstError final : public protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, protobuf::io::ColumnNumber column, absl::string_view text) override {
#else
  void AddError(int line, protobuf::io::ColumnNumber column, const std::string& text) override {
#endif
    if (message.empty()) {
      message = concat("line ", line + 1, ", column ", column + 1, ": ", std::string(text));
    }
  }

  std::string message;
};

}  // namespace

bool is_binary_net(std::string_view bytes) {
  wire::NetDef message;
  return parse_binary(bytes, message);
}

Net parse_binary_net(std::string_view bytes) {
  require(std::ssize(bytes) <= kMaxNetFileSize, "a NetDef cannot exceed 2 GiB");
  wire::NetDef message;
  require(parse_binary(bytes, message),
          "not a NetDef: the file is truncated, damaged or of another format, or nests nets deeper "
          "than ",
          kMaxNetNesting);
  return read(message, 0);
}

Net parse_text_net(std::string_view text) {
  check_text_net_size(text);
  FirstError errors;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(kMostMessageLevels);
  wire::NetDef message;
  if (!parser.ParseFromString(std::string(text), &message)) {
    fail("not a text NetDef: ", errors.message);
  }
  return read(message, 0);
}

std::string serialize_binary_net(const Net& net) {
  wire::NetDef message;
  write(net, message);
  const auto size = static_cast<int64_t>(message.ByteSizeLong());
  require(size <= kMaxNetFileSize, "the net takes ", byte_size_text(size),
          ", and a NetDef cannot exceed 2 GiB");
  return message.SerializeAsString();
}

std::string serialize_text_net(const Net& net) {
  wire::NetDef message;
  write(net, message);
  std::string text;
  require(protobuf::TextFormat::PrintToString(message, &text), "the net cannot be written as text");
  return text;
}

}  // namespace opdock::host
