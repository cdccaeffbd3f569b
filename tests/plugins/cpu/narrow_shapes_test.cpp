// Kernels that choose their loops by shape, beside plain formulas, on shapes drawn from a seed.
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "opdock/standard/cast.hpp"
#include "opdock/standard/elementwise.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using Integers = std::vector<int64_t>;

struct Drawn : Bench {
  int64_t pick(std::initializer_list<int64_t> list) { return list.begin()[random() % list.size()]; }

  // With at most about 40,000 elements, which is enough for several threads.
  Shape shape(int rank) {
    for (;;) {
      Shape drawn;
      while (drawn.rank() < rank)
        drawn.append(pick({1, 2, 3, 4, 5, 8, 9, 17, 47, 48, 65, 130, 5000}));
      if (drawn.count() <= 40'000) return drawn;
    }
  }

  static std::string list(const Shape& values) { return concat(values); }

  template <class T>
  std::vector<T> elements(const std::string& name) {
    const std::span<const T> values = session->output(name).elements<T>();
    return {values.begin(), values.end()};
  }

  // For each position in `sizes`, start plus its index on each axis times that axis's stride.
  static Integers offsets(const Shape& sizes, const Shape& strides, int64_t start = 0) {
    Integers all{start};
    for (int axis = 0; axis < sizes.rank(); ++axis) {
      Integers longer;
      for (const int64_t outer : all) {
        for (int64_t i = 0; i < sizes[axis]; ++i) longer.push_back(outer + i * strides[axis]);
      }
      all = std::move(longer);
    }
    return all;
  }

  // 0 along the axes of size 1.
  static Shape strides(const Shape& sizes) {
    Shape result = sizes;
    for (int axis = 0; axis < sizes.rank(); ++axis)
      result[axis] = sizes[axis] == 1 ? 0 : sizes.count(axis + 1);
    return result;
  }

  template <class T>
  void check_copies() {
    const Shape sizes = shape(3);
    std::vector<T> x(sizes.count());
    for (T& value : x) value = static_cast<T>(random() % 251);
    feed("x", sizes, x);
    const auto check = [&](const std::string& text, const Integers& sources) {
      run(text, {"y"});
      CHECK_MESSAGE(
          std::ranges::equal(elements<T>("y"), sources, {}, {}, [&](int64_t at) { return x[at]; }),
          text, " of ", list(sizes));
    };
    const Shape from = strides(sizes);
    std::array<int, 3> axes{0, 1, 2};
    std::ranges::shuffle(axes, random);
    const auto [a, b, c] = axes;
    check("y = Transpose(x) {\"axes\": " + list({a, b, c}) + "}",
          offsets({sizes[a], sizes[b], sizes[c]}, {from[a], from[b], from[c]}));
    const int64_t tiles = sizes.count() > 2000 ? 2 : pick({2, 3, 9, 40, 300});
    check(concat(R"(y = Tile(x) {"tiles": )", tiles, R"(, "axis": )", a, "}"),
          offsets(sizes.inserting(a, tiles), from.inserting(a, 0)));
    check(concat(R"(y parts = Concat(x x) {"axis": )", b, "}"),
          offsets(sizes.inserting(b, 2), from.inserting(b, 0)));
    check(concat(R"(y parts = Concat(x x x) {"axis": )", c, R"(}; p y q = Split(y) {"axis": )", c,
                 "}"),
          offsets(sizes, from));
    const int64_t skipped = sizes[c] / 2;
    check(concat(R"(y = Slice(x) {"ends": [-1, -1, -1], "starts": )",
                 list(Shape{0, 0, 0}.with(c, skipped)), "}"),
          offsets(sizes.with(c, sizes[c] - skipped), from, skipped * from[c]));
  }

  std::minstd_rand random{7};  // NOLINT(bugprone-random-generator-seed): it should repeat
};

// Few different values, so that there are ties, with zeros of both signs.
Floats with_ties(int64_t count, uint64_t seed, bool has_nan) {
  Floats values = random_floats(count, seed, -9, 9);
  for (float& value : values)
    value = value > 8.95F && has_nan ? NAN : (value < -8.5F ? -INFINITY : std::trunc(value));
  return values;
}

bool is_same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE_FIXTURE(Drawn, "elements of every size are transposed, tiled, joined and sliced") {
  for (int round = 0; round < 8; ++round) {
    check_copies<uint8_t>();
    check_copies<int16_t>();
    check_copies<float>();
    check_copies<int64_t>();
  }
}

TEST_CASE_FIXTURE(Drawn, "a few long rows are copied in pieces") {
  const Floats x = feed_random("x", {3, 100'003});
  CHECK(std::ranges::equal(compute(R"(y = Slice(x) {"starts": [0, 2], "ends": [-1, -1]})", "y"),
                           offsets({3, 100'001}, {100'003, 1}, 2), {}, {},
                           [&](int64_t at) { return x[at]; }));
}

TEST_CASE_FIXTURE(Drawn, "very short axes are moved to either end") {
  for (const Shape& sizes : {Shape{2, 5, 9, 17}, Shape{17, 5, 9, 3}, Shape{3, 9, 8, 2}}) {
    const Floats x = feed_random("x", sizes);
    const Shape from = strides(sizes);
    std::array<int, 4> axes{0, 1, 2, 3};
    while (std::ranges::next_permutation(axes).found) {
      const auto [a, b, c, d] = axes;
      const Integers sources =
          offsets({sizes[a], sizes[b], sizes[c], sizes[d]}, {from[a], from[b], from[c], from[d]});
      CHECK(std::ranges::equal(
          compute("y = Transpose(x) {\"axes\": " + list({a, b, c, d}) + "}", "y"), sources, {}, {},
          [&](int64_t at) { return x[at]; }));
    }
  }
}

TEST_CASE_FIXTURE(Drawn, "rows of any length broadcast") {
  for (int round = 0; round < 40; ++round) {
    const Shape sizes = shape(3);
    Shape left = sizes;
    Shape right = sizes;
    for (int axis = 0; axis < 3; ++axis) {
      if (const int64_t side = pick({0, 1, 2}); side > 0) (side == 1 ? left : right)[axis] = 1;
    }
    const Floats a = with_ties(left.count(), round, false);
    const Floats b = random_floats(right.count(), round);
    feed("a", left, a);
    feed("b", right, b);
    const Integers in_a = offsets(sizes, strides(left));
    const Integers in_b = offsets(sizes, strides(right));
    Floats expected(in_a.size());
    for (size_t i = 0; i < in_a.size(); ++i) expected[i] = a[in_a[i]] - b[in_b[i]];
    CAPTURE(list(left) + list(right));
    CHECK((compute("y = Sub(a b)", "y") == expected));
    CHECK((compute(R"(a = Cast(a) {"to": "float64"}; b = Cast(b) {"to": "float64"}; )"
                   R"(y = Sub(a b); y = Cast(y) {"to": "float32"})",
                   "y") == expected));
  }
}

TEST_CASE_FIXTURE(Drawn, "sums, maxima and the largest values are found along any axis") {
  for (int round = 0; round < 40; ++round) {
    const Shape sizes = shape(2 + round % 2);
    const auto axis = static_cast<int>(random() % sizes.rank());
    const int64_t k = std::min(pick({1, 2, 7, 40, 70, 300}), sizes[axis]);
    const Floats x = round % 4 == 0 ? random_floats(sizes.count(), round)
                                    : with_ties(sizes.count(), round, round % 4 == 1);
    feed("x", sizes, x);
    run(concat(R"(sum = ReduceSum(x) {"axes": [)", axis, R"(]}; peak = ReduceMax(x) {"axes": [)",
               axis, R"(]}; first = ArgMax(x) {"axis": )", axis,
               R"(}; values top = TopK(x) {"axis": )", axis, R"(, "k": )", k, "}"),
        {"sum", "peak", "first", "top"});
    const Floats sums = get("sum");
    const Floats peaks = get("peak");
    const Integers first = elements<int64_t>("first");
    const Integers top = elements<int64_t>("top");
    const int64_t stride = sizes.count(axis + 1);
    int64_t misses = 0;
    for (int64_t line = 0; line < std::ssize(sums); ++line) {
      const auto at = [&](int64_t i) {
        return x[(line / stride * sizes[axis] + i) * stride + line % stride];
      };
      Integers order(sizes[axis]);
      std::iota(order.begin(), order.end(), 0);
      double sum = 0;
      for (const int64_t i : order) sum += at(i);
      std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
        return at(i) > at(j) || (std::isnan(at(i)) && !std::isnan(at(j)));
      });
      bool is_right =
          first[line] == order[0] && is_same(peaks[line], at(order[0])) &&
          (is_same(sums[line], static_cast<float>(sum)) || std::abs(sums[line] - sum) < 1e-4);
      for (int64_t i = 0; i < k; ++i)
        is_right = is_right && top[(line / stride * k + i) * stride + line % stride] == order[i];
      misses += is_right ? 0 : 1;
    }
    CHECK_MESSAGE(misses == 0, list(sizes), ", axis ", axis, ", k ", k);
  }
}

TEST_CASE_FIXTURE(Drawn, "Pow follows the C library") {
  Floats values{0,        -0.0F,     1,     -1,       2,         -2,    3,
                -3,       0.5F,      -0.5F, 1.0001F,  1e-42F,    3e38F, -3e38F,
                16777215, -16777215, 1e5F,  INFINITY, -INFINITY, NAN};
  for (const float value : random_floats(60, 1, -30, 30)) values.push_back(value);
  const int64_t count = std::ssize(values);
  feed("a", {count, 1}, values);
  feed("b", {count}, values);
  const Floats y = compute("y = Pow(a b)", "y");
  for (int64_t i = 0; i < count * count; ++i) {
    const auto exact =
        static_cast<float>(std::pow(double{values[i / count]}, double{values[i % count]}));
    const bool is_near = is_same(y[i], exact) || y[i] == std::nextafter(exact, y[i]);
    if (is_near && (std::isnan(exact) || std::signbit(y[i]) == std::signbit(exact))) continue;
    FAIL_CHECK(values[i / count], " ^ ", values[i % count], " is ", y[i]);
  }
  feed("x", {-2, 4, 10});
  CHECK(compute(R"(y = Pow(x) {"exponent": 4.0})", "y") == Floats{16, 256, 10000});
  CHECK(compute(R"(y = Pow(x) {"exponent": 3.0})", "y") == Floats{-8, 64, 1000});
  check_near(compute(R"(y = Pow(x) {"exponent": -2.0})", "y"), {0.25F, 0.0625F, 0.01F});
  CHECK(compute(R"(y = Pow(x) {"exponent": -0.5})", "y")[1] == 0.5F);
}

TEST_CASE_FIXTURE(Drawn, "every pair of dtypes is cast alike in vectors and one by one") {
  std::vector<double> values{
      0,      -0.0,    0.9, -0.9,   127.5,         128,    -129,  255.5,    256,       32768,
      -32769, 65535.5, 7e4, 0x1p31, -0x1p31 - 200, 0x1p63, -1e30, INFINITY, -INFINITY, NAN};
  for (const float value : random_floats(2100, 1, -300, 300)) values.push_back(value);
  for (const DTypeFacts& from : kDTypes) {
    visit(from.dtype, [&]<class From>(From) {
      host::Value x(host.allocator(), from.dtype, {std::ssize(values)});
      std::ranges::transform(values, x.data<From>(), cast_element<From, double>);
      workspace.set("x", std::move(x));
      for (const DTypeFacts& to : kDTypes) {
        run(concat(R"(y = Cast(x) {"to": ")", to.name, "\"}"), {"y"});
        visit(to.dtype, [&]<class To>(To) {
          const auto agree = [](From given, To cast) {
            const auto a = convert<double>(cast);
            const auto b = convert<double>(cast_element<To>(given));
            return a == b || (std::isnan(a) && std::isnan(b));
          };
          CHECK_MESSAGE(std::ranges::equal(workspace.get("x").elements<From>(),
                                           session->output("y").elements<To>(), agree),
                        concat(from.name, " to ", to.name));
        });
      }
    });
  }
}

