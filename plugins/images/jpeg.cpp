#include <turbojpeg.h>

#include <memory>
#include <vector>

#include "decoders.hpp"

namespace opdock::images {

void decode_jpeg(File file, const AllocatePixels& allocate) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  if (decoder == nullptr) throw std::bad_alloc();
  const auto check_status = [&](int status) {
    if (status != 0) fail("the JPEG file cannot be decoded: ", tjGetErrorStr2(decoder.get()));
  };
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colors = 0;
  check_status(tjDecompressHeader3(decoder.get(), file.data(), file.size(), &width, &height,
                                   &subsampling, &colors));
  require(width > 0 && height > 0, "the JPEG file has no image, so it may be cut short");
  uint8_t* rgb = allocate(height, width);

  // The library only warns of missing data, and would fill the rest of the image with grey.
  const auto decode = [&](uint8_t* pixels, TJPF format) {
    check_status(tjDecompress2(decoder.get(), file.data(), file.size(), pixels, width, 0, height,
                               format,
                               TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS));
  };
  if (colors != TJCS_CMYK && colors != TJCS_YCCK) return decode(rgb, TJPF_RGB);

  // These files hold 255 where there is no ink.
  std::vector<uint8_t> inks(4 * static_cast<size_t>(height) * static_cast<size_t>(width));
  decode(inks.data(), TJPF_CMYK);
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (size_t color = 0; color < 3; ++color)
      *rgb++ = static_cast<uint8_t>((inks[at + color] * inks[at + 3] + 127) / 255);
  }
}

}  // namespace opdock::images
