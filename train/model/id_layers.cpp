// Layers that take ids or sequences, and the score of two towers.
#include <numeric>

#include "train/model/layers.hpp"

namespace opdock::train {
namespace {

using host::Attribute;

const Flow& only_input(const NetBuilder& b, Layout layout, const char* needed) {
  require(b.inputs().size() == 1, "the layer takes one input, not ", b.inputs().size());
  require(b.inputs().front().layout == layout, "the layer needs ", needed, ", which '",
          b.inputs().front().blob, "' is not");
  return b.inputs().front();
}

std::string table_for(NetBuilder& b, const Flow& ids, int64_t size, double bound, Storage storage) {
  require(
      ids.ids > 0, "'", ids.blob,
      "' has no ids that could be a table's rows; for negative or huge ones, give it 'buckets'");
  return b.stored_parameter({"table", {ids.ids, size}, uniform_fill(bound), true, storage}, true);
}

// A table's rows, as float32.
std::string rows_at(NetBuilder& b, const std::string& table, const std::string& ids,
                    const std::string& output) {
  const bool is_wide = b.type_of(table).dtype == DType::float32;
  const std::string rows = b.add({"Gather", {table, ids}, {is_wide ? output : b.name("rows")}});
  return is_wide ? rows : b.add(cast_to(DType::float32, rows, output));
}

bool takes_integer_array(const NetBuilder& b) {
  return b.inputs().size() == 1 && !b.inputs().front().integers.empty();
}

// [N, the ids of an example, size]
std::string embedded_array(NetBuilder& b, int64_t size, double bound, Storage storage,
                           const std::string& output) {
  const Flow& input = b.inputs().front();
  require(input.ids > 0, "'", input.integers,
          "' has integers that are negative or huge, so they cannot be a table's rows");
  std::string ids = b.add({"Flatten", {input.integers}, {b.name("ids")}});
  if (const DType dtype = b.type_of(ids).dtype; dtype != DType::int32 && dtype != DType::int64)
    ids = b.add(cast_to(DType::int64, ids, b.name("wide_ids")));
  return rows_at(b, table_for(b, input, size, bound, storage), ids, output);
}

// Dense numbers, [N, T, size] or with a channel axis of 1, are sequences of one length.
Flow sequences_of(NetBuilder& b) {
  const Flow& first = b.inputs().at(0);
  const Shape shape = b.type_of(first.blob).shape;
  const bool is_series =
      first.layout == Layout::dense && (shape.rank() == 3 || (shape.rank() == 4 && shape[1] == 1));
  const Flow& input = only_input(b, is_series ? Layout::dense : Layout::sequences, "sequences");
  if (!is_series) return input;
  const std::string series =
      shape.rank() == 3
          ? input.blob
          : b.add(
                {"Squeeze", {input.blob}, {b.name("series")}, {Attribute::integers("dims", {1})}});
  const std::string one_each =
      b.add({"ReduceSum",
             {series},
             {b.name("sums")},
             {Attribute::integers("axes", {1, 2}), Attribute::integer("keepdims", 0)}});
  return {
      b.add({"Transpose", {series}, {b.name("steps")}, {Attribute::integers("axes", {1, 0, 2})}}),
      Layout::sequences,
      b.add({"ConstantFill",
             {one_each},
             {b.name("lengths")},
             {Attribute::integer("value", shape[shape.rank() - 2]),
              Attribute::integer("dtype", netdef_number(DType::int32))}})};
}

}  // namespace

Layer embedding_bag_layer(Size size, bool is_sum, Storage storage) {
  return [=](NetBuilder& b) {
    const int64_t width = size.value_or(b.schema().outputs);
    const double bound = 1.0 / static_cast<double>(width);
    if (takes_integer_array(b)) {
      return Flow{b.add({is_sum ? "ReduceSum" : "ReduceMean",
                         {embedded_array(b, width, bound, storage, b.name("vectors"))},
                         {b.name()},
                         {Attribute::integers("axes", {1}), Attribute::integer("keepdims", 0)}})};
    }
    const Flow& lists = only_input(b, Layout::lists, "id lists");
    const std::string table = table_for(b, lists, width, bound, storage);
    return Flow{b.add({is_sum ? "SparseLengthsSum" : "SparseLengthsMean",
                       {table, lists.blob, lists.lengths},
                       {b.name()}})};
  };
}

Layer embedding_layer(Size size, Storage storage) {
  return [=](NetBuilder& b) {
    const int64_t width = size.value_or(b.schema().outputs);
    if (takes_integer_array(b)) return Flow{embedded_array(b, width, 1, storage, b.name())};
    const Flow& tokens = only_input(b, Layout::sequences, "sequences of ids");
    return Flow{rows_at(b, table_for(b, tokens, width, 1, storage), tokens.blob, b.name()),
                Layout::sequences, tokens.lengths};
  };
}

Layer densify_layer(std::vector<int64_t> ids) {
  return [ids = std::move(ids)](NetBuilder& b) {
    constexpr int64_t kMostColumns = 1 << 16;
    const Flow& lists = only_input(b, Layout::lists, "id lists");
    std::vector<int64_t> columns = ids;
    if (columns.empty()) {
      require(lists.ids > 0 && lists.ids <= kMostColumns, "'", lists.blob, "' has more than ",
              kMostColumns, " possible ids: list the wanted ones in 'ids'");
      columns.resize(lists.ids);
      std::iota(columns.begin(), columns.end(), 0);
    }
    const std::string ones =
        b.add({"ConstantFill", {lists.blob}, {b.name("present")}, {Attribute::real("value", 1)}});
    const std::string zero =
        b.add({"ConstantFill", {}, {b.name("absent")}, {Attribute::real("value", 0)}});
    return Flow{b.add({"SparseToDenseMask",
                       {lists.blob, ones, zero, lists.lengths},
                       {b.name()},
                       {Attribute::integers("mask", columns)}})};
  };
}

Layer cosine_score_layer(float scale) {
  return [scale](NetBuilder& b) {
    require(b.inputs().size() == 2, "the layer takes two 'inputs', not ", b.inputs().size());
    Flow score = apply_operator(b, "cosine", {"CosineSimilarity"}, b.inputs());
    if (b.phase() == Phase::training) {
      // A tower of zeros, as an empty list gives, has no direction and would get a huge gradient.
      const std::string held = b.add({"StopGradient", {score.blob}, {b.name("held")}});
      const std::string is_set = b.add(cast_to(DType::boolean, held, b.name("is_set")));
      const std::string mask = b.add(cast_to(DType::float32, is_set, b.name("mask")));
      score.blob = b.add({"Mul", {score.blob, mask}, {b.name("masked")}});
    }
    if (scale != 1) {
      score.blob =
          b.add({"Scale", {score.blob}, {b.name("scaled")}, {Attribute::real("scale", scale)}});
    }
    const std::string column =
        b.add({"ExpandDims", {score.blob}, {b.name("column")}, {Attribute::integers("dims", {1})}});
    return Flow{b.add({"Add", {column, b.parameter({"b", {1}, constant_fill(0)})}, {b.name()}})};
  };
}

Layer recurrent_layer(SharedCell cell, std::optional<Steps> steps) {
  return [cell = std::move(cell), steps](NetBuilder& b) {
    const Flow input = sequences_of(b);
    require(input.ids == 0, "'", input.blob,
            "' is sequences of ids, which need an Embedding first");
    const std::string prefix = b.name("cell");
    const ParameterMaker make = [&](const std::string& name, const Shape& shape,
                                    const host::Operator& fill) {
      std::string own = name.substr(prefix.size() + 1);
      std::ranges::replace(own, '/', '_');
      return b.parameter({own, shape, fill}, shape.rank() > 1);
    };
    const Unrolled unrolled =
        unroll(*cell, prefix, {input.blob, input.lengths, b.type_of(input.blob).shape[2]},
               b.phase() == Phase::training, make);
    for (const host::Operator& op : unrolled.operators) b.add(op);
    const Steps usual = b.schema().task == Task::next_token ? Steps::all : Steps::last;
    return steps.value_or(usual) == Steps::all
               ? Flow{unrolled.all, Layout::sequences, input.lengths}
               : Flow{unrolled.last};
  };
}

}  // namespace opdock::train
