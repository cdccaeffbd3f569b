#include "opdock/random.hpp"
#include "tests/support/support.hpp"

namespace opdock::test {
namespace {

using Rows = std::vector<int64_t>;

host::PlanOptions strict() { return {.fallback = host::FallbackPolicy::fail}; }

// The weight is w, the gradient g, and the state a, b and c.
struct Form {
  const char* call;
  const char* settings;
  Words state;
};

const std::vector<Form>& forms() {
  constexpr const char* kMxnet =
      R"("lr": 0.1, "wd": 0.1, "rescale_grad": 0.7, "clip_gradient": 0.5, "momentum": 0.9, "t": 2)";
  static const std::vector<Form> all{
      {"w = sgd_update(w g)", kMxnet, {}},
      {"w a = sgd_mom_update(w g a)", kMxnet, {"a"}},
      {"half w = mp_sgd_update(half g w)", kMxnet, {}},
      {"half a w = mp_sgd_mom_update(half g a w)", kMxnet, {"a"}},
      {"w a b = adam_update(w g a b)", kMxnet, {"a", "b"}},
      {"w a = rmsprop_update(w g a)", kMxnet, {"a"}},
      {"w a b c = rmspropalex_update(w g a b c)", kMxnet, {"a", "b", "c"}},
      {"w a b = ftrl_update(w g a b)", kMxnet, {"a", "b"}},
      {"w a b c = ftml_update(w g a b c)", kMxnet, {"a", "b", "c"}},
      {"step a w = MomentumSGDUpdate(g a lr w)", R"("momentum": 0.9, "wd": 0.1)", {"a"}},
      {"w a = Adagrad(w a g lr)", R"("decay": 0.9, "weight_decay": 0.1)", {"a"}},
      {"w a b = Adam(w a b g lr iter)", R"("wd": 0.1)", {"a", "b"}},
      {"w a b = Adadelta(w a b g lr)", R"("wd": 0.1)", {"a", "b"}},
      {"w pairs = Ftrl(w pairs g lr)", R"("wd": 0.1)", {"pairs"}}};
  return all;
}

struct Trial : Bench {
  Shape shape;

  Trial(const Form& form, uint64_t seed, bool sparse_weight, bool sparse_state)
      : shape{seed % 4 == 0 ? 700 : 9, static_cast<int64_t>(1 + seed * 23 % 70)} {
    feed_random("w", shape);
    feed("half", shape, std::vector<Half>(shape.count(), Half(0.0F)));
    for (const std::string& name : form.state) {
      feed_random(name, name == "pairs" ? Shape(shape).append(2) : shape, name == "a" ? 0.5F : 0.1F,
                  name == "a" ? 1.0F : 0.4F);
      if (sparse_state) store_all_rows(name);
    }
    if (sparse_weight) store_all_rows("w"), store_all_rows("half");
    feed("lr", {0.1F});
    feed<int64_t>("iter", {1}, {3});
  }

  // The weight, then the state.
  std::vector<Floats> update(const Form& form, const std::string& before, bool is_lazy,
                             const host::PlanOptions& options = strict()) {
    run(concat(before, form.call, "{", form.settings, R"(, "lazy_update": )", is_lazy ? 1 : 0, "}"),
        {}, options);
    return snapshot(form);
  }

  std::vector<Floats> snapshot(const Form& form) {
    std::vector<Floats> all{get("w")};
    for (const std::string& name : form.state) all.push_back(get(name));
    return all;
  }

