// opdock inspect.
#include <set>

#include "cli/output.hpp"
#include "cli/subject.hpp"
#include "host/core/text.hpp"
#include "host/registry/reference.hpp"

namespace opdock::cli {
namespace {

using host::Json;

const char* memory_of(const host::StepOutput& output) {
  switch (output.source) {
    case host::Source::absent: return "not computed";
    case host::Source::view: return "view";
    case host::Source::in_place: return "in place";
    case host::Source::copy:
    case host::Source::copy_to_update: return "copy";
    default: return output.is_fixed ? "arena" : "own buffer";
  }
}

struct Memory {
  int64_t arena = 0;
  int64_t own_buffers = 0;  // of known size
  int64_t inputs = 0;

  explicit Memory(const host::Plan& plan) : arena(plan.arena_size()) {
    const auto size = [](const host::GraphValue& value) {
      return value.type.has_fixed_size() ? value.type.byte_size() : 0;
    };
    for (const host::GraphValue& value : plan.graph().values) {
      inputs += value.source != nullptr ? size(value) : 0;
    }
    for (const host::Step& step : plan.steps()) {
      for (size_t o = 0; o < step.outputs().size(); ++o) {
        const host::StepOutput& output = step.outputs()[o];
        const bool is_shared = output.source == host::Source::absent ||
                               output.source == host::Source::view ||
                               output.source == host::Source::in_place;
        if (!is_shared && !output.is_fixed) {
          own_buffers += size(plan.graph().values[step.node().outputs[o]]);
        }
      }
    }
  }
  int64_t peak() const { return arena + own_buffers + inputs; }
};

const char* net_type_name(const host::Plan& plan) {
  return plan.net_type() == host::NetType::dag ? "dag" : "simple";
}

// With a positive `sign`, the operators that a rewrite has made, and else those that are gone.
std::map<std::string, int> operators_of(const host::RewriteEffect& effect, int sign) {
  std::map<std::string, int> counts;
  for (const auto& [definition, count] : effect.counts) {
    if (count * sign > 0) counts[definition->full_name()] += count * sign;
  }
  return counts;
}

std::string listed(const std::map<std::string, int>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [type, count] : counts) parts.push_back(concat(count, " ", type));
  return host::joined(parts);
}

void print_rewrites(const host::Graph& graph) {
  for (const host::RewriteEffect& effect : graph.rewrite_effects) {
    const std::string gone = listed(operators_of(effect, -1));
    const std::string made = listed(operators_of(effect, 1));
    print_line(concat(effect.rewrite,
                      gone.empty() ? " added " : (made.empty() ? " absorbed " : " turned "), gone,
                      gone.empty() || made.empty() ? "" : " into ", made));
  }
}

Json describe_rewrites(const host::Graph& graph) {
  Json::Array rewrites;
  for (const host::RewriteEffect& effect : graph.rewrite_effects) {
    rewrites.push_back(Json::object({{"name", effect.rewrite}}));
    for (const int sign : {-1, 1}) {
      Json counts = Json::object({});
      for (const auto& [type, count] : operators_of(effect, sign)) counts.set(type, count);
      rewrites.back().set(sign < 0 ? "removed" : "added", counts);
    }
  }
  return rewrites;
}

void print_text(const host::Plan& plan) {
  const host::Graph& graph = plan.graph();
  Table inputs{{"input", "type", "device", ""}};
  for (const host::GraphValue& value : graph.values) {
    if (value.source != nullptr && value.type.kind != OPD_ABSENT) {
      inputs.push_back(
          {value.name, concat(value.type), host::name_of(value.device),
           value.is_constant ? "constant" : (value.is_from_sizes ? "from sizes" : "")});
    }
  }
  print_table(inputs);

  Table steps{{""}, {"operator", "type", "device", "kernel", "output", "", "memory"}};
  std::vector<std::string> fallbacks;
  for (const host::Step& step : plan.steps()) {
    const host::GraphNode& node = step.node();
    steps.push_back({concat(node.position), node.op->type, host::name_of(node.device),
                     host::kernel_name(step.kernel())});
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      const host::GraphValue& value = graph.values[node.outputs[o]];
      if (o > 0) steps.emplace_back(4);
      steps.back().insert(steps.back().end(),
                          {value.name, concat(value.type), memory_of(step.outputs()[o])});
    }
    if (!node.fallback.empty()) {
      fallbacks.push_back(concat("fallback at operator ", node.position, ": ", node.fallback));
    }
  }
  for (const host::GraphNode& node : graph.replaced_fallbacks) {
    fallbacks.push_back(concat("fallback at operator ", node.position, ": ", node.fallback));
  }
  print_table(steps);
  print_line("");
  print_rewrites(graph);
  for (const std::string& fallback : fallbacks) print_line(fallback);
  const Memory memory(plan);
  print_line(concat(plan.steps().size(), " steps for ", graph.net->operators.size(), " operators, ",
                    net_type_name(plan), " executor, ", fallbacks.size(), " fallback(s)"));
  print_line(concat("peak memory ", host::byte_size_text(memory.peak()), ": inputs ",
                    host::byte_size_text(memory.inputs), ", arena ",
                    host::byte_size_text(memory.arena), ", own buffers ",
                    host::byte_size_text(memory.own_buffers),
                    " (without scratch, packed weights and sizes known only at run time)"));
}

