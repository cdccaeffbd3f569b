// Readers of model files that plugins register, and tensors in attributes.
#include "opdock/reader.hpp"

#include <filesystem>

#include "host/files/file.hpp"
#include "host/model/exporter.hpp"
#include "host/model/model.hpp"
#include "host/model/model_files.hpp"
#include "host/net/net_file.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using Script = std::function<void(const ReadContext&)>;

// Each test says what reading a toy file does.
Script toy_script;

constexpr std::string_view kToyMark = "TOY.";
constexpr char kToy[] = "toy";
constexpr char kRival[] = "rival";
constexpr char kToyVersion[] = "1";

bool is_toy(std::string_view file) { return file.starts_with(kToyMark); }
void read_toy(const ReadContext& c) { toy_script(c); }
void read_as_rival(const ReadContext&) { fail("the rival has read it"); }

// Gives its attribute as its output.
struct GivenConstant {
  explicit GivenConstant(const Node& node) {
    const Tensor value = node.tensor("value");
    elements.assign(value.bytes(), value.bytes() + value.byte_size());
  }
  void run(const RunContext& c) const { std::ranges::copy(elements, c.output(0).bytes()); }

  std::vector<std::byte> elements;
};

void add_toy(Registry& r) {
  r.reader<is_toy, read_toy>("toy", "");
  r.define("toy::Constant", "")
      .output("Y", "")
      .required("value", AttributeType::tensor, "")
      .optional("any", AttributeType::any, "")
      .infer([](const InferContext& c) {
        const Tensor value = c.tensor("value");
        c.output(0, value.dtype(), value.shape());
      });
  r.kernel<GivenConstant>("toy::Constant", {});
}

template <int Priority>
void add_rival(Registry& r) {
  r.reader<is_toy, read_as_rival>("other", "", Priority);
}

std::string bytes_of_floats(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

struct Toy : Bench {
  Toy() { host.add_plugin(plugin_entry<add_toy, kToy, kToyVersion>); }

  host::ModelContents read(Script script, const std::string& file = "") {
    toy_script = std::move(script);
    return host::read_model(host, file.empty() ? path : file, "");
  }
  // With a net, so that it is a model.
  host::ModelContents read_weights(const Script& script, const std::string& file = "") {
    return read(
        [&](const ReadContext& c) {
          c.net().add("Relu", {"x"}, {"y"});
          script(c);
        },
        file);
  }
  Floats predict(host::ModelContents contents, const Floats& x) {
    const host::Model model(host, std::move(contents), {});
    host::Workspace own;
    model.share_with(own);
    own.lend("x", host::ValueType::tensor(DType::float32, {1, std::ssize(x)}), x.data());
    host::Session predictor(host, own, model.net(), {.fetches = {"y"}});
    predictor.run();
    const auto y = predictor.output("y").elements<float>();
    return {y.begin(), y.end()};
  }

  TemporaryFolder folder;
  std::string path = folder.write("model", concat(kToyMark, bytes_of_floats({1, 2, 3, 4})));
};

// y = is_on ? LeakyRelu(x * w + b) : x
void build_branching_model(const ReadContext& c) {
  c.constant("w", DType::float32, {2}, c.file().substr(4, 8));
  *c.allocate("is_on", DType::boolean, {}).data<bool>() = true;
  c.init_net().add("GivenTensorFill", {}, {"b"},
                   AttributeList().integers("shape", {2}).reals("values", {10, -20}));
  const NetBuilder then_net = c.new_net();
  then_net.add("Mul", {"x", "w"}, {"h"});
  then_net.add("Add", {"h", "b"}, {"h"});
  then_net.add("LeakyRelu", {"h"}, {"y"}, AttributeList().real("alpha", 0.5F));
  const NetBuilder else_net = c.new_net();
  else_net.add("Copy", {"x"}, {"y"});
  c.net().set_name("branches");
  c.net().add("If", {"is_on"}, {"y"},
              AttributeList().net("then_net", then_net.abi()).net("else_net", else_net.abi()));
  c.net().input("x", {DType::float32, std::vector<Dimension>{"batch", 2}});
  c.net().output("y", {DType::float32});
  c.metadata("author", std::string_view("a\0b", 3));
}

}  // namespace

TEST_CASE_FIXTURE(Toy, "a reader builds a model, which a bundle keeps whole") {
  const auto check_model = [&](host::ModelContents contents) {
    CHECK(contents.net.name == "branches");
    CHECK(host::type_text(contents.inputs.at(0)) == "float32[batch, 2]");
    CHECK(host::type_text(contents.outputs.at(0)) == "float32 of any rank");
    CHECK(contents.metadata["author"] == std::string("a\0b", 3));
    CHECK(predict(std::move(contents), {3, 4}) == Floats{13, -6});
  };
  check_model(read(build_branching_model));
  std::string lent = host::read_file(path, 100);
  host::ModelContents from_memory = host::read_model(host, {"memory", lent}, nullptr);
  std::ranges::fill(lent, 0);
  check_model(std::move(from_memory));

  const host::Model model(host, read(build_branching_model), {});
  model.share_with(workspace);
  host::ModelView view =
      host::extract_model(host, workspace, *model.net(), {model.inputs(), {"y"}, model.metadata()});
  view.outputs = model.outputs();
  host::write_bundle(host.allocator(), view, folder.path + "/model.opdock");
  check_model(host::read_model(host, folder.path + "/model.opdock", ""));
}

