// libpng's simplified API corrects gamma, so this uses the full one to get the stored values.
#include <png.h>

#include <algorithm>
#include <cstdio>

#include "decoders.hpp"

namespace opdock::images {
namespace {

class PngReader {
 public:
  explicit PngReader(File file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  void decode(const AllocatePixels& allocate) {
    if (info_ == nullptr) throw std::bad_alloc();
    attempt([&] {
      png_set_read_fn(png_, this, on_read);
      // Texts and color profiles are skipped, and so never decompressed.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    uint8_t* rgb = allocate(height, width);
    attempt([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (png_get_rowbytes(png_, info_) != static_cast<size_t>(width * 3))
        png_error(png_, "its pixels cannot be converted to RGB");
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t row = 0; row < height; ++row)
          png_read_row(png_, rgb + row * width * 3, nullptr);
      }
      png_read_end(png_, nullptr);
    });
  }

 private:
  // libpng leaves `calls` by a long jump after an error, so they may own nothing.
  template <class Calls>
  void attempt(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      fail("the PNG file cannot be decoded: ", std::string(error_));
    calls();
  }

  static void on_read(png_structp png, png_bytep target, size_t size) {
    File& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "it is cut short");
    std::copy_n(rest.begin(), size, target);
    rest = rest.subspan(size);
  }
  static void on_error(png_structp png, const char* message) {
    auto& error = static_cast<PngReader*>(png_get_error_ptr(png))->error_;
    std::snprintf(error, sizeof error, "%s", message);
    png_longjmp(png, 1);
  }
  // libpng would print them.
  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  File rest_;
  char error_[256] = "";
  png_structp png_;
  png_infop info_;
};

}  // namespace

void decode_png(File file, const AllocatePixels& allocate) { PngReader(file).decode(allocate); }

}  // namespace opdock::images
