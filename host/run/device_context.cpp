#include "host/run/device_context.hpp"

namespace opdock::host {
namespace {

constexpr int64_t kRecordSize = sizeof(opd_run_record);

std::string with_numbers(std::string text, const opd_run_record& record) {
  for (int i = 0; i < OPD_FAULT_NUMBERS; ++i) {
    const std::string mark = concat("{", i, "}");
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      text.replace(at, mark.size(), concat(record.fault_numbers[i]));
    }
  }
  return text;
}

}  // namespace

DeviceContext::DeviceContext(Device& device, size_t stream_count)
    : device_(device),
      record_(device.allocator().allocate(kRecordSize)),
      mirrors_(device.pinned().allocate(kRecordSize *
                                        static_cast<int64_t>(kRunSlots * (1 + stream_count)))),
      opened_(device) {
  while (queues_.size() < stream_count) queues_.emplace_back(device);
}

opd_run_record& DeviceContext::mirror(size_t index, size_t slot) const {
  return reinterpret_cast<opd_run_record*>(mirrors_.data())[index * kRunSlots + slot];
}

uint64_t DeviceContext::scratch_version() const {
  uint64_t version = 0;
  for (const Queue& queue : queues_) version += queue.stream.scratch_version();
  return version;
}

void DeviceContext::set_recording(bool is_recording) {
  for (Queue& queue : queues_) queue.stream.set_recording(is_recording);
}

uint32_t DeviceContext::declare_fault(const GraphNode& node, std::string message) {
  const std::lock_guard lock(faults_mutex_);
  // A nested net's steps declare theirs again when it has been bound.
  const auto [entry, is_new] = codes_.try_emplace({&node, message}, faults_.size() + 1);
  if (is_new) faults_.push_back({&node, std::move(message)});
  return entry->second;
}

void DeviceContext::fetch_record(size_t index) {
  stream(index).copy(record_.location(), {nullptr, &mirror(1 + index)}, kRecordSize);
}

void DeviceContext::finish_checked(size_t index) {
  fetch_record(index);
  stream(index).finish();
  require(mirror(1 + index).fault == 0, "an earlier kernel has flagged a fault");
}

void DeviceContext::check_all_streams() {
  if (const std::lock_guard lock(faults_mutex_); faults_.empty()) return;
  device_.make_current();
  for (size_t index = 0; index < queues_.size(); ++index) {
    const std::lock_guard lock(stream(index).mutex());
    finish_checked(index);
  }
}

void DeviceContext::check_from_afar() const {
  opd_run_record record{};
  copy_now(record_.location(), {nullptr, &record}, kRecordSize);
  require(record.fault == 0, "an earlier kernel has flagged a fault");
}

void DeviceContext::launch(void* graph) {
  device_.call(device_.graphs()->launch, graph, stream(0).handle());
}

void DeviceContext::start(uint64_t run_number, size_t slot) {
  slot_ = slot;
  mirror(0) = mirror(1) = {.struct_size = kRecordSize, .run_number = run_number};
  if (!is_record_stale_) return;
  device_.make_current();
  stream(0).copy({nullptr, &mirror(0)}, record_.location(), kRecordSize);
  is_record_stale_ = false;
}

void DeviceContext::open() {
  device_.make_current();
  stream(0).copy({nullptr, &mirror(0)}, record_.location(), offsetof(opd_run_record, fault));
  if (queues_.size() > 1) stream(0).record(opened_);
  for (size_t i = 1; i < queues_.size(); ++i) stream(i).wait(opened_);
}

void DeviceContext::close() {
  device_.make_current();
  for (size_t i = 1; i < queues_.size(); ++i) {
    stream(i).record(queues_[i].idle);
    stream(0).wait(queues_[i].idle);
  }
  fetch_record(0);
}

void DeviceContext::finish() {
  device_.make_current();
  for (Queue& queue : queues_) queue.stream.finish();
}

void DeviceContext::mark_end() {
  if (!ends_) ends_.emplace(device_);
  stream(0).record(ends_->events[slot_]);
}

// The ABI waits only for streams.
void DeviceContext::await_end(size_t slot) {
  device_.make_current();
  ends_->watcher.wait(ends_->events[slot]);
  ends_->watcher.finish();
}

void DeviceContext::drain() noexcept {
  // The run has failed already, and its first error is the one to report.
  const auto attempt = [](const auto& action) {
    try {
      action();
    } catch (const std::exception&) {
      return;
    }
  };
  attempt([&] { device_.make_current(); });
  for (Queue& queue : queues_) {
    queue.stream.release_scratch();
    attempt([&] { queue.stream.finish(); });
  }
  if (!std::exchange(is_record_stale_, true)) attempt([&] { finish_checked(0); });
}

std::optional<DeviceFault> DeviceContext::fault(const Graph& graph, size_t slot) const {
  const opd_run_record& record = mirror(1, slot);
  if (record.fault == 0) return std::nullopt;
  if (record.fault > faults_.size()) {
    return DeviceFault{nullptr, concat(graph.label(), ": a kernel on ", device_.name(),
                                       " flagged the undeclared fault ", record.fault)};
  }
  const DeviceFault& fault = faults_[record.fault - 1];
  return DeviceFault{fault.node,
                     concat(graph.label(*fault.node), ": ", with_numbers(fault.message, record))};
}

}  // namespace opdock::host
