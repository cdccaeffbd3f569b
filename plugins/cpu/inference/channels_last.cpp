// Fuses convolutions with what follows them, and carries a channels-last layout through the net.
//
// Every replacement writes a channels-last twin of its output, and converts that back under the old
// name. Later replacements read the twin, and the host drops the conversions that nobody needs.
#include <list>
#include <map>
#include <utility>

#include "inference/chain.hpp"
#include "inference/fused.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rearrange.hpp"

namespace opdock::cpu {
namespace {

bool is_among(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, type) != types.end();
}

// New nodes, with all that they borrow.
class Nodes {
 public:
  // It has the attributes of `model`, if there is one, but for the settings.
  void add(const char* type, Names inputs, Names outputs, std::vector<Setting> settings = {},
           const Node* model = nullptr) {
    Parts& parts =
        parts_.emplace_back(Parts{std::move(inputs), std::move(outputs), std::move(settings)});
    for (const Setting& setting : parts.settings) parts.attributes.push_back(setting.abi());
    for (int i = 0; model != nullptr && i < model->abi()->attribute_count; ++i) {
      const opd_attribute* attribute = model->abi()->attributes[i];
      const auto is_same = [&](const Setting& setting) {
        return std::string_view(setting.abi()->name) == attribute->name;
      };
      if (attribute->is_default == 0 && std::ranges::none_of(parts.settings, is_same))
        parts.attributes.push_back(attribute);
    }
    nodes_.push_back(make_node(type, parts.inputs, parts.outputs, parts.attributes));
  }
  std::span<const opd_node> all() const { return nodes_; }

 private:
  struct Parts {
    Names inputs;
    Names outputs;
    std::vector<Setting> settings;
    std::vector<const opd_attribute*> attributes;
  };
  std::list<Parts> parts_;
  std::vector<opd_node> nodes_;
};

class ChannelsLast {
 public:
  explicit ChannelsLast(const RewriteContext& c) : c_(c), is_taken_(c.node_count()) {}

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
    if (!is_plain_image_node(c_, node)) return;
    Chain chain(c_, position, is_taken_);
    if (!chain.has_convolution && (chain.steps.empty() || !twins_.contains(chain.input)))
      return carry(position, node);
    for (const int64_t member : chain.positions) is_taken_[member] = true;
    chains_.emplace(chain.positions.back(), std::move(chain));
  }

  const char* twin_of(const char* blob) {
    for (const auto* known : {&twins_, &new_twins_}) {
      if (const auto found = known->find(blob); found != known->end()) return found->second;
    }
    const char* twin = new_twins_[blob] = c_.temporary();
    nodes_.add("NCHW2NHWC", {blob}, {twin});
    return twin;
  }

  void commit(std::span<const int64_t> positions, const char* output, const char* twin) {
    if (twin != output) {
      nodes_.add("NHWC2NCHW", {twin}, {output});
      new_twins_[output] = twin;
    }
    if (c_.replace(positions, nodes_.all())) twins_.merge(new_twins_);
    new_twins_.clear();
    nodes_ = {};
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
      nodes_.add(kFusedConv, inputs, {result}, activation, &conv);
    } else {
      nodes_.add(kChannelMap, {image(chain.input), terms}, {result}, activation);
    }
    commit(chain.positions, chain.output, result);
  }

  // How many of a node's first inputs change layout with it; 0 if it cannot change.
  int images_of(const Node& node, std::vector<Setting>& settings) const {
    const std::string_view type = node.type();
    if (is_among(type, {"MaxPool", "AveragePool", "LRN", "PadImage", "ResizeNearest",
                        "InstanceNorm", "ChannelShuffle", "PRelu", "ConvTranspose"}) ||
        (type == "SpatialBN" && node.flag("is_test"))) {
      settings.emplace_back("order", "NHWC");
      const bool has_filters = type == "ConvTranspose";
      if (order_of(node) != Order::nchw ||
          (has_filters && !c_.value(node.input_name(1)).is_constant()))
        return 0;
      return has_filters ? 2 : 1;
    }
    if (type == "Concat") {
      if (c_.value(node.input_name(0)).rank() != 4 || node.flag("add_axis")) return 0;
      constexpr int kMoved[] = {0, 3, 1, 2};
      settings.emplace_back("axis", kMoved[joining_axis(node, 4)]);
    } else if (is_among(type, {"Add", "Sub", "Mul", "Div"})) {
      if (node.has("axis") || node.has("axis_str")) return 0;
    } else if (!is_among(type, {"Sum", "Mean", "Max", "Min", "Relu", "LeakyRelu", "Elu", "Gelu",
                                "Clip", "Sigmoid", "Tanh", "Scale", "Exp", "Log", "Abs", "Negative",
                                "Sqr", "Sqrt"})) {
      return 0;
    }
    for (int i = 0; i < node.input_count(); ++i) {
      const Tensor input = c_.value(node.input_name(i));
      if (input.rank() != 4 || input.dtype() != DType::float32 || input.storage() != Storage::dense)
        return 0;
    }
    return node.input_count();
  }

  // Moves a node to the layout that one of its inputs has already.
  void carry(int64_t position, const Node& node) {
    Names inputs(node.abi()->inputs, node.abi()->inputs + node.input_count());
    Names outputs(node.abi()->outputs, node.abi()->outputs + node.output_count());
    const auto has_twin = [&](const char* blob) { return twins_.contains(blob); };
    // Concat's second output is the same in any layout.
    if (std::ranges::none_of(inputs, has_twin) ||
        (node.type() != "Concat" && !has_one_used_output(c_, node)))
      return;
    if (node.type() == "Dropout" && node.flag("is_test"))
      return commit({&position, 1}, outputs[0], twin_of(inputs[0]));
    std::vector<Setting> settings;
    const int images = images_of(node, settings);
    if (std::none_of(inputs.begin(), inputs.begin() + images, has_twin)) return;
    for (int i = 0; i < images; ++i) inputs[i] = twin_of(inputs[i]);
    const char* output = std::exchange(outputs[0], c_.temporary());
    nodes_.add(node.abi()->type, inputs, outputs, settings, &node);
    commit({&position, 1}, output, outputs[0]);
  }

  using Twins = std::map<std::string_view, const char*>;

  const RewriteContext& c_;
  std::vector<bool> is_taken_;
  std::map<int64_t, Chain> chains_;  // by their last positions
  Twins twins_;
  // The replacement that is being made.
  Nodes nodes_;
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