TEST_CASE_FIXTURE(Toy, "a reader's constants are copied only if they cannot stay in the file") {
  folder.write("more", bytes_of_floats({5, 6}));
  host::ModelContents contents = read_weights([](const ReadContext& c) {
    c.constant("in_place", DType::float32, {2}, c.file().substr(8, 8));
    c.constant("before", DType::float32, {1}, c.file().substr(4, 4));
    c.constant("after", DType::float32, {1}, c.file().substr(16, 4));
    c.constant("beside", DType::float32, {2}, c.open_file("more"));
    c.constant("overlapping", DType::float32, {1}, c.file().substr(12, 4));
    c.constant("beside_again", DType::float32, {2}, c.open_file("./more"));
    c.constant("unaligned", DType::int16, {1}, c.file().substr(1, 2));
    c.constant("own", DType::float32, {1}, bytes_of_floats({7}));
    c.constant("empty", DType::float32, {0, 3}, {});
  });
  for (auto& [name, value] : contents.weights) {
    const bool is_mapped = name == "in_place" || name == "before" || name == "after" ||
                           name == "beside" || name == "unaligned";
    if (name != "empty") CHECK_MESSAGE(value.owns_elements() != is_mapped, name);
  }
  folder.write("more", "changed");
  CHECK(contents.weights["in_place"].elements<float>()[1] == 3);
  CHECK(contents.weights["beside"].elements<float>()[1] == 6);
  CHECK(contents.weights["overlapping"].elements<float>()[0] == 3);
  CHECK(contents.weights["unaligned"].elements<int16_t>()[0] == 'O' + 256 * 'Y');
  CHECK(contents.weights["own"].elements<float>()[0] == 7);
}

TEST_CASE_FIXTURE(Toy, "a reader gets only the files in its model's folder") {
  namespace fs = std::filesystem;
  for (const char* name : {"/here/below", "/blobs"}) fs::create_directories(folder.path + name);
  const std::string model = folder.write("here/model", kToyMark);
  folder.write("here/below/weights", "below");
  folder.write("blobs/1", kToyMark);
  folder.write("blobs/2", "cached");
  fs::create_symlink("../blobs/1", folder.path + "/here/cached_model");
  fs::create_symlink("../blobs/2", folder.path + "/here/cached_weights");
  fs::create_symlink("../model", folder.path + "/here/outside");
  const auto open = [&](const std::string& from, const std::string& name) {
    std::string contents;
    read_weights([&](const ReadContext& c) { contents = c.open_file(name); }, from);
    return contents;
  };
  CHECK(open(model, "below/../below/weights") == "below");
  CHECK(open(folder.path + "/here/cached_model", "cached_weights") == "cached");
  CHECK_REFUSED(open(model, "cached_weights"), "a link leads out");
  CHECK_REFUSED(open(folder.path + "/here/cached_model", "outside"), "a link leads out");
  CHECK_REFUSED(open(model, "below/../../model"), "the path leads out");
  CHECK_REFUSED(open(model, model), "the path is absolute");
  CHECK_REFUSED(open(model, "below"), "no regular file");
  CHECK_REFUSED(open(model, "gone"), "here/model: cannot open 'gone', which it names: No such");
  CHECK_REFUSED(open(model, std::string("model\0x", 7)), "zero byte");
  toy_script = [](const ReadContext& c) { c.open_file("model"); };
  CHECK_REFUSED(host::read_model(host, {path, kToyMark}, nullptr), "has no folder");
}

TEST_CASE_FIXTURE(Toy, "what a reader takes from a bad file is refused by name") {
  const auto constant = [&](DType dtype, const Shape& shape, std::string_view bytes) {
    read_weights([&](const ReadContext& c) {
      c.constant("w", dtype, shape, bytes);
      c.constant("w", dtype, shape, bytes);
    });
  };
  CHECK_REFUSED(constant(DType::int32, {2}, "abcd"),
                "the weight 'w': it is int32[2], which takes 8 bytes, but it has 4");
  CHECK_REFUSED(constant(DType::int32, {1}, "abcd"), "stored twice");
  CHECK_REFUSED(constant(DType::int32, {-1}, "abcd"), "incomplete");
  CHECK_REFUSED(constant(DType::int32, {-2, -1}, "abcd"), "negative");
  CHECK_REFUSED(constant(DType::int32, {INT64_MAX, 2}, ""), "exceeds 64 bits");
  CHECK_REFUSED(constant(static_cast<DType>(77), {1}, ""), "dtype 77 is unknown");
  CHECK_REFUSED(constant(DType::boolean, {1}, "a"), "neither 0 nor 1");
  CHECK_REFUSED(read([](const ReadContext& c) { c.allocate("w", DType::int8, {1LL << 60}); }),
                "the weight 'w'");
  CHECK_REFUSED(read([](const ReadContext& c) {
                  c.net().input("x", {DType::int8, std::vector<Dimension>{-5}});
                }),
                "the type of 'x': a dimension is negative");
  CHECK_REFUSED(read([](const ReadContext& c) { c.net().add("", {}, {}, {}, "first"); }),
                "the node 'first': a node's type is missing");
  CHECK_REFUSED(read([](const ReadContext& c) {
                  for (NetBuilder inner = c.new_net();;) {
                    const NetBuilder outer = c.new_net();
                    outer.add("If", {"c"}, {}, AttributeList().net("then_net", inner.abi()));
                    inner = outer;
                  }
                }),
                "nested deeper than the limit of 16");
  CHECK_REFUSED(read([](const ReadContext&) {}), "this toy file is a checkpoint");

  const Script mismatch = [](const ReadContext& c) {
    c.constant("w", DType::float32, {4}, c.file().substr(4));
    c.net().add("Add", {"x", "w"}, {"y"}, {}, "Plus /layer1/bias");
  };
  CHECK_REFUSED(predict(read(mismatch), {1, 2, 3}), "'Plus /layer1/bias'");
}

