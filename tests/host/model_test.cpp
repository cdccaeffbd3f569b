#include "host/model/model.hpp"

#include <filesystem>

#include "host/files/file.hpp"
#include "host/files/npy.hpp"
#include "host/model/exporter.hpp"
#include "host/model/model_files.hpp"
#include "tests/support/delayed_device.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

Words names_of(const std::vector<host::Port>& ports) {
  Words names;
  names.reserve(ports.size());
  for (const host::Port& port : ports) names.push_back(port.name);
  return names;
}

bool same(const host::Value& a, const host::Value& b) {
  return a.type() == b.type() &&
         std::ranges::equal(a.parts(), b.parts(), [](const host::Value* x, const host::Value* y) {
           return x == nullptr ? y == nullptr
                               : host::bytes_of(x->tensor()) == host::bytes_of(y->tensor());
         });
}

struct Files : Bench {
  std::string write_bundle(const host::ModelView& model) {
    host::write_bundle(host.allocator(), model, path);
    return path;
  }
  host::ModelContents from_memory(std::string_view bytes) {
    return host::read_model(host, {"memory", bytes}, nullptr);
  }
  Floats predict(host::ModelContents contents, const Floats& x) {
    const host::Model model(host, std::move(contents), {});
    host::Workspace own;
    model.share_with(own);
    own.lend("x", host::ValueType::tensor(DType::float32, {std::ssize(x)}), x.data());
    host::Session predictor(host, own, model.net(), {.fetches = names_of(model.outputs())});
    predictor.run();
    const auto y = predictor.output("y").elements<float>();
    return {y.begin(), y.end()};
  }

  TemporaryFolder folder;
  std::string path = folder.path + "/model.opdock";
};

}  // namespace

TEST_CASE_FIXTURE(Bench, "a model's inputs are what it reads, whatever it declares") {
  host::Net predict = net(
      R"(a = FC(data w b); c = Add(a info); d = Add(c side); y mask = Dropout(d) {"is_test": 1})");
  predict.inputs = {"w", "unread", "side", "b", "data", "data"};
  predict.outputs = {"y", "y"};
  const host::Net init = net(R"(
      data = ConstantFill() {"shape": [1]}; info = GivenTensorFill() {"shape": [1, 1], "values": [0.0]}
      w = XavierFill() {"shape": [2, 3]}; b = ConstantFill() {"shape": [2]}; y = ConstantFill() {"shape": [4, 2]})");
  const host::Model model(host, {.init = init, .net = predict}, {});
  CHECK(names_of(model.inputs()) == Words{"side", "data", "info"});
  CHECK(names_of(model.outputs()) == Words{"y"});
  CHECK(model.reads("w"));
  CHECK(!model.reads("unread"));
  CHECK(!model.reads("a"));

  model.share_with(workspace);
  CHECK(workspace.names() == Words{"b", "w"});
  model.share_placeholders_with(workspace);
  CHECK(workspace.names() == Words{"b", "data", "info", "w"});

  host::Net in_place = net("data = Relu(data); b = Add(b data)");
  in_place.inputs = {"data", "b"};
  CHECK(names_of(host::Model(host, {.init = init, .net = in_place}, {}).inputs()) == Words{"data"});
}

TEST_CASE_FIXTURE(Files, "the exporter keeps what the outputs need, from any device") {
  host.add_plugin(delayed_entry);
  feed("x", {1, 2});
  feed("w", {10, 20});
  feed("label", {0, 0});
  feed("rate", {0.5});
  host::Net training = net(R"(t = Mul(x w); y = Add(t w); loss = SquaredL2Distance(y label)
                              w = WeightedSum(w rate y rate))");
  training.operators[0].device = host::DeviceOption::named("delayed:0");
  workspace.move_to(host.allocator(host.device("delayed:0")));
  const host::ModelView model =
      host::extract_model(host, workspace, training,
                          {{{"x"}, {"label"}}, {"y"}, {{"licence", "none"}}, host::NetType::dag});
  CHECK(model.net.operators == net("t = Mul(x w); y = Add(t w)").operators);
  CHECK(model.net.inputs == Words{"x", "w"});

  host::ModelContents bundle = host::read_model(host, write_bundle(model), "");
  CHECK(bundle.weights.size() == 1);
  CHECK(bundle.net.type == "dag");
  CHECK(bundle.metadata == host::Metadata{{"licence", "none"}});
  CHECK(concat(*bundle.inputs.at(0).type, *bundle.outputs.at(0).type) == "float32[2]float32[2]");
  CHECK(predict(std::move(bundle), {1, 2}) == Floats{20, 60});

  host::write_two_nets(host, model, folder.path);
  CHECK(
      predict(host::read_model(host, folder.path + "/predict_net.pb", folder.path + "/init_net.pb"),
              {1, 2}) == Floats{20, 60});
  CHECK_REFUSED(host::extract_model(host, workspace, training, {.outputs = {"z"}}), "no blob 'z'");
}

