// Constants, and operators that reshape, move or pick elements.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

void give_elements(Lowering& l, const Elements& elements) {
  l.out(0, l.emitter().constant(elements.type().held, elements.shape(), elements.bytes()),
        &elements.type());
}

void give_strings(Lowering& l, const Shape& shape, const std::vector<Text>& strings) {
  const Blob blob = l.emitter().new_name("strings");
  add_strings(l.emitter().context(), blob, shape, strings);
  l.out(blob);
}

void lower_constant(Lowering& l) {
  require(l.attributes().size() == 1, "it should have one attribute, its value");
  const AttributeProto& value = l.attributes().front();
  const ReadContext& c = l.emitter().context();
  const auto shape = [&](const auto& list) {
    return value.type >= AttributeProto::kFloats ? Shape{std::ssize(list)} : Shape();
  };
  const auto give = [&](DType dtype, const auto& list) {
    l.out(l.emitter().constant(
        dtype, shape(list),
        {reinterpret_cast<const char*>(list.data()), std::span(list).size_bytes()}));
  };
  switch (value.type) {
    case AttributeProto::kFloat:
    case AttributeProto::kFloats: return give(DType::float32, value.floats);
    case AttributeProto::kInt:
    case AttributeProto::kInts: return give(DType::int64, value.ints);
    case AttributeProto::kString:
    case AttributeProto::kStrings: return give_strings(l, shape(value.strings), value.strings);
    case AttributeProto::kSparseTensor:
      return give_elements(l, Elements(c, parse_sparse_tensor(value.nested)));
    default: break;
  }
  const TensorProto tensor = parse_tensor(l.attribute("value", AttributeProto::kTensor).nested);
  element_type(tensor.type).held == DType::none
      ? give_strings(l, given_shape(tensor.dims), listed_strings(tensor))
      : give_elements(l, Elements(c, tensor));
}

void lower_constant_of_shape(Lowering& l) {
  if (!l.has("value")) return l.out(l.op("Expand@2", {l.scalar(0, DType::float32), l.in(0)}));
  const Elements value(l.emitter().context(),
                       parse_tensor(l.attribute("value", AttributeProto::kTensor).nested));
  require(value.shape().count() == 1, "its value should have one element");
  l.out(0, l.op("Expand@2", {l.emitter().constant(value.type().held, {}, value.bytes()), l.in(0)}),
        &value.type());
}

// Later opsets have as an input what earlier ones have as an attribute.
Blob input_or_list(Lowering& l, size_t input, Text attribute) {
  return l.has(attribute) ? l.list(l.integers(attribute)) : l.optional(input);
}

void lower_pad(Lowering& l) {
  if (l.opset() >= 11) return l.out(l.op("Pad@2", l.inputs(), l.pass("mode")));
  l.out(l.op("Pad@2", {l.in(0), l.list(l.integers("pads")), l.like(l.real("value", 0), l.in(0))},
             l.pass("mode")));
}

void lower_center_crop_pad(Lowering& l) {
  const Integers axes = l.integers("axes");
  const Blob growth = l.op("Sub", {l.cast(l.in(1), DType::int64), l.sizes(l.in(0), axes)});
  const Blob before = l.op("Div", {growth, l.whole(2)});
  l.out(l.op("Pad@2", {l.in(0), l.join({before, l.op("Sub", {growth, before})}, 0), "",
                       axes.empty() ? "" : l.list(axes)}));
}

// For each element of the last two axes, its column less its row.
Blob diagonals_of(Lowering& l, const Blob& x) {
  return l.op("Sub",
              {l.count_to(l.sizes(x, {-1})), l.unsqueeze(l.count_to(l.sizes(x, {-2})), {1})});
}

void lower_trilu(Lowering& l) {
  const Blob k = l.has_input(1) ? l.reshape(l.in(1), {1}) : l.whole(0);
  const Blob is_kept =
      l.op(l.integer("upper", 1) != 0 ? "GE@2" : "LE@2", {diagonals_of(l, l.in(0)), k});
  l.out(l.op("Where@2", {is_kept, l.in(0), l.like(0, l.in(0))}));
}

