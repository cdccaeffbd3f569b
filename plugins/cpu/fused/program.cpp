#include "fused/program.hpp"

#include "opdock/standard/broadcast.hpp"
#include "simd/arithmetic.hpp"
#include "simd/formulas.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kProgramBlock = 512;
constexpr int64_t kSlotBytes = kProgramBlock * sizeof(float);
// A shorter period is spread out, as the calls of the loops would take longer.
constexpr int64_t kLeastPeriod = 96;

void spread(const Walk<1>& walk, const std::byte* source, int64_t size, int64_t first,
            int64_t count, std::byte* target) {
  walk.walk(first, first + count, [&](int64_t position, const auto& at, int64_t length) {
    std::byte* run = target + (position - first) * size;
    if (walk.step(0) != 0) {
      std::copy_n(source + at[0] * size, length * size, run);
    } else if (size == 1) {
      std::fill_n(run, length, source[at[0]]);
    } else {
      arithmetic_loops().fill(reinterpret_cast<const float*>(source)[at[0]],
                              reinterpret_cast<float*>(run), length);
    }
  });
}

}  // namespace

void Program::declare(Definition& definition) {
  definition
      .input("operands", "What the steps read: float32, int8 or uint8. They broadcast.",
             kSkippable | kVariadic)
      .optional("steps", AttributeType::integers, "Elementwise operators, in a private encoding.")
      .forbid_gradient();
}

Shape Program::result_shape(const InferContext& c, Shape shape) const {
  for (int i = first_input_; i < c.input_count(); ++i)
    shape = BroadcastRule::as_numpy(shape, c.shape(i)).result;
  return shape;
}

Program::Loop Program::loop_for(const ProgramStep& step) {
  const bool is_binary = step.code >= 0 && step.code <= ProgramStep::kDivide;
  const auto formulas = formula_loops();
  const auto is_value = [&](int64_t value) { return value >= 0 && value < std::ssize(dtypes_); };
  require(step.code >= 0 && step.code < ProgramStep::kFirstFormula + std::ssize(formulas) &&
              (is_value(step.x) || (is_binary && is_value(step.y))),
          "a step is invalid");
  Loop loop{.x = static_cast<int>(is_value(step.x) ? step.x : step.y),
            .numbers = {step.numbers[0], step.numbers[1]}};
  loop.y = is_binary && is_value(step.y) ? static_cast<int>(step.y) : loop.x;
  for (const int value : {loop.x, loop.y}) {
    const bool is_byte = dtypes_[value] == DType::int8 || dtypes_[value] == DType::uint8;
    require(step.code == ProgramStep::kDequantize ? is_byte : dtypes_[value] == DType::float32,
            "a step cannot read ", dtypes_[value]);
  }
  DType result = DType::float32;
  if (is_binary) {
    const ArithmeticLoops& all = arithmetic_loops();
    const BinaryLoops forms =
        std::array{all.add, all.subtract, all.multiply, all.divide}[step.code];
    loop.arithmetic = !is_value(step.x) ? forms.scalar_left
                                        : (is_value(step.y) ? forms.both : forms.scalar_right);
  } else if (step.code >= ProgramStep::kFirstFormula) {
    loop.arithmetic = formulas[step.code - ProgramStep::kFirstFormula].value;
  } else if (step.code == ProgramStep::kDequantize) {
    loop.conversion = dequantize_loop(dtypes_[loop.x]);
  } else {
    result = step.code == ProgramStep::kToInt8 ? DType::int8 : DType::uint8;
    loop.conversion = quantize_loop(result);
    loop.numbers.c = result == DType::int8 ? -128 : 0;
  }
  dtypes_.push_back(result);
  return loop;
}

