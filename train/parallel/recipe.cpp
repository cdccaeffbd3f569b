#include "train/parallel/recipe.hpp"

#include "host/net/net_json.hpp"

namespace opdock::train {
namespace {

void keep_only_meaning(host::Operator& op) {
  op.device.reset();
  op.debug_info.clear();
  std::ranges::sort(op.attributes, {}, &host::Attribute::name);
  for (host::Attribute& attribute : op.attributes) {
    for (host::Net& net : attribute.nets) {
      net.name.clear();
      net.device.reset();
      std::ranges::for_each(net.operators, keep_only_meaning);
    }
  }
}

std::string recipe_line(host::Operator op) {
  keep_only_meaning(op);
  const host::Json net = host::net_to_json({.operators = {std::move(op)}});
  return host::json_text(*host::JsonPath(net)["ops"].items().front(), -1) + "\n";
}

std::string recipe_line(const char* name, std::optional<float> value) {
  return value ? concat(name, " ", *value, "\n") : concat("no ", name, "\n");
}

std::string optimizer_lines(const OptimizerSpec& optimizer) {
  return recipe_line({.type = optimizer.type, .attributes = optimizer.attributes}) +
         recipe_line("weight_decay", optimizer.weight_decay) +
         recipe_line("clip_value", optimizer.clip_value) +
         recipe_line("clip_norm", optimizer.clip_norm);
}

std::string model_and_optimizer(const Model& model, const OptimizerSpec& optimizer) {
  std::string text;
  for (const Parameter& p : model.parameters) {
    text += concat(p.name, " ", p.type(), p.is_trained ? "" : ", not trained", ", multipliers ",
                   p.rate_multiplier, " and ", p.decay_multiplier, ", ", recipe_line(p.fill));
    if (p.optimizer != nullptr)
      text += optimizer_lines(*p.optimizer) + recipe_line("rate", p.optimizer->rate);
  }
  if (!model.pretrained.empty()) text += concat("model files ", model.pretrained_checksum(), "\n");
  for (const float weight : model.schema.class_weights) text += recipe_line("class weight", weight);
  for (const host::Net* net : {&model.forward, &model.evaluate, &model.predict}) {
    for (const host::Operator& op : net->operators) text += recipe_line(op);
  }
  return text + optimizer_lines(optimizer);
}

}  // namespace

std::vector<RecipePart> recipe_of(const Job& job, const Model& model, const Course& course) {
  const Schedule& schedule = job.schedule;
  std::vector<RecipePart> parts;
  parts.emplace_back("training data", concat("checksum ", course.data_checksum, "\n"));
  parts.emplace_back(
      "seed, shuffling or schedule",
      concat("seed ", course.seed, "\nshuffling in ", course.window_bytes, " bytes\nepochs ",
             schedule.epochs, "\nbatch_size ", schedule.batch_size, "\n",
             recipe_line("rate", schedule.rate),
             recipe_line("decay_per_epoch", schedule.decay_per_epoch),
             recipe_line({.type = "LearningRate", .attributes = schedule.attributes})));
  if (schedule.warmup > 0) parts.back().text += concat("warmup ", schedule.warmup, "\n");
  if (job.validation && job.validation->every_steps > 0)
    parts.back().text += concat("validation every ", job.validation->every_steps, " steps\n");
  parts.emplace_back("model or optimizer", model_and_optimizer(model, job.optimizer));
  return parts;
}

std::string_view first_differing_line(std::string_view text, std::string_view other) {
  const std::string_view same(text.begin(), std::ranges::mismatch(text, other).in1);
  text.remove_prefix(same.rfind('\n') + 1);
  return text.substr(0, text.find('\n'));
}

}  // namespace opdock::train
