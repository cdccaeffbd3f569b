// A third party's operators, for the Python package's tests.
#include <algorithm>
#include <atomic>
#include <opdock/plugin.hpp>
#include <string>
#include <thread>

using namespace opdock;

namespace {

template <class T>
void cube(const RunContext& c) {
  const T* x = c.in<T>(0);
  for (int64_t i = 0; i < c.input(0).count(); ++i) c.out<T>(0)[i] = x[i] * x[i] * x[i];
}

template <class T>
void cube_gradient(const RunContext& c) {
  const T* x = c.in<T>(0);
  const T* dy = c.in<T>(1);
  for (int64_t i = 0; i < c.input(0).count(); ++i) c.out<T>(0)[i] = 3 * x[i] * x[i] * dy[i];
}

// Talks to another thread through its input, which works only without a copy and without the GIL.
void handshake(const RunContext& c) {
  auto* flags = const_cast<int32_t*>(c.in<int32_t>(0));
  std::atomic_ref(flags[0]).store(1);
  while (std::atomic_ref(flags[1]) == 0) {
    if (c.is_cancelled()) throw Error("cancelled", OPD_CANCELLED);
    std::this_thread::yield();
  }
  c.out<int32_t>(0)[0] = flags[1];
}

void head(const RunContext& c) {
  std::copy_n(c.in<float>(0), c.output(0).count(), c.out<float>(0));
}

void write_memo(const RunContext& c) { c.set_object(0, new std::string("remember")); }

// A text, as an object that can be saved.
void add_memo(Registry& registry) {
  auto type = sized<opd_type>();
  type.name = "tests::Memo";
  type.destroy = [](void*, void* memo) { delete static_cast<std::string*>(memo); };
  type.save = [](void*, const void* memo, const opd_writer* writer) {
    const auto& text = *static_cast<const std::string*>(memo);
    return writer->write(writer->host, text.data(), text.size());
  };
  type.load = [](void*, const void* bytes, uint64_t size, void** memo, const opd_call*) {
    *memo = new std::string(static_cast<const char*>(bytes), size);
    return opd_status{OPD_OK};
  };
  registry.add(type);
  registry.define("tests::WriteMemo", "Makes a memo.")
      .output("memo", "")
      .infer([](const InferContext& c) { c.output_object(0, "tests::Memo"); });
  registry.kernel<write_memo>("tests::WriteMemo", {});
}

void like_first_input(const InferContext& c) { c.output(0, c.dtype(0), c.shape(0)); }

void add_operators(Registry& registry) {
  registry.define("tests::Cube", "The third power — 立方.")
      .input("X", "Any shape.")
      .output("Y", "")
      .infer(like_first_input)
      .gradient([](const GradientContext& g) {
        g.emit("tests::CubeGradient", {g.input(0), g.output_gradient(0)}, {g.input_gradient(0)});
      });
  registry.define("tests::CubeGradient", "Its gradient.")
      .input("X", "")
      .input("dY", "")
      .output("dX", "")
      .infer(like_first_input);
  registry.kernel<cube<float>>("tests::Cube", {DType::float32});
  registry.kernel<cube<double>>("tests::Cube", {DType::float64});
  registry.kernel<cube_gradient<float>>("tests::CubeGradient", {DType::float32});
  registry.kernel<cube_gradient<double>>("tests::CubeGradient", {DType::float64});

  registry.define("tests::Handshake", "Sets flag 0, and waits for flag 1.")
      .input("flags", "")
      .output("answer", "")
      .infer([](const InferContext& c) { c.output(0, DType::int32, {}); });
  registry.kernel<handshake>("tests::Handshake", {DType::int32});

  registry.define("tests::Head", "The first 1,000 elements, or all.")
      .input("X", "")
      .output("Y", "")
      .infer([](const InferContext& c) {
        c.output(0, DType::float32, {std::min<int64_t>(c.input(0).count(), 1000)});
      });
  registry.kernel<head>("tests::Head", {DType::float32});
  add_memo(registry);
}

}  // namespace

OPDOCK_PLUGIN("third_party", "2.5", add_operators)
