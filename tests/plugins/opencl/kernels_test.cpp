// The kernels against the CPU's, on sizes that take many groups and leave odd tails.
#include "opdock/random.hpp"
#include "tests/plugins/exact_values.hpp"
#include "tests/support/devices.hpp"

namespace opdock::test {
namespace {

struct OpenCl : DeviceBench {
  OpenCl() : DeviceBench(OPDOCK_OPENCL_PLUGIN, "opencl:0") {}

  template <class T>
  std::vector<T> feed_integers(const std::string& name, int64_t count, int64_t end) {
    const RandomStream stream(++draws);
    std::vector<T> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<T>(stream.below(i, end));
    feed(name, {count}, values);
    return values;
  }
  // Lengths from 0 to 4, and an index for each entry.
  int64_t feed_bags(int64_t bags, int64_t height) {
    int64_t entries = 0;
    for (const int32_t length : feed_integers<int32_t>("lengths", bags, 5)) entries += length;
    feed_integers<int64_t>("indices", entries, height);
    return entries;
  }
  // Of a loss in which each element of `y` has a weight of its own.
  void check_with_gradients(const std::string& text, const Words& inputs) {
    CAPTURE(text);
    const Shape shape = run(text, {"y"}).output("y").type().shape;
    feed_random("seed", shape);
    check_like_cpu(text, {"y"}, 1e-4);
    check_gradients_like_cpu(text + "; loss = Mul(y seed)", "loss", inputs);
  }
};

}  // namespace

TEST_CASE_FIXTURE(OpenCl, "OpenCL gets the values that float32 easily spoils") {
  ExactValues values(*this, options);
  values.check_long_sums(1'100'000);
  values.check_rows_of_weight_zero();
  values.check_centred_windows();
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL broadcasts, reduces and rearranges") {
  feed_random("x", {3, 2311, 11});
  feed_random("b", {3, 1, 11}, 1, 2);
  for (const char* text : {"y = Mul(x b)", "y = Div(x b)", "q = Tanh(x); y = Sub(b q)",
                           R"(y n = Concat(x b x) {"axis": 1})"}) {
    check_with_gradients(text, {"x", "b"});
  }
  for (const char* text :
       {R"(y = ReduceSum(x) {"axes": [1]})", R"(y = ReduceMean(x) {"axes": [0, 2]})",
        R"(y = ReduceMax(x) {"axes": [1, 2]})", "y = SumSqrElements(x)",
        R"(y = Transpose(x) {"axes": [2, 0, 1]})", R"(y = Tile(x) {"axis": 1, "tiles": 2})",
        R"(y = Slice(x) {"starts": [1, 7, 2], "ends": [3, -5, 9]})"}) {
    check_with_gradients(text, {"x"});
  }
  feed_random("many", {2, 3, 2, 3, 2, 3, 2});
  feed_random("few", {2, 1, 2, 1, 2, 1, 2});
  check_like_cpu(R"(y = Mul(many few); t = Transpose(many); i = Cast(many) {"to": "int32"}
                    j = Cast(few) {"to": "int32"}; k = Sub(i j))",
                 {"y", "t", "k"});
  // As bytes, the values repeat, so that the first of equal ones has to win.
  check_like_cpu(
      R"(s = Scale(x) {"scale": 200}; i = Cast(s) {"to": "int8"}; h = Cast(s) {"to": "float16"}
                    f = Cast(i) {"to": "float"}; a = ArgMax(f) {"axis": 1}; c = ArgMax(f) {"axis": 2})",
      {"i", "h", "a", "c"}, 0);
}

