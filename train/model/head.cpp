#include "train/model/head.hpp"

namespace opdock::train {
namespace {

using host::Attribute;
using host::Operator;

class Head {
 public:
  Head(NetBuilder& b, const Flow& last, Operator loss)
      : b_(b), schema_(b.schema()), last_(last), loss_(std::move(loss)) {
    check_fit();
  }

  void add_loss(const std::vector<std::string>& extra_losses) {
    Operator loss = loss_;
    loss.inputs = {last_.blob, kLabelBlob};
    if (schema_.task == Task::next_token) {
      loss.inputs.emplace_back(kLabelWeightsBlob);
      const Attribute* axis = loss.find("axis");
      require(axis == nullptr || axis->ints.at(0) == 2, "the 'axis' of a loss on tokens must be 2");
      loss.set(Attribute::integer("axis", 2));
    } else if (is_binary()) {
      const std::string label = b_.add(cast_to(DType::float32, kLabelBlob, "loss/label"));
      loss.inputs = {
          flat(),
          b_.add({"ExpandDims", {label}, {"loss/targets"}, {Attribute::integers("dims", {1})}})};
    } else if (schema_.task == Task::numbers) {
      loss.inputs.front() = flat();
    }
    const bool takes_weights = schema_.is_weighted() && loss.type == kSoftmaxLoss;
    if (takes_weights) loss.inputs.emplace_back(kLabelWeightsBlob);
    std::string main = b_.apply(std::move(loss), "loss/objective").outputs.back();
    if (schema_.is_weighted()) main = weighted(main, takes_weights);
    std::vector<std::string> terms{
        b_.add({"AveragedLoss", {main}, {extra_losses.empty() ? kLossBlob : "loss/main"}})};
    for (const std::string& extra : extra_losses) {
      terms.push_back(b_.add({"AveragedLoss", {extra}, {concat("loss/extra", terms.size())}}));
    }
    if (terms.size() > 1) b_.add({"Sum", terms, {kLossBlob}});
  }

  // Training needs no probabilities to find the class.
  std::vector<std::string> add_predictions() {
    if (schema_.task == Task::numbers) {
      return {loss_.type == kLogisticLoss ? b_.add({"Sigmoid", {flat()}, {kScoresBlob}})
                                          : b_.add({"Flatten", {last_.blob}, {kScoresBlob}})};
    }
    const bool has_scores = b_.phase() == Phase::prediction ||
                            (b_.phase() == Phase::evaluation && schema_.task == Task::classes);
    const Attribute axis = Attribute::integer("axis", schema_.task == Task::next_token ? 2 : 1);
    std::string scores = schema_.task == Task::next_token ? last_.blob : flat();
    if (is_binary()) {
      const std::string against = b_.add({"Negative", {scores}, {"scores/against"}});
      scores = b_.add({"Concat", {against, scores}, {"scores/logits", "scores/sizes"}, {axis}});
      if (has_scores) scores = b_.add({"Sigmoid", {scores}, {kScoresBlob}});
    } else if (has_scores && loss_.type == kSoftmaxLoss) {
      scores = b_.add({"Softmax", {scores}, {kScoresBlob}, {axis}});
    } else if (has_scores) {
      scores = b_.add({"Flatten", {scores}, {kScoresBlob}});
    }
    b_.add({"ArgMax", {scores}, {kClassBlob}, {axis, Attribute::integer("keepdims", 0)}});
    if (has_scores) return {kScoresBlob, kClassBlob};
    return {kClassBlob};
  }

 private:
  bool is_binary() const { return schema_.task == Task::classes && loss_.type == kLogisticLoss; }

  // Its mean is that of weight x loss, which does not depend on how a batch is split among ranks.
  // An operator that takes the weights has divided by their sum.
  std::string weighted(const std::string& losses, bool is_weighted_mean) {
    if (is_weighted_mean) {
      const std::string mean = b_.add({"AveragedLoss", {kLabelWeightsBlob}, {"loss/mean_weight"}});
      return b_.add({"Mul", {losses, mean}, {"loss/weighted"}});
    }
    require(b_.type_of(losses).shape == b_.type_of(kLabelWeightsBlob).shape,
            "weights need a loss for each example, but ", loss_.type, " gives ",
            b_.type_of(losses));
    return b_.add({"Mul", {losses, kLabelWeightsBlob}, {"loss/weighted"}});
  }