void Program::compile(std::span<const int64_t> words, std::vector<DType> dtypes) {
  require(words.size() % ProgramStep::kWords == 0 &&
              words.size() <= ProgramStep::kWords * kMostProgramSteps && !dtypes.empty() &&
              dtypes.size() <= kMostProgramOperands &&
              (!words.empty() || (follows_product_ && dtypes.size() == 1)),
          "its steps or operands are too few or too many");
  for (const DType dtype : dtypes)
    require(dtype == DType::float32 || size_of(dtype) == 1, "an operand cannot be ", dtype);
  dtypes_ = std::move(dtypes);
  slot_count_ = operand_count_ = static_cast<int>(dtypes_.size());
  const auto number = [](int64_t word) { return std::bit_cast<float>(static_cast<int32_t>(word)); };
  for (; !words.empty(); words = words.subspan(ProgramStep::kWords))
    loops_.push_back(
        loop_for({words[0], words[1], words[2], {number(words[3]), number(words[4])}}));
  for (auto loop = loops_.begin(); loop != loops_.end(); ++loop) {
    const bool is_read_later = std::any_of(loop + 1, loops_.end(), [&](const Loop& later) {
      return later.x == loop->x || later.y == loop->x;
    });
    const bool is_in_place =
        loop->arithmetic != nullptr && loop->x >= operand_count_ && !is_read_later;
    loop->slot = is_in_place ? loops_[loop->x - operand_count_].slot : slot_count_++;
  }
}

ProgramRun::ProgramRun(const RunContext& c, const Program& program)
    : program_(program),
      result_(c.output(0).bytes()),
      result_size_(size_of(c.output(0).dtype())),
      room_(program.is_empty()
                ? nullptr
                : c.scratch<std::byte>(kSlotBytes * program.slot_count_ * c.thread_count())) {
  const int first = program.follows_product_ ? 1 : 0;
  for (int i = first; i < program.operand_count_; ++i) {
    const Tensor x = c.input(program.first_input_ + i - first);
    Operand& operand = operands_[i] = {x.bytes(), size_of(x.dtype()), x.count()};
    if (x.count() == c.output(0).count()) continue;
    const Shape shape = c.output(0).shape();
    int leading = 0;
    while (leading < x.rank() && x.dim(leading) == 1) ++leading;
    if (x.count() >= kLeastPeriod &&
        x.shape().slice(leading) == shape.slice(shape.rank() - x.rank() + leading))
      continue;
    operand.period = 0;
    operand.walk =
        new (c.scratch<Walk<1>>(1)) Walk<1>(shape, {broadcast_strides(x.shape(), shape.rank())});
  }
}

void ProgramRun::compute(int64_t position, int64_t count, const float* product, int worker) const {
  std::byte* room = room_ + kSlotBytes * program_.slot_count_ * worker;
  const int first = program_.follows_product_ ? 1 : 0;
  std::array<const void*, kMostProgramOperands + kMostProgramSteps> values;
  for (int64_t done = 0, length = 0; done < count; done += length) {
    const int64_t at = position + done;
    length = std::min(kProgramBlock, count - done);
    if (product != nullptr) values[0] = product + done;
    for (int i = first; i < program_.operand_count_; ++i) {
      const Operand& operand = operands_[i];
      if (operand.period == 0) {
        spread(*operand.walk, operand.data, operand.size, at, length, room + i * kSlotBytes);
        values[i] = room + i * kSlotBytes;
        continue;
      }
      const int64_t phase = at < operand.period ? at : at % operand.period;
      length = std::min(length, operand.period - phase);
      values[i] = operand.data + phase * operand.size;
    }
    int value = program_.operand_count_;
    for (const Program::Loop& loop : program_.loops_) {
      void* y = &loop == &program_.loops_.back() ? result_ + at * result_size_
                                                 : room + loop.slot * kSlotBytes;
      const Scalars& n = loop.numbers;
      if (loop.conversion != nullptr) {
        loop.conversion(values[loop.x], {&n.a, &n.b, true, n.c, n.c + 255}, y, length);
      } else {
        map(loop.arithmetic, n,
            {static_cast<const float*>(values[loop.x]), static_cast<const float*>(values[loop.y])},
            {static_cast<float*>(y)}, length);
      }
      values[value++] = y;
    }
  }
}

}  // namespace opdock::cpu
