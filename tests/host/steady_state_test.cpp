// A program of its own, as it replaces operator new.
#include <atomic>
#include <cstdlib>

#include "tests/embed/models.hpp"
#include "tests/host/transformer.hpp"

static std::atomic<int64_t> new_calls;
static std::atomic<int64_t> live_blocks;

void* operator new(size_t size, const std::nothrow_t& /*unused*/) noexcept {
  ++new_calls;
  ++live_blocks;
  return std::malloc(size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_blocks;
  std::free(memory);
}
void operator delete(void* memory, size_t) noexcept { operator delete(memory); }

namespace opdock::test {
namespace {

int64_t allocations_in_steady_state(Bench& bench, const host::Net& model, const Words& fetches,
                                    const host::PlanOptions& options) {
  const auto count = [&] { return new_calls + bench.host.allocator().statistics().requests; };
  const int64_t at_start = count();
  bench.run(model, fetches, options);
  bench.session->run();
  const int64_t warm = count();
  for (int run = 0; run < 10; ++run) bench.session->run();
  const int64_t allocations = count() - warm;
  CHECK(warm > at_start);  // so the counting works
  return allocations;
}

}  // namespace

TEST_CASE("a training step allocates nothing once it is warm") {
  for (const host::HostOptions& options : {host::HostOptions{.threads = 1},
                                           {.threads = 2},
                                           {.threads = 2, .pool = host::PoolKind::plain}}) {
    Bench bench(options);
    bench.feed_random("x", {16, 3, 20, 20});
    bench.feed<int32_t>("label", {16}, std::vector<int32_t>(16, 1));
    host::run_init_net(bench.host, bench.workspace, net(R"(
        w = MSRAFill() {"shape": [24, 3, 3, 3]}
        scale = ConstantFill() {"shape": [24], "value": 1.0}; bias = ConstantFill(scale); mean = Copy(bias); var = Copy(scale)
        fc = XavierFill() {"shape": [10, 2400]}; b = ConstantFill() {"shape": [10]}; m = ConstantFill(fc); v = ConstantFill(fc)
        iter = ConstantFill() {"shape": [1], "value": 0}; lock = CreateMutex(); last = Copy(b))"));
    host::Net step =
        host::differentiate(net(R"(
        a = Conv(x w) {"kernel": 3, "pad": 1}
        a mean var saved_mean saved_std = SpatialBN(a scale bias mean var)
        a = Relu(a); p = MaxPool(a) {"kernel": 2, "stride": 2}; q = AveragePool(a) {"kernel": 2, "stride": 2}
        s = Add(p q); s old = Reshape(s) {"shape": [0, -1]}; s mask = Dropout(s); logits = FC(s fc b)
        groups = UnsortedSegmentSum(logits label); last = ReduceMean(groups) {"axes": [0], "keepdims": 0}
        prob loss = SoftmaxWithLoss(logits label))"),
                            bench.host.registry(), {.losses = {"loss"}, .inputs = {"w", "fc"}})
            .net;
    for (const host::Operator& op : net(R"(
        lr = LearningRate(iter) {"base_lr": -0.001, "policy": "fixed"}
        fc m v = Adam(fc m v fc_grad lr iter); w = WeightedSum(w lr w_grad lr); iter = AtomicIter(lock iter))")
                                        .operators) {
      step.operators.push_back(op);
    }
    CHECK(allocations_in_steady_state(bench, step, {"loss"}, {}) == 0);
    CHECK(allocations_in_steady_state(bench, step, {"loss"}, {.net_type = host::NetType::dag}) ==
          0);
    CHECK(allocations_in_steady_state(bench, step, {"loss"},
                                      {.variable_inputs = {"x", "label"}, .hides_sizes = true}) ==
          0);
  }
}

TEST_CASE_FIXTURE(Bench, "nor do the operators on images and boxes") {
  feed_random("x", {1, 2, 5, 5});
  feed_random("w", {2, 4, 3, 3});
  feed_random("k", {4});
  feed_random("anchors", {1, 4}, 0, 30);
  feed("info", {1, 3}, Floats{200, 200, 1});
  CHECK(allocations_in_steady_state(*this, net(R"(
      a = ConvTranspose(x w) {"stride": 2}; a = LRN(a) {"size": 3}; a = InstanceNorm(a k k)
      a mean std = LayerNorm(a); a = PadImage(a) {"pad": 1}; a = ResizeNearest(a); a = ChannelShuffle(a)
      scores = ReduceMean(a) {"axes": [1]}; rois p = GenerateProposals(scores a info anchors) {"min_size": 0}
      f = RoIAlign(a rois); f = Flatten(f); b = BBoxTransform(rois f info)
      s boxes classes = BoxWithNMSLimit(f b) {"cls_agnostic_bbox_reg": 1})"),
                                    {"boxes"}, {}) == 0);
}

TEST_CASE_FIXTURE(Bench, "nor does a sparse step, whose memory does not follow the table's size") {
  std::vector<int64_t> extra;
  for (const int rows : {10'000, 100'000}) {
    session.reset();
    host::run_init_net(host, workspace,
                       net(concat(R"(table = UniformFill() {"shape": [)", rows,
                                  R"(, 16]}; mom = ConstantFill(table)
        ids = UniformIntFill() {"shape": [600], "max": 9999}; lengths = ConstantFill() {"shape": [30], "value": 20})")));
    host::Net step =
        host::differentiate(net("a = SparseLengthsSum(table ids lengths); b = Gather(table ids); y "
                                "= Add(a a); z = Sqr(b)"),
                            host.registry(), {.losses = {"y", "z"}, .inputs = {"table"}})
            .net;
    step.operators.push_back(
        net(R"(table mom = sgd_mom_update(table table_grad mom) {"lr": 0.001})").operators[0]);
    const int64_t before = host.allocator().statistics().in_use;
    CHECK(allocations_in_steady_state(*this, step, {}, {.fallback = host::FallbackPolicy::fail}) ==
          0);
    extra.push_back(host.allocator().statistics().in_use - before);
  }
  CHECK(extra[1] < extra[0] * 5 / 4);
  CHECK(extra[1] < 1'000'000);
}

TEST_CASE_FIXTURE(Bench, "nor does a transformer at new lengths, once it has seen the longest") {
  constexpr int64_t kLongest = 48;
  const host::Net model = make_transformer(*this, 12);
  const Floats x = random_floats(kLongest * kModelWidth, 1);
  for (const int64_t first : {kLongest, int64_t{1}}) {
    host::Session varying(host, workspace, model, {.fetches = {"y"}});
    const auto allocations_after = [&](int64_t length) {
      workspace.lend("x", host::ValueType::tensor(DType::float32, {length, kModelWidth}), x.data());
      varying.run();
      return new_calls + host.allocator().statistics().requests;
    };
    allocations_after(first);
    const int64_t warm = allocations_after(kLongest);
    for (int64_t i = 1; i < kLongest; ++i) allocations_after(i * 7 % kLongest);
    const int64_t at_end = allocations_after(1);
    CHECK(at_end == warm);
  }
}

TEST_CASE("100,000 predictions leave memory as it was") {
  const embed::Host host = make_host(2);
  embed::Session session = make_session(affine_model(host));
  const Floats x(20, 2);
  Floats y(20);
  REQUIRE_OK(session.set_output_buffer("y", y.data(), y.size() * sizeof(float)));
  int right = 0;
  const auto predict = [&](int first, int last) {
    for (int call = first; call < last; ++call) {
      const int64_t length = 1 + call / 100 % 20;
      y[length - 1] = 0;
      right += session.set_input("x", OPD_FLOAT32, {length}, x).ok() && session.run().ok() &&
               y[length - 1] == 7;
    }
    return std::pair(live_blocks.load(), host.memory_in_use());
  };
  const auto warm = predict(0, 4000);
  const int64_t calls = new_calls;
  predict(3000, 4000);
  const bool has_allocated = new_calls != calls;
  const bool has_grown = predict(4000, 100'000) != warm;
  CHECK(!has_allocated);
  CHECK(!has_grown);
  CHECK(right == 101'000);
}

}  // namespace opdock::test
