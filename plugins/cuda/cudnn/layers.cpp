#include "cudnn/layers.hpp"

namespace opdock::cuda {

bool can_pool(const Window& window) {
  return WindowLists(window).has_even_padding() &&
         std::ranges::all_of(window.axes, [](const WindowAxis& a) { return a.head < a.kernel; });
}

std::optional<Pooling> Pooling::describe(const PoolShape& shape, const ImageShape& image,
                                         Order order, DType dtype, bool is_max) {
  if (!can_pool(shape.window)) return {};
  const WindowLists lists(shape.window);
  const auto images = [&](int64_t WindowAxis::*side) {
    return describe_images(dtype, order, lists.rank(),
                           lists.of(side, {image.batch, image.channels}));
  };
  Pooling d{images(&WindowAxis::size), images(&WindowAxis::steps)};
  const cudnnPoolingMode_t average = shape.counts_padding
                                         ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                         : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  check(cudnnSetPoolingNdDescriptor(
            d.pool, is_max ? CUDNN_POOLING_MAX_DETERMINISTIC : average, CUDNN_PROPAGATE_NAN,
            lists.rank(), lists.of(&WindowAxis::kernel).data(), lists.of(&WindowAxis::head).data(),
            lists.of(&WindowAxis::stride).data()),
        "describe pooling");
  return d;
}

// Any extent is one column of pixels. With one sample there is no unbiased variance.
std::optional<Normalisation> Normalisation::describe(const Shape& x, Order order) {
  // Beyond this, versions of cuDNN fail in different ways.
  constexpr int64_t kMostImages = 65535;
  const ImageShape image = ImageShape::of(x, order);
  if (image.batch > kMostImages || x.count() == image.channels) return {};
  Normalisation d{describe_images(DType::float32, order, 2,
                                  {static_cast<int>(image.batch), static_cast<int>(image.channels),
                                   static_cast<int>(image.extent.count()), 1})};
  check(cudnnDeriveBNTensorDescriptor(d.vector, d.images, kMode), "describe statistics");
  return d;
}

LstmSequences::LstmSequences(int steps, int batch, int features, int hidden) {
  const std::vector<int> lengths(batch, steps);
  for (const auto& [described, width] : {std::pair{&x, features}, std::pair{&y, hidden}}) {
    check(cudnnSetRNNDataDescriptor(*described, CUDNN_DATA_FLOAT,
                                    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps, batch, width,
                                    lengths.data(), nullptr),
          "describe sequences");
  }
  const int sizes[] = {1, batch, hidden};
  const int strides[] = {batch * hidden, hidden, 1};
  check(cudnnSetTensorNdDescriptor(state, CUDNN_DATA_FLOAT, 3, sizes, strides), "describe a state");
}

}  // namespace opdock::cuda
