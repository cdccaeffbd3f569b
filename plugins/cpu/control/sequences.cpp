#include "compute/conversion.hpp"
#include "compute/dtypes.hpp"
#include "control/sequence.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

bool is_object(const Tensor& value, std::string_view type) {
  return value.abi()->kind == OPD_OBJECT && value.abi()->type_name == type;
}
bool is_sequence_or_optional(const Tensor& value) {
  return is_object(value, kSequenceType) || is_object(value, kOptionalType);
}

void expect_sequence(const InferContext& c) {
  require(is_sequence_or_optional(c.input(0)), "'", c.input_name(0), "' should be a sequence");
}

Shape rank_mark(const InferContext& c, int input) {
  require(c.input(input).abi()->kind == OPD_TENSOR,
          "a sequence holds only tensors of numbers, and '", c.input_name(input), "' is none");
  return Shape::filled(c.input(input).rank(), 1);
}

Shape element_shape(const InferContext& c) {
  expect_sequence(c);
  require(c.shape(0) != kNoRankYet, "'", c.input_name(0), "' is always empty");
  require(c.shape(0) != kMixedRanks, "the tensors in '", c.input_name(0),
          "' differ in rank, which is not supported");
  return Shape::filled(c.input(0).rank(), kUnknown);
}

const Sequence& held(const RunContext& c) {
  return *static_cast<const Sequence*>(c.input(0).abi()->data);
}
const Sequence& present(const RunContext& c) {
  require(!held(c).is_none, "the optional has no value");
  return held(c);
}

void give(const RunContext& c, Sequence sequence) {
  c.set_object(0, new Sequence(std::move(sequence)));
}

std::shared_ptr<const Sequence::Element> copy_of(const Tensor& tensor) {
  return std::make_shared<Sequence::Element>(
      Sequence::Element{tensor.shape(), {tensor.bytes(), tensor.bytes() + tensor.byte_size()}});
}

// With `spare` 1 the end counts too, as it does for inserting. The default is the last.
ptrdiff_t position_in(const RunContext& c, int input, int64_t spare) {
  const int64_t size = std::ssize(present(c).elements);
  require(!c.has_input(input) || c.input(input).count() == 1, "a position is one integer");
  const int64_t position = c.has_input(input) ? c.input(input).integer(0) : size - 1 + spare;
  require(position >= -size && position < size + spare, "the position ", position,
          " is outside a sequence of ", size);
  return position < 0 ? position + size : position;
}

struct SequenceConstruct {
  explicit SequenceConstruct(const KernelSetup& setup) : is_none(setup.flag("none")) {}

  static void infer(const InferContext& c) {
    const DType dtype = c.input_count() > 0 ? c.dtype(0) : dtype_attribute(c, "dtype");
    Shape mark = kNoRankYet;
    for (int i = 0; i < c.input_count(); ++i) {
      mark = either_rank(mark, rank_mark(c, i));
      c.expect_dtype(i, dtype);
    }
    c.output_object(0, c.flag("optional") ? kOptionalType : kSequenceType, dtype, mark);
  }

  void run(const RunContext& c) const {
    Sequence made{.is_none = is_none};
    for (int i = 0; i < c.input_count(); ++i) made.elements.push_back(copy_of(c.input(i)));
    give(c, std::move(made));
  }

  bool is_none;
};

void insert_element(const RunContext& c) {
  Sequence longer = present(c);
  longer.elements.insert(longer.elements.begin() + position_in(c, 2, 1), copy_of(c.input(1)));
  give(c, std::move(longer));
}

void erase_element(const RunContext& c) {
  Sequence shorter = present(c);
  shorter.elements.erase(shorter.elements.begin() + position_in(c, 1, 0));
  give(c, std::move(shorter));
}

void take_element(const RunContext& c) {
  const Sequence::Element& element = *present(c).elements[position_in(c, 1, 0)];
  std::ranges::copy(element.bytes, c.allocate(0, element.shape).bytes());
}

void count_elements(const RunContext& c) { *c.out<int64_t>(0) = std::ssize(present(c).elements); }
void tell_presence(const RunContext& c) { *c.out<bool>(0) = !held(c).is_none; }

void list_elements(const RunContext& c) {
  std::vector<int64_t> shapes;
  int64_t count = 0;
  for (const auto& element : present(c).elements) {
    shapes.push_back(element->shape.rank());
    shapes.insert(shapes.end(), element->shape.begin(), element->shape.end());
    count += element->shape.count();
  }
  std::byte* target = c.allocate(0, {count}).bytes();
  for (const auto& element : present(c).elements)
    target = std::ranges::copy(element->bytes, target).out;
  std::ranges::copy(shapes, c.allocate(1, {std::ssize(shapes)}).data<int64_t>());
}

