#include "conformance/guards.hpp"

#include <map>
#include <utility>

#include "host/devices/device.hpp"
#include "opdock/shape.hpp"

namespace opdock::conformance {
namespace {

constexpr int64_t kGuardSize = 1024;

}  // namespace

// A device's handle cannot be moved past a leading guard, so its buffers have the trailing one
// alone.
class Guards::Supply final : public host::Allocator::Supply {
 public:
  Supply(Guards& guards, std::unique_ptr<host::Allocator::Supply> plain, host::Device* device)
      : guards_(guards),
        plain_(std::move(plain)),
        device_(device),
        lead_(device == nullptr ? kGuardSize : 0) {}

  bool is_exact() const override { return true; }

  std::byte* obtain(int64_t size) override {
    if ((guards_.is_armed() && guards_.countdown_-- == 0) || size > guards_.limit_)
      throw Error("the suite refuses this allocation", OPD_OUT_OF_MEMORY);
    const std::byte poison = guards_.poison_;
    std::byte* block = plain_->obtain(total(size));
    if (device_ == nullptr) {
      std::fill_n(block, total(size), poison);
    } else {
      std::vector<std::byte> bytes(total(size), poison);
      host::copy_now({nullptr, bytes.data()}, {device_, block}, total(size));
    }
    poisons_[block] = poison;
    return block + lead_;
  }

  void give_back(std::byte* data, int64_t size) noexcept override {
    std::byte* block = data - lead_;
    try {
      inspect({device_, block}, size, poisons_.extract(block).mapped());
    } catch (const std::exception& error) {
      note(concat("a buffer's guards cannot be read: ", error.what()));
    }
    plain_->give_back(block, total(size));
  }

 private:
  int64_t total(int64_t size) const { return lead_ + round_up(size, OPD_ALIGNMENT) + kGuardSize; }

  void inspect(const host::Location& block, int64_t size, std::byte poison) {
    std::array<std::byte, kGuardSize> guard{};
    const auto is_damaged = [&](std::byte byte) { return byte != poison; };
    host::copy_now(block + (lead_ + size), {nullptr, guard.data()}, kGuardSize);
    if (const auto* found = std::ranges::find_if(guard, is_damaged); found != guard.end()) {
      note(concat("something was written ", found - guard.begin(),
                  " bytes past the end of a buffer of ", size, " bytes"));
    }
    if (std::any_of(block.address(), block.address() + lead_, is_damaged)) {
      note(concat("something was written before the start of a buffer of ", size, " bytes"));
    }
  }

  void note(std::string damage) {
    const std::lock_guard lock(guards_.mutex_);
    if (guards_.damage_.empty()) guards_.damage_ = std::move(damage);
  }

  Guards& guards_;
  std::unique_ptr<host::Allocator::Supply> plain_;
  host::Device* device_;
  int64_t lead_;
  std::map<const std::byte*, std::byte>
      poisons_;  // of the blocks in use; the allocator's lock guards it
};

host::Allocator::Interposer Guards::interposer() {
  return [this](std::unique_ptr<host::Allocator::Supply> plain, host::Device* device) {
    return std::make_unique<Supply>(*this, std::move(plain), device);
  };
}

std::string Guards::take_damage() {
  const std::lock_guard lock(mutex_);
  return std::exchange(damage_, "");
}

}  // namespace opdock::conformance
