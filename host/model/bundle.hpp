// Bundles: a whole model in one file, whose weights are used where they lie. See docs/formats.md.
#pragma once

#include "host/files/bytes.hpp"
#include "host/model/contents.hpp"

namespace opdock::host {

// All that a bundle is written from. The weights are borrowed, and may be on any device.
struct ModelView {
  Net net;
  std::vector<std::pair<std::string, const Value*>> weights;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Metadata metadata;
  bool has_signature = false;
  std::vector<PluginNeed> plugins;
  Front front;
};

enum class Checksums { verify, skip };

bool is_bundle(std::string_view bytes);

// Dense weights keep a mapping alive and point into it. All else is copied.
ModelContents read_bundle(Allocator& allocator, const Bytes& bytes, Checksums checksums);

// Replaces the file atomically.
void write_bundle(Allocator& allocator, const ModelView& model, const std::string& path);

}  // namespace opdock::host
