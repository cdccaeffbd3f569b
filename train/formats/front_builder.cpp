#include "train/formats/front_builder.hpp"

#include "train/model/parameters.hpp"

namespace opdock::train {

// It takes lists until a feature that cannot reads it.
host::ColumnPort& FrontBuilder::port(const std::string& name) {
  const auto [entry, is_new] = positions_.try_emplace(name, front_.columns.size());
  return is_new ? front_.columns.emplace_back(name, true) : front_.columns[entry->second];
}

std::vector<std::string> FrontBuilder::columns(bool is_standardized) {
  std::vector<std::string> blobs;
  for (const std::string& name : columns_) {
    host::ColumnPort& column = port(name);
    column.takes_lists = false;
    column.is_standardized = column.is_standardized || is_standardized;
    blobs.push_back(column.values_blob);
  }
  return blobs;
}

std::vector<std::string> FrontBuilder::lists() {
  const host::ColumnPort& column = port(columns_.front());
  return {column.values_blob, column.sizes_blob};
}

std::string FrontBuilder::weight(const char* name, DType dtype, const Shape& shape,
                                 const void* elements) {
  std::string blob = concat(feature_.name, "/", name);
  host::Value value(allocator_, dtype, shape);
  std::copy_n(static_cast<const std::byte*>(elements), value.type().byte_size(),
              value.tensor().bytes());
  weights_.set(blob, std::move(value));
  return blob;
}

std::vector<std::string> FrontBuilder::vocabulary(const Vocabulary& names) {
  const NameTableView table = names.table();
  return {weight("names", DType::uint8, {std::ssize(table.bytes)}, table.bytes.data()),
          weight("offsets", DType::int32, {std::ssize(table.offsets)}, table.offsets.data()),
          weight("slots", DType::int32, {std::ssize(table.slots)}, table.slots.data())};
}

void FrontBuilder::add(const char* type, const std::vector<std::vector<std::string>>& inputs,
                       std::vector<host::Attribute> attributes) {
  host::Operator& op = front_.operators.emplace_back();
  op.type = type;
  for (const auto& group : inputs) op.inputs.insert(op.inputs.end(), group.begin(), group.end());
  op.outputs = {feature_.name};
  if (feature_.has_lengths()) op.outputs.push_back(feature_.lengths_blob());
  op.attributes = std::move(attributes);
  op.set(host::Attribute::integer("rules", version_));
}

void FrontBuilder::add_numbers(const std::vector<double>& facts, bool standardizes) {
  require(facts.size() == 3 * columns_.size(), "'", feature_.name, "' has ", facts.size() / 3,
          " numbers, but names ", columns_.size(), " columns");
  add("EncodeNumbers@2",
      {{weight("facts", DType::float64, {std::ssize(columns_), 3}, facts.data())},
       columns(standardizes)},
      {host::Attribute::integer("standardize", standardizes ? 1 : 0),
       host::Attribute::text("decimal", decimal_)});
  if (feature_.dtype == DType::float32) return;
  const std::string wide = feature_.name + "/float64";
  front_.operators.back().set(host::Attribute::text("dtype", "float64"));
  front_.operators.back().outputs = {wide};
  front_.operators.push_back(cast_to(feature_.dtype, wide, feature_.name));
}

host::Front FrontBuilder::take() {
  for (host::ColumnPort& column : front_.columns) {
    column.has_decimal_comma = decimal_ == ",";
    if (column.takes_lists) continue;
    for (host::Operator& op : front_.operators) {
      if (op.inputs.size() > 1 && op.inputs[1] == column.sizes_blob) op.inputs[1].clear();
    }
  }
  for (host::Operator& op : front_.operators) {
    if (op.inputs.back().empty()) op.inputs.pop_back();
  }
  return std::move(front_);
}

}  // namespace opdock::train