TEST_CASE_FIXTURE(OpenCl, "a DAG writes OpenCL's buffers from one queue") {
  feed_random("x", {64});
  options.net_type = host::NetType::dag;
  run("a = Tanh(x); b = Exp(x); c = Sigmoid(x); y = Sum(a b c)", {"y"}, options);
  for (const host::Step& step : session->plan().steps()) CHECK(step.stream_number() == 0);
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL draws the CPU's random numbers, anew in each run") {
  feed_random("x", {70001});
  check_like_cpu(R"(u = UniformFill(x) {"min": -2, "max": 3}; g = GaussianFill(x)
                    i = UniformIntFill(x) {"min": -5, "max": 1000000}
                    w = XavierFill() {"shape": [7, 9]}; m = MSRAFill() {"shape": [7, 9]}
                    y mask = Dropout(x) {"ratio": 0.3}; dx = DropoutGrad(g mask) {"ratio": 0.3})",
                 {"u", "g", "i", "w", "m", "y", "mask", "dx"}, 1e-5, 3);
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL multiplies, convolves and pools") {
  feed_random("x", {67, 129});
  feed_random("w", {35, 129});
  feed_random("b", {35});
  check_with_gradients("y = FC(x w b)", {"x", "w", "b"});

  feed_random("x", {3, 6, 13, 6});
  feed_random("b", {10});
  feed_random("w", {10, 3, 3, 2});
  check_with_gradients(R"(y = Conv(x w b) {"group": 2, "pad": 1, "strides": [2, 1]})",
                       {"x", "w", "b"});
  feed_random("w", {10, 2, 3, 3});
  check_with_gradients(R"(y = Conv(x w b) {"group": 2, "dilation": 2, "order": "NHWC"})",
                       {"x", "w", "b"});
  check_with_gradients(R"(y = MaxPool(x) {"kernel": 3, "stride": 2, "pad": 1})", {"x"});
  check_with_gradients(R"(y = AveragePool(x) {"kernel": 2, "stride": 3, "order": "NHWC"})", {"x"});

  // The patches of two images at most fit at a time.
  feed_random("x", {3, 1, 64, 64});
  feed_random("w", {1, 1, 31, 31}, -0.1F, 0.1F);
  check_with_gradients(R"(y = Conv(x w) {"pad": 15})", {"x", "w"});
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL takes softmax losses of narrow and of wide rows") {
  for (const Shape& shape : {Shape{2501, 3}, Shape{37, 41}, Shape{5, 4099}}) {
    feed_random("x", shape, -30, 30);
    feed_random("w", {shape[0]}, 0, 1);
    feed_integers<int32_t>("label", shape[0], shape[1]);
    check_with_gradients("y = Softmax(x)", {"x"});
    check_with_gradients("p y = SoftmaxWithLoss(x label w)", {"x"});
  }
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL sums segments and bags with many repeated indices") {
  const int64_t entries = feed_bags(3001, 499);
  feed_random("table", {499, 5});
  feed_random("weights", {entries});
  feed_random("rows", {entries, 3});
  check_with_gradients("y = SparseLengthsMean(table indices lengths)", {"table"});
  check_with_gradients(
      R"(y = SparseLengthsWeightedSum(table weights indices lengths) {"grad_on_weights": 1})",
      {"table", "weights"});
  check_with_gradients("a = Gather(table indices); b = Gather(table indices); y = Mul(a b)",
                       {"table"});
  check_with_gradients(R"(y = Gather(table lengths) {"axis": 1})", {"table"});
  check_with_gradients("y = LengthsMean(rows lengths)", {"rows"});
  check_with_gradients("y = UnsortedSegmentMean(rows indices)", {"rows"});
  std::vector<int32_t> ids(entries);
  for (int32_t i = 0; i < entries; ++i) ids[i] = i / 7;
  feed("ids", {entries}, ids);
  check_with_gradients("y = SortedSegmentMean(rows ids)", {"rows"});

  feed_rows("table", {499, 2}, {3, 77, 498}, {1, 2, 0, 0, 5, 6});
  check_like_cpu(R"(y = SparseLengthsSum(table indices lengths); z = Gather(table indices)
                    dense = cast_storage(table) {"stype": "dense"}
                    some = cast_storage(dense) {"stype": "row_sparse"}
                    same = cast_storage(dense table) {"stype": "row_sparse"}
                    half = Cast(dense) {"to": "float16"}; h = SparseLengthsSum(half indices lengths))",
                 {"y", "z", "dense", "some", "same", "h"});
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL updates densely, lazily, in the standard way and by index") {
  const int64_t entries = feed_bags(401, 1201);
  feed("lr", {-0.1F});
  feed("iter", {1}, std::vector<int64_t>{3});
  feed_random("w", {1201, 7});
  feed_random("g", {1201, 7});
  feed_random("dy", {401, 7});
  feed_random("slices", {entries, 7});
  for (const char* name : {"m", "v"}) feed_random(name, {1201, 7}, 0.1F, 1);
  feed_random("h", {1201}, 0.1F, 1);
  const std::string lookup = "s = SparseLengthsTableGradient(w indices lengths dy);";
  for (const std::string& text :
       {std::string("w m v = Adam(w m v g lr iter); iter = Iter(iter)"),
        lookup + R"(w m v = Adadelta(w m v s lr) {"wd": 0.1})",
        lookup + R"(w m v = Adam(w m v s lr iter) {"lazy_update": 0})",
        lookup + R"(s m w = MomentumSGDUpdate(s m lr w) {"momentum": 0.9})",
        std::string("w m v = SparseAdam(w m v indices slices lr iter)"),
        std::string(
            R"(w h = RowWiseSparseAdagrad(w h indices slices lr) {"weight_decay": 0.1})")}) {
    CAPTURE(text);
    check_like_cpu(text, {}, 1e-5, 3);
  }
  store_all_rows("w");
  feed_rows("m", {1201, 7}, {5}, Floats(7, 2));
  check_like_cpu(lookup + "w m = Adagrad(w m s lr)", {}, 1e-5, 3);
}

TEST_CASE_FIXTURE(OpenCl, "OpenCL names the first bad input as the CPU does, and changes nothing") {
  std::vector<int32_t> indices(70000, 1);
  for (size_t i = 300; i < indices.size(); i += 100) indices[i] = static_cast<int32_t>(i);
  feed("indices", {70000}, indices);
  feed("lengths", {2}, std::vector<int32_t>{69999, 1});
  feed("lr", {-0.1F});
  feed_random("g", {70000, 2});
  for (const char* name : {"w", "m"}) feed_random(name, {9, 2}, 0.1F, 1);
  check_refused_like_cpu("w m = SparseAdagrad(w m indices g lr)", {});
  check_refused_like_cpu("y = SparseLengthsSum(w indices lengths)", {"y"});
  check_refused_like_cpu(R"(y = UnsortedSegmentSum(g indices) {"num_segments": 9})", {"y"});
  check_refused_like_cpu("y = SortedSegmentSum(g indices)", {"y"});
  check_refused_like_cpu("z = Sub(indices indices); y = Div(indices z)", {"y"});
  check_refused_like_cpu(
      "p l = SoftmaxWithLoss(g indices); d = SumReduceLike(p l); w = sgd_update(w m d)", {});
  for (const int64_t bad : {int64_t{-3}, int64_t{5}, int64_t{1} << 40}) {
    feed("lengths", {3}, std::vector<int64_t>{4, bad, 69990});
    check_refused_like_cpu("y = LengthsSum(g lengths)", {"y"});
  }
  feed("iter", {1}, std::vector<int64_t>{-2});
  feed_random("v", {9, 2}, 0.1F, 1);
  feed_random("g", {9, 2});
  check_refused_like_cpu("w m v = Adam(w m v g lr iter)", {});
  check_refused_like_cpu(R"(w m v = ftrl_update(w g m v) {"lr": 0})", {});
}

}  // namespace opdock::test