struct SplitToSequence {
  explicit SplitToSequence(const KernelSetup& setup)
      : axis(canonical_axis(setup.integer("axis"), setup.input(0).rank())),
        drops_axis(!setup.has_input(1) && !setup.flag("keepdims")) {}

  void run(const RunContext& c) const {
    const Shape shape = c.input(0).shape();
    const int64_t rows = shape.count(0, axis);
    const int64_t width = shape.count(axis + 1) * size_of(c.input(0).dtype());
    const bool is_listed = c.has_input(1) && c.input(1).rank() > 0;
    const int64_t even = c.has_input(1) && !is_listed ? c.input(1).integer(0) : 1;
    require(even > 0, "the parts' size should be positive, but is ", even);
    Sequence parts;
    int64_t start = 0;
    for (int64_t i = 0; i < (is_listed ? c.input(1).count() : ceil_div(shape[axis], even)); ++i) {
      const int64_t size = is_listed ? c.input(1).integer(i) : std::min(even, shape[axis] - start);
      require(size >= 0 && size <= shape[axis] - start, "the parts do not fit axis ", axis, " of ",
              shape);
      Sequence::Element part{drops_axis ? shape.without(axis) : shape.with(axis, size)};
      for (int64_t row = 0; row < rows; ++row) {
        const std::byte* first = c.input(0).bytes() + (row * shape[axis] + start) * width;
        part.bytes.insert(part.bytes.end(), first, first + size * width);
      }
      parts.elements.push_back(std::make_shared<Sequence::Element>(std::move(part)));
      start += size;
    }
    require(start == shape[axis], "the parts add up to ", start, ", but axis ", axis, " of ", shape,
            " is longer");
    give(c, std::move(parts));
  }

  int axis;
  bool drops_axis;
};

struct ConcatFromSequence {
  explicit ConcatFromSequence(const KernelSetup& setup)
      : axis(canonical_axis(setup.integer("axis"), setup.output(0).rank())),
        adds_axis(setup.flag("new_axis")) {}

  void run(const RunContext& c) const {
    const auto& elements = present(c).elements;
    require(!elements.empty(), "the sequence is empty");
    const auto shape_of = [&](const auto& element) {
      return adds_axis ? element->shape.inserting(axis, 1) : element->shape;
    };
    Shape whole = shape_of(elements.front()).with(axis, 0);
    for (const auto& element : elements) {
      require(shape_of(element).without(axis) == whole.without(axis), "the shapes ",
              elements.front()->shape, " and ", element->shape, " do not fit together");
      whole[axis] += shape_of(element)[axis];
    }
    std::byte* target = c.allocate(0, whole).bytes();
    for (int64_t row = 0, rows = whole.count() == 0 ? 0 : whole.count(0, axis); row < rows; ++row) {
      for (const auto& element : elements) {
        const int64_t size = std::ssize(element->bytes) / rows;
        target = std::copy_n(element->bytes.begin() + row * size, size, target);
      }
    }
  }

  int axis;
  bool adds_axis;
};

template <void (*Run)(const RunContext&)>
Definition& define_on_sequence(Registry& r, const char* name, const char* doc) {
  r.kernel<Run>(name, {kAnyDType});
  return r.define(name, doc).input("sequence", "Of tensors of one dtype.").on_cpu();
}

void add_optionals(Registry& r) {
  r.define("Optional@2", "An optional that holds a value.")
      .input("value", "A tensor or a sequence.")
      .output("optional", "A sequence stands for itself.")
      .expand([](const Expansion& e) {
        e.output(0, is_sequence_or_optional(e.input(0))
                        ? e.in(0)
                        : e.compute("SequenceConstruct@2", {e.in(0)}, {{"optional", 1}}));
      });
  r.define("OptionalGetElement@2", "The value of an optional, which must have one.")
      .input("optional", "A tensor or a sequence stands for itself.")
      .output("value", "What it holds.")
      .expand([](const Expansion& e) {
        e.output(0, is_object(e.input(0), kOptionalType) ? e.compute("SequenceAt@2", {e.in(0)})
                                                         : e.in(0));
      });
  r.define("OptionalHasElement@2", "Whether an optional has a value.")
      .input("optional", "A tensor has one, and an input that is left out has none.", kSkippable)
      .output("has_value", "One bool.")
      .on_cpu()
      .expand([](const Expansion& e) {
        if (!is_sequence_or_optional(e.input(0)))
          e.output(0, scalar(e, e.has_input(0) ? 1 : 0, DType::boolean));
      })
      .infer([](const InferContext& c) { c.output(0, DType::boolean, {}); });
  r.kernel<tell_presence>("OptionalHasElement@2", {kAnyDType});
}

}  // namespace

