// A model's front: the operators that make its inputs from raw columns.
#pragma once

#include <span>

#include "host/core/workspace.hpp"
#include "host/net/net.hpp"

namespace opdock::host {

struct ColumnPort {
  explicit ColumnPort(std::string column, bool lists = false, bool standardized = false)
      : name(std::move(column)), takes_lists(lists), is_standardized(standardized) {}

  std::string name;
  bool takes_lists;
  bool is_standardized;  // so the input that it goes to does not take its numbers as they are
  bool has_decimal_comma = false;  // in strings that hold numbers
  // What the front reads: a row of strings or numbers, and for lists how many each example has.
  std::string values_blob = "column/" + name;
  std::string sizes_blob = "column_sizes/" + name;
};

struct Front {
  std::vector<Operator> operators;  // none for a model that takes no columns
  std::vector<ColumnPort> columns;

  // The part that writes those blobs.
  Front needed_for(const std::vector<std::string>& inputs) const;
  // Throws unless the columns that the workspace has are of one length.
  void check_feeds(Workspace& workspace) const;
};

// A column in its caller's memory.
struct ColumnView {
  DType dtype = DType::none;  // none for strings
  std::string_view bytes;
  std::span<const int64_t> ends;   // of each string
  std::span<const int32_t> sizes;  // of each list, or -1 for a lone value; none if all are such
};

// Copies it into the blobs that a front reads, whose memory is reused.
void feed_column(const ColumnPort& port, const ColumnView& column, Workspace& workspace,
                 Allocator& allocator);
// The same for a tensor of strings.
void copy_strings(const ColumnView& strings, const Shape& shape, Value& target,
                  Allocator& allocator);

}  // namespace opdock::host
