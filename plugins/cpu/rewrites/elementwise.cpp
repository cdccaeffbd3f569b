// Gathers elementwise operators into Programs, which a product runs as it finishes if it can.
#include <map>
#include <set>

#include "fused/names.hpp"
#include "fused/program.hpp"
#include "inference/fused.hpp"
#include "rewrites/matcher.hpp"
#include "simd/formulas.hpp"

namespace opdock::cpu {
namespace {

class Gathering : public Matcher {
 public:
  explicit Gathering(const RewriteContext& context)
      : Matcher(context), is_gone_(context.node_count()) {}

  // From the last node, so that each group is as large as can be.
  void run() {
    for (int64_t position = c.node_count() - 1; position >= 0; --position) {
      if (!is_gone_[position] && step_of(c.node(position))) gather(position);
    }
  }

 private:
  // A step without the numbers of the values that it reads.
  struct Member {
    ProgramStep step;
    std::array<const char*, 2> reads{};
  };
  using Group = std::map<int64_t, Member>;

  std::optional<Member> step_of(const Node& node) const {
    if (!is_plain(node) || node.output_count() != 1) return std::nullopt;
    const std::string_view type = node.type();
    if (type == "QuantizeLinear@2" || type == "DequantizeLinear@2") return conversion_of(node);
    if (!gives_floats(node) || c.value(node.input_name(0)).dtype() != DType::float32)
      return std::nullopt;
    constexpr std::array<std::string_view, 4> kBinary{"Add", "Sub", "Mul", "Div"};
    if (const auto* found = std::ranges::find(kBinary, type); found != kBinary.end()) {
      Member member{{found - kBinary.begin()}, {node.input_name(0), node.input_name(1)}};
      for (const int side : {1, 0}) {
        const std::optional<double> value = number(member.reads[side]);
        if (!value || c.value(member.reads[side]).rank() > c.value(member.reads[1 - side]).rank())
          continue;
        member.step.numbers[0] = static_cast<float>(*value);
        member.reads[side] = nullptr;
        break;
      }
      return member;
    }
    const FormulaLoops* loops = node.input_count() == 1 ? find_formula(node) : nullptr;
    if (loops == nullptr || type != loops->formula->name) return std::nullopt;
    const auto [first, second] = loops->formula->constants(node);
    return Member{{.code = ProgramStep::kFirstFormula + (loops - formula_loops().data()),
                   .numbers = {first, second}},
                  {node.input_name(0)}};
  }

  std::optional<Member> conversion_of(const Node& node) const {
    const bool quantizes = node.type() == "QuantizeLinear@2";
    const DType from = c.value(node.input_name(0)).dtype();
    const DType to = c.value(node.output_name(0)).dtype();
    const DType bytes = quantizes ? to : from;
    const std::optional<double> scale = number(node.input_name(1));
    const std::optional<double> zero_point =
        node.input_count() > 2 && *node.input_name(2) != '\0' ? number(node.input_name(2)) : 0;
    if (!scale || !zero_point || (quantizes ? from : to) != DType::float32 ||
        (bytes != DType::int8 && bytes != DType::uint8) || node.has("bits"))
      return std::nullopt;
    const int64_t code = !quantizes
                             ? ProgramStep::kDequantize
                             : (to == DType::int8 ? ProgramStep::kToInt8 : ProgramStep::kToUint8);
    return Member{
        {.code = code, .numbers = {static_cast<float>(*scale), static_cast<float>(*zero_point)}},
        {node.input_name(0)}};
  }

  // Whether the blob need not exist once the group's own nodes are gone.
  bool is_inside(const char* blob, const std::set<int64_t>& own) const {
    return !c.is_observed(blob) && !needed_.contains(blob) &&
           std::ranges::all_of(c.readers(blob), [&](int64_t reader) {
             return own.contains(reader) || is_gone_[reader];
           });
  }

