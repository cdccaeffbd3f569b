#include "tests/host/transformer.hpp"
#include "host/core/text.hpp"
#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {
namespace {

TEST_CASE_FIXTURE(CudaBench, "attention and its gradient, with masks, windows and shared heads") {
  for (const int64_t keys : {1, 37, 301}) {
    feed_random("q", {2, 4, 19, 8});
    feed_random("k", {2, 2, keys, 8});
    feed_random("v", {2, 2, keys, 5});
    feed_random("mask", {2, 1, 19, keys}, -3, 0);
    feed_random("slopes", {2, 4, 19, 5});
    for (const char* call :
         {"(q k v)", "(q k v mask)", R"((q k v) {"causal": 1, "scale": 0.7})",
          R"((q k v mask) {"softcap": 1.5, "left_window": 3, "right_window": 9})"}) {
      INFO(keys, " keys: ", std::string(call));
      const std::string text = concat("y = Attention@2", call);
      check_like_cpu(text, {"y"}, 1e-5, 4);
      CHECK(replay_count > 0);
      check_gradients_like_cpu(text + "; z = Mul(y slopes)", "z", {"q", "k", "v"});
      check_short_floats(text, {"q", "k", "v", "mask"}, {"y"}, 4e-3);
    }
  }
}

TEST_CASE_FIXTURE(CudaBench, "normalizations of narrow and wide rows, far from zero") {
  for (const Shape& shape : {Shape{70, 3}, Shape{5, 257}, Shape{2, 4099}, Shape{0, 8}}) {
    INFO(concat(shape));
    feed_random("x", shape, 20, 24);
    feed_random("slopes", shape);
    feed_random("scale", {shape[1]}, 0.5, 1.5);
    feed_random("bias", {shape[1]});
    for (const std::string text :
         {R"(y mean std = LayerNorm(x scale bias) {"elementwise_affine": 1})",
          "y = RMSNorm@2(x scale)"}) {
      check_like_cpu(text, {"y"}, 1e-4);
      check_gradients_like_cpu(text + "; z = Mul(y slopes)", "z", {"x", "scale"}, 1e-3);
      check_short_floats(text, {"x", "scale", "bias"}, {"y"});
    }
  }
}

TEST_CASE_FIXTURE(CudaBench, "rows without elements have the deviation of epsilon alone") {
  feed_random("x", {3, 0});
  check_like_cpu("y mean std = LayerNorm(x)", {"mean", "std"});
}

TEST_CASE_FIXTURE(CudaBench, "rotary embedding and its gradient") {
  feed_random("x", {2, 3, 33, 10});
  feed_random("slopes", {2, 3, 33, 10});
  feed_random("cos", {1, 33, 4});
  feed_random("sin", {1, 33, 4});
  for (const char* settings : {"", R"( {"interleaved": 1})"}) {
    const std::string text = concat("y = RotaryEmbedding@2(x cos sin)", settings);
    check_gradients_like_cpu(text + "; z = Mul(y slopes)", "z", {"x"});
    check_short_floats(text, {"x", "cos", "sin"}, {"y"});
  }
}

TEST_CASE_FIXTURE(CudaBench, "a transformer runs as on the CPU, with its layers fused") {
  const host::Net model = make_transformer(*this, 2);
  for (const int64_t length : {1, 45}) {
    feed_random("x", {length, kModelWidth});
    check_like_cpu(model, {"y"}, 1e-4, 4);
    CHECK(replay_count > 0);
  }
  CHECK_HAS(host::joined(steps_for(model, {"y"})), "FusedProduct");
}

TEST_CASE_FIXTURE(CudaBench, "only a lower precision rounds the factors of a product") {
  // The second term lies below the last of TF32's ten bits.
  const float exact = 1 + 0x1p-13F;
  feed("x", {64, 64}, Floats(size_t{64} * 64, exact));
  feed("w", {64, 64}, Floats(size_t{64} * 64, 1));
  feed("b", {64}, Floats(64, 0));
  for (const char* text : {"y = MatMul(x w)", "y = FC(x w b); y = Relu(y)"}) {
    for (const opd_precision precision :
         {OPD_PRECISION_EXACT, OPD_PRECISION_TF32, OPD_PRECISION_BFLOAT16}) {
      options.precision = precision;
      run(text, {"y"}, options);
      CHECK(get("y").back() == (precision == OPD_PRECISION_EXACT ? 64 * exact : 64));
    }
  }
}

TEST_CASE_FIXTURE(CudaBench, "a fused activation keeps NaN") {
  feed("x", {1, 1, 1, 2}, Floats{NAN, -1});
  feed("w", {1, 1, 1, 1}, Floats{1});
  feed("wide", {1, 2}, Floats{1, 1});
  feed("b", {1}, Floats{0});
  for (const char* text :
       {"y = Conv(x w b); y = Relu(y)", "y = Flatten(x); y = FC(y wide b); y = Relu(y)"}) {
    run(text, {"y"}, options);
    CHECK(std::isnan(get("y").front()));
  }
}

}  // namespace
}  // namespace opdock::test
