// The plugin's descriptors and graphs against NVIDIA's own libraries, which need no GPU for those.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include "compute/lt_product.hpp"
#include "cudnn/backend.hpp"
#include "cudnn/conv_plan.hpp"
#include "cudnn/layers.hpp"

namespace opdock::cuda {
namespace {

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0,
  "pciDeviceId": 0, "isTccDriver": 0, "multiProcessorCount": 132, "warpSize": 32,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
  "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "maxClusterSize": [8, 8, 8], "supportCoopLaunch": 1,
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "maxActiveClusters": [132, 66, 44, 33, 26, 22, 18, 16, 14, 13, 12, 11, 10, 9, 8, 8]})";

struct H100 {
  H100() {
    properties.set_raw(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                       std::ssize(kH100) + 1, kH100.data());
    check(properties.finalize(), "describe an H100");
  }

  // Why there is no plan, or nothing.
  std::string refusal(const ConvProblem& problem) const {
    try {
      const ConvPlan plan(problem, {.properties = properties.get()});
      alignas(256) static std::byte memory[256];
      plan.pack({memory, memory, memory, problem.has_bias ? memory : nullptr,
                 problem.has_residual ? memory : nullptr},
                memory);
      return "";
    } catch (const Error& error) {
      CHECK(error.status() == OPD_UNSUPPORTED);
      return error.what();
    }
  }

  Backend properties{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR};
};

Window window_of(int rank, int64_t size, int64_t kernel, int64_t stride, int64_t dilation = 1) {
  WindowAxis axis{size, kernel, stride, dilation, kernel / 2, kernel / 2};
  axis.steps = (size + 2 * axis.head - axis.span()) / stride + 1;
  Window window{.rank = rank};
  std::fill(window.axes.end() - rank, window.axes.end(), axis);
  return window;
}

std::vector<ConvShape> convolutions(Order order) {
  return {{order, 1, 1, 3, 64, window_of(2, 224, 7, 2)},
          {order, 8, 1, 64, 64, window_of(2, 56, 3, 1)},
          {order, 8, 1, 256, 512, window_of(2, 56, 1, 2)},
          {order, 2, 1, 16, 16, window_of(2, 33, 3, 1, 2)},
          {order, 4, 32, 1, 1, window_of(2, 28, 3, 1)},
          {order, 4, 4, 8, 8, window_of(2, 14, 3, 2)},
          {order, 2, 1, 80, 384, window_of(1, 300, 3, 1)},
          {order, 1, 1, 8, 16, window_of(3, 12, 3, 1)}};
}

TEST_CASE_FIXTURE(H100, "cuDNN has an exact and repeatable engine for each pass of a convolution") {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const Order order : {Order::nchw, Order::nhwc}) {
      for (const ConvShape& shape : convolutions(order)) {
        for (const auto pass :
             {ConvDirection::forward, ConvDirection::filter, ConvDirection::data}) {
          INFO(concat(dtype, order == Order::nchw ? " NCHW" : " NHWC", ", ", shape.groups, " x ",
                      shape.channels, " channels, pass ", static_cast<int>(pass)));
          CHECK(refusal({pass, shape, dtype}).empty());
        }
      }
    }
  }
}

TEST_CASE_FIXTURE(H100, "cuDNN fuses a bias, a residual and ReLU into a convolution") {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const Order order : {Order::nchw, Order::nhwc}) {
      for (const bool has_residual : {false, true}) {
        INFO(concat(dtype, order == Order::nchw ? " NCHW" : " NHWC",
                    has_residual ? " residual" : ""));
        const ConvShape shape = convolutions(order)[1];
        CHECK(refusal({ConvDirection::forward, shape, dtype, true, true, has_residual, true})
                  .empty());
      }
    }
  }
}

TEST_CASE("a fault of the installation is reported, and is no unsupported shape") {
  CHECK_FALSE(is_supported(CUDNN_STATUS_NOT_SUPPORTED, "run"));
  CHECK_FALSE(is_supported(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "run"));
  for (int number = 3005; number <= 3009; ++number) {
    const auto status = static_cast<cudnnStatus_t>(number);
    CHECK_THROWS_WITH_AS(is_supported(status, "run"),
                         doctest::Contains(cudnnGetErrorString(status)), Error);
  }
  CHECK_THROWS_WITH_AS(describe_images(DType::float32, Order::nchw, 2, {1, -1, 1, 1}),
                       doctest::Contains("CUDNN_STATUS_BAD_PARAM: "), Error);
}

