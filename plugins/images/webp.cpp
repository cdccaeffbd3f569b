#include <webp/decode.h>

#include "decoders.hpp"

namespace opdock::images {

void decode_webp(File file, const AllocatePixels& allocate) {
  constexpr const char* kDamaged = "the WebP file cannot be decoded: it is damaged or cut short";
  WebPBitstreamFeatures image{};
  require(WebPGetFeatures(file.data(), file.size(), &image) == VP8_STATUS_OK, kDamaged);
  require(image.has_animation == 0, "animated WebP files are not supported");
  uint8_t* rgb = allocate(image.height, image.width);
  const int row_size = 3 * image.width;
  const size_t size = static_cast<size_t>(row_size) * static_cast<size_t>(image.height);
  require(WebPDecodeRGBInto(file.data(), file.size(), rgb, size, row_size) != nullptr, kDamaged);
}

}  // namespace opdock::images
