#include "other_files.hpp"

#include "opdock/reader.hpp"

namespace opdock::onnx {
namespace {

// A zip archive lists its members at its end. The older format is a pickle that starts with a magic
// number.
bool is_pytorch_file(std::string_view file) {
  constexpr size_t kListing = 1 << 20;
  const std::string_view tail = file.substr(file.size() - std::min(file.size(), kListing));
  const auto has = [&](std::string_view member) {
    return file.substr(0, 512).find(member) != std::string_view::npos ||
           tail.find(member) != std::string_view::npos;
  };
  return file.starts_with("\x80\x02\x8a\x0a\x6c\xfc") ||
         (file.starts_with("PK\x03\x04") &&
          (has("/data.pkl") || has("/archive_format") || has("serialized_exported_program")));
}

void refuse_pytorch_file(const ReadContext&) {
  fail(
      "it is a PyTorch file (.pt, .pth or .pt2), which only PyTorch can read. Load it there, and "
      "write an ONNX file with "
      "torch.onnx.export(model, example_inputs, \"model.onnx\")");
}

void refuse_lfs_pointer(const ReadContext&) { fail("it ", kLfsAdvice); }

}  // namespace

void add_other_files(Registry& r) {
  constexpr int kBelowRealReaders = -100;
  r.reader<is_pytorch_file, refuse_pytorch_file>(
      "pytorch", "Says how to export a PyTorch file as ONNX.", kBelowRealReaders);
  r.reader<is_lfs_pointer, refuse_lfs_pointer>(
      "git-lfs", "Says how to get the file that a Git LFS pointer stands for.", kBelowRealReaders);
}

}  // namespace opdock::onnx