TEST_CASE("cuDNN finds the sizes of pooling that the plugin does") {
  for (const Order order : {Order::nchw, Order::nhwc}) {
    for (const Window& window :
         {window_of(1, 9, 3, 2), window_of(2, 112, 3, 2), window_of(3, 8, 2, 2)}) {
      const auto pooling = Pooling::describe({window}, {2, 5}, order, DType::float16, true);
      REQUIRE(pooling.has_value());
      const WindowLists lists(window);
      WindowLists::List sizes{};
      check(cudnnGetPoolingNdForwardOutputDim(pooling->pool, pooling->x, lists.rank() + 2,
                                              sizes.data()),
            "size its output");
      CHECK(sizes == lists.of(&WindowAxis::steps, {2, 5}));
    }
  }
}

TEST_CASE("cuDNN derives a statistic for each channel") {
  for (const Order order : {Order::nchw, Order::nhwc}) {
    const auto described = Normalisation::describe(ImageShape{4, 6, {3, 5, 2}}.in(order), order);
    REQUIRE(described.has_value());
    size_t bytes = 0;
    check(cudnnGetTensorSizeInBytes(described->vector, &bytes), "size a tensor");
    CHECK(bytes == 6 * sizeof(float));
  }
}

TEST_CASE("cuDNN takes an LSTM's longest stretch, and not 65,536 steps") {
  CHECK_NOTHROW(LstmSequences(LstmSequences::kMostSteps, 3, 5, 7));
  CHECK_THROWS_AS(LstmSequences(65'536, 3, 5, 7), Error);
}

TEST_CASE("cuBLASLt takes the description of a fused product") {
  alignas(256) static const std::byte kMemory[512]{};
  const auto read = []<class T>(auto get, auto handle, auto name, T value) {
    size_t written = 0;
    check(get(handle, name, &value, sizeof value, &written), "read an attribute");
    return value;
  };
  for (const auto& [dtype, precision, computed] :
       {std::tuple{DType::float32, OPD_PRECISION_EXACT, CUBLAS_COMPUTE_32F},
        std::tuple{DType::float32, OPD_PRECISION_TF32, CUBLAS_COMPUTE_32F_FAST_TF32},
        std::tuple{DType::float32, OPD_PRECISION_BFLOAT16, CUBLAS_COMPUTE_32F_FAST_16BF},
        std::tuple{DType::bfloat16, OPD_PRECISION_TF32, CUBLAS_COMPUTE_32F}}) {
    const Matrices weights{kMemory, dtype, {24, 40}};
    const LtProduct product(
        {{kMemory + 16, dtype, {7, 40}}, weights.transposed(), {kMemory, dtype, {7, 24}}},
        precision, kMemory + 64, Activation::fast_gelu);
    const auto operation = [&](cublasLtMatmulDescAttributes_t name) {
      return read(cublasLtMatmulDescGetAttribute, product.operation(), name, int32_t{});
    };
    CHECK(operation(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == computed);
    CHECK(operation(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_GELU_BIAS);
    CHECK(operation(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
    CHECK(operation(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_N);
    const uint64_t rows[] = {40, 40, 24};
    for (int matrix = 0; matrix < 3; ++matrix) {
      CHECK(read(cublasLtMatrixLayoutGetAttribute, product.layout(matrix),
                 CUBLASLT_MATRIX_LAYOUT_ROWS, uint64_t{}) == rows[matrix]);
    }
    const auto alignment = [&](cublasLtMatmulPreferenceAttributes_t name) {
      return read(cublasLtMatmulPreferenceGetAttribute, product.preference(), name, uint32_t{});
    };
    CHECK(alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES) == 16);
    CHECK(alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES) == 64);
  }
}

}  // namespace
}  // namespace opdock::cuda
