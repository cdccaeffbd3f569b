#include "train/pretrained/tuning.hpp"

#include <fnmatch.h>

#include <cmath>

#include "host/core/text.hpp"

namespace opdock::train {
namespace {

using host::Attribute;
using host::Operator;
using NameList = std::vector<std::string>;

NameList names_of(const Weight& weight) {
  NameList names{weight.name, weight.blob};
  for (const Weight::Copy& copy : weight.copies) names.insert(names.end(), {copy.name, copy.blob});
  return names;
}
NameList names_of(const Product& product) { return {product.name, product.matrix}; }

template <class Item>
std::vector<const Item*> chosen(const std::vector<Item>& items, const Patterns& patterns,
                                const char* noun) {
  const auto is_named = [](const Item& item, const std::string& pattern) {
    return std::ranges::any_of(names_of(item),
                               [&](const std::string& name) { return matches(pattern, name); });
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(items, [&](const Item& item) { return is_named(item, pattern); }))
      continue;
    constexpr size_t kMostShown = 12;
    NameList names;
    for (size_t i = 0; i < std::min(items.size(), kMostShown); ++i) names.push_back(items[i].name);
    fail("'", pattern, "' matches no ", noun, "; the model has ", items.size(),
         items.empty() ? "" : ", such as ", host::joined(names));
  }
  std::vector<const Item*> found;
  for (const Item& item : items) {
    if (std::ranges::any_of(patterns,
                            [&](const std::string& pattern) { return is_named(item, pattern); }))
      found.push_back(&item);
  }
  return found;
}

std::string adapter_name(const Product& product, const char* part) {
  const std::string_view name = product.name;
  return concat(name.ends_with(".weight") ? name.substr(0, name.rfind('.')) : name, ".lora_", part);
}

void rename_within(Operator& op, const std::map<std::string, std::string>& names) {
  const auto rename = [&](std::vector<std::string>& list) {
    for (std::string& name : list) {
      if (const auto found = names.find(name); found != names.end()) name = found->second;
    }
  };
  for (NameList* list : {&op.inputs, &op.outputs, &op.control_inputs}) rename(*list);
  if (std::ranges::all_of(op.attributes, [](const Attribute& a) { return a.nets.empty(); })) return;
  for (Attribute& attribute : op.attributes) {
    rename(attribute.strings);
    for (host::Net& net : attribute.nets) {
      rename(net.inputs);
      rename(net.outputs);
      for (Operator& inner : net.operators) rename_within(inner, names);
    }
  }
}

void widen_casts(host::Net& net) {
  for (Operator& op : net.operators) {
    const Attribute* to = op.type == "Cast@2" ? op.find("to") : nullptr;
    if (to != nullptr && to->strings.at(0).ends_with("float16"))
      op.set(Attribute::text("to", "float32"));
    for (Attribute& attribute : op.attributes) std::ranges::for_each(attribute.nets, widen_casts);
  }
}

}  // namespace

class Tuning::Rewriter {
 public:
  Rewriter(const Tuning& tuning, Form form)
      : tuning_(tuning), source_(tuning.source()), form_(form) {}

  Tuned run() {
    tuned_.net = source_.net();
    if (form_.widens) widen_casts(tuned_.net);
    std::vector<Operator> operators = std::exchange(tuned_.net.operators, {});
    for (const Weight* weight : tuning_.trained_) put_parameter(*weight);
    for (size_t position = 0; position < operators.size(); ++position) {
      Operator& op = operators[position];
      for (size_t i = 0; i < op.inputs.size(); ++i) op.inputs[i] = input_for(op, i);
      const auto product = std::ranges::find(tuning_.adapted_, position, &Product::last);
      product == tuning_.adapted_.end() ? tuned_.net.operators.push_back(std::move(op))
                                        : adapt(**product, std::move(op));
    }
    return std::move(tuned_);
  }

 private:
  std::string add(const char* type, NameList inputs, const std::string& output,
                  std::vector<Attribute> attributes = {}) {
    return tuned_.net.add(type, std::move(inputs), {output}, std::move(attributes)).outputs[0];
  }
  DType dtype_of(const std::string& constant) const {
    return source_.constant(constant)->value().type().dtype;
  }

  void put_parameter(const Weight& weight) {
    std::string blob = blob_of(weight.name);
    const DType dtype = dtype_of(weight.blob);
    if (dtype != DType::float32 && (!form_.widens || dtype == DType::float64)) {
      blob = add("Cast@2", {blob}, blob + "/stored",
                 {Attribute::text("to", std::string(name_of(dtype)))});
      tuned_.baked.push_back(blob);
    }
    stand_ins_[weight.blob] = blob;
    tuned_.replaced[blob] = weight.blob;
    for (const Weight::Copy& copy : weight.copies)
      (copy.is_transposed ? turned_ : stand_ins_)[copy.blob] = blob;
  }

