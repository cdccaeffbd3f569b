#include "tests/plugins/exact_values.hpp"

namespace opdock::test {

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Bench, "long sums of rows stay accurate") {
  ExactValues(*this, {}).check_long_sums(300'000);
  check_near(compute("y = SparseToDense(ids x)", "y"), {201 * 3e5F}, 2e-4);
  check_near(compute("y = DotProduct(wide wide)", "y"), {201 * 201 * 3e5F}, 2e-5);
  ExactValues(*this, {}).check_long_scatter(300'000);
}

TEST_CASE_FIXTURE(Bench, "long and short segments of any width are summed side by side") {
  constexpr int64_t kRows = 9000;
  for (const int64_t width : {3, 21, 530}) {
    std::vector<int32_t> ids(kRows);
    for (int64_t row = 0; row < kRows; ++row) ids[row] = row < 4096 ? 0 : (row < 4100 ? 1 : 2);
    feed("ids", {kRows}, ids);
    const Floats x = feed_random("x", {kRows, width}, 0, 1);
    std::vector<double> sums(3 * width);
    for (int64_t i = 0; i < std::ssize(x); ++i) sums[ids[i / width] * width + i % width] += x[i];
    for (const char* text : {"y = UnsortedSegmentSum(x ids)", "y = SortedSegmentSum(x ids)"})
      check_near(compute(text, "y"), Floats(sums.begin(), sums.end()));
  }
}

TEST_CASE_FIXTURE(Bench, "what a loss leaves out has the gradient 0") {
  ExactValues(*this, {}).check_rows_of_weight_zero();
  ExactValues(*this, {}).check_ignored_pixels();
}

TEST_CASE_FIXTURE(Bench, "cosines and casts are rounded once") {
  ExactValues(*this, {}).check_cosines();
  ExactValues(*this, {}).check_casts_from_float64();
}

TEST_CASE_FIXTURE(Bench, "normalizations are exact at any offset") {
  ExactValues values(*this, {});
  values.check_batch_norm();
  values.check_standardises("y m s = LayerNorm(x)", {1, -1});
  values.check_standardises("y = InstanceNorm(x one zero)", {1, 1, -1});
  feed("x", {1, 2}, Floats{1e8F, 1e8F + 8});
  feed("gamma", {2, 3});
  check_near(compute(R"(y m s = LayerNorm(x gamma gamma) {"elementwise_affine": 1})", "y"), {0, 6});
}

TEST_CASE_FIXTURE(Bench, "legacy_pad 2 centres windows that leave pixels out") {
  ExactValues(*this, {}).check_centred_windows();
}

TEST_CASE_FIXTURE(Bench,
                  "in ConvTranspose an infinity reaches only the outputs that it is added to") {
  feed("x", {1, 1, 1, 3}, Floats{1, INFINITY, 1});
  feed("w", {1, 1, 1, 3}, Floats{1, 1, 1});
  CHECK(compute(R"(y = ConvTranspose(x w) {"stride": 2})", "y") ==
        Floats{1, 1, INFINITY, INFINITY, INFINITY, 1, 1});
}

TEST_SUITE_END();

TEST_CASE("twenty million ones have the mean 1") {
  constexpr int64_t kRows = 20'000'000;
  Bench bench({.threads = 1});  // as two halves are each short enough
  bench.run(concat(R"(x = ConstantFill() {"value": 1.0, "shape": [)", kRows,
                   R"(]}; ids = ConstantFill(x) {"dtype": 2}; y = UnsortedSegmentMean(x ids))"),
            {"y"});
  check_near(bench.get("y"), {1});
}

TEST_CASE_FIXTURE(Bench, "the size of an empty tensor costs no time") {
  constexpr int64_t kHuge = int64_t{1} << 40;
  feed("x", {kHuge, 1, 0}, Floats{});
  feed<int32_t>("lengths", {1}, {5});
  CHECK(run("all last = SequenceEnds(x lengths)", {"all", "last"}).output("all").shape() ==
        Shape{kHuge, 1, 0});
  feed("image", {kHuge, 1, 1, 0}, Floats{});
  for (const char* name : {"one", "mean", "var"}) feed(name, Floats{1});
  run(R"(y mean var m s = SpatialBN(image one one mean var) {"is_test": 0}; )"
      R"(dx dscale dbias = SpatialBNGradient(image one y m s) {"is_test": 0})",
      {"dscale"});
  CHECK(get("dscale") == Floats{0});
  feed("a", {0, 0}, Floats{});
  for (const Shape& shape : {Shape{0, kHuge}, Shape{kHuge, 0}}) {
    feed("w", shape, Floats{});
    workspace.at("w").freeze();
    run(concat(R"(y = MatMul(a w) {"trans_b": )", shape[1] == 0 ? 1 : 0, "}"), {"y"});
    CHECK(session->output("y").shape() == Shape{0, kHuge});
  }
}

TEST_CASE_FIXTURE(Bench, "WeightedSumGradient refuses outputs that alternate") {
  for (const char* name : {"dy", "a", "u", "b", "v"}) feed(name, Floats{1});
  CHECK_REFUSED(
      compute(R"(a_grad u_grad b_grad v_grad = WeightedSumGradient(dy a u b v) {"grad_on_w": 1})",
              "u_grad"),
      "'u_grad' is out of place");
}

}  // namespace opdock::test