TEST_CASE_FIXTURE(Drawn, "Unique takes values that are close together, or far apart") {
  for (const int64_t step : {int64_t{1}, int64_t{1000}, INT64_MAX / 500}) {
    Integers x(3000);
    for (int64_t& value : x) value = (static_cast<int64_t>(random() % 1001) - 500) * step;
    feed("x", {3000}, x);
    run("y remapping = Unique(x)", {"y", "remapping"});
    const Integers y = elements<int64_t>("y");
    CHECK(std::ranges::equal(y, std::set(x.begin(), x.end())));
    CHECK(std::ranges::equal(elements<int32_t>("remapping"), x, {},
                             [&](int32_t at) { return y.at(at); }));
  }
}

TEST_CASE_FIXTURE(Drawn, "products with few rows, few columns or little depth") {
  for (int round = 0; round < 60; ++round) {
    const Shape sizes = shape(3);
    const int64_t m = sizes[0];
    const int64_t k = sizes[1];
    const int64_t n = sizes[2];
    const bool turns_a = round % 4 == 1 || round % 4 == 2;
    const bool turns_b = round % 4 >= 2;
    const Floats a = feed_random("a", turns_a ? Shape{k, m} : Shape{m, k});
    const Floats b = feed_random("b", turns_b ? Shape{n, k} : Shape{k, n});
    const bool is_layer = turns_b && !turns_a;
    const Floats bias = feed_random("bias", {n});
    Floats expected;
    for (int64_t i = 0; i < m * n; ++i) {
      double sum = is_layer ? bias[i % n] : 0;
      for (int64_t j = 0; j < k; ++j)
        sum +=
            a[turns_a ? j * m + i / n : i / n * k + j] * b[turns_b ? i % n * k + j : j * n + i % n];
      expected.push_back(static_cast<float>(sum));
    }
    CAPTURE(list(sizes));
    check_near(compute(is_layer ? "y = FC(a b bias)"
                                : concat(R"(y = MatMul(a b) {"trans_a": )", int{turns_a},
                                         R"(, "trans_b": )", int{turns_b}, "}"),
                       "y"),
               expected, 1e-4);
  }
}