  Names operands_of(const Group& group) const {
    Names operands;
    for (const auto& entry : group) {
      for (const char* blob : entry.second.reads) {
        const auto is_it = [&](const char* known) { return std::string_view(known) == blob; };
        if (blob != nullptr && !group.contains(c.writer(blob).value_or(-1)) &&
            std::ranges::none_of(operands, is_it))
          operands.push_back(blob);
      }
    }
    return operands;
  }

  // `last` is the node whose result the steps give.
  bool takes_steps(const Node& node, const Node& last) const {
    return (is_weighted_product(node.type()) || node.type() == kIntegerConv ||
            (node.type() == kFusedConv && gives_floats(last))) &&
           !node.has("steps") && node.output_count() == 1;
  }

  void gather(int64_t last) {
    const Shape shape = c.value(c.node(last).output_name(0)).shape();
    Group group{{last, *step_of(c.node(last))}};
    std::set<int64_t> own{last};
    std::optional<Node> product;
    for (int64_t before = last;;) {
      // The latest operand that has not been tried, as all its readers have been.
      const Names operands = operands_of(group);
      int64_t position = -1;
      for (const char* blob : operands) {
        if (const int64_t writer = c.writer(blob).value_or(-1); writer < before)
          position = std::max(position, writer);
      }
      if (position < 0) break;
      before = position;
      const Node node = c.node(position);
      if (c.value(node.output_name(0)).shape() != shape) continue;
      const bool is_own = is_inside(node.output_name(0), own);
      if (is_own && !product && shape.is_known() && takes_steps(node, c.node(last)) &&
          is_plain(node) && gives_floats(node))
        product = node;
      const std::optional<Member> member =
          group.size() < kMostProgramSteps && operands.size() < kMostProgramOperands ? step_of(node)
                                                                                     : std::nullopt;
      // Reading bytes is quicker than reading what they stand for, so each reader dequantizes.
      if (!member || (!is_own && member->step.code != ProgramStep::kDequantize)) continue;
      group.emplace(position, *member);
      is_own ? void(own.insert(position)) : void(needed_.insert(member->reads[0]));
    }
    if (group.size() == 1 && !product) return;
    put(group, product, shape);
    for (const int64_t position : own) is_gone_[position] = true;
  }

  void put(const Group& group, const std::optional<Node>& product, const Shape& shape) {
    Names values = operands_of(group);
    // The first can be overwritten.
    std::ranges::stable_partition(values, [&](const char* blob) {
      return product ? std::string_view(blob) == product->output_name(0)
                     : c.value(blob).shape() == shape && c.is_private(blob);
    });
    needed_.insert(values.begin(), values.end());
    Names inputs = product ? inputs_of(*product) : Names();
    if (product)
      inputs.resize(product->type() == kFusedConv ? kFusedConvOperands : int{kProductOperands}, "");
    inputs.insert(inputs.end(), values.begin() + (product ? 1 : 0), values.end());
    const auto number_of = [&](const char* blob) {
      const auto is_it = [&](const char* known) { return std::string_view(known) == blob; };
      return blob == nullptr ? ProgramStep::kNumber
                             : std::ranges::find_if(values, is_it) - values.begin();
    };
    std::vector<int64_t> words;
    for (const auto& [position, member] : group) {
      ProgramStep{member.step.code, number_of(member.reads[0]), number_of(member.reads[1]),
                  member.step.numbers}
          .append_to(words);
      values.push_back(c.node(position).output_name(0));
    }
    nodes.add(product ? product->abi()->type : kElementwise, inputs, {values.back()},
              {{"steps", words}}, product);
    replace(group.rbegin()->first);
  }

  std::vector<bool> is_gone_;
  std::set<std::string_view> needed_;  // by the replacements
};

void gather_elementwise(const RewriteContext& c) { Gathering(c).run(); }

}  // namespace

void add_elementwise_fusion(Registry& r) {
  r.rewrite<gather_elementwise>(
      "cpu.fuse_elementwise",
      "Runs neighbouring elementwise operators in one pass, or as a product finishes.",
      kElementwisePasses);
}

}  // namespace opdock::cpu