  Rows feed_gradient(uint64_t seed, bool as_dense) {
    Rows rows;
    for (int64_t row = 0; row < shape[0]; ++row) {
      if (RandomStream(seed).below(row, 3) == 0) rows.push_back(row);
    }
    feed_rows("g", shape, rows, random_floats(std::ssize(rows) * shape[1], seed));
    if (as_dense) feed("g", shape, get("g"));
    return rows;
  }
};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE(
    "for every optimizer, the standard update is the dense one, and the lazy one is that on the "
    "gradient's rows") {
  for (const Form& form : forms()) {
    for (uint64_t seed = 1; seed <= 4; ++seed) {
      CAPTURE(std::string(form.call));
      CAPTURE(seed);
      Trial dense(form, seed, false, false);
      const std::vector<Floats> before = dense.snapshot(form);
      const Rows rows = dense.feed_gradient(seed, true);
      const std::vector<Floats> expected = dense.update(form, "", true);
      std::vector<Floats> lazy = before;
      for (size_t i = 0; i < lazy.size(); ++i) {
        const int64_t width = std::ssize(lazy[i]) / dense.shape[0];
        for (const int64_t row : rows) {
          std::copy_n(&expected[i][row * width], width, &lazy[i][row * width]);
        }
      }
      const auto outcome = [&](bool sparse_weight, bool sparse_state, bool is_lazy) {
        Trial trial(form, seed, sparse_weight, sparse_state);
        trial.feed_gradient(seed, false);
        return trial.update(form, "", is_lazy);
      };
      CHECK(outcome(false, false, false) == expected);
      CHECK(outcome(true, true, false) == expected);
      CHECK(outcome(true, false, !form.state.empty()) == expected);
      CHECK(outcome(false, false, true) == lazy);
      CHECK(outcome(true, true, true) == lazy);
    }
  }
}

TEST_CASE("every optimizer fuses with a lookup's gradient, and gives the same result") {
  for (const Form& form : forms()) {
    for (const bool is_lazy : {true, false}) {
      CAPTURE(std::string(form.call));
      const auto outcome = [&](bool rewrite) {
        Trial trial(form, 4, is_lazy, is_lazy);
        host::run_init_net(trial.host, trial.workspace,
                           net(R"(ids = UniformIntFill() {"shape": [900], "max": 699}
            lengths = ConstantFill() {"shape": [100], "value": 9})"));
        trial.feed_random("dy", trial.shape.with(0, 100));
        auto result =
            trial.update(form, R"(g = SparseLengthsTableGradient(w ids lengths dy) {"mean": 1};)",
                         is_lazy, {.fallback = host::FallbackPolicy::fail, .rewrite = rewrite});
        CHECK(trial.steps().size() == (rewrite ? 1 : 2));
        return result;
      };
      CHECK(outcome(true) == outcome(false));
    }
  }
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(Bench, "standard and lazy SGD on three weights") {
  const auto after = [&](int is_lazy) {
    feed_rows("w", {3, 1}, {0, 1, 2}, {2, 4, 8});
    run(concat(R"(w = sgd_update(w g) {"lr": 0.5, "wd": 0.1, "lazy_update": )", is_lazy, "}"), {},
        strict());
    return get("w");
  };
  feed_rows("g", {3, 1}, {1}, {1});
  check_near(after(0), {1.9F, 3.3F, 7.6F}, 1e-7);
  check_near(after(1), {2, 3.3F, 8}, 1e-7);
}

TEST_CASE_FIXTURE(Bench, "a gradient with no rows changes nothing, and empty state expands once") {
  const char* text = R"(w mom = sgd_mom_update(w g mom) {"lr": 1, "wd": 0.5, "momentum": 0.5})";
  feed_rows("w", {3, 1}, {0, 1, 2}, {2, 4, 8});
  feed_rows("mom", {3, 1}, {}, {});
  feed_rows("g", {3, 1}, {}, {});
  run(text, {}, strict());
  CHECK(get("w") == Floats{2, 4, 8});
  CHECK(workspace.get("mom").stored() == 0);

  feed_rows("g", {3, 1}, {1}, {1});
  session->run();
  CHECK(workspace.get("mom").stored() == 3);
  const std::byte* memory = workspace.get("mom").tensor().values().bytes();
  session->run();
  CHECK(workspace.get("mom").tensor().values().bytes() == memory);
  CHECK(get("mom") == Floats{0, -3, 0});
  CHECK(get("w") == Floats{2, -2, 8});

  feed_rows("mom", {3, 1}, {2}, {7});
  session->run();
  CHECK(get("mom") == Floats{0, 0, 7});
}

TEST_CASE_FIXTURE(Bench, "one bad index, last in the list, leaves weights and state untouched") {
  const Floats w = feed_random("w", {4, 2});
  const Floats a = feed_random("a", {4, 2}, 0, 1);
  const Floats b = feed_random("b", {4, 2}, 0, 1);
  const Floats pairs = feed_random("pairs", {4, 2, 2}, 0, 1);
  const Floats per_row = feed_random("per_row", {4}, 0, 1);
  feed_random("g", {3, 2});
  feed("lr", {0.5});
  feed<int64_t>("iter", {1}, {0});
  feed<int32_t>("ids", {3}, {0, 1, 44});
  feed<int32_t>("lengths", {3}, {1, 1, 1});
  for (const char* text :
       {"w a = SparseAdagrad(w a ids g lr)", "w per_row = RowWiseSparseAdagrad(w per_row ids g lr)",
        "w a b = SparseAdam(w a b ids g lr iter)", "w pairs = SparseFtrl(w pairs ids g)",
        "s a w = SparseMomentumSGDUpdate(g a lr w ids)", "w = ScatterAssign(w ids g)",
        "w = ScatterWeightedSum(w lr ids g lr)",
        "r = SparseLengthsIndicesInGradientSumGradient(g lengths ids); w a = SparseAdagrad(w a ids "
        "r lr)",
        "r = SparseLengthsTableGradient(w ids lengths g); w a = Adagrad(w a r lr)"}) {
    CHECK_REFUSED(run(text, {}), "the index 44 at position 2 is out of the range [0, 4)");
    CHECK(std::vector{get("w"), get("a"), get("b"), get("pairs"), get("per_row")} ==
          std::vector{w, a, b, pairs, per_row});
  }
}

TEST_CASE("repeated indices take their steps in order, whatever the threads and the fusion") {
  const auto outcome = [](int threads, bool rewrite) {
    Bench bench({.threads = threads});
    host::run_init_net(bench.host, bench.workspace,
                       net(R"(w = UniformFill() {"shape": [300, 40]}; h = UniformFill(w)
        ids = UniformIntFill() {"shape": [5000], "max": 299}; lengths = ConstantFill() {"shape": [500], "value": 10}
        dy = GaussianFill() {"shape": [500, 40]}; lr = ConstantFill() {"value": -0.1})"));
    bench.run(
        "g = SparseLengthsIndicesInGradientMeanGradient(dy lengths ids); w h = SparseAdagrad(w h "
        "ids g lr)",
        {}, {.rewrite = rewrite});
    CHECK(bench.steps().back() ==
          (rewrite ? "SparseAdagradFusedWithSparseLengthsSumGradient" : "SparseAdagrad"));
    return bench.get("w");
  };
  const Floats in_order = outcome(1, false);
  CHECK(outcome(3, false) == in_order);
  CHECK(outcome(3, true) == in_order);
}

TEST_CASE_FIXTURE(Bench, "a gradient that the caller reads is not fused away") {
  for (const char* name : {"w", "h"}) feed(name, {2, 1}, Floats{1, 1});
  feed("dy", {1, 1}, Floats{3});
  feed("lr", {-1});
  feed<int32_t>("ids", {2}, {1, 1});
  feed<int32_t>("lengths", {1}, {2});
  CHECK(compute("g = SparseLengthsTableGradient(w ids lengths dy); w h = Adagrad(w h g lr)", "g") ==
        Floats{0, 6});
  CHECK(get("h") == Floats{1, 37});
}

}  // namespace opdock::test
