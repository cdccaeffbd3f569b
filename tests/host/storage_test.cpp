#include "opdock/plugin.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

// Replaces two Negatives in a row by a Copy, or with `Reckless` by a read of its own output.
template <bool Reckless>
void cancel_negations(const RewriteContext& c) {
  for (int64_t second = 0; second < c.node_count(); ++second) {
    const std::optional<int64_t> first = c.writer(c.node(second).input_name(0));
    if (c.node(second).type() != "Negative" || !first || c.node(*first).type() != "Negative") {
      continue;
    }
    const Names outputs{c.node(second).output_name(0)};
    const Names inputs{Reckless ? outputs[0] : c.node(*first).input_name(0)};
    const opd_node copy = make_node("Copy", inputs, outputs, {});
    c.replace(std::array{*first, second}, std::span(&copy, 1));
  }
}

template <bool Reckless>
void add_rewrite(Registry& r) {
  r.rewrite<cancel_negations<Reckless>>("cancel", "");
}

constexpr char kName[] = "rewriter";

}  // namespace

TEST_CASE_FIXTURE(Bench, "densifying follows the fallback policy, and shows in the plan") {
  feed_rows("x", {3, 1}, {1}, {-2});
  const char* text = "a = Abs(x); b = Sqr(x); y = Add(a b)";
  CHECK_REFUSED(run(text, {"y"}, {.fallback = host::FallbackPolicy::fail}),
                "Abs has no sparse kernel for (row_sparse), so 'x' is made dense");
  run(text, {"y"}, {.fallback = host::FallbackPolicy::allow});
  CHECK(warnings.empty());
  CHECK(get("y") == Floats{0, 6, 0});
  CHECK(steps() == Words{"cast_storage", "cpu::Elementwise"});
  run(text, {"y"});
  run(text, {"y"});
  CHECK(warnings.size() == 2);
}

TEST_CASE_FIXTURE(Bench, "what is updated densely is written back in its own storage") {
  feed("w", {3, 1}, Floats{1, 1, 1});
  feed_rows("g", {3, 1}, {0}, {1});
  feed_rows("mom", {3, 1}, {2}, {4});
  run(R"(w mom = sgd_mom_update(w g mom) {"lr": 1, "momentum": 0.5})", {});
  CHECK(steps() == Words{"cast_storage", "cast_storage", "sgd_mom_update", "cast_storage"});
  CHECK(workspace.get("mom").type().storage == Storage::row_sparse);
  CHECK(get("mom") == Floats{-1, 0, 2});
  CHECK(get("w") == Floats{0, 1, 3});
  REQUIRE(warnings.size() == 1);
  CHECK_HAS(warnings[0], "'g', 'mom' are made dense");
}

TEST_CASE_FIXTURE(Bench, "a row_sparse weight keeps all its rows through a dense update") {
  feed_rows("w", {2, 1}, {0, 1}, {1, 5});
  feed("g", {2, 1}, Floats{1, 1});
  run(R"(w = sgd_update(w g) {"lr": 1})", {});
  CHECK(get("w") == Floats{0, 4});
  CHECK(workspace.get("w").stored() == 2);
}

TEST_CASE_FIXTURE(Bench, "and a gradient keeps its few, so that a lazy update stays lazy") {
  feed("w", {3, 1}, Floats{2, 4, 8});
  feed_rows("g", {3, 1}, {1}, {0.5});
  run(R"(g = Scale(g) {"scale": 2}; w = sgd_update(w g) {"lr": 0.5, "wd": 0.1})", {});
  check_near(get("w"), {2, 3.3F, 8});
  CHECK(workspace.get("g").stored() == 1);
  run("g = Add(g w)", {});
  CHECK(workspace.get("g").stored() == 3);
  feed("wide", {2, 3, 1}, Floats(6));
  run("g = Add(g wide)", {});
  CHECK(workspace.get("g").type().is_dense());
}

