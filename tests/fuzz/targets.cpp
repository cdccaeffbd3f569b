#include "tests/fuzz/targets.hpp"

#include <cstring>

#include "host/files/npy.hpp"
#include "host/model/model.hpp"
#include "host/model/model_files.hpp"
#include "host/model/plugin_reader.hpp"
#include "host/net/net_file.hpp"
#include "host/run/session.hpp"
#include "tests/fuzz/training_targets.hpp"

namespace opdock::fuzz {
namespace {

using namespace host;

// Inputs are zeros of their declared type. The first weight is fed too, so that not all is folded.
void plan(ModelContents contents) {
  const PlanOptions cpu{.device = "cpu"};
  const Model model(shared_host(), std::move(contents), cpu);
  Workspace workspace;
  model.share_with(workspace);
  for (const std::string& name : model.net()->operators[0].inputs) {
    if (const Blob* weight = workspace.find(name)) {
      workspace.create(name).edit().clone(shared_host().allocator(), weight->value());
      break;
    }
  }
  for (const Port& port : model.inputs()) {
    if (workspace.find(port.name) != nullptr) continue;
    ValueType type = port.type.value_or(ValueType::tensor(DType::float32, {2, 3, 4, 4}));
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (type.shape[axis] == kUnknown) type.shape[axis] = 2;
    }
    Value zeros(shared_host().allocator(), type.dtype == DType::none ? DType::float32 : type.dtype,
                type.shape);
    std::fill_n(zeros.tensor().bytes(), zeros.tensor().byte_size(), std::byte{0});
    workspace.set(port.name, std::move(zeros));
  }
  PlanOptions options = cpu;
  for (const Port& port : model.outputs()) options.fetches.push_back(port.name);
  Session(shared_host(), workspace, model.net(), options).plan();
}

// The leading operators without inputs serve as the init net.
void read_net_and_plan(std::string_view bytes) {
  ModelContents contents{.net = parse_net(bytes)};
  std::vector<Operator>& operators = contents.net.operators;
  require(!operators.empty(), "there is nothing to plan");
  const auto first = std::find_if(operators.begin(), operators.end() - 1,
                                  [](const Operator& op) { return !op.inputs.empty(); });
  contents.init.operators.assign(operators.begin(), first);
  operators.erase(operators.begin(), first);
  plan(std::move(contents));
}

// Checksums would stop nearly every change before it reached the rest.
void read_bundle_and_plan(std::string_view bytes) {
  Bytes file = sized_bundle(bytes);
  read_bundle(shared_host().allocator(), file, Checksums::skip);
  file.is_mapped = true;
  plan(read_bundle(shared_host().allocator(), file, Checksums::skip));
}

void read_with_plugin_and_plan(std::string_view bytes) {
  const ReaderEntry* reader = find_reader(shared_host().registry(), bytes);
  require(reader != nullptr, "no reader recognizes it");
  ModelContents contents = read_with(*reader, shared_host(), {"file", bytes}, Wanted::model);
  if (!contents.net.operators.empty()) plan(std::move(contents));
}

void read_array(std::string_view bytes) {
  const auto read = [&](void* target, int64_t size) {
    const size_t copied = bytes.copy(static_cast<char*>(target), static_cast<size_t>(size));
    bytes.remove_prefix(copied);
    return static_cast<int64_t>(copied);
  };
  const bool is_pipe = bytes.size() % 2 == 1;
  read_npy(shared_host().allocator(), read,
           is_pipe ? std::nullopt : std::optional(std::ssize(bytes)));
}

constexpr Target kTargets[] = {{"net", read_net_and_plan},
                               {"bundle", read_bundle_and_plan},
                               {"minidb", read_with_plugin_and_plan},
                               {"onnx", read_with_plugin_and_plan},
                               {"npy", read_array}};

}  // namespace

bool Target::accepts(std::string_view bytes) const {
  try {
    read(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> list(std::begin(kTargets), std::end(kTargets));
    std::ranges::copy(training_targets(), std::back_inserter(list));
    return list;
  }();
  return all;
}

const Target& target_named(std::string_view name) {
  const auto found = std::ranges::find(targets(), name, &Target::name);
  require(found != targets().end(), "there is no fuzz target '", name, "'; see scripts/fuzz");
  return *found;
}

Bytes sized_bundle(std::string_view bytes) {
  constexpr size_t kSizeOffset = 16;
  const uint64_t size = bytes.size();
  const std::shared_ptr<char[]> copy(new char[size]);
  std::ranges::copy(bytes, copy.get());
  if (size >= kSizeOffset + sizeof size) std::memcpy(&copy[kSizeOffset], &size, sizeof size);
  return {"bundle", {copy.get(), size}, copy};
}

Host& shared_host() {
  static Host host({.threads = 1, .memory_limit = 16 << 20});
  if (host.plugins().empty()) host.load_bundled_plugins();
  return host;
}

}  // namespace opdock::fuzz