void lower_eye_like(Lowering& l) {
  const Blob is_one = l.op("EQ@2", {diagonals_of(l, l.in(0)), l.whole(l.integer("k", 0))});
  l.out(l.has("dtype") ? l.cast(is_one, element_type(l.integer("dtype")).held)
                       : l.cast_like(is_one, l.in(0)));
}

void lower_one_hot(Lowering& l) {
  const Blob depth = l.squeeze(l.reshape(l.cast(l.in(1), DType::int64), {1}), {0});
  Blob indices = l.cast(l.in(0), DType::int64);
  indices = l.op("Where@2",
                 {l.op("LT@2", {indices, l.whole(0)}), l.op("Add", {indices, depth}), indices});
  const Blob is_on = l.move_axis(l.op("EQ@2", {l.unsqueeze(indices, {-1}), l.count_to(depth)}), -1,
                                 l.integer("axis", -1));
  l.out(l.op("Where@2", {is_on, l.gather(l.in(2), l.whole(1)), l.gather(l.in(2), l.whole(0))}));
}

// Along its axis, or else along the flattened tensor.
std::pair<Blob, int64_t> along_axis(Lowering& l) {
  return {l.has("axis") ? l.in(0) : l.reshape(l.in(0), {-1}), l.integer("axis", 0)};
}

void lower_compress(Lowering& l) {
  const auto [x, axis] = along_axis(l);
  l.out(l.gather(x, l.squeeze(l.op("NonZero@2", {l.in(1)}), {0}), axis));
}

void lower_unique(Lowering& l) {
  const auto [x, axis] = along_axis(l);
  const Blobs found = l.emit("DistinctSlices@2", {l.move_axis(x, axis, 0)}, 3, l.pass("sorted"));
  l.out({l.gather(x, found[0], axis), found[0], found[1], found[2]});
}

void lower_reverse_sequence(Lowering& l) {
  const int64_t batch_axis = l.integer("batch_axis", 1);
  require(batch_axis == 0 || batch_axis == 1, "batch_axis should be 0 or 1");
  const Blob x = l.move_axis(l.in(0), batch_axis, 0);
  const Blob steps = l.count_to(l.sizes(x, {1}));
  const Blob lengths = l.unsqueeze(l.in(1), {1});
  const Blob mirrored = l.op("Sub", {l.op("Sub", {lengths, l.whole(1)}), steps});
  const Blob sources = l.op("Where@2", {l.op("LT@2", {steps, lengths}), mirrored, steps});
  l.out(l.move_axis(l.op("GatherND@2", {x, l.unsqueeze(sources, {2})}, {{"batch_dims", 1}}), 0,
                    batch_axis));
}

template <bool ToSpace>
void move_blocks(Lowering& l) {
  const int64_t side = l.integer("blocksize");
  require(side > 0 && side < INT32_MAX, "the block size should be positive");
  const bool has_channels_first = l.choice("mode", {"DCR", "CRD"}) == 1;
  const auto size = [&](int64_t axis, Text type, int64_t by) {
    return l.op(type, {l.sizes(l.in(0), {axis}), l.whole(by)});
  };
  const Blob batch = l.sizes(l.in(0), {0});
  const Blob one = l.list({side});
  const Blob channels = size(1, ToSpace ? "Div" : "Mul", side * side);
  const Blob height = size(2, ToSpace ? "Mul" : "Div", side);
  const Blob width = size(3, ToSpace ? "Mul" : "Div", side);
  Blob turned;
  if (ToSpace) {
    const Blob depth =
        l.join(has_channels_first ? Blobs{channels, one, one} : Blobs{one, one, channels}, 0);
    turned =
        l.transpose(l.reshape_to(l.in(0), {batch, depth, l.sizes(l.in(0), {2, 3})}),
                    has_channels_first ? Integers{0, 1, 4, 2, 5, 3} : Integers{0, 3, 4, 1, 5, 2});
  } else {
    turned =
        l.transpose(l.reshape_to(l.in(0), {l.sizes(l.in(0), {0, 1}), height, one, width, one}),
                    has_channels_first ? Integers{0, 1, 3, 5, 2, 4} : Integers{0, 3, 5, 1, 2, 4});
  }
  l.out(l.reshape_to(turned, {batch, channels, height, width}));
}

