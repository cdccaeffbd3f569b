// Fills, branches and loops, and operators that reshape, move or pick elements.
#include "opdock/standard/fills.hpp"
#include "opdock/standard/rearrange.hpp"
#include "translation.hpp"

namespace opdock::onnx_writer {
namespace {

Integers listed(const Node& node, const char* name) {
  return {node.integers(name).begin(), node.integers(name).end()};
}

Name input_or_list(Translation& t, int input, const char* attribute) {
  return t.in(input).empty() && t.has(attribute) ? t.list(listed(t, attribute))
                                                 : t.integers_at(input);
}

Name filled_shape(Translation& t) {
  if (t.input_count() == 0) return t.list(listed(t, "shape"));
  const Name own = t.flag("input_as_shape") ? t.integers_at(0) : t.sizes(t.in(0), 0);
  return t.op("Concat", {own, t.list(listed(t, "extra_shape"))}, {{"axis", 0}});
}

// The numbers of an attribute, as a vector.
Name numbers_of(Translation& t, const char* attribute, DType dtype) {
  const opd_attribute* given = numbers(t, attribute);
  Name blob;
  visit(dtype, [&]<class T>(T) {
    const int64_t count = given == nullptr ? 1 : given->count;
    const auto elements = std::make_unique<T[]>(count);
    for (int64_t i = 0; given != nullptr && i < count; ++i) elements[i] = number_at<T>(*given, i);
    blob = t.constant(dtype, {count}, elements.get());
  });
  return blob;
}

void translate_constant_fill(Translation& t) {
  const Name value = t.reshape(numbers_of(t, "value", t.result_dtype()), {t.list({})});
  t.out(t.op("Expand", {value, filled_shape(t)}));
}

void translate_given_fill(Translation& t) {
  t.out(t.reshape(numbers_of(t, "values", t.result_dtype()), {filled_shape(t)}));
}

int64_t axis_of_parts(const Translation& t, int added) {
  if (t.has("axis")) return t.integer("axis");
  return t.text("order") == "NCHW" ? 1 : t.rank(0) + added - 1;
}

void translate_concat(Translation& t) {
  const int64_t axis = axis_of_parts(t, t.flag("add_axis") ? 1 : 0);
  NameList parts = t.inputs();
  for (Name& part : parts) part = t.flag("add_axis") ? t.unsqueeze(part, {axis}) : part;
  t.out(t.op("Concat", parts, {{"axis", axis}}));
}

void translate_split(Translation& t) {
  const int64_t axis = axis_of_parts(t, 0);
  const Name sizes = input_or_list(t, 1, "split");
  Attributes attributes{{"axis", axis}};
  if (sizes.empty()) attributes.emplace_back("num_outputs", t.output_count());
  NameList parts = t.emit("Split", {t.in(0), sizes}, t.output_count(), std::move(attributes));
  for (Name& part : parts)
    part = t.flag("add_axis") ? t.op("Squeeze", {part, t.list({axis})}) : part;
  t.out(parts);
}

void translate_shape(Translation& t) {
  const Name sizes = t.sizes(t.in(0), t.integer("start"), t.integer("end"));
  t.out(t.integers("axes").empty() ? sizes : t.op("Gather", {sizes, t.list(listed(t, "axes"))}));
}

void translate_move(Translation& t) {
  if (t.integer("from") == t.integer("to")) return t.out(t.in(0));
  const int from = canonical_axis(t.integer("from"), t.rank(0));
  Integers axes;
  for (int axis = 0; axis < t.rank(0); ++axis) {
    if (axis != from) axes.push_back(axis);
  }
  axes.insert(axes.begin() + canonical_axis(t.integer("to"), t.rank(0)), from);
  t.out(t.transpose(t.in(0), axes));
}

// In the first version, a negative bound counts from past the end.
void translate_slice(Translation& t) {
  const auto bounds = [&](int input, const char* attribute) {
    const Name given = input_or_list(t, input, attribute);
    const Name sizes = t.op("Slice", {t.sizes(t.in(0), 0), t.list({0}), t.sizes(given, 0)});
    const Name wrapped = t.op("Add", {t.op("Add", {given, sizes}), t.whole(1)});
    return t.op("Where", {t.op("Less", {given, t.whole(0)}), wrapped, given});
  };
  t.out(t.op("Slice", {t.in(0), bounds(1, "starts"), bounds(2, "ends")}));
}

void translate_tile(Translation& t) {
  Integers repeats(static_cast<size_t>(t.rank(0)), 1);
  repeats[canonical_axis(t.integer("axis"), t.rank(0))] = t.integer("tiles");
  t.out(t.op("Tile", {t.in(0), t.list(repeats)}));
}

void translate_if(Translation& t) {
  t.out(t.emit("If", {t.in(0)}, t.output_count(),
               {{"then_branch", t.graph("then_net", t.texts("then_fetches"))},
                {"else_branch", t.graph("else_net", t.texts("else_fetches"))}}));
}

void translate_loop(Translation& t) {
  const auto carried = static_cast<size_t>(t.integer("carried"));
  const Shape scalar;
  const opd_value step = describe_value(OPD_TENSOR, DType::int64, scalar, nullptr);
  const opd_value condition = describe_value(OPD_TENSOR, DType::boolean, scalar, nullptr);
  std::vector<const opd_value*> ports{&step, &condition};
  ports.resize(2 + carried);
  Names fetches(t.texts("fetches").begin(), t.texts("fetches").end());
  if (t.in(1).empty()) fetches.front() = t.texts("feeds")[1];
  NameList inputs{t.scalar_at(0), t.scalar_at(1)};
  for (size_t i = 0; i < carried; ++i) inputs.push_back(t.in(static_cast<int>(2 + i)));
  if (inputs[1].empty()) inputs[1] = t.cast(t.whole(1), DType::boolean);
  t.out(t.emit("Loop", inputs, t.output_count(), {{"body", t.graph("body", fetches, ports)}}));
}

void translate_random_fill(Translation& t) {
  const Name like = t.op("ConstantOfShape", {filled_shape(t)});
  t.out(t.type() == "GaussianFill" ? t.op("RandomNormalLike", {like}, t.pass("mean std:scale"))
                                   : t.op("RandomUniformLike", {like}, t.pass("min:low max:high")));
}

}  // namespace

void add_shapes(Operators& table) {
  for (const char* name :
       {"Copy", "Alias", "CopyOnDeviceLike", "EnsureCPUOutput", "CopyFromCPUInput", "CopyCPUToGPU",
        "CopyGPUToCPU", "StopGradient", "cast_storage"})
    table.add(name, [](Translation& t) { t.out(t.in(0)); });
  table.add(
      "Dropout", [](Translation& t) { t.out(t.in(0)); },
      [](const Node& node) { return node.flag("is_test"); });
  table.add("ConstantFill", translate_constant_fill);
  for (const char* name : {"GaussianFill", "UniformFill"})
    table.add(name, translate_random_fill,
              [](const Node& node) { return node.input_count() <= 1; });
  for (const char* kind : {"", "Bool", "Double", "Int", "Int64"})
    table.add(concat("GivenTensor", kind, "Fill"), translate_given_fill);

  table.add("Reshape", [](Translation& t) {
    const Name shape = t.in(1).empty() ? t.list(listed(t, "shape")) : t.integers_at(1);
    t.out(t.op("Reshape", {t.in(0), shape}, t.pass("allow_zero:allowzero")));
    if (t.output_count() > 1) t.out(1, t.sizes(t.in(0), 0));
  });
  table.add("ResizeLike", [](Translation& t) { t.out(t.reshape(t.in(0), {t.sizes(t.in(1), 0)})); });
  table.same("Flatten", "Flatten", "axis");
  table.add("Squeeze", [](Translation& t) {
    t.out(t.op("Squeeze", {t.in(0), input_or_list(t, 1, "dims")}));
  });
  table.add("ExpandDims", [](Translation& t) {
    t.out(t.op("Unsqueeze", {t.in(0), input_or_list(t, 1, "dims")}));
  });
  table.add("Shape", translate_shape);
  table.same("Size", "Size");
  table.add("IsEmpty", [](Translation& t) {
    t.out(t.op("Equal", {t.op("Size", {t.in(0)}), t.whole(0)}));
  });
  table.same("Transpose", "Transpose", "axes:perm");
  table.add("MoveAxis@2", translate_move);
  table.add("Concat", translate_concat);
  table.add("Split", translate_split);
  table.add("Slice", translate_slice);
  table.add("Slice@2", [](Translation& t) {
    t.out(t.op("Slice",
               {t.in(0), t.integers_at(1), t.integers_at(2), t.integers_at(3), t.integers_at(4)}));
  });
  table.add("Tile", translate_tile, [](const Node& node) { return node.input_count() == 1; });
  for (const char* name : {"Expand", "Tile"})
    table.add(concat(name, "@2"), [=](Translation& t) {
      t.out(t.op(name, {t.in(0), t.integers_at(1)}));
    });
  table.add("Range@2", [](Translation& t) {
    require(!t.value(0) || !is_floating(t.dtype(0)) || size_of(t.dtype(0)) > 2,
            "ONNX counts in no short float");
    t.out(t.op("Range", {t.scalar_at(0), t.scalar_at(1), t.scalar_at(2)}));
  });
  table.add("Pad@2", [](Translation& t) {
    t.out(t.op("Pad", {t.in(0), t.integers_at(1), t.scalar_at(2), t.in(3)}, t.pass("mode")));
  });

  for (const char* name : {"Gather", "BatchGather@2"}) table.same(name, "Gather", "axis");
  table.same("GatherElements@2", "GatherElements", "axis");
  table.add("GatherND@2", [](Translation& t) {
    t.out(t.op("GatherND", {t.in(0), t.integers_at(1)}, t.pass("batch_dims")));
  });
  const auto takes_no_mean = [](const Node& node) { return node.text("reduction") != "mean"; };
  table.add(
      "ScatterElements@2",
      [](Translation& t) { t.out(t.op("ScatterElements", t.inputs(), t.pass("axis reduction"))); },
      takes_no_mean);
  table.add(
      "ScatterND@2",
      [](Translation& t) {
        t.out(t.op("ScatterND", {t.in(0), t.integers_at(1), t.in(2)}, t.pass("reduction")));
      },
      takes_no_mean);
  table.same("NonZero@2", "NonZero");

  table.add("If@2", translate_if);
  table.add("Loop@2", translate_loop);
}

}  // namespace opdock::onnx_writer
