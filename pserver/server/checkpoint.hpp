// A server's checkpoint file; pserver.proto describes the format.
#pragma once

#include "pserver/server/fence.hpp"
#include "pserver/server/shard.hpp"

namespace opdock::pserver {

// Training goes on meanwhile: each slice is saved as it is at one moment. The old file is replaced
// only when the new one is on the disk, and not once a successor has passed the fence.
void write_checkpoint(Shard& shard, const std::string& path, const Fence* fence);

std::shared_ptr<Shard> read_checkpoint(host::Host& host, Seat seat, const std::string& path);

}  // namespace opdock::pserver
