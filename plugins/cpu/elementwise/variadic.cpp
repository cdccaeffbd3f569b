// Operators that combine any number of tensors of one shape.
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// Each piece takes in all the inputs while it is in the cache.
void fold(const RunContext& c, ScalarLoop loop, float final_factor = 1) {
  c.parallel_for(c.output(0).count(), kGrain / 4, [&](int64_t begin, int64_t end) {
    float* y = c.out<float>(0) + begin;
    const float* so_far = c.in<float>(0) + begin;
    for (int i = 1; i < c.input_count(); ++i, so_far = y) {
      map(loop, {}, {so_far, c.in<float>(i) + begin}, {y}, end - begin);
    }
    if (final_factor != 1 || so_far != y) {
      map(arithmetic_loops().multiply.scalar_right, {final_factor}, {so_far}, {y}, end - begin);
    }
  });
}

void sum(const RunContext& c) { fold(c, arithmetic_loops().add.both); }
void mean(const RunContext& c) {
  fold(c, arithmetic_loops().add.both, 1 / static_cast<float>(c.input_count()));
}
void max(const RunContext& c) { fold(c, arithmetic_loops().maximum); }
void min(const RunContext& c) { fold(c, arithmetic_loops().minimum); }

void sum_of_integers(const RunContext& c) {
  visit_among<int32_t, int64_t>(c.input(0).dtype(), [&]<class T>(T) {
    for_each_row(c, c.output(0).count(), c.input_count(), [&](int64_t at) {
      uint64_t total = 0;
      for (int i = 0; i < c.input_count(); ++i) total += static_cast<uint64_t>(c.in<T>(i)[at]);
      c.out<T>(0)[at] = static_cast<T>(total);
    });
  });
}

void scale_into(const RunContext& c, int input, float factor, int output) {
  if (!c.wants(output)) return;
  parallel_map(c, arithmetic_loops().multiply.scalar_right, {factor}, {c.in<float>(input)},
               {c.out<float>(output)}, c.input(input).count());
}

void mean_gradient(const RunContext& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    scale_into(c, 0, 1 / static_cast<float>(c.output_count()), i);
  }
}

// Y, dY, X...: every input that equals the result gets the whole gradient.
void selection_gradient(const RunContext& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    if (!c.wants(i)) continue;
    parallel_map(c, arithmetic_loops().where_equal, {},
                 {c.in<float>(0), c.in<float>(2 + i), c.in<float>(1)}, {c.out<float>(i)},
                 c.input(0).count());
  }
}

// The inputs from `first` on are pairs of a term and its weight.
void expect_weighted_terms(const InferContext& c, int first) {
  require((c.input_count() - first) % 2 == 0, "every term needs a weight");
  for (int i = first; i < c.input_count(); i += 2) {
    c.expect_shape(i, c.shape(0));
    c.expect_count(i + 1, 1, "a weight");
  }
}

void weighted_sum(const RunContext& c) {
  if (c.input_count() == 2) return scale_into(c, 0, *c.in<float>(1), 0);
  const ScalarLoop loop = arithmetic_loops().weighted_sum;
  c.parallel_for(c.output(0).count(), kGrain / 4, [&](int64_t begin, int64_t end) {
    float* y = c.out<float>(0) + begin;
    for (int i = 2; i < c.input_count(); i += 2) {
      map(loop, {i == 2 ? *c.in<float>(1) : 1, *c.in<float>(i + 1)},
          {i == 2 ? c.in<float>(0) + begin : y, c.in<float>(i) + begin}, {y}, end - begin);
    }
  });
}

void infer_weighted_sum_gradient(const InferContext& c) {
  expect_weighted_terms(c, 1);
  const int terms = c.input_count() / 2;
  const int outputs = c.flag("grad_on_w") ? 2 * terms : terms;
  require(c.output_count() == outputs, "it should have ", outputs, " outputs");
  require(outputs < 4 || c.output_name(1) != concat(c.input_name(2), "_grad"), "its output '",
          c.output_name(std::min(outputs - 1, 1)),
          "' is out of place: the gradients of all terms come before those of the weights");
  for (int i = 0; i < outputs; ++i) c.output_like(i, 1 + i % terms * 2 + i / terms);
}

void weighted_sum_gradient(const RunContext& c) {
  const int terms = c.input_count() / 2;
  for (int term = 0; term < terms; ++term) {
    scale_into(c, 0, *c.in<float>(2 + 2 * term), term);
    if (!c.wants(terms + term)) continue;
    *c.out<float>(terms + term) = static_cast<float>(
        parallel_sum(c, c.input(0).count(), kGrain, [&](int64_t begin, int64_t end) {
          return row_loops().dot(c.in<float>(0) + begin, 0, c.in<float>(1 + 2 * term) + begin, 0,
                                 end - begin);
        }));
  }
}