TEST_CASE_FIXTURE(Toy, "a reader's file gives weights to another model") {
  toy_script = [](const ReadContext& c) {
    CHECK(c.weights_only());
    c.constant("w", DType::float32, {4}, c.file().substr(4));
    c.warn("a part is left out");
  };
  const std::string net_file = folder.path + "/net.json";
  host::write_net(net("y = Mul(x w)"), net_file);
  CHECK(predict(host::read_model(host, net_file, path), {2, 2, 2, 2}) == Floats{2, 4, 6, 8});
  CHECK(warnings == Words{"a part is left out"});
}

TEST_CASE_FIXTURE(Toy, "of two readers for one file the higher reads it, and a tie is refused") {
  host.add_plugin(plugin_entry<add_rival<0>, kRival, kToyVersion>);
  CHECK_REFUSED(read(build_branching_model), "'rival' takes it for other, and the plugin 'toy'");
  host.unload_plugin(kRival);
  host.add_plugin(plugin_entry<add_rival<1>, kRival, kToyVersion>);
  CHECK_REFUSED(read(build_branching_model), "the rival has read it");
  host.unload_plugin(kRival);
  host::ModelContents contents = read(build_branching_model);
  host.unload_plugin(kToy);
  CHECK(predict(std::move(contents), {3, 4}) == Floats{13, -6});
}

TEST_CASE_FIXTURE(Toy, "a tensor in an attribute reaches its operator from every format") {
  const host::Net built =
      read([](const ReadContext& c) {
        c.net().add("toy::Constant", {}, {"y"},
                    AttributeList().tensor("value", DType::float32, {2, 2}, c.file().substr(4)));
      }).net;
  for (const auto format :
       {host::NetFormat::binary, host::NetFormat::text, host::NetFormat::json}) {
    const host::Net again = host::parse_net(host::serialize_net(built, format));
    CHECK(again == built);
    CHECK(run(again, {"y"}).output("y").shape() == Shape{2, 2});
    CHECK(get("y") == Floats{1, 2, 3, 4});
  }

  const auto from_netdef = [](std::string_view tensor) {
    return host::parse_net(
        concat(R"(op { type: "toy::Constant" output: "y" arg { name: "value" )", tensor, "} }"));
  };
  run(from_netdef("t { dims: 2 data_type: INT8 int32_data: [-3, 4] }"), {"y"});
  CHECK(session->output("y").elements<int8_t>()[0] == -3);
  CHECK_REFUSED(run(from_netdef("t { dims: 2 float_data: 1 }"), {"y"}), "but has 4 bytes");
  CHECK_REFUSED(run(from_netdef("t { int32_data: 1 }"), {"y"}), "not of its dtype");
  CHECK_REFUSED(run(from_netdef("t { data_type: STRING }"), {"y"}), "not supported");
  CHECK_REFUSED(run(from_netdef("f: 1"), {"y"}), "should be a tensor, but is a number");
  CHECK_REFUSED(run(from_netdef(R"(t { float_data: 1 } } arg { name: "any" t {})"), {"y"}),
                "should be any value, but is a tensor");

  const auto from_json = [](std::string_view dtype, std::string_view values) {
    return net(concat(R"(y = toy::Constant() {"value": {"dtype": ")", dtype,
                      R"(", "shape": [2], "values": )", values, "}}"));
  };
  for (const host::Net& written :
       {from_json("float16", R"([0.1, "-inf"])"), from_json("float64", "[0.1, 1e300]"),
        from_json("bool", "[true, false]"), from_json("int64", "[-9007199254740993, 0]")}) {
    CHECK(host::parse_net(host::serialize_net(written, host::NetFormat::json)) == written);
  }
  CHECK_REFUSED(from_json("uint8", "[1, 256]"), "values[1]");
  CHECK_REFUSED(from_json("float16", "[1, 1e6]"), "too large");
  CHECK_REFUSED(from_json("float32", "[1]"), "should have 2 numbers");
}

}  // namespace opdock::test
