#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {
namespace {

// Many repeat, and some count from the end.
std::vector<int64_t> indices_below(int64_t bound, int64_t count) {
  std::vector<int64_t> indices(count);
  for (int64_t i = 0; i < count; ++i) indices[i] = (i * i + 3 * i) % (2 * bound) - bound;
  return indices;
}

TEST_CASE_FIXTURE(CudaBench, "gathering and scattering by coordinates, with repeats") {
  feed_random("x", {23, 41});
  feed_random("updates", {57, 41});
  feed("each", {57, 41}, indices_below(23, int64_t{57} * 41));
  feed("rows", {57, 1}, indices_below(23, 57));
  for (const std::string text : {"y = GatherElements@2(x each)", "y = GatherND@2(x rows)"}) {
    check_like_cpu(text, {"y"}, 0);
    check_gradients_like_cpu(text + "; z = Mul(y updates)", "z", {"x"});
    check_short_floats(text, {"x"}, {"y"}, 0);
  }
  for (const char* reduction : {"none", "add", "max", "mul"}) {
    const std::string settings = concat(R"( {"reduction": ")", reduction, "\"}");
    check_like_cpu("y = ScatterElements@2(x each updates)" + settings, {"y"});
    check_like_cpu("y = ScatterND@2(x rows updates)" + settings, {"y"});
  }
  feed("rows", {57, 1}, indices_below(40, 57));
  check_refused_like_cpu("y = GatherND@2(x rows)", {"y"});
  check_refused_like_cpu("y = ScatterND@2(x rows updates)", {"y"});
}

TEST_CASE_FIXTURE(CudaBench, "comparisons, choices and running sums") {
  feed_random("x", {7, 1031});
  feed_random("row", {1031});
  feed<int64_t>("axis", {}, {1});
  const std::string choice = "less = LT(x row); y = Where@2(less x row)";
  check_like_cpu(choice, {"less", "y"}, 0);
  check_gradients_like_cpu(choice, "y", {"x", "row"});
  check_short_floats(choice, {"x", "row"}, {"y"}, 0);
  check_like_cpu(R"(y = CumSum@2(x axis) {"reverse": 1}; at = ArgMax@2(x) {"axis": 1})",
                 {"y", "at"}, 1e-4);
}

TEST_CASE_FIXTURE(CudaBench, "the layers of convnets, and their gradients") {
  feed_random("x", {2, 6, 13, 17});
  feed_random("w", {6, 2, 3, 2});
  feed_random("scale", {6}, 0.5, 1.5);
  feed_random("bias", {6});
  for (const std::string text :
       {R"(y = ConvTranspose(x w bias) {"group": 3, "stride": 2, "pad": 1, "adj": 1})",
        "y = InstanceNorm(x scale bias)", R"(y = LRN(x) {"size": 3, "alpha": 0.5, "beta": 0.75})",
        R"(y = ResizeNearest(x) {"height_scale": 2.0, "width_scale": 1.5})",
        R"(y = PadImage(x) {"pad": 3, "mode": "reflect"})", "y = NCHW2NHWC(x)"}) {
    CAPTURE(text);
    check_like_cpu(text, {"y"}, 1e-4);
    check_gradients_like_cpu(text + "; z = Sigmoid(y)", "z", {"x"});
    check_short_floats(text, {"x", "w", "scale", "bias"}, {"y"}, 4e-3);
  }
}

TEST_CASE_FIXTURE(CudaBench, "a sum takes dense and row_sparse terms together") {
  feed_random("x", {4, 2});
  feed_rows("rows", {4, 2}, {1, 3}, {5, 6, 7, 8});
  check_like_cpu("y = Sum(rows x rows); x = Sum(x rows)", {"y"});
}

TEST_CASE_FIXTURE(CudaBench, "many tables are looked up and updated together, and replayed") {
  constexpr int kTables = 19;
  feed("rate", {1}, Floats{-0.1F});
  feed<int32_t>("lengths", {4}, {300, 0, 1, 99});
  std::string lookups;
  std::string updates;
  Words bags;
  for (int t = 0; t < kTables; ++t) {
    const int64_t rows = 5 + 7 * t;
    feed_random(concat("w", t), {rows, 1 + t});
    feed_random(concat("h", t), {rows, 1 + t}, 1, 2);
    std::vector<int64_t> ids = indices_below(rows, 400);
    for (int64_t& id : ids) id = (id + rows) % rows;
    feed(concat("ids", t), {400}, ids);
    bags.push_back(concat("y", t));
    const std::string lookup = concat("w", t, " ids", t, " lengths");
    lookups += concat("y", t, " = SparseLengthsSum(", lookup, ");");
    updates += concat("g", t, " = SparseLengthsTableGradient(", lookup, " y", t, "); w", t, " h", t,
                      " = Adagrad(w", t, " h", t, " g", t, " rate);");
  }
  check_like_cpu(lookups + updates, bags, 1e-3, 5);
  CHECK(replay_count > 0);
  const auto is_merged = [](const std::string& type) {
    return type.find("::Many") != std::string::npos;
  };
  CHECK(std::ranges::count_if(steps_for(net(lookups + updates), bags), is_merged) == 4);

  feed("ids17", {400}, std::vector<int64_t>(400, 1000));
  CHECK_REFUSED(run(lookups + updates, bags, options),
                "the index 1000 at position 0 is out of the range [0, 124)");
}

}  // namespace
}  // namespace opdock::test
