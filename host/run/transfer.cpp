#include "host/run/transfer.hpp"

namespace opdock::host {
namespace {

// Beyond this, waiting costs little beside the copy, and pinned memory is scarce.
constexpr int64_t kMostStaged = int64_t{64} << 20;

}  // namespace

template <class Action>
int64_t Transfer::for_each_part(const Action& action) const {
  const auto from = source_.parts();
  const auto to = target_.parts();
  int64_t offset = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == nullptr) continue;
    const int64_t size = from[i]->type().byte_size();
    action(from[i]->location(), to[i]->location(), offset, size);
    offset += round_up(size, OPD_ALIGNMENT);
  }
  return offset;
}

bool Transfer::is_asynchronous(const ValueType& type) const {
  return !(is_download_ && is_awaited_) && type.has_fixed_size() && type.byte_size() <= kMostStaged;
}

void Transfer::stage(DeviceContext& device_context) {
  Staging& staging = stagings_[device_context.slot()];
  const int64_t total = for_each_part([](const Location&, const Location&, int64_t, int64_t) {});
  staging.is_used = total <= kMostStaged && (is_download_ || source_.device() == nullptr);
  if (!staging.is_used) return;
  if (staging.buffer.data() == nullptr || staging.buffer.capacity() < total) {
    staging.buffer = {};  // the last run has finished with it
    staging.buffer = device_context.device().pinned().allocate(total);
  }
  if (is_download_) return;
  for_each_part([&](const Location& from, const Location&, int64_t offset, int64_t size) {
    copy_now(from, staging.buffer.location() + offset, size);
  });
}

void Transfer::queue(DeviceContext& device_context, size_t index) {
  Stream& stream = device_context.stream(index);
  const Staging& staging = stagings_[device_context.slot()];
  if (!is_download_ && source_.device() != nullptr) return copy_between_devices(stream);
  for_each_part([&](const Location& from, const Location& to, int64_t offset, int64_t size) {
    const Location staged = staging.buffer.location() + offset;
    stream.copy(staging.is_used && !is_download_ ? staged : from,
                staging.is_used && is_download_ ? staged : to, size);
  });
  if (staging.is_used && !(is_download_ && is_awaited_)) return;
  device_context.finish_checked(index);
  complete(device_context.slot());
}

void Transfer::copy_between_devices(Stream& stream) {
  if (source_context_ != nullptr) {
    stream.finish();
    source_context_->check_from_afar();
    stream.device()->make_current();
  }
  for_each_part([&](const Location& from, const Location& to, int64_t, int64_t size) {
    try {
      stream.copy(from, to, size);
    } catch (const Error& error) {
      if (error.status() != OPD_UNSUPPORTED) throw;
      stream.finish();  // it has waited for the source's writer
      copy_now(from, to, size);
      stream.device()->make_current();
    }
  });
}

void Transfer::complete(size_t slot) {
  Staging& staging = stagings_[slot];
  if (!is_download_ || !std::exchange(staging.is_used, false)) return;
  for_each_part([&](const Location&, const Location& to, int64_t offset, int64_t size) {
    copy_now(staging.buffer.location() + offset, to, size);
  });
}

}  // namespace opdock::host
