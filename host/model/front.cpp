#include "host/model/front.hpp"

#include <set>

namespace opdock::host {
namespace {

void copy_row(DType dtype, std::span<const std::byte> bytes, Value& target, Allocator& allocator) {
  target.describe(ValueType::tensor(dtype, {std::ssize(bytes) / size_of(dtype)}));
  target.allocate(allocator);
  std::copy_n(bytes.data(), bytes.size(), target.tensor().bytes());
}

}  // namespace

Front Front::needed_for(const std::vector<std::string>& inputs) const {
  std::set<std::string> needed(inputs.begin(), inputs.end());
  const auto is_needed = [&](const std::string& blob) { return needed.contains(blob); };
  Front part;
  for (auto op = operators.rbegin(); op != operators.rend(); ++op) {
    if (std::ranges::none_of(op->outputs, is_needed)) continue;
    needed.insert(op->inputs.begin(), op->inputs.end());
    part.operators.push_back(*op);
  }
  std::ranges::reverse(part.operators);
  std::ranges::copy_if(columns, std::back_inserter(part.columns), is_needed,
                       &ColumnPort::values_blob);
  return part;
}

void Front::check_feeds(Workspace& workspace) const {
  const auto count_of = [&](const std::string& name) {
    const Blob* blob = workspace.find(name);
    const bool is_fed = blob != nullptr && blob->value().type().kind != OPD_ABSENT;
    return is_fed ? blob->value().shape().count() : -1;
  };
  const ColumnPort* first = nullptr;
  int64_t expected = 0;
  for (const ColumnPort& column : columns) {
    const int64_t lists = column.takes_lists ? count_of(column.sizes_blob) : 0;
    const int64_t rows = lists > 0 ? lists : count_of(column.values_blob);
    if (rows < 0) continue;
    if (first == nullptr) first = &column, expected = rows;
    require(rows == expected, "the column '", first->name, "' has ", expected, " rows, but '",
            column.name, "' has ", rows);
  }
}

void copy_strings(const ColumnView& strings, const Shape& shape, Value& target,
                  Allocator& allocator) {
  target.describe({.kind = OPD_STRINGS, .shape = shape});
  target.allocate(allocator, std::ssize(strings.bytes));
  const MutableTensor tensor = target.tensor();
  std::ranges::copy(strings.bytes, reinterpret_cast<char*>(tensor.values().bytes()));
  auto* offsets = tensor.offsets().data<int64_t>();
  offsets[0] = 0;
  std::ranges::copy(strings.ends, offsets + 1);
}

void feed_column(const ColumnPort& port, const ColumnView& column, Workspace& workspace,
                 Allocator& allocator) {
  require(port.takes_lists || column.sizes.empty(), "the column '", port.name,
          "' takes one value for each row, and no lists");
  Value& values = workspace.create(port.values_blob).edit();
  column.dtype == DType::none
      ? copy_strings(column, {std::ssize(column.ends)}, values, allocator)
      : copy_row(column.dtype, std::as_bytes(std::span(column.bytes)), values, allocator);
  if (!port.takes_lists) return;
  copy_row(DType::int32, std::as_bytes(column.sizes), workspace.create(port.sizes_blob).edit(),
           allocator);
}

}  // namespace opdock::host