  std::string input_for(Operator& op, size_t input) {
    std::string name = op.inputs[input];
    if (const auto table = turned_.find(name); table != turned_.end()) {
      if (op.type == "MatMul@2" && input == 1) {
        const Attribute* turns = op.find("trans_b");
        op.set(Attribute::integer("trans_b", turns == nullptr || turns->ints.at(0) == 0 ? 1 : 0));
        return table->second;
      }
      if (!stand_ins_.contains(name))
        stand_ins_[name] = add("Transpose", {table->second}, name + "/tied");
    }
    if (const auto found = stand_ins_.find(name); found != stand_ins_.end()) return found->second;
    if (!form_.widens || source_.constant(name) == nullptr) return name;
    const DType dtype = dtype_of(name);
    if (!is_floating(dtype) || size_of(dtype) != 2) return name;
    return stand_ins_[name] = add("WidenFloats@2", {name}, name + "/float32");
  }

  void adapt(const Product& product, Operator op) {
    const std::string stem = op.outputs.at(0) + "/lora";
    const std::string a = blob_of(adapter_name(product, "a"));
    const std::string b = blob_of(adapter_name(product, "b"));
    const std::vector scale{Attribute::real("scale", tuning_.scale_)};
    if (form_.merges && !product.is_quantized) {
      const Attribute* turns = op.find("trans_b");
      const bool is_turned = op.type == "FC" || (turns != nullptr && turns->ints.at(0) != 0);
      const std::string change = add("MatMul@2", is_turned ? NameList{b, a} : NameList{a, b}, stem,
                                     {Attribute::integer("trans_a", is_turned ? 1 : 0),
                                      Attribute::integer("trans_b", is_turned ? 1 : 0)});
      const std::string sum = add("Add",
                                  {add("CastLike@2", {op.inputs[1], change}, stem + "/base"),
                                   add("Scale", {change}, stem + "/scaled", scale)},
                                  stem + "/sum");
      op.inputs[1] = add("CastLike@2", {sum, op.inputs[1]}, stem + "/merged");
      tuned_.baked.push_back(op.inputs[1]);
      tuned_.replaced[op.inputs[1]] = product.matrix;
      return tuned_.net.operators.push_back(std::move(op));
    }
    const bool is_flat = op.type == "FC";
    std::string x = add("CastLike@2", {product.input, a}, stem + "/input");
    if (is_flat)
      x = add("Reshape", {x}, stem + "/rows", {Attribute::integers("shape", {-1, product.depth})});
    const std::string narrow =
        add("Scale", {add("MatMul@2", {x, a}, stem + "/down")}, stem + "/scaled", scale);
    std::string change = add("MatMul@2", {narrow, b}, stem);
    const std::string result = std::exchange(op.outputs[0], stem + "/base");
    tuned_.net.operators.push_back(std::move(op));
    if (is_flat) change = add("ResizeLike", {change, stem + "/base"}, stem + "/shaped");
    add("Add", {stem + "/base", add("CastLike@2", {change, stem + "/base"}, stem + "/change")},
        result);
  }

  const Tuning& tuning_;
  const ModelFile& source_;
  Form form_;
  Tuned tuned_;
  std::map<std::string, std::string> stand_ins_;
  std::map<std::string, std::string> turned_;  // a copy, and the table that is its transpose
};

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Tuning::Tuning(std::shared_ptr<const ModelFile> source, const TuningSettings& settings)
    : source_(std::move(source)), scale_(settings.alpha / static_cast<float>(settings.rank)) {
  const std::vector<Weight>& weights = source_->weights();
  const bool trains_all = settings.adapted.empty() && !weights.empty();
  trained_ =
      chosen(weights, settings.train.value_or(trains_all ? Patterns{"*"} : Patterns()), "weight");
  for (const Weight* frozen : chosen(weights, settings.freeze, "weight"))
    std::erase(trained_, frozen);
  adapted_ = chosen(source_->products(), settings.adapted, "product with a constant matrix");
  for (const Weight* weight : trained_) {
    parameters_.push_back({weight->name, weight->shape, cast_to(DType::float32, weight->blob, "")});
  }
  for (const Product* product : adapted_) {
    if (std::ranges::count(parameters_, adapter_name(*product, "a"), &Parameter::name) > 0)
      continue;
    parameters_.push_back({adapter_name(*product, "a"),
                           {product->depth, settings.rank},
                           uniform_fill(1 / std::sqrt(static_cast<double>(product->depth)))});
    parameters_.push_back(
        {adapter_name(*product, "b"), {settings.rank, product->width}, constant_fill(0)});
  }
}

Tuning::Tuned Tuning::net(Form form) const { return Rewriter(*this, form).run(); }

void rename_blobs(host::Net& net, const std::function<std::string(const std::string&)>& name_for) {
  std::map<std::string, std::string> names;
  const auto note = [&](const NameList& list) {
    for (const std::string& name : list) {
      if (!name.empty() && !names.contains(name)) names[name] = name_for(name);
    }
  };
  for (const Operator& op : net.operators) note(op.inputs), note(op.outputs);
  for (Operator& op : net.operators) rename_within(op, names);
}

}  // namespace opdock::train
