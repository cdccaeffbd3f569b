// If. In the first version the branches share the scope around them; in the second they are
// functions of its inputs.
#include "control/value_type.hpp"
#include "opdock/nested.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

struct Branch {
  const opd_net* net;
  NetBinding binding;
  int first_feed;  // among the node's inputs

  template <bool SharesScope>
  static Branch of(const Node& node, bool is_then) {
    const opd_net* net = net_of(node, is_then ? "then_net" : "else_net");
    if (SharesScope) return {net, NetBinding(node), 0};
    const auto feeds = node.texts("feeds");
    const auto fetches = node.texts(is_then ? "then_fetches" : "else_fetches");
    require(
        std::ssize(feeds) + 1 == node.input_count() && std::ssize(fetches) == node.output_count(),
        "it should name a feed for each input after the condition, and each branch a fetch for "
        "each output");
    return {net, {feeds, fetches}, 1};
  }
};

template <bool SharesScope>
class If {
 public:
  explicit If(const KernelSetup& setup)
      : then_(plan(setup, true)), else_(plan(setup, false)), fetches_(setup.output_count()) {}

  static void infer(const InferContext& c) {
    c.expect_dtype(0, DType::boolean);
    c.expect_count(0, 1, "a single condition");
    const auto outputs = [&](bool is_then) {
      const Branch branch = Branch::of<SharesScope>(c, is_then);
      return NestedNets(c.context())
          .infer(branch.net, branch.binding, c.context()->inputs + branch.first_feed);
    };
    const std::vector<const opd_value*> of_then = outputs(true);
    const std::vector<const opd_value*> of_else = outputs(false);
    for (int o = 0; o < c.output_count(); ++o) {
      const opd_value* written = of_then[o]->kind != OPD_ABSENT ? of_then[o] : of_else[o];
      require(written->kind != OPD_ABSENT, "neither branch writes '", c.output_name(o), "'");
      Described either(written);
      for (const opd_value* given : {of_then[o], of_else[o]}) {
        if (given->kind != OPD_ABSENT) either.admit(given, c.output_name(o));
      }
      either.describe_output(c, o);
    }
  }

  void run(const RunContext& c) {
    require(c.input(0).count() == 1, "the condition should have 1 element, but has the shape ",
            c.input(0).shape());
    std::copy_n(c.abi()->outputs, fetches_.size(), fetches_.begin());
    (*c.input(0).bytes() != std::byte{0} ? then_ : else_)
        .run(c, c.abi()->inputs + (SharesScope ? 0 : 1), fetches_.data());
  }

 private:
  static NetPlan plan(const KernelSetup& setup, bool is_then) {
    const Branch branch = Branch::of<SharesScope>(setup, is_then);
    return {setup, branch.net, branch.binding, setup.context()->inputs + branch.first_feed};
  }

  NetPlan then_;
  NetPlan else_;
  std::vector<const opd_value*> fetches_;
};

// The other branch is then never looked at, and may well not fit the inputs.
void inline_known_branch(const Expansion& e) {
  const std::optional<Tensor> condition = e.decide(e.in(0));
  if (!condition || condition->count() != 1 || !condition->has_contents()) return;
  const Branch branch = Branch::of<false>(e, *condition->data<bool>());
  e.outputs(e.emit_net(branch.net, branch.binding.abi(), e.abi()->inputs + branch.first_feed));
}

}  // namespace

void add_if(Registry& r) {
  r.define("If", "Runs one of two nets, which read and write the blobs of the net around them.")
      .input("condition", "One bool.")
      .input("read", "What the branches read; it need not be listed.", kOptional | kVariadic)
      .output("written", "What they write; it need not be listed.", kOptional | kVariadic)
      .required("then_net", AttributeType::net, "Runs if the condition is true.")
      .optional("else_net", AttributeType::net, "Runs if it is false.")
      .shares_scope()
      .on_cpu()
      .storage([](const StorageContext& c) {
        return c.all_inputs(Storage::dense) ? Dispatch::dense : Dispatch::sparse;
      })
      .infer(If<true>::infer);
  r.kernel<If<true>>("If", {DType::boolean, kAnyDType})
      .dense_and_sparse()
      .runs_when_empty()
      .skips_unread_outputs();

  r.define("If@2",
           "Runs one of two nets. If the condition follows from constants, sizes and fed scalars, "
           "that net becomes part of the plan.")
      .input("condition", "One bool.")
      .input("X", "All that the nets read.", kOptional | kVariadic)
      .output("Y", "What the chosen net gives.", kVariadic)
      .required("then_net", AttributeType::net, "Runs if the condition is true.")
      .required("else_net", AttributeType::net, "Runs if it is false.")
      .optional("feeds", AttributeType::texts, "What both nets call each X.")
      .required("then_fetches", AttributeType::texts, "What the first net calls each Y.")
      .required("else_fetches", AttributeType::texts, "The same for the second.")
      .expand(inline_known_branch)
      .infer(If<false>::infer);
  r.kernel<If<false>>("If@2", {DType::boolean, kAnyDType}).runs_when_empty().skips_unread_outputs();
}

}  // namespace opdock::cpu