  std::string flat() {
    if (b_.type_of(last_.blob).shape.rank() == 2) return last_.blob;
    if (flat_.empty()) flat_ = b_.add({"Flatten", {last_.blob}, {"scores/flat"}});
    return flat_;
  }

  void check_fit() {
    const host::ValueType& type = b_.type_of(last_.blob);
    const bool is_sequence = last_.layout == Layout::sequences;
    const auto expect = [&](bool fits, const std::string& needed) {
      require(fits, "the last layer gives ", type, ", but ", needed);
    };
    if (schema_.task == Task::next_token) {
      require(loss_.type == kSoftmaxLoss, "the task 'next_token' takes the loss ", kSoftmaxLoss);
      expect(is_sequence && type.shape.count(2) >= schema_.outputs,
             schema_.outputs == 0
                 ? "labels of two axes need scores for each token; classes have the shape [batch]"
                 : concat("each step needs a score for each of ", schema_.outputs, " tokens"));
      return;
    }
    expect(!is_sequence, "the task needs one result for a sequence; see the key 'steps'");
    const int64_t width = type.shape.rank() >= 2 ? type.shape.count(1) : 0;
    if (is_binary()) {
      require(schema_.outputs == 2, kLogisticLoss, " tells two classes apart, but the data has ",
              schema_.outputs);
      expect(width == 1, concat(kLogisticLoss, " takes one score for each example"));
    } else if (schema_.task == Task::numbers) {
      expect(width == schema_.outputs,
             concat("the label has ", schema_.outputs, " numbers; classes should be integers"));
    } else {
      expect(width >= schema_.outputs, concat("the data has ", schema_.outputs, " classes"));
    }
  }

  NetBuilder& b_;
  const Schema& schema_;
  const Flow& last_;
  Operator loss_;
  std::string flat_;
};

}  // namespace

bool takes_logits(const Operator& loss) {
  return loss.type == kSoftmaxLoss || loss.type == kLogisticLoss;
}

const Operator* squashing_of(const host::Net& net, std::string blob) {
  constexpr std::string_view kSquashing[] = {"Sigmoid", "Softmax", "Softmax@2"};
  constexpr std::string_view kPassing[] = {"Copy",       "Alias",      "Cast",         "Cast@2",
                                           "CastLike@2", "Reshape",    "Flatten",      "Squeeze",
                                           "ExpandDims", "ResizeLike", "WidenFloats@2"};
  for (auto op = net.operators.rbegin(); op != net.operators.rend(); ++op) {
    if (op->outputs.empty() || op->outputs.front() != blob) continue;
    if (std::ranges::count(kSquashing, op->type) > 0) return &*op;
    if (std::ranges::count(kPassing, op->type) == 0) break;
    blob = op->inputs.at(0);
  }
  return nullptr;
}

void refuse_squashed_logits(const host::Net& net, const std::string& blob, const Operator& loss) {
  const Operator* op = squashing_of(net, blob);
  if (op == nullptr || !takes_logits(loss)) return;
  fail(loss.type, " takes logits and makes probabilities of them itself, so remove the ",
       op->type.substr(0, op->type.find('@')), " before it",
       op->inputs.at(0).find('/') == std::string::npos
           ? ""
           : concat("; in a model file, choose its input '",
                    op->inputs[0].substr(op->inputs[0].find('/') + 1), "' as the 'output'"));
}

std::vector<std::string> add_head(NetBuilder& b, const Flow& last, Operator loss,
                                  const std::vector<std::string>& extra_losses) {
  Head head(b, last, std::move(loss));
  std::vector<std::string> outputs = head.add_predictions();
  if (b.phase() != Phase::prediction) {
    head.add_loss(extra_losses);
    outputs.insert(outputs.begin(), kLossBlob);
  }
  return outputs;
}

}  // namespace opdock::train
