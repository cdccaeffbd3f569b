#include "host/devices/device.hpp"

#include <cstring>

#include "host/core/text.hpp"
#include "host/registry/call.hpp"

namespace opdock::host {

class Device::PluginMemory final : public Allocator::Supply {
 public:
  PluginMemory(const Device& device, opd_memory_kind kind) : device_(device), kind_(kind) {}

  std::byte* obtain(int64_t size) override {
    void* buffer = nullptr;
    device_.call(device_.kind_.abi.allocate, device_.index_, kind_, static_cast<uint64_t>(size),
                 &buffer);
    require(buffer != nullptr, "the device ", device_.name_, " gave a null buffer");
    return static_cast<std::byte*>(buffer);
  }
  void give_back(std::byte* buffer, int64_t) noexcept override {
    device_.kind_.abi.release(device_.kind_.abi.user, device_.index_, kind_, buffer);
  }

  bool is_exact() const override { return kind_ == OPD_MEMORY_DEVICE && device_.is_emulated(); }

 private:
  const Device& device_;
  opd_memory_kind kind_;
};

Device::Device(const DeviceEntry& kind, int index, const Allocator::Interposer& interposer)
    : kind_(kind), index_(index), name_(concat(kind.name, ":", index)) {
  call(kind.abi.describe, index, &properties_);
  const auto or_unbounded = [](uint64_t size) {
    return size == 0 || size > INT64_MAX ? INT64_MAX : size;
  };
  properties_.largest_buffer = or_unbounded(properties_.largest_buffer);
  properties_.offset_alignment = std::max<uint64_t>(properties_.offset_alignment, OPD_ALIGNMENT);
  std::unique_ptr<Allocator::Supply> memory =
      std::make_unique<PluginMemory>(*this, OPD_MEMORY_DEVICE);
  if (interposer) memory = interposer(std::move(memory), this);
  allocator_ =
      std::make_unique<Allocator>(or_unbounded(properties_.memory_size), std::move(memory), this);
  pinned_ = std::make_unique<Allocator>(INT64_MAX,
                                        std::make_unique<PluginMemory>(*this, OPD_MEMORY_PINNED));
  if (kind.abi.find_interface == nullptr) return;
  if (const void* found = kind.abi.find_interface(kind.abi.user, OPD_DEVICE_GRAPHS, 1)) {
    graphs_ = read_struct(static_cast<const opd_device_graphs*>(found), "the graph interface");
  }
}

Device::~Device() {
  for (void* stream : idle_streams_) kind_.abi.destroy_stream(kind_.abi.user, stream);
}

void Device::call_with_context(FunctionRef<opd_status(const opd_call*)> body) const {
  Call call;
  const auto context = call.context<opd_call>();
  const opd_status status = body(&context);
  located([&] { return "the device " + name_; }, [&] { call.finish(status); });
}

void* Device::take_stream() {
  const std::lock_guard lock(streams_mutex_);
  void* stream = nullptr;
  if (idle_streams_.empty()) {
    call(kind_.abi.create_stream, index_, &stream);
    // So that giving it back cannot fail. A null stream is never kept.
    if (stream != nullptr) idle_streams_.reserve(idle_streams_.capacity() + 1);
  } else {
    stream = idle_streams_.back();
    idle_streams_.pop_back();
  }
  return stream;
}

void Device::give_back_stream(void* stream) noexcept {
  const std::lock_guard lock(streams_mutex_);
  if (stream != nullptr) idle_streams_.push_back(stream);
}

void Device::make_current() const { call(kind_.abi.make_current, index_); }

void Device::queue_copy(const Location& from, const Location& to, int64_t size,
                        void* stream) const {
  if (size == 0) return;
  const auto index_of = [](const Location& end) {
    return end.device == nullptr ? OPD_CPU_MEMORY : end.device->index();
  };
  const opd_copy copy{sizeof copy,    from.buffer, to.buffer,
                      from.offset,    to.offset,   static_cast<uint64_t>(size),
                      index_of(from), index_of(to)};
  call(kind_.abi.copy, &copy, stream);
}

void Device::finish(void* stream) const { call(kind_.abi.finish_stream, stream); }

void Device::copy(const Location& from, const Location& to, int64_t size) {
  const auto give_back = [this](void* stream) { give_back_stream(stream); };
  const std::unique_ptr<void, decltype(give_back)> stream(take_stream(), give_back);
  const KeepCurrent keep(*this);
  make_current();
  queue_copy(from, to, size, stream.get());
  finish(stream.get());
}

const char* kind_of(const Device* device) {
  return device == nullptr ? "cpu" : device->kind().name.c_str();
}

const char* name_of(const Device* device) {
  return device == nullptr ? "cpu" : device->name().c_str();
}

int index_of(const Device* device) { return device == nullptr ? 0 : device->index(); }

int64_t largest_buffer_of(const Device& device) {
  return static_cast<int64_t>(device.properties().largest_buffer);
}

void copy_now(const Location& from, const Location& to, int64_t size) {
  if (size == 0) return;
  if (from.device == nullptr && to.device == nullptr) {
    std::memcpy(to.address(), from.address(), static_cast<size_t>(size));
  } else if (from.device == nullptr || to.device == nullptr || from.device == to.device) {
    (from.device != nullptr ? from.device : to.device)->copy(from, to, size);
  } else {
    const Buffer staging = from.device->pinned().allocate(size);
    from.device->copy(from, staging.location(), size);
    to.device->copy(staging.location(), to, size);
  }
}

}  // namespace opdock::host
