// The optional interfaces that a running kernel can find.
#include "host/files/file.hpp"
#include "host/run/subplan.hpp"

namespace opdock::host {

const void* Step::find_interface(const char* name, int32_t version) {
  static constexpr opd_device_resources kResources{sizeof kResources, kThunk<&Step::resource>};
  static constexpr opd_files kFiles{sizeof kFiles, kThunk<&Step::read_file>,
                                    kThunk<&Step::write_file>};
  static constexpr opd_nested_nets kNestedNets{.struct_size = sizeof kNestedNets,
                                               .infer = kThunk<&Step::infer_nested>,
                                               .run = kThunk<&Step::run_nested>};
  if (name == nullptr || version != 1) return nullptr;
  const std::string_view wanted = name;
  if (wanted == OPD_DEVICE_RESOURCES && on_device_) return &kResources;
  if (wanted == OPD_FILES && state_.host.allows_files()) return &kFiles;
  return wanted == OPD_NESTED_NETS ? &kNestedNets : nullptr;
}

void Step::resource(const char* name, void** resource) {
  const auto function = node_.device->kind().abi.resource;
  if (function == nullptr) decline("the device ", node_.device->name(), " has no resources");
  node_.device->call(function, stream().handle(), name, resource);
}

void Step::read_file(const char* path, const void** bytes, uint64_t* size) {
  const std::string contents =
      host::read_file(required_text(path, "a file's path"), state_.host.allocator().limit());
  void* memory = nullptr;
  scratch(contents.size(), &memory);
  std::ranges::copy(contents, static_cast<char*>(memory));
  *bytes = memory;
  *size = contents.size();
}

void Step::write_file(const char* path, const void* bytes, uint64_t size) {
  host::write_file(required_text(path, "a file's path"),
                   {std::string_view(static_cast<const char*>(bytes), size)});
}

void Step::run_nested(opd_subplan* handle, const opd_value* const* feeds,
                      const opd_value** fetches) {
  Subplan& plan = *reinterpret_cast<Subplan*>(handle);
  for (size_t i = 0; i < plan.feed_count(); ++i) {
    const auto owner = std::ranges::find(inputs_, feeds[i], &Value::abi);
    plan.feed(i, feeds[i], owner == inputs_.end() ? nullptr : *owner);
  }
  run_subplan(plan);
  for (size_t i = 0; i < plan.fetch_count(); ++i) {
    if (fetches[i] == nullptr) {
      fetches[i] = plan.fetched(i).abi();
    } else if (fetches[i]->kind != OPD_ABSENT) {
      deliver(plan.fetched(i), fetches[i]);
    }
  }
}

void Step::run_subplan(Subplan& nested) {
  if (!nested.plan().is_bound()) {
    if (on_device_) stream().finish();  // its queued work may use memory that binding frees
    nested.bind();
    if (on_device_) join_subplans();
  }
  if (!on_device_) return nested.run(state_);
  if (nested.plan().is_inline()) {
    const Stream::Nesting nesting(stream());
    return nested.run(state_);
  }
  // It has streams of its own, and waits for them at its end.
  on_device_->owner.finish_checked(on_device_->stream);
  nested.run(state_);
  node_.device->make_current();
}

void Step::infer_nested(const opd_net* net, const opd_net_binding* binding,
                        const opd_value* const* feeds, const opd_value** fetches) {
  if (!queries_) queries_ = std::make_unique<NetQueries>();
  queries_->infer(state_.host, state_.graph, node_, arguments_.data(), net, binding, feeds,
                  fetches);
}

void Step::deliver(const Value& result, const opd_value* target) {
  const auto own = std::ranges::find(outputs_, target,
                                     [](const StepOutput& output) { return output.value->abi(); });
  const ValueType room = own != outputs_.end() ? planned_output(own - outputs_.begin()).type
                                               : ValueType::of(Tensor(target));
  require(room.admits(result.type()) && (own != outputs_.end() || room.has_fixed_size()),
          "a nested net gives ", result.type(), " where there is room for ", room);
  Memory& memory = on_device_ ? static_cast<Memory&>(stream()) : state_.host.allocator();
  if (room.has_fixed_size()) {
    memory.copy(result.location(), location_of(target, node_.device), room.byte_size());
  } else {
    own->value->clone(memory, result);
  }
}

}  // namespace opdock::host
