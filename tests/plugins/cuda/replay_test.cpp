#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {
namespace {

TEST_CASE_FIXTURE(CudaBench,
                  "a replayed training step follows the rate, the counter and the seed") {
  feed_random("x", {4, 2, 6, 6});
  feed("label", {4}, std::vector<int32_t>{0, 2, 1, 2});
  feed("one", {}, Floats{1});
  feed("iter", {1}, std::vector<int64_t>{0});
  feed_random("k", {3, 2, 3, 3});
  feed_random("w", {3, 12});
  for (const char* name : {"scale", "bias", "mean", "var", "b"}) feed_random(name, {3}, 0.5, 1);
  feed_random("k1", {3, 2, 3, 3});
  feed_random("k2", {3, 2, 3, 3}, 0.5, 1);
  feed_random("w1", {3, 12});
  feed_random("w2", {3, 12}, 0.5, 1);
  const char* text = R"(c = Conv(x k)
    n mean var m s = SpatialBN(c scale bias mean var)
    a = AveragePool(n) {"kernel": 2, "stride": 2}
    d mask = Dropout(a)
    z = FC(d w b)
    p loss = SoftmaxWithLoss(z label)
    dz = SoftmaxWithLossGradient(z label p one)
    dw db dd = FCGradient(d w dz)
    da = DropoutGrad(dd mask)
    dn = AveragePoolGradient(n a da) {"kernel": 2, "stride": 2}
    dc dscale dbias = SpatialBNGradient(c scale dn m s)
    dk = ConvGradient(x k dc) {"no_bias": 1}
    rate = LearningRate(iter) {"base_lr": -0.5, "policy": "exp", "gamma": 0.7}
    k k1 k2 = Adam(k k1 k2 dk rate iter)
    w w1 w2 = Adam(w w1 w2 dw rate iter)
    iter = Iter(iter))";
  for (const std::string engine : {"", "NATIVE"}) {
    CAPTURE(engine);
    options.engine = engine;
    check_like_cpu(text, {"loss", "mask"}, 1e-4, 8);
    CHECK(replay_count >= 5);
  }
}

TEST_CASE_FIXTURE(CudaBench, "an input that a node skips does not stop a replay") {
  feed_random("x", {1, 2, 4, 4});
  feed_random("w", {3, 2, 3, 3});
  check_like_cpu("c = Conv(x w); y = Relu(c)", {"y"}, 1e-5, 5);
  CHECK(replay_count == 3);
}

TEST_CASE_FIXTURE(CudaBench, "filling a tensor like another does not stop a replay") {
  feed_random("x", {3, 5});
  check_like_cpu(R"(a = Relu(x); total = SumElements(a); one = ConstantFill(total) {"value": 1.0}
    wide = ConstantFill(a) {"value": 7, "extra_shape": [2]}; da = SumElementsGradient(a one))",
                 {"da", "wide"}, 0, 5);
  CHECK(replay_count == 3);
}

}  // namespace
}  // namespace opdock::test
