// Tables behind Arrow's C stream interface, which links nothing.
#pragma once

#include "host/core/function_ref.hpp"
#include "train/formats/table.hpp"

namespace opdock::train {

// The structs are those of Arrow's specification, and their layout is frozen.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// Reads it to its end, and gives `take` the wanted columns, at most `most_rows` rows at a time and
// at least once. A null is an empty cell or an empty list. The caller still owns the stream.
void read_arrow_stream(ArrowArrayStream& stream, int64_t most_rows, char decimal_mark,
                       host::FunctionRef<bool(const std::string& name)> is_wanted,
                       host::FunctionRef<void(std::span<const TableColumn>)> take);

}  // namespace opdock::train
