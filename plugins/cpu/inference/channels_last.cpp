// Fuses convolutions with what follows them, and carries a channels-last layout through the net.
//
// Every replacement writes a channels-last twin of its output, and converts that back under the old
// name. Later replacements read the twin, and the host drops the conversions that nobody needs.
#include <map>
#include <utility>

#include "inference/chain.hpp"
#include "inference/fused.hpp"
#include "opdock/plugin.hpp"
#include "opdock/replacement.hpp"
#include "opdock/standard/rearrange.hpp"

namespace opdock::cpu {
namespace {

class ChannelsLast {
 public:
  explicit ChannelsLast(const RewriteContext& c) : c_(c), is_taken_(c.node_count()), nodes_(c) {}

  void run() {
    for (int64_t position = 0; position < c_.node_count(); ++position) {
      if (!is_taken_[position]) visit(position);
      // A chain is replaced at its end, when the twin of its residual is known.
      if (const auto chain = chains_.find(position); chain != chains_.end()) replace(chain->second);
    }
  }

 private:
  void visit(int64_t position) {
    const Node node = c_.node(position);
    if (!is_image_node(c_, node)) return;
    if (node.type() == "NHWC2NCHW")
      return void(twins_.emplace(node.output_name(0), node.input_name(0)));
    if (node.type() == "NCHW2NHWC" && twins_.contains(node.input_name(0))) {
      nodes_.add("Copy", {twins_.at(node.input_name(0))}, {node.output_name(0)});
      return void(nodes_.replace({&position, 1}));
    }
    if (!is_plain_image_node(c_, node)) return carry(position, node);
    Chain chain(c_, position, is_taken_);
    // Steps that treat all channels alike are better left to join their elementwise neighbours.
    const bool is_even =
        std::ranges::all_of(chain.operands, [&](const char* blob) { return is_number(blob); }) &&
        node.type() != "PRelu";
    if (!chain.has_convolution && (chain.steps.empty() || is_even || !twins_.contains(chain.input)))
      return carry(position, node);
    for (const int64_t member : chain.positions) is_taken_[member] = true;
    chains_.emplace(chain.positions.back(), std::move(chain));
  }

  const char* twin_of(const char* blob) {
    for (const auto* known : {&twins_, &new_twins_}) {
      if (const auto found = known->find(blob); found != known->end()) return found->second;
    }
    return new_twins_[blob] = nodes_.compute("NCHW2NHWC", {blob});
  }

  void commit(std::span<const int64_t> positions, const char* output, const char* twin) {
    if (twin != output) {
      nodes_.add("NHWC2NCHW", {twin}, {output});
      new_twins_[output] = twin;
    }
    if (nodes_.replace(positions)) twins_.merge(new_twins_);
    new_twins_.clear();
  }

  void replace(const Chain& chain) {
    const bool converts = chain.order == Order::nchw;
    const auto image = [&](const char* blob) { return converts ? twin_of(blob) : blob; };
    const char* terms = c_.temporary();
    const char* result = converts ? c_.temporary() : chain.output;
    nodes_.add(kChannelTerms, chain.operands, {terms},
               {{"channels", chain.channels},
                {"steps", chain.steps},
                {"epsilon", chain.epsilon},
                {"slope", chain.slope}});
    const std::vector<Setting> activation{
        {"least", chain.bounds.least}, {"most", chain.bounds.most}, {"sloped", chain.is_sloped}};
    if (chain.has_convolution) {
      const Node conv = c_.node(chain.positions.front());
      Names inputs{image(chain.input), conv.input_name(1), terms};
      if (chain.residual != nullptr) inputs.push_back(image(chain.residual));
      nodes_.add(kFusedConv, inputs, {result}, activation, conv);
    } else {
      nodes_.add(kChannelMap, {image(chain.input), terms}, {result}, activation);
    }
    commit(chain.positions, chain.output, result);
  }

  bool is_number(const char* blob) const {
    return c_.value(blob).is_constant() && c_.value(blob).count() == 1;
  }

  // How many of a node's first inputs change layout with it; 0 if it cannot change.
  int images_of(int64_t position, const Node& node, std::vector<Setting>& settings) const {
    // Its filters have an order too, and constant ones are converted once.
    const bool has_filters =
        node.type() == "ConvTranspose" && c_.value(node.input_name(1)).is_constant();
    if (has_filters || c_.has_trait(position, OPD_OPERATOR_ANY_ORDER)) {
      settings.emplace_back("order", "NHWC");
      if (node.find("order") == nullptr || order_of(node) != Order::nchw) return 0;
      return has_filters ? 2 : 1;
    }
    if (node.type() == "Concat") {
      if (c_.value(node.input_name(0)).rank() != 4 || node.flag("add_axis")) return 0;
      constexpr int kMoved[] = {0, 3, 1, 2};
      settings.emplace_back("axis", kMoved[joining_axis(node, 4)]);
    } else if (node.type() == "QuantizeLinear@2" || node.type() == "DequantizeLinear@2") {
      return is_number(node.input_name(1)) ? 1 : 0;
    } else if (node.type() != "Copy" && !c_.has_trait(position, OPD_OPERATOR_ELEMENTWISE)) {
      return 0;
    }
    for (int i = 0; i < node.input_count(); ++i) {
      if (!is_image(c_.value(node.input_name(i))) && !is_number(node.input_name(i))) return 0;
    }
    return node.input_count();
  }

  // Moves a node to the layout that one of its inputs has already.
  void carry(int64_t position, const Node& node) {
    Names inputs = inputs_of(node);
    Names outputs = outputs_of(node);
    const auto has_twin = [&](const char* blob) { return twins_.contains(blob); };
    // Concat's second output is the same in any layout.
    if (std::ranges::none_of(inputs, has_twin) ||
        (node.type() != "Concat" && !has_one_used_output(c_, node)))
      return;
    if (node.type() == "Dropout" && node.flag("is_test"))
      return commit({&position, 1}, outputs[0], twin_of(inputs[0]));
    std::vector<Setting> settings;
    const int images = images_of(position, node, settings);
    if (std::none_of(inputs.begin(), inputs.begin() + images, has_twin)) return;
    for (int i = 0; i < images; ++i) {
      if (!is_number(inputs[i])) inputs[i] = twin_of(inputs[i]);
    }
    const char* output = std::exchange(outputs[0], c_.temporary());
    nodes_.add(node.abi()->type, inputs, outputs, settings, node);
    commit({&position, 1}, output, outputs[0]);
  }

  using Twins = std::map<std::string_view, const char*>;

  const RewriteContext& c_;
  std::vector<bool> is_taken_;
  std::map<int64_t, Chain> chains_;  // by their last positions
  Twins twins_;
  // The replacement that is being made.
  Replacement nodes_;
  Twins new_twins_;
};

void rewrite(const RewriteContext& c) { ChannelsLast(c).run(); }

}  // namespace

void add_channels_last(Registry& r) {
  r.rewrite<rewrite>(
      "cpu.fuse_convolutions",
      "Fuses convolutions with constant filters with the normalization, residual and activation "
      "after them, and keeps the channels last from one to the next.");
}

}  // namespace opdock::cpu