void add_sequences(Registry& r) {
  r.transient_type<Sequence>(kSequenceType);
  r.transient_type<Sequence>(kOptionalType);
  add_optionals(r);

  r.define("SequenceConstruct@2", "A sequence of copies of its inputs.")
      .input("X", "Tensors of one dtype.", kOptional | kVariadic)
      .output("sequence", "In their order.")
      .attribute("dtype", "float32", "Of a sequence without inputs.")
      .attribute("optional", 0, "Make an optional tensor instead.")
      .attribute("none", 0, "Make an optional without a value.")
      .on_cpu()
      .infer(SequenceConstruct::infer);
  r.kernel<SequenceConstruct>("SequenceConstruct@2", {kElements});

  constexpr const char* kPosition =
      "One integer, which may count from the end. By default the last.";
  define_on_sequence<insert_element>(r, "SequenceInsert@2", "A sequence with one more tensor.")
      .input("X", "Of the sequence's dtype.")
      .input("position", kPosition, kSkippable)
      .output("longer", "The new sequence.")
      .infer([](const InferContext& c) {
        expect_sequence(c);
        c.expect_dtype(1, c.dtype(0));
        c.output_as(0, 0, either_rank(c.shape(0), rank_mark(c, 1)));
      });
  define_on_sequence<erase_element>(r, "SequenceErase@2", "A sequence without one of its tensors.")
      .input("position", kPosition, kSkippable)
      .output("shorter", "The new sequence.")
      .infer([](const InferContext& c) { expect_sequence(c), c.output_as(0, 0, c.shape(0)); });
  define_on_sequence<take_element>(r, "SequenceAt@2",
                                   "One tensor of a sequence, whose tensors must have one rank.")
      .input("position", kPosition, kSkippable)
      .output("Y", "A copy of that tensor.")
      .attribute("pass_tensors", 0, "A tensor in place of the sequence stands for itself.")
      .expand([](const Expansion& e) {
        if (e.flag("pass_tensors") && !is_sequence_or_optional(e.input(0))) e.output(0, e.in(0));
      })
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), element_shape(c)); });
  define_on_sequence<count_elements>(r, "SequenceLength@2", "The number of tensors in a sequence.")
      .output("length", "An int64 scalar.")
      .infer([](const InferContext& c) { expect_sequence(c), c.output(0, DType::int64, {}); });
  define_on_sequence<list_elements>(r, "SequenceContents@2",
                                    "All that a sequence holds, as two vectors.")
      .output("elements", "Those of each tensor in turn.")
      .output("shapes", "For each tensor its rank and then its dimensions, as int64.")
      .infer([](const InferContext& c) {
        expect_sequence(c);
        c.output(0, c.dtype(0), {kUnknown});
        c.output(1, DType::int64, {kUnknown});
      });

  r.define("SplitToSequence@2", "Cuts a tensor along an axis into a sequence.")
      .input("X", "Any shape and dtype.")
      .input("sizes", "A size for each part, or a scalar for all but the last; 1 by default.",
             kSkippable)
      .output("sequence", "The parts.")
      .attribute("axis", 0, "The axis to cut along.")
      .attribute("keepdims", 1, "Without sizes, the parts keep that axis.")
      .on_cpu()
      .infer([](const InferContext& c) {
        const Shape mark = rank_mark(c, 0);
        const int axis = canonical_axis(c.integer("axis"), mark.rank());
        c.output_object(0, kSequenceType, c.dtype(0),
                        c.has_input(1) || c.flag("keepdims") ? mark : mark.without(axis));
      });
  r.kernel<SplitToSequence>("SplitToSequence@2", {kElements, kIndex});

  r.define("ConcatFromSequence@2", "Joins the tensors of a sequence along an axis.")
      .input("sequence", "Its tensors are alike but for that axis.")
      .output("Y", "All of them, one after the other.")
      .required("axis", AttributeType::integer, "Its position in Y.")
      .attribute("new_axis", 0, "The tensors lack that axis.")
      .on_cpu()
      .infer([](const InferContext& c) {
        Shape shape = element_shape(c);
        c.output(0, c.dtype(0), c.flag("new_axis") ? shape.append(kUnknown) : shape);
      });
  r.kernel<ConcatFromSequence>("ConcatFromSequence@2", {kAnyDType});
}

}  // namespace opdock::cpu
