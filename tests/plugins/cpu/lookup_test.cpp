#include <cmath>
#include <limits>

#include "tests/support/support.hpp"

namespace opdock::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Bench, "6,000 float16 ones in one segment sum to 6000") {
  for (const int64_t width : {1, 19}) {
    feed("x", {6000, width}, std::vector<Half>(6000 * width, Half(1.0F)));
    feed("ids", {6000}, std::vector<int32_t>(6000, 0));
    feed<int32_t>("lengths", {1}, {6000});
    for (const char* text : {"y = SparseLengthsSum(x ids lengths)", "y = LengthsSum(x lengths)",
                             "y = SortedSegmentSum(x ids)", "y = UnsortedSegmentSum(x ids)"}) {
      CHECK(compute(text, "y") == Floats(width, 6000));
    }
  }
}

TEST_CASE_FIXTURE(Bench, "float16 rows keep infinities and NaN, and weights round to the nearest") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Floats values = random_floats(67, 1, -3, 3);
  std::ranges::copy(Floats{kInfinity, -kInfinity, 1e-7F, 65519, 65520, std::nanf("")},
                    values.begin());
  feed("master", {1, 67}, values);
  feed("g", {1, 67}, Floats(67));
  feed("half", {1, 67}, std::vector<Half>(67, Half(0.0F)));
  feed<int32_t>("lengths", {1}, {1});
  const Floats y = compute(
      R"(half master = mp_sgd_update(half g master) {"lr": 1}; y = LengthsSum(half lengths))", "y");
  int right = 0;
  for (size_t i = 0; i < y.size(); ++i) {
    right += y[i] == static_cast<float>(Half(values[i])) ? 1 : 0;
  }
  CHECK(right == 66);
  CHECK(std::isnan(y[5]));
}

TEST_CASE_FIXTURE(Bench, "many long bags and their gradient, against a dense product") {
  for (const int64_t width : {3, 200}) {
    feed_random("table", {3000, width});
    const Floats weights = feed_random("weights", {4000});
    feed_random("dy", {100, width});
    host::run_init_net(host, workspace, net(R"(ids = UniformIntFill() {"shape": [4000], "max": 2999}
        lengths = ConstantFill() {"shape": [100], "value": 40})"));
    Floats matrix(100 * 3000);
    for (int64_t i = 0; i < 4000; ++i) {
      matrix[i / 40 * 3000 + workspace.get("ids").tensor().integer(i)] += weights[i];
    }
    feed("matrix", {100, 3000}, matrix);
    const Floats gradient =
        gradients("y = MatMul(matrix table); loss = Mul(y dy)", "loss", {"table"}).at("table");
    const Floats loss = get("loss");
    for (const std::string text :
         {"y = SparseLengthsWeightedSum(table weights ids lengths)",
          R"(m = cast_storage(matrix) {"stype": "csr"}; y = dot(m table))"}) {
      check_near(gradients(text + "; loss = Mul(y dy)", "loss", {"table"}).at("table"), gradient);
      check_near(get("loss"), loss);
      CHECK(session->output("table_grad").type().storage == Storage::row_sparse);
    }
  }
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(Bench, "sorted segment operators refuse ids that go back") {
  feed_random("x", {4, 2});
  feed<int32_t>("ids", {4}, {0, 1, 0, 1});
  CHECK_REFUSED(run("y = SortedSegmentSum(x ids)", {"y"}),
                "the segment id 0 at position 2 is not in ascending order");
  CHECK_REFUSED(run("y = SortedSegmentMean(x ids)", {"y"}),
                "the segment id 0 at position 2 is not in ascending order");
}

TEST_CASE_FIXTURE(Bench, "indices are checked even where there is nothing to write") {
  feed("thin", {2, 0}, Floats{});
  feed("none", {0, 1}, Floats{});
  feed("rows", {2, 1}, Floats{1, 2});
  feed("lr", {1});
  feed<int32_t>("ids", {2}, {7, 7});
  feed<int32_t>("lengths", {0}, {});
  for (const char* text : {R"(y = UnsortedSegmentSum(rows ids) {"num_segments": 0})",
                           R"(y = UnsortedSegmentMean(thin ids) {"num_segments": 2})",
                           "y = SparseLengthsSum(rows ids lengths)", "y = Gather(thin ids)",
                           "none = ScatterAssign(none ids rows); y = Copy(none)",
                           "y h = SparseAdagrad(none none ids rows lr)"}) {
    CHECK_REFUSED(run(text, {"y"}), "7 at position 0 is out of the range");
  }
}

TEST_CASE_FIXTURE(Bench, "index tensors of rank 2 work, through the gradient and the update") {
  feed("table", {4, 1}, Floats{10, 20, 30, 40});
  feed<int64_t>("ids", {2, 2}, {3, 1, -1, 3});
  host::Net step = host::differentiate(net("y = Gather(table ids)"), host.registry(),
                                       {.losses = {"y"}, .inputs = {"table"}})
                       .net;
  step.operators.push_back(net(R"(table = sgd_update(table table_grad) {"lr": 1})").operators[0]);
  run(step, {"y", "table_grad"}, {.fallback = host::FallbackPolicy::fail});
  CHECK(session->output("y").shape() == Shape{2, 2, 1});
  CHECK(session->output("table_grad").stored() == 2);
  CHECK(get("table") == Floats{10, 19, 30, 37});
}

TEST_CASE_FIXTURE(Bench, "a lookup in the result of a lookup still ends in a row_sparse gradient") {
  feed("table", {3, 1}, Floats{1, 2, 3});
  feed<int32_t>("first", {2}, {2, 0});
  feed<int32_t>("second", {2}, {0, 0});
  CHECK(gradients("a = Gather(table first); y = Gather(a second)", "y", {"table"}).at("table") ==
        Floats{0, 0, 2});
  CHECK(session->output("table_grad").type().storage == Storage::row_sparse);
  CHECK(warnings.size() == 1);
}

TEST_CASE_FIXTURE(Bench, "a row that a row_sparse table lacks is zero") {
  feed_rows("table", {5, 2}, {1, 3}, {1, 2, 3, 4});
  feed<int32_t>("ids", {3}, {3, 4, 1});
  feed<int32_t>("lengths", {1}, {3});
  CHECK(compute("y = Gather(table ids)", "y") == Floats{3, 4, 0, 0, 1, 2});
  CHECK(compute("y = SparseLengthsSum(table ids lengths)", "y") == Floats{4, 6});
  CHECK(warnings.empty());
}

}  // namespace opdock::test