// PyTorch names a parameter, such as "layers.0.norm.bias", through a copy of an equal one. The two
// stay apart, as they may be trained.
void lower_identity(Lowering& l) {
  const auto is_parameter = [](Text name) {
    return name.find_first_of("/:") == Text::npos &&
           (name.ends_with("weight") || name.ends_with("bias"));
  };
  const bool stays = l.has_output(0) && (l.names_parameter() || is_parameter(l.output_name(0))) &&
                     l.short_type(0) == nullptr;
  l.out(stays ? l.op("Copy", {l.in(0)}) : l.in(0));
}

}  // namespace

void add_shapes(Operators& table) {
  table.add("Constant", 0, lower_constant);
  table.add("ConstantOfShape", 1, lower_constant_of_shape);
  table.add("Identity", 1, lower_identity);
  table.same("Shape", "Shape", "start end");
  table.same("Size", "Size");
  table.same("Flatten", "Flatten", "axis");
  table.add("Reshape", 2, [](Lowering& l) {
    l.out(l.op("Reshape", {l.in(0), l.in(1)}, {{"allow_zero", l.flag("allowzero")}}));
  });
  table.add("Squeeze", 2, [](Lowering& l) {
    l.out(l.op("Squeeze",
               {l.in(0), l.integers("axes").empty() ? l.optional(1) : l.list(l.integers("axes"))}));
  });
  table.add("Unsqueeze", 2, [](Lowering& l) {
    l.out(l.op("ExpandDims", {l.in(0), input_or_list(l, 1, "axes")}));
  });
  table.add("Transpose", 1, [](Lowering& l) { l.out(l.transpose(l.in(0), l.integers("perm"))); });
  table.add("Concat", Operators::kMany,
            [](Lowering& l) { l.out(l.join(l.inputs(), l.integer("axis"))); });
  table.add("Split", 2, [](Lowering& l) {
    const auto parts =
        static_cast<size_t>(l.integer("num_outputs", static_cast<int64_t>(l.all_output_count())));
    require(parts == l.all_output_count(), "num_outputs is not the number of its outputs");
    l.out(l.emit("Split", {l.in(0), input_or_list(l, 1, "split")}, parts,
                 {{"axis", l.integer("axis", 0)}, {"uneven", l.opset() >= 18}}));
  });
  table.add("Slice", 5, [](Lowering& l) {
    l.out(l.op("Slice@2", {l.in(0), input_or_list(l, 1, "starts"), input_or_list(l, 2, "ends"),
                           input_or_list(l, 3, "axes"), l.optional(4)}));
  });
  table.same("Expand", "Expand@2");
  table.same("Tile", "Tile@2");
  table.same("Range", "Range@2");
  table.add("Pad", 4, lower_pad);
  table.add("CenterCropPad", 2, lower_center_crop_pad);
  table.add("DepthToSpace", 1, move_blocks<true>);
  table.add("SpaceToDepth", 1, move_blocks<false>);
  table.add("ReverseSequence", 2, lower_reverse_sequence);
  table.add("Trilu", 2, lower_trilu);
  table.add("EyeLike", 1, lower_eye_like);
  table.add("OneHot", 3, lower_one_hot);

  table.add("Gather", 2,
            [](Lowering& l) { l.out(l.gather(l.in(0), l.in(1), l.integer("axis", 0))); });
  table.same("GatherElements", "GatherElements@2", "axis");
  table.same("GatherND", "GatherND@2", "batch_dims");
  table.same("Scatter", "ScatterElements@2", "axis");
  table.same("ScatterElements", "ScatterElements@2", "axis reduction");
  table.same("ScatterND", "ScatterND@2", "reduction");
  table.same("NonZero", "NonZero@2");
  table.add("Compress", 2, lower_compress);
  table.add("Unique", 1, lower_unique);
}

}  // namespace opdock::onnx
