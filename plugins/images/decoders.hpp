// One decoder for each format of image file.
#pragma once

#include <functional>
#include <span>

#include "opdock/error.hpp"

namespace opdock::images {

using File = std::span<const uint8_t>;

// A decoder calls this once, as soon as it has read the image's size, and fills the memory that it
// gets with rows of red, green and blue bytes. It throws if the image is too large.
using AllocatePixels = std::function<uint8_t*(int64_t height, int64_t width)>;

// Each throws for a file that is damaged or cut short.
void decode_jpeg(File file, const AllocatePixels& allocate);
void decode_png(File file, const AllocatePixels& allocate);
void decode_webp(File file, const AllocatePixels& allocate);

}  // namespace opdock::images
