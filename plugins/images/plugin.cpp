// The operator that decodes image files.
#include "opdock/plugin.hpp"

#include "decoders.hpp"

namespace opdock::images {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxPixels = int64_t{1} << 27;

struct Format {
  std::string_view start;  // of its files, with ? for any byte
  const char* name;
  // Null for a format that is known only so that an error can name it.
  void (*decode)(File, const AllocatePixels&) = nullptr;
};

constexpr Format kFormats[] = {
    {"\xFF\xD8\xFF", "JPEG", decode_jpeg},
    {"\x89PNG", "PNG", decode_png},
    {"RIFF????WEBP", "WebP", decode_webp},
    {"BM", "BMP"},
    {"GIF8", "GIF"},
    {"II*\0"sv, "TIFF"},
    {"MM\0*"sv, "TIFF"},
    {"????jP  ", "JPEG 2000"},
    {"\xFF\x4F\xFF\x51", "JPEG 2000"},
    {"????ftypavif", "AVIF"},
    {"????ftypheic", "HEIC"},
    {"P1", "PNM"},
    {"P2", "PNM"},
    {"P3", "PNM"},
    {"P4", "PNM"},
    {"P5", "PNM"},
    {"P6", "PNM"},
};

bool starts_with(File file, std::string_view start) {
  return file.size() >= start.size() &&
         std::equal(start.begin(), start.end(), file.begin(), [](char wanted, uint8_t found) {
           return wanted == '?' || static_cast<uint8_t>(wanted) == found;
         });
}

void decode(File file, const AllocatePixels& allocate) {
  require(!file.empty(), "the image file is empty");
  const Format* format = std::ranges::find_if(
      kFormats, [&](const Format& known) { return starts_with(file, known.start); });
  require(format != std::end(kFormats), "the bytes are no JPEG, PNG or WebP file");
  require(format->decode != nullptr, format->name,
          " files are not supported; convert the image to JPEG, PNG or WebP");
  format->decode(file, allocate);
}

// By the weights of ITU-R BT.601, in steps of 2^-16.
uint8_t luma(const uint8_t* rgb) {
  return static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

class ImageDecoder {
 public:
  explicit ImageDecoder(const KernelSetup& setup) : colors_(colors_of(setup)) {}

  static void infer(const InferContext& c) {
    c.expect_dtype(0, DType::uint8);
    c.expect_rank(0, 1);
    c.output(0, DType::uint8, {kUnknown, kUnknown, colors_of(c) == Colors::gray ? 1 : 3});
  }

  void run(const RunContext& c) const {
    const bool is_gray = colors_ == Colors::gray;
    uint8_t* rgb = nullptr;
    int64_t pixels = 0;
    decode({c.in<uint8_t>(0), static_cast<size_t>(c.input(0).count())},
           [&](int64_t height, int64_t width) {
             pixels = height * width;
             require(pixels <= kMaxPixels, "the image is ", width, " wide and ", height,
                     " high, which is more than the limit of ", kMaxPixels, " pixels");
             const MutableTensor y = c.allocate(0, {height, width, is_gray ? 1 : 3});
             return rgb = is_gray ? c.scratch<uint8_t>(3 * pixels) : y.data<uint8_t>();
           });
    if (is_gray) {
      auto* y = c.out<uint8_t>(0);
      for (int64_t i = 0; i < pixels; ++i) y[i] = luma(rgb + 3 * i);
    } else if (colors_ == Colors::bgr) {
      for (int64_t i = 0; i < pixels; ++i) std::swap(rgb[3 * i], rgb[3 * i + 2]);
    }
  }

 private:
  enum class Colors { rgb, bgr, gray };

  static Colors colors_of(const Node& node) {
    return static_cast<Colors>(node.choice("pixel_format", {"RGB", "BGR", "Grayscale"}));
  }

  Colors colors_;
};

void add_all(Registry& r) {
  r.serve_any_size();
  r.define("ImageDecoder@2",
           "Decodes a JPEG, PNG or WebP file of at most 2^27 pixels. Transparency, orientation, "
           "gamma and color profiles are ignored, and samples of 16 bits keep their high byte.")
      .input("file", "The file's bytes, as a vector of uint8.")
      .output("image", "uint8: height x width x channels.")
      .attribute("pixel_format", "RGB", "RGB, BGR, or Grayscale, which has one channel.")
      .no_gradient()
      .infer(ImageDecoder::infer);
  r.kernel<ImageDecoder>("ImageDecoder@2", {DType::uint8}).runs_when_empty();
}

}  // namespace
}  // namespace opdock::images

OPDOCK_PLUGIN("images", OPDOCK_VERSION, opdock::images::add_all)
