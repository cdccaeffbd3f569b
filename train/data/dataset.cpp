#include "train/data/dataset.hpp"

#include <cstring>

namespace opdock::train {
namespace {

MutableTensor resized(host::Workspace& workspace, host::Allocator& allocator, const char* blob,
                      const host::ValueType& type) {
  host::Value& value = workspace.create(blob).edit();
  value.describe(type);
  value.allocate(allocator);
  return value.tensor();
}

}  // namespace

void Dataset::feed(std::span<const int64_t> rows, host::Workspace& workspace,
                   host::Allocator& allocator) const {
  const int64_t count = std::ssize(rows);
  auto* label =
      resized(workspace, allocator, kLabelBlob, host::ValueType::tensor(DType::int32, {count}))
          .data<int32_t>();
  for (const int64_t row : rows) *label++ = labels[row];

  const Tensor all = features.tensor();
  const int64_t row_size = all.shape().count(1) * size_of(all.dtype());
  std::byte* target = resized(workspace, allocator, kDataBlob,
                              host::ValueType::tensor(all.dtype(), all.shape().with(0, count)))
                          .bytes();
  for (const int64_t row : rows)
    target = std::copy_n(all.bytes() + row * row_size, row_size, target);
}

}  // namespace opdock::train
