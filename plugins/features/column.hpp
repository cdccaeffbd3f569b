// What the operators share: a column of strings or numbers, and a vocabulary.
#pragma once

#include "encoding/cells.hpp"
#include "opdock/plugin.hpp"

namespace opdock::features {

inline Definition& define_encoder(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .attribute("rules", kFeaturesVersion, "The version of the rules for text: 1 or 2.")
      .no_gradient()
      .on_cpu();
}

inline int64_t integer_between(const Node& node, const char* name, int64_t least, int64_t most) {
  const int64_t value = node.integer(name);
  require(value >= least && value <= most, "the attribute '", name, "' is ", value,
          ", but should be from ", least, " to ", most);
  return value;
}

inline CellReader reader_for(const Node& node) {
  CellReader reader;
  reader.version = integer_between(node, "rules", 1, kFeaturesVersion);
  return reader;
}

inline void expect_column(const InferContext& c, int input) {
  require(c.input(input).holds_strings() || c.input(input).abi()->kind == OPD_TENSOR, "'",
          c.input_name(input), "' should be strings or numbers");
  c.expect_rank(input, 1);
}

inline std::string_view cell_of(const Tensor& column, int64_t position, NumberText& buffer) {
  return column.holds_strings() ? column.text(position)
                                : number_text(column.dtype(), column.bytes(), position, buffer);
}

// Calls body(row) for each, and says in which an error arose.
template <class Body>
void for_each_row(const std::string& column, int64_t rows, const Body& body) {
  int64_t row = 0;
  try {
    for (; row < rows; ++row) body(row);
  } catch (const Error& error) {
    fail("'", column, "', row ", row, ": ", error.what());
  }
}

template <uint32_t Flags>
void declare_vocabulary(Definition& definition) {
  definition.input("names", "The bytes of a vocabulary's names, as uint8.", Flags)
      .input("offsets", "Where each name starts, and the last one ends, as int32.", Flags)
      .input("slots", "The vocabulary's hash table, as int32.", Flags);
}

inline void expect_vocabulary(const InferContext& c, int first) {
  require(c.has_input(first) && c.has_input(first + 1) && c.has_input(first + 2),
          "a vocabulary needs its names, offsets and slots");
  c.expect_dtype(first, DType::uint8);
  c.expect_dtype(first + 1, DType::int32);
  c.expect_dtype(first + 2, DType::int32);
}

inline NameTableView vocabulary_at(const RunContext& c, int first) {
  const Tensor names = c.input(first);
  return {{reinterpret_cast<const char*>(names.bytes()), static_cast<size_t>(names.count())},
          c.input(first + 1).elements<int32_t>(),
          c.input(first + 2).elements<int32_t>()};
}

}  // namespace opdock::features
