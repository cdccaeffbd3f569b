// The recorded cases are small. These sizes cross the borders of tiles, blocks and threads' pieces.
#include <cmath>

#include "opdock/random.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

struct ConvCase {
  int64_t n, c, h, w, m, kernel, stride, pad, dilation, group;

  int64_t steps(int64_t size) const {
    return (size + 2 * pad - dilation * (kernel - 1) - 1) / stride + 1;
  }

  // Calls visit(x, w, y) with the offsets of every product's operands and result.
  template <class Visit>
  void for_each_product(const Visit& visit) const {
    const int64_t depth = c / group * kernel * kernel;
    const int64_t pixels = steps(h) * steps(w);
    for (int64_t y = 0; y < n * m * pixels; ++y) {
      const int64_t filter = y / pixels % m;
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t row = y % pixels / steps(w) * stride + k / kernel % kernel * dilation - pad;
        const int64_t column = y % steps(w) * stride + k % kernel * dilation - pad;
        const int64_t channel = filter / (m / group) * (c / group) + k / kernel / kernel;
        if (row < 0 || row >= h || column < 0 || column >= w) continue;
        visit(((y / pixels / m * c + channel) * h + row) * w + column, filter * depth + k, y);
      }
    }
  }
};

// Runs an operator with channels last, between blobs with channels first.
std::string channels_last(const std::string& call, const std::string& attributes) {
  return concat(
      R"(xt = Transpose(x) {"axes": [0, 2, 3, 1]}; wt = Transpose(w) {"axes": [0, 2, 3, 1]}; )",
      call, R"( {"order": "NHWC", )", attributes, R"(}; y = Transpose(yt) {"axes": [0, 3, 1, 2]})");
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Bench, "matrix products") {
  const std::array<int64_t, 3> sizes[] = {{1, 70, 600},   {7, 129, 17},    {8, 64, 513},
                                          {101, 300, 45}, {200, 10, 1030}, {3, 5, 0}};
  for (const auto& size : sizes) {
    const int64_t m = size[0];
    const int64_t n = size[1];
    const int64_t k = size[2];
    for (const int form : {0, 1, 2, 3}) {
      const bool trans_a = form % 2 == 1;
      const bool trans_b = form / 2 == 1;
      const Floats a = feed_random("a", trans_a ? Shape{k, m} : Shape{m, k});
      const Floats b = feed_random("b", trans_b ? Shape{n, k} : Shape{k, n});
      Floats expected(m * n);
      for (int64_t i = 0; i < m * n; ++i) {
        double sum = 0;
        for (int64_t j = 0; j < k; ++j) {
          sum += a[trans_a ? j * m + i / n : i / n * k + j] *
                 b[trans_b ? i % n * k + j : j * n + i % n];
        }
        expected[i] = static_cast<float>(sum);
      }
      const std::string text =
          concat(R"(y = MatMul(a b) {"trans_a": )", form % 2, R"(, "trans_b": )", form / 2, "}");
      check_near(compute(text, "y"), expected, 1e-4);
      workspace.freeze_all();
      check_near(compute(text, "y"), expected, 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(Bench, "convolutions and their gradients, in both orders") {
  const ConvCase cases[] = {{3, 5, 19, 17, 20, 3, 1, 1, 1, 1}, {1, 70, 6, 5, 140, 3, 1, 1, 1, 1},
                            {9, 3, 23, 20, 8, 5, 2, 2, 1, 1},  {2, 12, 9, 9, 18, 3, 1, 3, 2, 3},
                            {2, 33, 8, 9, 17, 1, 1, 0, 1, 1},  {2, 4, 7, 7, 4, 2, 1, 3, 1, 4},
                            {1, 140, 5, 5, 130, 3, 2, 0, 1, 1}};
  for (const ConvCase& c : cases) {
    const Floats x = feed_random("x", {c.n, c.c, c.h, c.w});
    const Floats w = feed_random("w", {c.m, c.c / c.group, c.kernel, c.kernel});
    const Floats b = feed_random("b", {c.m});
    const Floats dy = feed_random("dy", {c.n, c.m, c.steps(c.h), c.steps(c.w)});
    Floats y(dy.size());
    Floats dx(x.size());
    Floats dw(w.size());
    Floats db(b.size());
    for (size_t i = 0; i < y.size(); ++i) {
      const size_t filter = i / (y.size() / c.n / c.m) % c.m;
      y[i] = b[filter];
      db[filter] += dy[i];
    }
    c.for_each_product([&](int64_t xi, int64_t wi, int64_t yi) {
      y[yi] += x[xi] * w[wi];
      dx[xi] += dy[yi] * w[wi];
      dw[wi] += dy[yi] * x[xi];
    });
    const std::string attributes =
        concat(R"("stride": )", c.stride, R"(, "pad": )", c.pad, R"(, "dilation": )", c.dilation,
               R"(, "group": )", c.group);
    for (const std::string& text : {"y = Conv(x w b) {" + attributes + "}",
                                    channels_last("yt = Conv(xt wt b)", attributes)}) {
      CAPTURE(text);
      check_near(compute(text, "y"), y, 1e-4);
      const auto result = gradients(text + "; loss = Mul(y dy)", "loss", {"x", "w", "b"});
      check_near(result.at("x"), dx, 1e-4);
      check_near(result.at("w"), dw, 1e-4);
      check_near(result.at("b"), db, 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(
    Bench, "pooling and batch normalization agree between the orders, which share little code") {
  feed_random("w", {1, 1, 1, 1});
  for (const Shape& shape :
       {Shape{9, 20, 14, 14}, Shape{2, 3, 6, 70}, Shape{5, 7, 2, 2}, Shape{1, 2, 4, 32}}) {
    feed_random("x", shape);
    feed_random("scale", {shape[1]}, 0.5, 1);
    for (const char* name : {"bias", "mean", "var"}) feed_random(name, {shape[1]});
    const std::array<const char*, 4> forms[] = {
        {"", "MaxPool", "", R"("kernel": 2, "stride": 2)"},
        {"", "AveragePool", "", R"("kernel": 3, "stride": 2, "pad": 1)"},
        {"mean var m s", "SpatialBN", "scale bias mean var", R"("epsilon": 0.01)"}};
    for (const auto& form : forms) {
      const std::string first =
          concat("y ", form[0], " = ", form[1], "(x ", form[2], ") {", form[3], "}; loss = Exp(y)");
      const std::string last =
          channels_last(concat("yt ", form[0], " = ", form[1], "(xt ", form[2], ")"), form[3]) +
          "; loss = Exp(y)";
      CAPTURE(first);
      check_near(compute(first, "y"), compute(last, "y"));
      check_near(gradients(first, "loss", {"x"}).at("x"), gradients(last, "loss", {"x"}).at("x"),
                 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(Bench, "batch normalization stays accurate far from zero") {
  feed("x", {4, 1}, Floats{10'000.5F, 9'999.5F, 10'000.5F, 9'999.5F});
  for (const char* name : {"scale", "var"}) feed(name, {1});
  for (const char* name : {"bias", "mean"}) feed(name, {0});
  check_near(compute(R"(y mean var m s = SpatialBN(x scale bias mean var) {"epsilon": 0})", "y"),
             {1, -1, 1, -1});
}

TEST_CASE_FIXTURE(Bench, "long sums do not drift, along either axis") {
  const char* fill = R"(x = ConstantFill() {"shape": [1000000, 3], "value": 0.1}; )";
  check_near(compute(concat(fill, R"(y = ReduceMean(x) {"axes": [0]})"), "y"), Floats(3, 0.1F),
             1e-6);
  check_near(compute(concat(fill, "y = ReduceMean(x)"), "y"), {0.1F}, 2e-6);
  check_near(compute(concat(fill, "y = AveragedLoss(x)"), "y"), {0.1F}, 2e-6);
}

TEST_CASE_FIXTURE(Bench, "segment sums, with few segments and with many") {
  for (const int64_t segments : {7, 9000}) {
    const int64_t rows = 5000;
    const int64_t width = 37;
    const Floats x = feed_random("x", {rows, width});
    std::vector<int64_t> ids(rows);
    Floats expected(segments * width);
    for (int64_t row = 0; row < rows; ++row) {
      ids[row] = static_cast<int64_t>(RandomStream(1).below(row, segments));
      for (int64_t i = 0; i < width; ++i) expected[ids[row] * width + i] += x[row * width + i];
    }
    feed("ids", {rows}, ids);
    check_near(
        compute(concat(R"(y = UnsortedSegmentSum(x ids) {"num_segments": )", segments, "}"), "y"),
        expected, 1e-4);
  }
}

TEST_CASE_FIXTURE(Bench, "slices of several axes, and gradients that Caffe2 lacks") {
  feed("x", {2, 3, 2}, Floats{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  CHECK(compute(R"(y = Slice(x) {"starts": [1, 1, 1], "ends": [2, -1, 2]})", "y") == Floats{9, 11});
  feed("b", {2, 1}, Floats{1, 2});
  CHECK(gradients(R"(y = BatchMatMul(x b) {"broadcast": 1})", "y", {"b"}).at("b") ==
        Floats{30, 36});
  CHECK(gradients(R"(y = MatMul(x b) {"axis_a": 2})", "y", {"b"}).at("b") == Floats{30, 36});
  CHECK(gradients("y = SumSqrElements(b)", "y", {"b"}).at("b") == Floats{2, 4});
}

TEST_SUITE_END();

}  // namespace opdock::test
