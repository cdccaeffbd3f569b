#include "train/data/dataset.hpp"

#include <algorithm>

namespace opdock::train {
namespace {

// The entries of some rows of a ragged array.
class RaggedRows {
 public:
  RaggedRows(const int64_t* offsets, std::span<const int64_t> rows)
      : offsets_(offsets), rows_(rows) {}

  int64_t length(int64_t row) const { return offsets_[row + 1] - offsets_[row]; }
  int64_t total() const {
    int64_t total = 0;
    for (const int64_t row : rows_) total += length(row);
    return total;
  }
  template <class T>
  void copy(const Tensor& all, const MutableTensor& batch) const {
    T* target = batch.data<T>();
    for (const int64_t row : rows_) {
      target = std::copy_n(all.data<T>() + offsets_[row], length(row), target);
    }
  }

 private:
  const int64_t* offsets_;
  std::span<const int64_t> rows_;
};

}  // namespace

void Dataset::feed(std::span<const int64_t> rows, host::Workspace& workspace,
                   host::Allocator& allocator) const {
  const auto resized = [&](const char* blob, DType dtype, const Shape& shape,
                           Storage storage = Storage::dense, int64_t stored = 0) {
    host::Value& value = workspace.create(blob).edit();
    value.describe(host::ValueType::tensor(dtype, shape, storage));
    value.allocate(allocator, stored);
    return value.tensor();
  };
  const int64_t count = std::ssize(rows);
  auto* label = resized(kLabelBlob, DType::int32, {count}).data<int32_t>();
  for (const int64_t row : rows) *label++ = labels[row];

  const Tensor all = features.tensor();
  if (has_id_lists()) {
    const RaggedRows lists(offsets.data(), rows);
    lists.copy<int32_t>(all, resized(kDataBlob, DType::int32, {lists.total()}));
    auto* length = resized(kLengthsBlob, DType::int32, {count}).data<int32_t>();
    for (const int64_t row : rows) *length++ = static_cast<int32_t>(lists.length(row));
  } else if (all.storage() == Storage::csr) {
    const RaggedRows entries(all.offsets().data<int64_t>(), rows);
    const MutableTensor batch =
        resized(kDataBlob, all.dtype(), {count, all.dim(1)}, Storage::csr, entries.total());
    entries.copy<int64_t>(all.indices(), batch.indices());
    entries.copy<float>(all.values(), batch.values());
    auto* offset = batch.offsets().data<int64_t>();
    offset[0] = 0;
    for (int64_t i = 0; i < count; ++i) offset[i + 1] = offset[i] + entries.length(rows[i]);
  } else {
    const int64_t row_size = all.shape().count(1) * size_of(all.dtype());
    std::byte* target = resized(kDataBlob, all.dtype(), all.shape().with(0, count)).bytes();
    for (const int64_t row : rows) {
      target = std::copy_n(all.bytes() + row * row_size, row_size, target);
    }
  }
}

}  // namespace opdock::train
