// An array whose first axis is the examples: NumPy's .npy, the IDX of MNIST and its kin, or a
// program's own.
#pragma once

#include "opdock/dtype.hpp"
#include "opdock/shape.hpp"
#include "train/data/data_file.hpp"

namespace opdock::train {

// Its errors do not name the path.
class ArrayFile {
 public:
  static constexpr int64_t kLargestExample = 256 << 20;

  explicit ArrayFile(const std::string& path);
  // Elements in C order, which must outlive it.
  ArrayFile(DType dtype, const Shape& shape, const void* elements);
  // Without examples, until they are appended. They are kept in a temporary file.
  ArrayFile() : file_(std::make_unique<DataFile>()) {}

  void append(DType dtype, const Shape& shape, const void* elements);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return shape_[0]; }
  int64_t example_bytes() const { return example_bytes_; }

  int64_t change_time() const { return file_->change_time(); }
  Cursor cursor() const { return Cursor(*file_); }
  void seek(Cursor& cursor, int64_t first, int64_t end) const {
    cursor.seek(start_ + first * example_bytes_, start_ + end * example_bytes_);
  }
  // Copies the next example, in C order and this machine's byte order.
  void read(Cursor& cursor, std::byte* target) const;

 private:
  void describe(DType dtype, const Shape& shape);
  void read_idx_header(Cursor& cursor);
  void put_in_c_order();

  std::unique_ptr<DataFile> file_;
  DType dtype_ = DType::none;
  Shape shape_;
  bool is_big_endian_ = false;
  int64_t start_ = 0;
  int64_t example_bytes_ = 0;
};

}  // namespace opdock::train
