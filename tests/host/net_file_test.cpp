#include "host/net/net_file.hpp"

#include <limits>

#include "host/core/limits.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using host::Attribute;
using host::NetFormat;
constexpr NetFormat kFormats[] = {NetFormat::binary, NetFormat::text, NetFormat::json};

host::Net nesting(host::Net inner) {
  host::Net outer = net("y = If(x)");
  outer.operators[0].set(
      {.name = "then_net", .type = OPD_ATTRIBUTE_NET, .nets = {std::move(inner)}});
  return outer;
}

host::Net net_with_everything() {
  host::Net model = nesting(net(
      R"(a/b = FC(x w b) {"i": -9007199254740993, "s": "NCHW", "ints": [1, 2], "strings": ["a", ""], "none": []})"));
  model.inputs = {"x", "größe"};
  model.outputs = {"y"};
  model.type = "dag";
  model.device = {1, 2, 7};
  model.attributes = {Attribute::real("whole", 2)};
  host::Operator& op = model.operators[0];
  op.set(Attribute::reals("floats",
                          {0.1F, 1e-45F, -3.4e38F, 1, std::numeric_limits<float>::infinity()}));
  op.set(Attribute::text("bytes", std::string("\xFF\0\"\n", 4)));
  op.name = "first";
  op.engine = "CUDNN";
  op.control_inputs = {"c"};
  op.domain = "org";
  op.version = 3;
  op.is_gradient = true;
  op.device.emplace();
  return model;
}

}  // namespace

TEST_CASE("a net survives each format, and the format is told from the contents") {
  const TemporaryFolder folder;
  for (const NetFormat format : kFormats) {
    CHECK(host::read_net(folder.write("net", host::serialize_net(net_with_everything(), format))) ==
          net_with_everything());
  }
}

TEST_CASE("the wire format has Caffe2's field numbers") {
  using namespace std::string_literals;
  const std::string bytes =
      "\x0A\x04test\x12\x18\x0A\x01x\x12\x01y\x22\x05Scale\x2A\x09\x0A\x02up\x15\x00\x00\x00\x40"s;
  CHECK(host::serialize_net(net(R"(y = Scale(x) {"up": 2.0})"), NetFormat::binary) == bytes);
}

TEST_CASE("fields that nothing uses are kept, or else refused") {
  const host::Net model = host::parse_net(
      R"(num_workers: 4 op { type: "A" arg { name: "t" t { dims: 1 float_data: 5 } } })",
      NetFormat::text);
  const std::string text = host::serialize_net(
      host::parse_net(host::serialize_net(model, NetFormat::binary), NetFormat::binary),
      NetFormat::text);
  CHECK_HAS(text, "float_data: 5");
  CHECK_HAS(text, "num_workers: 4");
  CHECK_REFUSED(host::serialize_net(model, NetFormat::json), "JSON cannot hold");
}

TEST_CASE("old text files' cuda_gpu_id is the device's index") {
  CHECK(
      host::parse_net("device_option { device_type: 1 cuda_gpu_id: 3 }", NetFormat::text).device ==
      host::DeviceOption{1, 3});
}

TEST_CASE("a net that is cut short is refused or is a prefix, wherever the cut") {
  const std::string bytes =
      host::serialize_net(net(R"(y = FC(x w b) {"axis": 1}; z = Relu(y))"), NetFormat::binary);
  int accepted = 0;
  for (size_t size = 1; size < bytes.size(); ++size) {
    accepted += error_of([&] { host::parse_net(bytes.substr(0, size), NetFormat::binary); }).empty()
                    ? 1
                    : 0;
  }
  CHECK(accepted == 2);  // after the name, and after the first operator
}

TEST_CASE("JSON may start with a byte order mark and a comment") {
  const TemporaryFolder folder;
  CHECK(host::read_net(folder.write("net", "\xEF\xBB\xBF// mine\n{\"name\": \"a\", \"ops\": []}"))
            .name == "a");
}

TEST_CASE("errors in text say where") {
  CHECK_REFUSED(host::parse_net(R"({"ops": [], "args": {"a": null}})", NetFormat::json),
                "args.a should be a number");
  CHECK_REFUSED(host::parse_net("name: \"a\"\nopp { }", NetFormat::text), "line 2");
  CHECK_REFUSED(host::parse_net("{\"ops\": [\n{]}", NetFormat::json), "line 2");
  CHECK_REFUSED(host::parse_net(R"({"ops": [{"type": "A", "input": []}]})", NetFormat::json),
                "ops[0] has the unknown key 'input' (did you mean 'inputs'?)");
  CHECK_REFUSED(host::parse_net(R"({"ops": [], "ops": []})", NetFormat::json), "stands twice");
}

TEST_CASE("nesting is limited in every format") {
  host::Net model = net("y = Relu(x)");
  for (int depth = 0; depth < host::kMaxNetNesting; ++depth) model = nesting(model);
  for (const NetFormat format : kFormats) {
    CHECK(host::parse_net(host::serialize_net(model, format), format) == model);
    CHECK_REFUSED(host::parse_net(host::serialize_net(nesting(model), format), format),
                  "deeper than the limit of 16");
  }
  CHECK_REFUSED(host::parse_net(std::string(1'000'000, '['), NetFormat::json),
                "deeper than the limit");
  std::string deep;
  for (int depth = 0; depth < 100'000; ++depth) deep += "op { arg { n { ";
  CHECK_REFUSED(host::parse_net(deep, NetFormat::text), "too deep");
}

TEST_CASE("the number of operators is limited") {
  std::string bytes;
  for (int64_t i = 0; i <= host::kMaxOperatorsPerNet; ++i) bytes += "\x12\x03\x22\x01X";
  CHECK_REFUSED(host::parse_net(bytes, NetFormat::binary),
                "more operators than the limit of 1000000");
  // An empty group, which protobuf would pass over, must not end the count.
  CHECK_REFUSED(host::parse_net("\x7B\x7C" + bytes, NetFormat::binary), "not a NetDef");
}

TEST_CASE("so it is in text, and so is the number of smaller parts") {
  std::string text;
  for (int64_t i = 0; i <= host::kMaxOperatorsPerNet; ++i) text += "op{}";
  CHECK_REFUSED(host::parse_net(text, NetFormat::text), "more operators than the limit");
  std::string bytes(2 * host::kMaxPartsPerNet + 2, '\0');
  for (size_t at = 0; at < bytes.size(); at += 2) bytes[at] = '\x32';  // an empty attribute
  CHECK_REFUSED(host::parse_net(bytes, NetFormat::binary), "attributes and names than the limit");
}

TEST_CASE("text that happens to be a binary net too is read as text") {
  std::string json = "\n{\"ops\": [{\"type\": \"A\"}]}";
  json.resize(2 + '{', ' ');
  const TemporaryFolder folder;
  CHECK(host::read_net(folder.write("net", json)).operators.size() == 1);
  const host::Net empty{.name = "long_name"};
  CHECK(host::read_net(folder.write("net", host::serialize_net(empty, NetFormat::binary))) ==
        empty);
}

TEST_CASE("a name that is not UTF-8 cannot become JSON") {
  CHECK_REFUSED(host::serialize_net(net("\xFF = Relu(x)"), NetFormat::json), "not UTF-8");
}

}  // namespace opdock::test
