// Elementwise operators as one pass, in which blocks that stay in the cache go from loop to loop.
#pragma once

#include "compute/walk.hpp"
#include "opdock/definition.hpp"
#include "simd/quantization.hpp"

namespace opdock::cpu {

inline constexpr int kMostProgramOperands = 6;
inline constexpr int kMostProgramSteps = 16;

// Values are numbered: first the operands, and then the result of each step.
struct ProgramStep {
  enum Code : int64_t {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kDequantize,
    kToInt8,
    kToUint8,
    kFirstFormula
  };
  static constexpr int64_t kNumber = -1;  // in place of a value, for the first of `numbers`
  static constexpr size_t kWords = 5;

  int64_t code;  // a formula's is kFirstFormula plus its position in formula_loops()
  int64_t x = kNumber;
  int64_t y = kNumber;
  std::array<float, 2> numbers{};  // a formula's constants, or a scale and a zero point

  void append_to(std::vector<int64_t>& words) const {
    words.insert(words.end(), {code, x, y, std::bit_cast<int32_t>(numbers[0]),
                               std::bit_cast<int32_t>(numbers[1])});
  }
};

class Program {
 public:
  static void declare(Definition& definition);

  // The operands are the inputs from `first_input` on. With `follows_product`, a float32 one that
  // the kernel computes comes before them.
  template <class Context>
  Program(const Context& c, int first_input, bool follows_product)
      : first_input_(first_input), follows_product_(follows_product) {
    std::vector<DType> dtypes(follows_product ? 1 : 0, DType::float32);
    for (int i = first_input; i < c.input_count(); ++i) dtypes.push_back(c.input(i).dtype());
    compile(c.integers("steps"), std::move(dtypes));
  }

  bool is_empty() const { return loops_.empty(); }
  DType result_dtype() const { return dtypes_.back(); }
  // What the operands broadcast to, together with `shape`.
  Shape result_shape(const InferContext& c, Shape shape) const;

 private:
  friend class ProgramRun;

  struct Loop {
    int x;
    int y;
    int slot;  // of its result, in the room
    ScalarLoop arithmetic = nullptr;
    QuantizationLoop conversion = nullptr;
    Scalars numbers;
  };

  void compile(std::span<const int64_t> words, std::vector<DType> dtypes);
  Loop loop_for(const ProgramStep& step);

  int first_input_;
  bool follows_product_;
  int operand_count_ = 0;
  int slot_count_ = 0;
  std::vector<DType> dtypes_;  // of all values
  std::vector<Loop> loops_;
};

// A program on the tensors of one run. It writes the first output.
class ProgramRun {
 public:
  ProgramRun(const RunContext& c, const Program& program);

  // Computes `count` results from `position` on. `product` has as many of the first operand.
  void compute(int64_t position, int64_t count, const float* product, int worker) const;
  // The same for rows that are `width` apart in the output, and `stride` apart in `product`.
  void compute_block(int64_t position, int64_t rows, int64_t columns, int64_t width,
                     const float* product, int64_t stride, int worker) const {
    if (columns == width && stride == width)
      return compute(position, rows * width, product, worker);
    for (int64_t r = 0; r < rows; ++r)
      compute(position + r * width, columns, product + r * stride, worker);
  }

 private:
  struct Operand {
    const std::byte* data = nullptr;
    int64_t size = 0;    // of an element
    int64_t period = 0;  // after which it repeats; 0 if it must be spread out
    const Walk<1>* walk = nullptr;
  };

  const Program& program_;
  std::array<Operand, kMostProgramOperands> operands_;
  std::byte* result_;
  int64_t result_size_;
  std::byte* room_;
};

}  // namespace opdock::cpu
