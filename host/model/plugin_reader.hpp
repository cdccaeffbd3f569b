// The host's side of the readers that plugins register; see opdock/abi/reader.h.
#pragma once

#include "host/files/bytes.hpp"
#include "host/host.hpp"
#include "host/model/contents.hpp"

namespace opdock::host {

// Null if none recognizes the file. Throws if two of the highest priority do.
const ReaderEntry* find_reader(const Registry& registry, std::string_view file);

enum class Wanted { model, weights };

// Weights may keep a mapped file alive and point into it. Lent bytes are not kept.
ModelContents read_with(const ReaderEntry& reader, Host& host, const Bytes& file, Wanted wanted);

}  // namespace opdock::host