TEST_CASE_FIXTURE(Bench, "a sum of row_sparse tensors stays sparse, also in place") {
  feed_rows("a", {1'000'000'000'000, 1}, {5, 900'000'000'000}, {1, 2});
  feed_rows("b", {1'000'000'000'000, 1}, {0, 5}, {10, 20});
  run("c = Copy(b); a = Sum(a c b)", {}, {.fallback = host::FallbackPolicy::fail});
  const Tensor sum = workspace.get("a").tensor();
  CHECK(std::ranges::equal(sum.indices().elements<int64_t>(),
                           std::array<int64_t, 3>{0, 5, 900'000'000'000}));
  CHECK(std::ranges::equal(sum.values().elements<float>(), Floats{20, 41, 2}));
}

TEST_CASE_FIXTURE(Bench, "every storage type converts to every other") {
  const Floats x{0, 0, 0, 1, 0, 2, 0, 0, 0, 0, 3, 0};
  feed("x", {4, 3}, x);
  for (const char* first : {"dense", "row_sparse", "csr"}) {
    for (const char* second : {"default", "row_sparse", "csr"}) {
      CHECK(compute(concat(R"(a = cast_storage(x) {"stype": ")", first,
                           R"("}; y = cast_storage(a) {"stype": ")", second, "\"}"),
                    "y") == x);
      CHECK(session->output("y").type().storage == storage_named(second));
    }
  }
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(Bench, "malformed sparse tensors are refused where they enter") {
  CHECK_REFUSED(feed_rows("x", {4, 1}, {2, 1}, {1, 1}),
                "the row index 1 at position 1 is not in ascending order");
  CHECK_REFUSED(feed_rows("x", {4, 1}, {2, 2}, {1, 1}),
                "the row index 2 at position 1 is repeated");
  CHECK_REFUSED(feed_rows("x", {4, 1}, {4}, {1}),
                "the row index 4 at position 0 is out of the range");
  const auto feed_csr = [&](const std::vector<int64_t>& offsets,
                            const std::vector<int64_t>& columns) {
    host::Value value;
    value.describe(host::ValueType::tensor(DType::float32, {3, 3}, Storage::csr));
    value.allocate(host.allocator(), std::ssize(columns));
    std::ranges::copy(offsets, value.tensor().offsets().data<int64_t>());
    std::ranges::copy(columns, value.tensor().indices().data<int64_t>());
    workspace.set("x", std::move(value));
  };
  CHECK_REFUSED(feed_csr({0, 1, 1, 3}, {0, 1}), "should run from 0 to 2");
  CHECK_REFUSED(feed_csr({0, 9, 1, 2}, {0, 1}), "the offset 1 at position 2 is below");
  CHECK_REFUSED(feed_csr({0, 2, 2, 2}, {1, 0}),
                "the column index 0 at position 1 is not in ascending order");
  CHECK_REFUSED(feed_csr({0, 1, 2, 2}, {1, 3}), "the column index 3");
  CHECK(workspace.find("x") == nullptr);
}

TEST_CASE_FIXTURE(Bench, "a rewrite is carried out only where nobody can tell") {
  host.add_plugin(plugin_entry<add_rewrite<false>, kName, kName>);
  feed("x", {1, 2});
  CHECK(compute("a = Negative(x); x = Sqr(x); y = Negative(a)", "y") == Floats{1, 2});
  CHECK(steps() == Words{"Sqr", "Copy"});
  run("a = Negative(x); y = Negative(a)", {"a", "y"});
  CHECK(steps() == Words{"Negative", "Negative"});
  CHECK(compute("a = Negative(x); b = Negative(a); y = Sub(a b)", "y") == Floats{-2, -8});
}

TEST_CASE_FIXTURE(Bench, "a rewrite that breaks the net is named") {
  host.add_plugin(plugin_entry<add_rewrite<true>, kName, kName>);
  feed("x", {1});
  CHECK_REFUSED(run("a = Negative(x); y = Negative(a)", {"y"}),
                "the rewrite 'cancel': Copy would read 'y' before it is written");
}

}  // namespace opdock::test
