// Reductions, products, normalizations and losses.
#include <cmath>

#include "lowering.hpp"

namespace opdock::onnx {
namespace {

Blob reduced(Lowering& l, Text type, const Blob& x, std::optional<bool> keeps = {}) {
  const Blob axes = l.has("axes") ? l.list(l.integers("axes")) : l.optional(1);
  return l.op(type, {x, axes},
              l.pass("noop_with_empty_axes",
                     {{"keepdims", keeps.value_or(l.integer("keepdims", 1) != 0)}}));
}

// Short floats are rounded once, at the end.
Lower in_float32(Blob (*compute)(Lowering&, const Blob&)) {
  return [=](Lowering& l) { l.out(l.cast_like(compute(l, l.widened(l.in(0))), l.in(0))); };
}

// float32 stays as it is, and float64 holds the others' squares and logarithms.
Blob as_real(Lowering& l, const Blob& x) {
  const Blob is_whole = l.op("EQ@2", {l.like(0.5, x), l.like(0, x)});
  return l
      .branch(
          is_whole, [&] { return Blobs{l.cast(x, DType::float64)}; }, [&] { return Blobs{x}; })
      .front();
}

Blob sum_of_squares(Lowering& l, const Blob& x) {
  return reduced(l, "ReduceSum@2", l.op("Mul", {x, x}));
}

Blob log_sum_exp(Lowering& l, const Blob& given) {
  const Blob x = as_real(l, given);
  Blob peak = reduced(l, "ReduceMax@2", x, true);
  const Blob zero = l.like(0, x);
  peak = l.op("Where@2", {l.op("EQ@2", {l.op("Sub", {peak, peak}), zero}), peak, zero});
  const Blob logs = l.op("Log", {reduced(l, "ReduceSum@2", l.op("Exp", {l.op("Sub", {x, peak})}))});
  return l.op("Add", {logs, l.op("ResizeLike", {peak, logs})});
}

// Before opset 13, everything from the axis on is one row.
template <class Compute>
void along_rows(Lowering& l, const Compute& compute) {
  const int64_t axis = l.integer("axis", l.opset() < 13 ? 1 : -1);
  if (l.opset() >= 13 || axis == -1) return l.out(compute(l.in(0), axis));
  const Blob is_last = l.has_rank(l.in(0), std::min<int64_t>(axis, kMaxRank) + 1);
  l.out(l.branch(
      is_last, [&] { return Blobs{compute(l.in(0), -1)}; },
      [&] {
        return Blobs{l.op("ResizeLike",
                          {compute(l.op("Flatten", {l.in(0)}, {{"axis", axis}}), -1), l.in(0)})};
      }));
}

void lower_softmax(Lowering& l) {
  along_rows(l, [&](const Blob& x, int64_t axis) {
    return l.op(concat(l.type(), "@2"), {x}, {{"axis", axis}});
  });
}

void lower_hardmax(Lowering& l) {
  along_rows(l, [&](const Blob& x, int64_t axis) {
    // One more element, which never wins, gives an empty row a largest one too.
    const Blob rows = l.op(
        "Pad@2", {l.move_axis(x, axis, -1), l.list({0, 1}), l.like(-HUGE_VAL, x), l.list({-1})});
    const Blob best = l.op("ArgMax@2", {rows}, {{"axis", -1}});
    return l.cast_like(l.move_axis(l.op("EQ@2", {best, l.count_to(l.sizes(x, {axis}))}), -1, axis),
                       x);
  });
}

void lower_gemm(Lowering& l) {
  Blob y = l.op("MatMul@2", {l.widened(l.in(0)), l.widened(l.in(1))},
                {{"trans_a", l.flag("transA")}, {"trans_b", l.flag("transB")}});
  const float alpha = l.real("alpha", 1);
  const float beta = l.has_input(2) ? l.real("beta", 1) : 0;
  const bool is_fractional = alpha != std::trunc(alpha) || beta != std::trunc(beta);
  if (is_fractional) y = as_real(l, y);
  if (alpha != 1) y = l.op("Mul", {y, l.like(alpha, y)});
  if (beta != 0) {
    const Blob c = l.cast_like(l.in(2), y);
    y = l.op("Add", {y, beta == 1 ? c : l.op("Mul", {c, l.like(beta, c)})});
  }
  l.out(l.cast_like(y, l.in(0)));
}

void lower_grouped_matmul(Lowering& l) {
  const Blob y =
      l.op("GroupedMatMul@2", {l.in(0), l.in(1), l.in(2)}, {{"trans_b", l.flag("transB")}});
  l.out(l.has_input(3) ? l.op("Add", {y, l.gather(l.in(3), l.in(2))}) : y);
}

Blob normalize_by_norm(Lowering& l, const Blob& x) {
  const int64_t p = l.integer("p", 2);
  require(p == 1 || p == 2, "p should be 1 or 2");
  const Blob sum =
      l.op("ReduceSum@2", {l.op(p == 1 ? "Abs" : "Sqr", {x}), l.list({l.integer("axis", -1)})});
  const Blob norm = p == 1 ? sum : l.op("Sqrt", {sum});
  const Blob zero = l.like(0, x);
  return l.op("Where@2", {l.op("EQ@2", {norm, zero}), zero, l.op("Div", {x, norm})});
}

Blob standardize(Lowering& l, const Blob& x) {
  const Blob axes = l.list(l.has("axes") ? l.integers("axes") : Integers{0, 2, 3});
  const Blob centred = l.op("Sub", {x, l.op("ReduceMean@2", {x, axes})});
  const Blob deviation = l.op("Sqrt", {l.op("ReduceMean@2", {l.op("Sqr", {centred}), axes})});
  return l.op("Div", {centred, l.op("Add", {deviation, l.like(l.real("epsilon", 1e-9F), x)})});
}

// Before opset 21, the scales and biases are those of the groups.
Blob normalize_groups(Lowering& l, const Blob& x) {
  const auto affine = [&](const Blob& y) {
    return l.by_channel("Add", l.by_channel("Mul", y, l.cast_like(l.in(1), x)),
                        l.cast_like(l.in(2), x));
  };
  const Blob groups =
      l.op("LayerNorm@2", {l.reshape(x, {0, l.integer("num_groups"), -1})}, l.pass("epsilon"));
  return l.opset() < 21 ? l.op("ResizeLike", {affine(groups), x})
                        : affine(l.op("ResizeLike", {groups, x}));
}

// Before opset 14, the last two outputs are the batch's own mean and variance. In opset 7, each
// place of each channel may have its own statistics.
void lower_batch_norm(Lowering& l) {
  const bool trains = l.opset() >= 14 ? l.flag("training_mode") : l.output_count() > 1;
  if (!trains) return l.out(l.op("BatchNorm@2", l.inputs(), l.pass("epsilon")));
  Blobs inputs{l.in(0), l.in(1), l.in(2), l.in(3), l.in(4)};
  const bool is_by_place = l.integer("spatial", 1) == 0;
  for (size_t i = 0; is_by_place && i < inputs.size(); ++i)
    inputs[i] = i == 0 ? l.op("Flatten", {inputs[i]}, {{"axis", 1}}) : l.reshape(inputs[i], {-1});
  Blobs outputs =
      l.emit("BatchNorm@2", inputs, 3, l.pass("epsilon momentum", {{"training_mode", 1}}));
  if (l.opset() < 14 && l.output_count() > 3) {
    // They are what running statistics that start at 0 become, if they have no momentum.
    inputs[3] = inputs[4] = l.op("Expand@2", {l.like(0, inputs[3]), l.op("Shape", {inputs[3]})});
    const Blobs own = l.emit("BatchNorm@2", inputs, 3, {{"training_mode", 1}, {"momentum", 0.0F}});
    outputs.insert(outputs.end(), own.begin() + 1, own.end());
  }
  for (size_t o = 0; is_by_place && o < outputs.size(); ++o)
    outputs[o] = l.op("ResizeLike", {outputs[o], l.in(o == 0 ? 0 : 3)});
  l.out(outputs);
}

Blob negative_log_likelihood(Lowering& l, const Blob& logs) {
  const Blob zero = l.like(0, logs);
  Blob targets = l.cast(l.in(1), DType::int64);
  const Blob is_ignored = l.op("EQ@2", {targets, l.whole(l.integer("ignore_index", INT64_MIN))});
  targets = l.op("Where@2", {is_ignored, l.whole(0), targets});
  const Blob picked =
      l.squeeze(l.op("GatherElements@2", {logs, l.unsqueeze(targets, {1})}, {{"axis", 1}}), {1});
  const Blob weights = l.has_input(2) ? l.gather(l.widened(l.in(2)), targets) : l.like(1, logs);
  Blob losses =
      l.op("Where@2", {is_ignored, zero, l.op("Negative", {l.op("Mul", {picked, weights})})});
  const auto total = [&](const Blob& x) { return l.op("ReduceSum@2", {x}, {{"keepdims", 0}}); };
  const int reduction = l.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  return reduction == 1
             ? total(losses)
             : l.op("Div", {total(losses), total(l.op("Where@2", {is_ignored, zero, weights}))});
}

void lower_cross_entropy(Lowering& l) {
  const Blob logs = l.op("LogSoftmax@2", {l.widened(l.in(0))}, {{"axis", 1}});
  l.out({l.cast_like(negative_log_likelihood(l, logs), l.in(0)), l.cast_like(logs, l.in(0))});
}

}  // namespace

void add_reductions(Operators& table) {
  for (const char* name : {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"})
    table.add(name, 2, [](Lowering& l) { l.out(reduced(l, concat(l.type(), "@2"), l.in(0))); });
  table.add("ReduceL1", 2, in_float32([](Lowering& l, const Blob& x) {
              return reduced(l, "ReduceSum@2", l.op("Abs", {x}));
            }));
  table.add("ReduceSumSquare", 2, in_float32(sum_of_squares));
  table.add("ReduceL2", 2, in_float32([](Lowering& l, const Blob& x) {
              return l.op("Sqrt", {sum_of_squares(l, as_real(l, x))});
            }));
  table.add("ReduceLogSum", 2, in_float32([](Lowering& l, const Blob& x) {
              return l.op("Log", {reduced(l, "ReduceSum@2", as_real(l, x))});
            }));
  table.add("ReduceLogSumExp", 2, in_float32(log_sum_exp));
  table.same("CumSum", "CumSum@2", "exclusive reverse");
  table.same("CumProd", "CumProd@2", "exclusive reverse");
  table.add("LogCumSumExp", 1, [](Lowering& l) {
    l.out(l.op("LogCumSumExp@2", {l.in(0), l.whole(l.integer("axis", 0))}));
  });
  table.same("ArgMax", "ArgMax@2", "axis keepdims select_last_index");
  table.same("ArgMin", "ArgMin@2", "axis keepdims select_last_index");
  table.add("TopK", 2, [](Lowering& l) {
    l.out(l.emit("TopK@2", {l.in(0), l.opset() < 10 ? l.whole(l.integer("k")) : l.in(1)}, 2,
                 l.pass("axis largest")));
  });

  table.same("MatMul", "MatMul@2");
  table.add("Gemm", 3, lower_gemm);
  table.add("GroupedMatMul", 4, lower_grouped_matmul);
  table.same("Einsum", "Einsum@2", "equation");
  table.same("Det", "Det@2");

  table.add("Softmax", 1, lower_softmax);
  table.add("LogSoftmax", 1, lower_softmax);
  table.add("Hardmax", 1, lower_hardmax);
  table.same("LayerNormalization", "LayerNorm@2", "axis epsilon");
  table.same("RMSNormalization", "RMSNorm@2", "axis epsilon");
  table.same("InstanceNormalization", "InstanceNorm@2", "epsilon");
  table.same("LRN", "LRN@2", "size alpha beta bias");
  table.add("BatchNormalization", 5, lower_batch_norm);
  table.add("GroupNormalization", 3, in_float32(normalize_groups));
  table.add("LpNormalization", 1, in_float32(normalize_by_norm));
  table.add("MeanVarianceNormalization", 1, in_float32(standardize));
  table.add("NegativeLogLikelihoodLoss", 3, in_float32(negative_log_likelihood));
  table.add("SoftmaxCrossEntropyLoss", 3, lower_cross_entropy);
}

}  // namespace opdock::onnx