TEST_CASE_FIXTURE(Files, "a bundle keeps dtypes and storage, and an init net what it can") {
  feed<int64_t>("long", {2}, {INT64_MIN, INT64_MAX});
  feed<uint8_t>("\xFF name", {1, 3}, {0, 128, 255});
  feed<Half>("half", {}, {convert<Half>(1.5F)});
  feed<float>("empty", {0, 2}, {});
  feed_rows("rows", {4, 2}, {1, 3}, {1, 0, 3, 4});
  host::run_init_net(host, workspace, net(R"(dense = cast_storage(rows) {"stype": "dense"}
      csr = cast_storage(dense) {"stype": "csr"}; flags = Cast(dense) {"to": 5})"));
  host::ModelView model{net("y = Relu(x)")};
  for (const std::string& name : workspace.names())
    model.weights.emplace_back(name, &workspace.get(name));

  const int64_t before = host.allocator().statistics().in_use;
  const host::ModelContents mapped =
      host::read_model(host, write_bundle({model.net, {model.weights[1]}}), "");
  CHECK(host.allocator().statistics().in_use == before);
  // Writing replaces the file, and leaves the mapping as it was.
  const host::ModelContents whole = host::read_model(host, write_bundle(model), "");
  CHECK(same(mapped.weights.at("dense"), workspace.get("dense")));
  const host::ModelContents copied = from_memory(host::read_file(path, 1 << 20));
  host::Workspace filled;
  host::run_init_net(host, filled, host::init_net_of(host, model));
  for (const auto& weight : model.weights) {
    const host::Value& value = *weight.second;
    CHECK(same(whole.weights.at(weight.first), value));
    CHECK(same(copied.weights.at(weight.first), value));
    CHECK(same(filled.get(weight.first), value.type().is_dense() ? value : workspace.get("dense")));
  }

  feed<double>("precise", {1}, {0.1});
  model.weights = {{"precise", &workspace.get("precise")}};
  CHECK_REFUSED(host::init_net_of(host, model), "'precise': an init net cannot hold 0.1 exactly");
}

TEST_CASE_FIXTURE(Files, "a bundle that is cut or changed anywhere is refused") {
  feed("w", Floats(16, 1));
  const std::string bytes =
      host::read_file(write_bundle({net("y = Add(x w)"), {{"w", &workspace.get("w")}}}), 1 << 20);
  for (size_t size = 8; size < bytes.size(); ++size) {
    CHECK_REFUSED(from_memory(bytes.substr(0, size)), "the bundle is truncated");
  }
  CHECK_REFUSED(from_memory(bytes + "x"), "the bundle is damaged");
  const size_t padding = bytes.find_last_not_of('\0', bytes.size() - 65) + 1;
  for (size_t at = 8; at < bytes.size(); ++at) {
    if (at >= padding && at < bytes.size() - 64) continue;
    std::string changed = bytes;
    changed[at] ^= 4;
    CHECK_REFUSED(from_memory(changed), at < 16 ? "format version" : "the bundle is ");
  }
  std::string changed = bytes;
  changed.back() = '\x40';
  folder.write("model.opdock", changed);
  CHECK_REFUSED(host::read_model(host, path, ""), "the weight 'w': its checksum is wrong");
  CHECK(predict(host::read_model(host, path, "", host::Checksums::skip), Floats(16)).back() == 4);
}

TEST_CASE_FIXTURE(Files, "a bundle holds weights beyond 2 GiB" * doctest::test_suite("large") *
                             doctest::skip()) {
  constexpr int64_t kCount = (int64_t{1} << 30) + 3;
  host::Value table(host.allocator(), DType::float32, {kCount});
  std::fill_n(table.data<float>(), kCount, 0);
  table.data<float>()[kCount - 1] = 5;
  feed<int64_t>("ids", {2}, {0, kCount - 1});
  const host::ModelView model{net("rows = Gather(table ids); y = Add(x rows)"),
                              {{"table", &table}, {"ids", &workspace.get("ids")}}};
  CHECK_REFUSED(host::init_net_of(host, model), "a bundle can hold them");
  CHECK(std::filesystem::file_size(write_bundle(model)) > uint64_t{1} << 32);
  CHECK(predict(host::read_model(host, path, ""), {1, 1}) == Floats{1, 6});
}

}  // namespace opdock::test