TEST_CASE_FIXTURE(Drawn, "windows over planes agree with the general kernels") {
  for (int round = 0; round < 30; ++round) {
    const int64_t height = pick({3, 4, 9, 20});
    const int64_t width = pick({3, 7, 17, 40, 70});
    const int64_t kernel = round % 5 == 0 ? 1 : pick({2, 3, 3});
    const int64_t stride = kernel == 1 ? 1 : pick({1, 2, 2, 3});
    const int64_t pad = pick({0, 1, 2}) % kernel;
    const Shape image{2, 3, height, width};
    feed("x", image, with_ties(image.count(), round, false));
    feed("x", image, compute(R"(y = Clip(x) {"min": -9.0})", "y"));
    feed_random("w", {3, round % 10 == 0 ? 3 : 1, kernel, kernel});
    feed_random("b", {3});
    // With a third axis of windows, or with the channels last, no kernel works on planes.
    const auto settings = [&](bool is_deep) {
      return concat(R"("kernels": [)", is_deep ? "1, " : "", kernel, ", ", kernel,
                    R"(], "strides": [)", is_deep ? "1, " : "", stride, ", ", stride,
                    R"(], "pads": )",
                    list(is_deep ? Shape{0, pad, pad, 0, pad, 0} : Shape{pad, pad, pad, 0}));
    };
    const std::string group = concat(R"({"group": )", round % 10 == 0 ? 1 : 3, ", ");
    const std::pair<std::string, Words> calls[] = {{"Conv(@x @w b) " + group, {"x", "w", "b"}},
                                                   {"MaxPool(@x) {", {"x"}},
                                                   {"AveragePool(@x) {", {"x"}}};
    for (const auto& [call, by] : calls) {
      const auto on = [&call = call](char prefix) {
        std::string text = call;
        std::ranges::replace(text, '@', prefix);
        return text;
      };
      const std::string plain = "y = " + on(' ') + settings(false) + "}";
      const std::string deep = concat(
          R"(dx = ExpandDims(x) {"dims": [2]}; dx = NCHW2NHWC(dx); dw = ExpandDims(w) {"dims": [2]}; dw = NCHW2NHWC(dw); y = )",
          on('d'), settings(true),
          R"(, "order": "NHWC"}; y = NHWC2NCHW(y); y = Squeeze(y) {"dims": [2]})");
      CAPTURE(plain + list(image));
      const Floats expected = compute(deep, "y");
      feed_random("seed", session->output("y").shape());
      check_near(compute(plain, "y"), expected, 1e-4);
      const auto slopes = gradients(deep + "; loss = Mul(y seed)", "loss", by);
      for (const auto& [name, slope] : gradients(plain + "; loss = Mul(y seed)", "loss", by))
        check_near(slope, slopes.at(name), 1e-3);
    }
  }
}

