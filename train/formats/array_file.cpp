#include "train/formats/array_file.hpp"

#include <algorithm>
#include <cstring>

#include "host/core/text.hpp"
#include "host/files/npy.hpp"

namespace opdock::train {
namespace {

DType idx_dtype(char code) {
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

// Where the element at this position in Fortran order is in C order.
int64_t c_position(const Shape& shape, int64_t position) {
  int64_t result = 0;
  for (const int64_t dim : shape) {
    result = result * dim + position % dim;
    position /= dim;
  }
  return result;
}

}  // namespace

ArrayFile::ArrayFile(const std::string& path)
    : file_(std::make_unique<DataFile>(path, Access::random)) {
  Cursor header = cursor();
  header.load(6);
  bool is_fortran = false;
  if (header.rest().starts_with("\x93NUMPY")) {
    const host::NpyHeader npy = host::read_npy_header([&](void* target, int64_t size) {
      header.load(size);
      const size_t copied = header.rest().copy(static_cast<char*>(target), size);
      header.skip(copied);
      return static_cast<int64_t>(copied);
    });
    dtype_ = npy.dtype;
    shape_ = npy.shape;
    is_big_endian_ = npy.is_big_endian;
    is_fortran = npy.is_fortran;
  } else {
    read_idx_header(header);
  }
  start_ = header.offset();
  describe(dtype_, shape_);
  const host::ValueType type = host::ValueType::tensor(dtype_, shape_);
  const int64_t end = dim_sum(start_, type.byte_size());
  char last[2];
  const int64_t got = end < INT64_MAX / 2 ? file_->read(end - 1, last, 2) : 0;
  require(got >= 1, "the file is truncated: ", type, " takes ", type.byte_size(), " bytes");
  require(got == 1, "the file goes on after its ", type);
  if (is_fortran && shape_.rank() > 1) put_in_c_order();
}

ArrayFile::ArrayFile(DType dtype, const Shape& shape, const void* elements) {
  describe(dtype, shape);
  file_ = std::make_unique<DataFile>(
      std::string_view(static_cast<const char*>(elements), size() * example_bytes_));
}

void ArrayFile::append(DType dtype, const Shape& shape, const void* elements) {
  if (dtype_ == DType::none) describe(dtype, shape.rank() == 0 ? shape : shape.with(0, 0));
  require(dtype == dtype_ && shape.rank() > 0 && shape.slice(1) == shape_.slice(1), "it is ",
          host::ValueType::tensor(dtype, shape), ", but earlier ones were ",
          host::ValueType::tensor(dtype_, shape_.with(0, kUnknown)));
  file_->append(
      {static_cast<const char*>(elements), static_cast<size_t>(shape[0] * example_bytes_)});
  shape_[0] += shape[0];
}

void ArrayFile::describe(DType dtype, const Shape& shape) {
  const host::ValueType type = host::ValueType::tensor(dtype, shape);
  require(shape.rank() >= 1 && shape.count(1) > 0, "it holds ", type,
          ", but should have some numbers for each example");
  example_bytes_ = dim_product(shape.count(1), size_of(dtype));
  require(example_bytes_ <= kLargestExample, "an example of ", type, " exceeds the limit of ",
          host::byte_size_text(kLargestExample));
  dtype_ = type.dtype;
  shape_ = type.shape;
}

void ArrayFile::read_idx_header(Cursor& cursor) {
  const std::string_view start = cursor.rest();
  require(start.size() >= 4 && start[0] == 0 && start[1] == 0 && start[3] > 0 &&
              idx_dtype(start[2]) != DType::none,
          "not an IDX file, nor a .npy file");
  dtype_ = idx_dtype(start[2]);
  is_big_endian_ = true;
  shape_ = Shape::filled(start[3], 0);
  cursor.skip(4);
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    require(cursor.load(4), "the file is truncated: it ends in its header");
    for (const unsigned char byte : cursor.rest().substr(0, 4))
      shape_[axis] = shape_[axis] * 256 + byte;
    cursor.skip(4);
  }
}

// A block of examples at a time, into a temporary file.
void ArrayFile::put_in_c_order() {
  const Shape example = shape_.slice(1);
  const int64_t width = size_of(dtype_);
  const int64_t block_size = std::max<int64_t>((4 << 20) / example_bytes_, 1);
  std::vector<char> run;
  std::string block;
  std::string_view rest;
  int64_t done = 0;
  const auto next_block = [&] {
    const int64_t count = std::min(block_size, size() - done);
    run.resize(count * width);
    block.resize(count * example_bytes_);
    for (int64_t element = 0; element < example.count(); ++element) {
      const int64_t offset = start_ + (element * size() + done) * width;
      require(file_->read(offset, run.data(), count * width) == count * width,
              "the file has become shorter");
      char* target = block.data() + c_position(example, element) * width;
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(target + i * example_bytes_, &run[i * width], width);
    }
    done += count;
    rest = block;
  };
  const auto stream = [&](void* target, int64_t wanted) {
    int64_t given = 0;
    while (given < wanted && (!rest.empty() || done < size())) {
      if (rest.empty()) next_block();
      const size_t copied = rest.copy(static_cast<char*>(target) + given, wanted - given);
      rest.remove_prefix(copied);
      given += static_cast<int64_t>(copied);
    }
    return given;
  };
  file_ = std::make_unique<DataFile>(stream, Access::random);
  start_ = 0;
}

void ArrayFile::read(Cursor& cursor, std::byte* target) const {
  require(cursor.load(example_bytes_), "the file has become shorter");
  std::memcpy(target, cursor.rest().data(), example_bytes_);
  cursor.skip(example_bytes_);
  const int64_t width = size_of(dtype_);
  for (int64_t at = 0; is_big_endian_ && width > 1 && at < example_bytes_; at += width) {
    std::reverse(target + at, target + at + width);
  }
  for (int64_t at = 0; dtype_ == DType::boolean && at < example_bytes_; ++at) {
    target[at] = std::min(target[at], std::byte{1});
  }
}

}  // namespace opdock::train
