#include "pserver/server/checkpoint.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdio>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {
namespace {

constexpr std::string_view kCheckpointMagic = "opdockps";

struct FileCloser {
  void operator()(FILE* file) const { std::fclose(file); }
};

bool write_record(FILE* file, const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  const uint64_t size = bytes.size();
  const uint64_t hash = XXH3_64bits(bytes.data(), size);
  return std::fwrite(&size, sizeof size, 1, file) == 1 &&
         std::fwrite(bytes.data(), 1, size, file) == size &&
         std::fwrite(&hash, sizeof hash, 1, file) == 1;
}

void read_record(host::InputFile& file, google::protobuf::MessageLite& message) {
  const auto expect = [](bool condition) { require(condition, "it is damaged or cut short"); };
  int64_t size = 0;
  expect(file.read(&size, sizeof size) == sizeof size && size >= 0 &&
         size <= std::min<int64_t>(file.size().value_or(0), INT32_MAX));
  std::string bytes(size, '\0');
  uint64_t hash = 0;
  expect(file.read(bytes.data(), size) == size && file.read(&hash, sizeof hash) == sizeof hash &&
         hash == XXH3_64bits(bytes.data(), size) && message.ParseFromString(bytes));
}

bool write_shard(Shard& shard, FILE* file) {
  wire::Checkpoint head;
  head.set_version(kProtocolVersion);
  head.set_server(shard.seat().server);
  head.set_server_groups(shard.seat().server_groups);
  head.set_servers_per_group(shard.seat().servers_per_group);
  *head.mutable_model() = shard.model();
  if (std::fwrite(kCheckpointMagic.data(), kCheckpointMagic.size(), 1, file) != 1 ||
      !write_record(file, head)) {
    return false;
  }
  for (auto& [position, slice] : shard.slices()) {
    wire::SavedSlice saved = slice.save();
    saved.set_slice(position);
    if (!write_record(file, saved)) return false;
  }
  return std::fflush(file) == 0 && fsync(fileno(file)) == 0;
}

std::shared_ptr<Shard> read_shard(host::Host& host, Seat seat, host::InputFile& file) {
  std::string magic(kCheckpointMagic.size(), '\0');
  file.read(magic.data(), std::ssize(magic));
  require(magic == kCheckpointMagic, "it is no parameter server's checkpoint");
  wire::Checkpoint head;
  read_record(file, head);
  require(head.version() == kProtocolVersion, "it has version ", head.version(),
          ", and this opdock reads ", kProtocolVersion);
  const Seat writer{static_cast<int>(head.server()), static_cast<int>(head.server_groups()),
                    static_cast<int>(head.servers_per_group())};
  require(writer == seat, "it was written by ", writer, ", and this is ", seat);
  auto shard = std::make_shared<Shard>(host, seat, head.model());
  for (auto& [position, slice] : shard->slices()) {
    wire::SavedSlice saved;
    read_record(file, saved);
    require(saved.slice() == position, "it lacks the slice ", position);
    slice.restore(saved);
    if (saved.clients_size() > 0) shard->note_change();
  }
  return shard;
}

}  // namespace

void write_checkpoint(Shard& shard, const std::string& path, const Fence* fence) {
  host::replace_file(path, [&](const std::string& temporary) {
    const std::unique_ptr<FILE, FileCloser> file(std::fopen(temporary.c_str(), "wbe"));
    // Like the server itself, a new checkpoint is only for its owner.
    if (!file || fchmod(fileno(file.get()), 0600) != 0 || !write_shard(shard, file.get()))
      return false;
    require(fence == nullptr || fence->may_save(), "another server has taken over ", path);
    return true;
  });
}

std::shared_ptr<Shard> read_checkpoint(host::Host& host, Seat seat, const std::string& path) {
  host::InputFile file(path);
  return host::located([&] { return path; }, [&] { return read_shard(host, seat, file); });
}

}  // namespace opdock::pserver