Json describe(const host::GraphValue& value) {
  Json::Array shape;
  for (const int64_t dim : value.type.shape) shape.push_back(dim == kUnknown ? Json() : Json(dim));
  return Json::object(
      {{"name", value.name},
       {"dtype", value.type.kind == OPD_TENSOR ? Json(name_of(value.type.dtype)) : Json()},
       {"shape", shape},
       {"storage", name_of(value.type.storage)},
       {"device", host::name_of(value.device)}});
}

Json to_json(const host::Plan& plan) {
  const host::Graph& graph = plan.graph();
  Json::Array inputs;
  for (const host::GraphValue& value : graph.values) {
    if (value.source == nullptr) continue;
    inputs.push_back(describe(value));
    inputs.back().set("constant", value.is_constant);
  }
  Json::Array steps;
  for (const host::Step& step : plan.steps()) {
    const host::GraphNode& node = step.node();
    Json::Array reads;
    Json::Array outputs;
    for (const host::ValueId id : node.inputs) reads.emplace_back(graph.values[id].name);
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      outputs.push_back(describe(graph.values[node.outputs[o]]));
      outputs.back().set("memory", memory_of(step.outputs()[o]));
    }
    steps.push_back(
        Json::object({{"position", node.position},
                      {"type", node.op->type},
                      {"device", host::name_of(node.device)},
                      {"kernel", host::kernel_name(step.kernel())},
                      {"inputs", reads},
                      {"outputs", outputs},
                      {"fallback", node.fallback.empty() ? Json() : Json(node.fallback)}}));
  }
  const Memory memory(plan);
  return Json::object({{"net", graph.net->name},
                       {"net_type", net_type_name(plan)},
                       {"inputs", inputs},
                       {"steps", std::move(steps)},
                       {"rewrites", describe_rewrites(graph)},
                       {"arena_bytes", memory.arena},
                       {"peak_bytes", memory.peak()}});
}

// Graphviz reads escapes and HTML entities in labels.
std::string dot_label(const std::string& first, const std::string& second) {
  std::string label = "label=\"";
  for (const char letter : printable(first) + "\n" + printable(second)) {
    if (letter == '"' || letter == '\\') label += '\\';
    label += letter == '\n' ? "\\n" : (letter == '&' ? "&amp;" : std::string(1, letter));
  }
  return label + '"';
}

void print_dot(const host::Plan& plan) {
  const host::Graph& graph = plan.graph();
  std::set<host::ValueId> values;
  print_line("digraph plan {\n  node [fontname=\"sans-serif\", fontsize=10];");
  for (size_t index = 0; index < plan.steps().size(); ++index) {
    const host::GraphNode& node = plan.steps()[index].node();
    print_line(concat(
        "  step", index,
        " [shape=box, style=filled, fillcolor=", node.fallback.empty() ? "lightblue, " : "orange, ",
        dot_label(node.op->type, host::kernel_name(plan.steps()[index].kernel())), "];"));
    for (const host::ValueId id : node.inputs) {
      print_line(concat("  value", id, " -> step", index, ";"));
    }
    for (const host::ValueId id : node.outputs) {
      print_line(concat("  step", index, " -> value", id, ";"));
    }
    values.insert(node.inputs.begin(), node.inputs.end());
    values.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const host::ValueId id : values) {
    print_line(concat("  value", id, " [shape=plaintext, ",
                      dot_label(graph.values[id].name, concat(graph.values[id].type)), "];"));
  }
  print_line("}");
}

}  // namespace

int inspect_net(const Arguments& arguments) {
  Subject subject(arguments, LoadedModel::Use::plan);
  const host::Plan& plan = subject.session().plan();
  if (arguments.json) {
    print_json(to_json(plan));
  } else {
    arguments.dot ? print_dot(plan) : print_text(plan);
  }
  return 0;
}

}  // namespace opdock::cli