template <void (*Run)(const RunContext&)>
Definition& define_fold(Registry& r, const char* name, const char* doc) {
  r.kernel<Run>(name, {kFloat32});
  return r.define(name, doc)
      .input("X", "All of one shape.", kVariadic)
      .output("Y", "Of that shape.")
      .may_run_in_place(0, 0)
      .elementwise()
      .infer(infer_alike);
}

void emit_selection_gradient(const GradientContext& g) {
  Names inputs = g.inputs();
  inputs.insert(inputs.begin(), {g.output(0), g.output_gradient(0)});
  g.emit(concat(g.type(), "Gradient").c_str(), inputs, g.input_gradients());
}

void add_weighted_sum(Registry& r) {
  const auto declare = [](Definition& d) {
    d.attribute("grad_on_w", 0, "Give the weights gradients too.");
  };
  r.define("WeightedSum", "X0 w0 + X1 w1 + ..., where each weight is one number.")
      .input("X_and_w", "Terms of one shape, each followed by its weight.", kVariadic)
      .output("Y", "Of the terms' shape.")
      .with(declare)
      .may_run_in_place(0, 0)
      .infer([](const InferContext& c) {
        expect_weighted_terms(c, 0);
        c.output_like(0, 0);
      })
      .gradient([](const GradientContext& g) {
        Names inputs = g.inputs();
        inputs.insert(inputs.begin(), g.output_gradient(0));
        Names outputs;
        for (int first = 0; first < (g.flag("grad_on_w") ? 2 : 1); ++first) {
          for (int i = first; i < g.input_count(); i += 2) outputs.push_back(g.input_gradient(i));
        }
        g.emit("WeightedSumGradient", inputs, outputs);
      });
  r.kernel<weighted_sum>("WeightedSum", {kFloat32});

  r.define("WeightedSumGradient", "The gradient of WeightedSum.")
      .input("dY", "The gradient of the result.")
      .input("X_and_w", "As for the forward operator.", kVariadic)
      .output("gradients", "Of each term, and then with grad_on_w of each weight.", kVariadic)
      .with(declare)
      .infer(infer_weighted_sum_gradient);
  r.kernel<weighted_sum_gradient>("WeightedSumGradient", {kFloat32}).skips_unread_outputs();
}

}  // namespace

void add_variadic(Registry& r) {
  define_fold<sum>(r, "Sum", "The sum of its inputs; row_sparse if all of them are.")
      .role(OPD_ROLE_ACCUMULATE)
      .storage([](const StorageContext& c) {
        // A table that is also a product's matrix has gradients of both kinds. Another
        // vendor's sparse kernel need not expect that.
        bool is_mixed = (c.device() == "cpu" || c.device().ends_with("cuda")) &&
                        !c.all_inputs(Storage::dense) && !c.all_inputs(Storage::row_sparse);
        for (int i = 0; i < c.input_count(); ++i) is_mixed = is_mixed && c.input(i) != Storage::csr;
        if (is_mixed) return Dispatch::sparse;
        if (!c.all_inputs(Storage::row_sparse)) return c.dense_or_densify();
        c.output(0, Storage::row_sparse);
        return Dispatch::sparse;
      })
      .gradient([](const GradientContext& g) {
        for (int i = 0; i < g.input_count(); ++i) g.pass_gradient(i, g.output_gradient(0));
      });
  r.kernel<sum_of_integers>("Sum", {kIndex});

  define_fold<mean>(r, "Mean", "The mean of its inputs.").gradient([](const GradientContext& g) {
    g.emit("MeanGradient", {g.output_gradient(0)}, g.input_gradients());
  });
  r.define("MeanGradient", "The gradient of Mean.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.", kVariadic)
      .infer(infer_alike);
  r.kernel<mean_gradient>("MeanGradient", {kFloat32}).skips_unread_outputs();

  define_fold<max>(r, "Max", "The largest of its inputs, element by element.")
      .gradient(emit_selection_gradient);
  define_fold<min>(r, "Min", "The smallest of its inputs, element by element.")
      .gradient(emit_selection_gradient);
  for (const char* name : {"MaxGradient", "MinGradient"}) {
    r.define(name, "Gives the whole gradient to every input that equals the result.")
        .input("Y", "What the forward operator gave.")
        .input("dY", "The gradient of the result.")
        .input("X", "As for the forward operator.", kVariadic)
        .output("dX", "The gradient of X.", kVariadic)
        .infer([](const InferContext& c) {
          require(c.output_count() == c.input_count() - 2, "it should have one output for each X");
          infer_alike(c);
        });
    r.kernel<selection_gradient>(name, {kFloat32}).skips_unread_outputs();
  }
  add_weighted_sum(r);
}

}  // namespace opdock::cpu
