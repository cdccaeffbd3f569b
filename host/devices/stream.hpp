// Queues of work on a device, the events that order them, and the memory that follows their order.
#pragma once

#include "host/devices/device.hpp"

namespace opdock::host {

class Event {
 public:
  explicit Event(Device& device);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  // On a stream of the device's kind, which may be another library's.
  void record_on(void* stream) { device_.call(device_.kind().abi.record_event, handle_, stream); }

 private:
  friend class Stream;
  Device& device_;
  void* handle_ = nullptr;
};

// One thread at a time may use it. It must be finished before it is destroyed.
class Stream final : public Memory {
 public:
  explicit Stream(Device& device) : Memory(&device), handle_(device.take_stream()) {}
  ~Stream() override { device()->give_back_stream(handle_); }

  void* handle() const { return handle_; }
  std::recursive_mutex& mutex() { return mutex_; }

  void record(Event& event) { event.record_on(handle_); }
  void wait(const Event& event) { device()->call(abi().wait_event, event.handle_, handle_); }
  void finish();

  Buffer allocate(int64_t size) override { return device()->allocator().allocate(size); }
  // It goes back to the device's cache when the work queued so far is known to be done.
  void retire(Buffer buffer) override;
  void copy(const Location& from, const Location& to, int64_t size) override {
    device()->queue_copy(from, to, size, handle_);
  }

  // A block for the work that one kernel queues. The next kernel may get the same block at once, as
  // its work comes later in the stream.
  void* take_scratch(int64_t size);
  void release_scratch();
  // While it lives, a nested net's kernels use the stream, and the blocks taken so far stay taken.
  class Nesting {
   public:
    explicit Nesting(Stream& stream) : stream_(stream) { ++stream.level_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --stream_.level_; }

   private:
    Stream& stream_;
  };
  // Changes when a block is added or dropped, which outdates recorded work.
  uint64_t scratch_version() const { return scratch_version_; }
  // While work is being recorded, a lack of scratch is an error.
  void set_recording(bool is_recording) { is_recording_ = is_recording; }

 private:
  struct Block {
    Buffer buffer;
    bool is_taken = false;
    int level = 0;  // at which it was taken
  };

  const opd_device& abi() const { return device()->kind().abi; }
  void drop_outgrown_block();

  void* handle_;
  std::recursive_mutex mutex_;
  std::vector<Buffer> retired_;
  std::vector<Block> scratch_;  // by rising size
  uint64_t scratch_version_ = 0;
  int level_ = 0;
  bool is_recording_ = false;
};

}  // namespace opdock::host
