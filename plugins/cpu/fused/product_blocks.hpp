// What the products with constant weights share: their inputs, their blocks and their threads. A
// format of weights brings its packing, its treatment of the left factor and its tile.
#pragma once

#include "fused/names.hpp"
#include "fused/program.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {

Definition& define_weighted_product(Registry& r, const char* name, const char* doc);
// That of X times a part's matrix, which `trans_b` transposes.
Shape shape_by_matrix(const InferContext& c, int part);
// For a product of this shape, with the scale and the bias on its last axis.
void infer_weighted_product(const InferContext& c, int part, const Shape& shape,
                            DType dtype = DType::float32);

// Calls InferPart(c, part) for each part.
template <void (*InferPart)(const InferContext&, int)>
void infer_parts(const InferContext& c) {
  require(c.output_count() == 1 || c.input_count() == input_of(c.output_count(), kWeights),
          "with several outputs, it has five inputs for each and no operands");
  for (int part = 0; part < c.output_count(); ++part) InferPart(c, part);
}

template <class Context>
Program program_after_product(const Context& c) {
  return Program(c, input_of(c.output_count(), kWeights), true);
}

// A Part(setup, index) for each.
template <class Part>
std::vector<Part> parts_of(const KernelSetup& setup) {
  std::vector<Part> parts;
  parts.reserve(setup.output_count());
  for (int part = 0; part < setup.output_count(); ++part) parts.emplace_back(setup, part);
  return parts;
}

struct ProductBlock {
  int part;
  int64_t row;
  int64_t rows;
  int64_t column;  // where a panel starts
  int64_t columns;
  float* c;
  int64_t stride;
  int worker;
  bool repeats_rows;  // of the worker's last block

  // Of a list with a value for each column, or of none.
  template <class T>
  const T* from_column(const T* values) const {
    return values == nullptr ? nullptr : values + column;
  }
};

// The cut changes the order of no sum.
class ProductBlocks {
 public:
  // `cost` is that of one result, in float32 multiply-adds.
  ProductBlocks(const RunContext& c, int64_t cost);

  int64_t most_rows() const { return block_rows_; }

  // Has multiply(block) fill each block, and then runs the program on it.
  template <class Multiply>
  void run(const Program& program, const Multiply& multiply) const {
    run(
        program,
        [](const void* user, const ProductBlock& block) {
          (*static_cast<const Multiply*>(user))(block);
        },
        &multiply);
  }

 private:
  void run(const Program& program, void (*multiply)(const void*, const ProductBlock&),
           const void* user) const;

  const RunContext& c_;
  int64_t panel_;
  int64_t columns_ = 0;  // of all parts, each in whole panels
  int64_t rows_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t pieces_;  // for the threads
};

}  // namespace opdock::cpu