TEST_CASE_FIXTURE(Drawn, "a difference's gradients are copied and summed in one pass") {
  for (int round = 0; round < 30; ++round) {
    const Shape sizes = shape(3);
    Shape right = sizes;
    for (int axis = 0; axis < 3; ++axis) right[axis] = pick({1, sizes[axis]});
    const Floats dy = feed_random("dy", sizes);
    feed_random("b", right);
    run("da db = SubGradient(dy dy b)", {"da", "db"});
    const Integers in_b = offsets(sizes, strides(right));
    std::vector<double> sums(right.count());
    for (size_t i = 0; i < dy.size(); ++i) sums[in_b[i]] -= dy[i];
    CAPTURE(list(sizes) + list(right));
    CHECK((get("da") == dy));
    check_near(get("db"), Floats(sums.begin(), sums.end()), 1e-3);
  }
}

TEST_CASE_FIXTURE(Drawn, "bags of any width are summed, and multiplied row by row") {
  for (const int64_t width : {1, 2, 3, 7, 8, 13, 72, 97, 200}) {
    const Floats table = feed_random("table", {50, width});
    std::vector<int32_t> lengths(41);
    Integers ids;
    Floats sums(lengths.size() * width);
    Floats squares(lengths.size());
    for (size_t bag = 0; bag < lengths.size(); ++bag) {
      lengths[bag] = static_cast<int32_t>(pick({0, 1, 2, 9}));
      for (int i = 0; i < lengths[bag]; ++i) {
        ids.push_back(static_cast<int64_t>(random() % 50));
        for (int64_t j = 0; j < width; ++j) sums[bag * width + j] += table[ids.back() * width + j];
      }
      for (const float sum : std::span(sums).subspan(bag * width, width)) squares[bag] += sum * sum;
    }
    feed("lengths", {41}, lengths);
    feed("wide", {std::ssize(ids)}, ids);
    feed("narrow", {std::ssize(ids)}, std::vector<int32_t>(ids.begin(), ids.end()));
    for (const char* name : {"wide", "narrow"}) {
      run(concat("y = SparseLengthsSum(table ", name, " lengths); z = DotProduct(y y)"),
          {"y", "z"});
      CHECK((get("y") == sums));
      check_near(get("z"), squares, 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(Drawn, "products of doubles and of integers are exact") {
  const auto check = [&]<class T>(T largest) {
    const int64_t m = pick({1, 2, 3, 7, 37});
    const int64_t k = pick({0, 1, 5, 70, 130});
    const int64_t n = pick({1, 3, 9, 50, 200});
    const bool turns_a = pick({0, 1}) == 1;
    const bool turns_b = pick({0, 1}) == 1;
    const auto draw = [&](const char* name, const Shape& sizes) {
      std::vector<T> values(sizes.count());
      for (T& value : values) value = largest / 8 * static_cast<T>(pick({-7, -2, 0, 1, 3, 5}));
      feed(name, sizes, values);
      return values;
    };
    const std::vector<T> a = draw("a", turns_a ? Shape{k, m} : Shape{m, k});
    const std::vector<T> b = draw("b", turns_b ? Shape{n, k} : Shape{k, n});
    std::vector<T> expected(m * n);
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t j = 0; j < k; ++j) {
        const T term =
            opdock::compute(Operation::multiply, a[turns_a ? j * m + i / n : i / n * k + j],
                            b[turns_b ? i % n * k + j : j * n + i % n]);
        expected[i] = opdock::compute(Operation::add, expected[i], term);
      }
    }
    run(concat(R"(y = MatMul@2(a b) {"trans_a": )", int{turns_a}, R"(, "trans_b": )", int{turns_b},
               "}"),
        {"y"});
    CHECK_MESSAGE((elements<T>("y") == expected), list({m, k, n}));
  };
  for (int round = 0; round < 20; ++round) {
    check(1e6);
    check(INT32_MAX);
    check(INT64_MAX);
  }
}

TEST_CASE_FIXTURE(Drawn,
                  "wide images with few channels are convolved as with their channels last") {
  for (int round = 0; round < 24; ++round) {
    const int64_t groups = pick({1, 1, 2});
    const int64_t channels = pick({1, 2, 4});
    const int64_t filters = groups * pick({2, 3, 5, 21});
    const Shape kernel{pick({1, 2, 3}), pick({1, 3, 4})};
    const Shape image{pick({1, 1, 3}), groups * channels, pick({5, 9, 40}), pick({56, 57, 83})};
    feed_random("x", image);
    feed_random("w", {filters, channels, kernel[0], kernel[1]});
    feed_random("b", {filters});
    const std::string settings =
        concat(R"({"group": )", groups, R"(, "strides": )", list({pick({1, 2, 3}), pick({1, 2})}),
               R"(, "dilations": )", list({pick({1, 2}), pick({1, 2})}), R"(, "pads": )",
               list({pick({0, 1, 4}), pick({0, 1, 4}), pick({0, 2}), pick({0, 2})}));
    const std::string plain = "y = Conv(x w b) " + settings + "}";
    const std::string turned = "tx = NCHW2NHWC(x); tw = NCHW2NHWC(w); y = Conv(tx tw b) " +
                               settings + R"(, "order": "NHWC"}; y = NHWC2NCHW(y))";
    CAPTURE(plain + list(image) + list(kernel));
    const Floats expected = compute(turned, "y");
    feed_random("seed", session->output("y").shape());
    check_near(compute(plain, "y"), expected, 1e-4);
    const auto slopes = gradients(turned + "; loss = Mul(y seed)", "loss", {"x", "w", "b"});
    for (const auto& [name, slope] :
         gradients(plain + "; loss = Mul(y seed)", "loss", {"x", "w", "b"}))
      check_near(slope, slopes.at(name), 1e-3);
  }
}

TEST_CASE_FIXTURE(Drawn, "dilated pools of floats agree with those of doubles") {
  for (int round = 0; round < 30; ++round) {
    const Shape image{pick({1, 5, 43}), 3, pick({5, 12}), pick({5, 9, 20, 21, 37, 70})};
    const std::string settings =
        concat(R"({"kernel_shape": [2, 3], "dilations": [2, )", pick({1, 2}), R"(], "strides": )",
               list({pick({1, 2}), pick({1, 2, 3})}), R"(, "ceil_mode": )", pick({0, 1}),
               R"(, "pads": )", list({pick({0, 1}), pick({0, 2}), 1, pick({0, 1})}), "}");
    feed("x", image, with_ties(image.count(), round, round % 2 == 0));
    CAPTURE(settings + list(image));
    run(concat(R"(wide = Cast(x) {"to": "float64"}; peak at = MaxPool@2(x) )", settings,
               "; wide_peak wide_at = MaxPool@2(wide) ", settings, "; mean = AveragePool@2(x) ",
               settings, "; wide_mean = AveragePool@2(wide) ", settings),
        {"peak", "at", "mean", "wide_peak", "wide_at", "wide_mean"});
    const auto agree = [](float a, double b) { return is_same(a, static_cast<float>(b)); };
    CHECK((elements<int64_t>("at") == elements<int64_t>("wide_at")));
    CHECK(std::ranges::equal(get("peak"), elements<double>("wide_peak"), agree));
    CHECK(std::ranges::equal(get("mean"), elements<double>("wide_mean"), agree));
  }
}

TEST_SUITE_END();

}  // namespace opdock::test
