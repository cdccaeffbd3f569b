// Elementwise functions, reductions and strided copies.
#pragma once

#include "compute/run.hpp"

namespace opdock::opencl {

// A Function (shared.h) with its constants.
struct MapFunction {
  int function;
  float s = 0;
  float t = 0;
};

// An input whose shape has the rank of the result, and 1 along the axes where it repeats. Without
// a shape it is one number.
struct Operand {
  Memory memory;
  Shape shape;
};

struct WalkArguments {
  Walk walk;
  Memory outer_loops;
};

// The loops over `result` for operands of these shapes, as few as possible.
WalkArguments broadcast_walk(const Run& c, const Shape& result,
                             std::initializer_list<Shape> operands);

// All of these are for float32, and `y` may be an input of its own size.
void map(const Run& c, const MapFunction& applied, int64_t count, Memory y, Memory a, Memory b = {},
         Memory third = {});
void map(const Run& c, const MapFunction& applied, const Shape& result, Memory y, const Operand& a,
         const Operand& b = {}, const Operand& third = {});

// [outer, length, inner] -> [outer, inner]
struct MiddleAxis {
  int64_t outer;
  int64_t length;
  int64_t inner = 1;
};
// With `factors`, each term is a product. The results are multiplied by `scale`.
void reduce(const Run& c, Reduction reduction, const MiddleAxis& axis, Memory x, Memory y,
            float scale = 1, Memory factors = {});
// Along the axes on which the shape `to` has 1.
void reduce(const Run& c, Reduction reduction, const Operand& from, const Operand& to,
            float scale = 1);

// Elements that lie some strides apart, counted in elements.
struct Strided {
  Memory memory;
  Shape strides;

  static Strided contiguous(Memory memory, const Shape& sizes);
};
void copy_strided(const Run& c, const Shape& sizes, DType dtype, const Strided& source,
                  const Strided& target);

}  // namespace opdock::opencl
