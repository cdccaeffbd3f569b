#include "host/model/contents.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::host {

std::string type_text(const Port& port) {
  if (!port.type) return "";
  const ValueType& type = *port.type;
  if (type.kind == OPD_OBJECT || type.has_open_rank) return concat(type);
  std::string text = type.storage == Storage::dense ? "" : concat(type.storage, " ");
  if (type.kind == OPD_STRINGS) text += "string";
  if (type.dtype != DType::none) text += name_of(type.dtype);
  std::vector<std::string> dims = port.dim_names;
  dims.resize(type.shape.rank());
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (type.shape[axis] != kUnknown) dims[axis] = concat(type.shape[axis]);
    if (dims[axis].empty()) dims[axis] = "?";
  }
  return concat(text, "[", joined(dims), "]");
}

void check_stored_type(const ValueType& type) {
  require(type.dtype == DType::none || dtype_named(name_of(type.dtype)).has_value(), "the dtype ",
          static_cast<opd_dtype>(type.dtype), " is unknown");
  require(type.storage >= Storage::dense && type.storage <= Storage::csr, "the storage type ",
          static_cast<opd_storage>(type.storage), " is unknown");
  require(type.kind == OPD_TENSOR || (type.kind == OPD_STRINGS && type.storage == Storage::dense),
          "the kind of value ", type.kind, " is unknown");
  for (const int64_t dim : type.shape) require(dim >= kUnknown, "a dimension is negative");
}

void check_weight_type(const ValueType& type) {
  check_stored_type(type);
  require(type.shape.is_known() && (type.kind == OPD_STRINGS || type.dtype != DType::none),
          "its type is incomplete");
}

void check_elements(DType dtype, std::string_view bytes) {
  require(dtype != DType::boolean ||
              std::ranges::all_of(bytes, [](unsigned char byte) { return byte <= 1; }),
          "a bool is neither 0 nor 1");
}

}  // namespace opdock::host
