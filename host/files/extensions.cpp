#include "host/files/extensions.hpp"

#include <algorithm>
#include <filesystem>

#include "opdock/error.hpp"

namespace opdock::host {
namespace {

// Each stands between two spaces.
constexpr std::string_view kWellKnownExtensions =
    // Nets and models
    " .pb .pbtxt .prototxt .pbtext .textproto .txtpb .opdock .minidb .checkpoint .onnx .ort "
    ".onnxtxt"
    " .caffemodel .pt .pth .pt2 .pte .ptl .torchscript .ckpt .safetensors .gguf .ggml .tflite .h5"
    " .hdf5 .keras .mlmodel .mlpackage .params .engine .trt .pdmodel .pmml .nnef .mlir .mnn"
    // Data
    " .json .jsonl .csv .tsv .txt .xml .yaml .yml .toml .npy .npz .pkl .pickle .joblib .mat "
    ".parquet"
    " .arrow .feather .avro .orc .xls .xlsx .ods .sqlite .lmdb .leveldb"
    // Archives, drawings and source code
    " .gz .bz2 .xz .zst .zip .tar .tgz .dot .svg .png .jpg .pdf .html .md .py .c .h .cpp .so ";

}  // namespace

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

void refuse_foreign_extension(const std::string& path, std::string_view contents,
                              std::initializer_list<std::string_view> own) {
  const std::string extension = extension_of(path);
  require(kWellKnownExtensions.find(concat(" ", extension, " ")) == std::string_view::npos ||
              std::ranges::count(own, extension) > 0,
          "cannot write ", path, ": it would hold ", contents, ", and ", extension,
          " is the extension of another format; use ", *own.begin());
}

}  // namespace opdock::host
