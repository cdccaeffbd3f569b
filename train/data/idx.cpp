#include "train/data/idx.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "train/data/compressed_file.hpp"

namespace opdock::train {
namespace {

DType dtype_of(unsigned code) {
  switch (code) {
    case 0x08: return DType::uint8;
    case 0x09: return DType::int8;
    case 0x0B: return DType::int16;
    case 0x0C: return DType::int32;
    case 0x0D: return DType::float32;
    case 0x0E: return DType::float64;
    default: return DType::none;
  }
}

host::Value read_idx(host::Allocator& allocator, const std::string& path) {
  CompressedFile file(path);
  unsigned char word[4] = {};
  require(file.read(word, 4) == 4 && word[0] == 0 && word[1] == 0 &&
              dtype_of(word[2]) != DType::none && word[3] > 0,
          "not an IDX file");
  const DType dtype = dtype_of(word[2]);
  Shape shape = Shape::filled(word[3], 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(file.read(word, 4) == 4, "the file is truncated: it ends in its header");
    for (const unsigned char byte : word) shape[axis] = shape[axis] * 256 + byte;
  }
  host::Value value(allocator, dtype, shape);
  std::byte* bytes = value.tensor().bytes();
  const int64_t size = value.tensor().byte_size();
  require(file.read(bytes, size) == size, "the file is truncated: ", value.type(), " takes ", size,
          " bytes");
  require(file.read(word, 1) == 0, "the file goes on after its ", value.type());
  // Elements are big-endian.
  const int64_t width = size_of(dtype);
  for (int64_t at = 0; width > 1 && at < size; at += width) {
    std::reverse(bytes + at, bytes + at + width);
  }
  return value;
}

std::vector<int32_t> read_labels(host::Allocator& allocator, const std::string& path) {
  const host::Value value = read_idx(allocator, path);
  require(value.shape().rank() == 1 && !is_floating(value.type().dtype),
          "labels should be a list of integers, but are ", value.type());
  std::vector<int32_t> labels;
  visit_among<uint8_t, int8_t, int16_t, int32_t>(value.type().dtype, [&]<class T>(T) {
    labels.assign(value.elements<T>().begin(), value.elements<T>().end());
  });
  for (size_t i = 0; i < labels.size(); ++i) {
    require(labels[i] >= 0, "the label ", labels[i], " of example ", i, " is negative");
  }
  return labels;
}

}  // namespace

Dataset read_idx_dataset(host::Allocator& allocator, const std::string& images,
                         const std::string& labels) {
  Dataset set{
      host::located([&] { return images; }, [&] { return read_idx(allocator, images); }),
      host::located([&] { return labels; }, [&] { return read_labels(allocator, labels); })};
  const Shape shape = set.features.shape();
  require(shape[0] == set.size(), images, " has ", shape[0], " examples, but ", labels, " has ",
          set.size());
  if (shape.rank() == 1 || shape.rank() == 3) set.features.reshape(shape.inserting(1, 1));
  return set;
}

}  // namespace opdock::train
