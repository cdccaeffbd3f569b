#include "host/model/bundle.hpp"

#include <xxhash.h>

#include <cstring>
#include <deque>

#include "host/core/text.hpp"
#include "host/files/extensions.hpp"
#include "host/files/file.hpp"
#include "host/files/npy.hpp"
#include "host/net/net_proto.hpp"
#include "opdock/model.pb.h"

namespace opdock::host {
namespace {

using Manifest = wire::BundleManifest;

// The first byte is no text, and is no tag of a NetDef's field.
constexpr std::string_view kMagic = "\x8FOPDOCK\n";
constexpr uint64_t kVersion = 1;
constexpr int64_t kAlignment = 64;
constexpr uint64_t kLargestManifest = 16 << 20;

// Followed by the manifest, the net, and from the next multiple of kAlignment the weights.
struct Header {
  char magic[8];
  uint64_t version;
  uint64_t file_size;
  uint64_t manifest_size;
  uint64_t net_size;
  uint64_t manifest_checksum;
  uint64_t net_checksum;
  uint64_t reserved;

  int64_t weights_start() const {
    return round_up(static_cast<int64_t>(sizeof(Header) + manifest_size + net_size), kAlignment);
  }
};

// Hashed piece by piece, so that checking a mapping never holds more than a piece of it.
uint64_t checksum_of(std::string_view bytes, bool is_mapped = false) {
  constexpr size_t kPiece = 4 << 20;
  uint64_t checksum = 0;
  for (size_t at = 0; at < bytes.size(); at += kPiece) {
    const std::string_view piece = bytes.substr(at, kPiece);
    checksum = XXH3_64bits_withSeed(piece.data(), piece.size(), checksum);
    if (is_mapped) drop_pages(piece);
  }
  return checksum;
}

void write_type(const ValueType& type, Manifest::Type& message) {
  message.set_kind(type.kind);
  message.set_dtype(static_cast<int32_t>(type.dtype));
  message.set_storage(static_cast<int32_t>(type.storage));
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

void write_port(const Port& port, Manifest::Port& message) {
  message.set_name(port.name);
  if (!port.type || port.type->kind == OPD_OBJECT) return;
  write_type(*port.type, *message.mutable_type());
  if (port.type->has_open_rank) message.set_any_rank(true);
  for (const std::string& name : port.dim_names) message.add_dim_names(name);
}

ValueType read_type(const Manifest::Type& message) {
  return {message.kind(), static_cast<DType>(message.dtype()),
          static_cast<Storage>(message.storage()), nullptr,
          Shape(std::span(message.shape().data(), message.shape().size()))};
}

Port read_port(const Manifest::Port& message) {
  Port port{message.name()};
  if (!message.has_type()) return port;
  port.type = read_type(message.type());
  check_stored_type(*port.type);
  port.type->has_open_rank = message.any_rank();
  port.dim_names.assign(message.dim_names().begin(), message.dim_names().end());
  require(port.dim_names.empty() || std::ssize(port.dim_names) == port.type->shape.rank(),
          "the bundle is damaged: '", port.name, "' has the wrong number of dimension names");
  return port;
}

class WeightReader {
 public:
  WeightReader(Allocator& allocator, const Bytes& file, int64_t start, Checksums checksums)
      : allocator_(allocator),
        file_(file),
        weights_(file.view.substr(start)),
        checksums_(checksums) {}

  Value read(const Manifest::Weight& weight) {
    const ValueType type = read_type(weight.type());
    check_weight_type(type);
    Value value;
    value.describe(type);
    if (type.is_dense() && file_.is_mapped && type.byte_size() > 0) {
      value.map(const_cast<char*>(part(weight, 0, type).data()), file_.owner, true);
      return value;
    }
    // Memory is not touched before the file has shown that it holds as much.
    value.allocate(allocator_, weight.stored());
    int index = 0;
    for (const Value* component : value.parts()) {
      if (component == nullptr) continue;
      const std::string_view bytes = part(weight, index++, component->type());
      std::ranges::copy(bytes, static_cast<char*>(component->abi()->data));
      if (file_.is_mapped) drop_pages(bytes);
    }
    return value;
  }

 private:
  // Parts follow each other, so that no byte is read twice or serves two weights.
  std::string_view part(const Manifest::Weight& weight, int index, const ValueType& type) {
    require(index < weight.offsets_size() && index < weight.checksums_size(), "it lacks a part");
    const uint64_t offset = weight.offsets(index);
    const auto size = static_cast<uint64_t>(type.byte_size());
    require(offset % kAlignment == 0 && offset >= used_ && offset <= weights_.size() &&
                size <= weights_.size() - offset,
            "its ", size, " bytes cannot be at offset ", offset);
    used_ = offset + size;
    const std::string_view bytes = weights_.substr(offset, size);
    require(checksums_ == Checksums::skip ||
                checksum_of(bytes, file_.is_mapped) == weight.checksums(index),
            "its checksum is wrong");
    check_elements(type.dtype, bytes);
    return bytes;
  }

  Allocator& allocator_;
  const Bytes& file_;
  std::string_view weights_;
  Checksums checksums_;
  uint64_t used_ = 0;
};

Header read_header(std::string_view file) {
  Header header{};
  require(is_bundle(file), "not a bundle");
  require(file.size() >= sizeof header, "the bundle is truncated: it ends in its header");
  std::memcpy(&header, file.data(), sizeof header);
  require(header.version == kVersion, "the bundle has the format version ", header.version,
          ", and this opdock reads version ", kVersion);
  require(header.file_size == file.size(), "the bundle is ",
          header.file_size > file.size() ? "truncated" : "damaged", ": it should have ",
          header.file_size, " bytes, and has ", file.size());
  require(header.manifest_size <= kLargestManifest && header.net_size <= file.size() &&
              header.weights_start() <= std::ssize(file) && header.reserved == 0,
          "the bundle is damaged: its header is impossible");
  return header;
}

}  // namespace

bool is_bundle(std::string_view bytes) { return bytes.starts_with(kMagic); }

ModelContents read_bundle(Allocator& allocator, const Bytes& bytes, Checksums checksums) {
  const Header header = read_header(bytes.view);
  const std::string_view manifest_bytes = bytes.view.substr(sizeof header, header.manifest_size);
  const std::string_view net =
      bytes.view.substr(sizeof header + header.manifest_size, header.net_size);
  if (checksums == Checksums::verify) {
    require(checksum_of(manifest_bytes) == header.manifest_checksum,
            "the bundle is damaged: its manifest's checksum is wrong");
    require(checksum_of(net) == header.net_checksum,
            "the bundle is damaged: its net's checksum is wrong");
  }
  Manifest manifest;
  require(manifest.ParseFromArray(manifest_bytes.data(), static_cast<int>(manifest_bytes.size())),
          "the bundle is damaged: its manifest is malformed");

  ModelContents contents;
  contents.net = parse_binary_net(net);
  contents.inputs.reserve(manifest.inputs().size());
  contents.outputs.reserve(manifest.outputs().size());
  for (const Manifest::Port& port : manifest.inputs()) contents.inputs.push_back(read_port(port));
  for (const Manifest::Port& port : manifest.outputs()) contents.outputs.push_back(read_port(port));
  for (const auto& entry : manifest.metadata()) contents.metadata[entry.key()] = entry.value();
  contents.has_signature = manifest.has_signature();
  for (const Manifest::Plugin& plugin : manifest.plugins()) {
    PluginNeed& need = contents.plugins.emplace_back();
    need.name = plugin.name();
    need.version = plugin.version();
    need.operators.insert(plugin.operators().begin(), plugin.operators().end());
    need.serves.insert(plugin.serves().begin(), plugin.serves().end());
  }
  if (manifest.has_front()) contents.front.operators = parse_binary_net(manifest.front()).operators;
  for (const Manifest::Column& column : manifest.columns()) {
    contents.front.columns.emplace_back(column.name(), column.takes_lists(),
                                        column.is_standardized());
    contents.front.columns.back().has_decimal_comma = column.has_decimal_comma();
  }
  WeightReader reader(allocator, bytes, header.weights_start(), checksums);
  for (const Manifest::Weight& weight : manifest.weights()) {
    try {
      require(contents.weights.emplace(weight.name(), reader.read(weight)).second,
              "it is stored twice");
    } catch (const Error& error) {
      if (error.status() == OPD_OUT_OF_MEMORY) throw;
      fail("the bundle is damaged: the weight '", weight.name(), "': ", error.what());
    }
  }
  return contents;
}

void write_bundle(Allocator& allocator, const ModelView& model, const std::string& path) {
  static constexpr char kZeros[kAlignment] = {};
  refuse_foreign_extension(path, "a bundle", {".opdock", ".checkpoint"});
  Manifest manifest;
  for (const Port& port : model.inputs) write_port(port, *manifest.add_inputs());
  for (const Port& port : model.outputs) write_port(port, *manifest.add_outputs());
  if (model.has_signature) manifest.set_has_signature(true);
  for (const auto& [key, value] : model.metadata) {
    Manifest::Entry& entry = *manifest.add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
  for (const PluginNeed& need : model.plugins) {
    Manifest::Plugin& plugin = *manifest.add_plugins();
    plugin.set_name(need.name);
    plugin.set_version(need.version);
    for (const std::string& type : need.operators) plugin.add_operators(type);
    for (const std::string& type : need.serves) plugin.add_serves(type);
  }
  if (!model.front.operators.empty())
    manifest.set_front(serialize_binary_net({.operators = model.front.operators}));
  for (const ColumnPort& port : model.front.columns) {
    Manifest::Column& column = *manifest.add_columns();
    column.set_name(port.name);
    column.set_takes_lists(port.takes_lists);
    column.set_is_standardized(port.is_standardized);
    column.set_has_decimal_comma(port.has_decimal_comma);
  }

  std::deque<Value> copies;
  std::vector<std::string_view> parts;
  int64_t size = 0;
  for (const auto& [name, given] : model.weights) {
    if (given->device() != nullptr) copies.emplace_back().assign(allocator, *given);
    const Value& value = given->device() != nullptr ? copies.back() : *given;
    Manifest::Weight& weight = *manifest.add_weights();
    weight.set_name(name);
    write_type(value.type(), *weight.mutable_type());
    weight.set_stored(value.stored());
    for (const Value* component : value.parts()) {
      if (component == nullptr) continue;
      parts.emplace_back(kZeros, round_up(size, kAlignment) - size);
      size = round_up(size, kAlignment);
      weight.add_offsets(size);
      weight.add_checksums(checksum_of(parts.emplace_back(bytes_of(component->tensor()))));
      size += std::ssize(parts.back());
    }
  }

  require(manifest.ByteSizeLong() <= kLargestManifest,
          "the model's names and metadata exceed the limit of 16 MiB");
  const std::string manifest_bytes = manifest.SerializeAsString();
  const std::string net = serialize_binary_net(model.net);
  Header header{{},
                kVersion,
                0,
                manifest_bytes.size(),
                net.size(),
                checksum_of(manifest_bytes),
                checksum_of(net)};
  std::ranges::copy(kMagic, header.magic);
  header.file_size = header.weights_start() + size;
  std::string front = concat(
      std::string_view(reinterpret_cast<const char*>(&header), sizeof header), manifest_bytes, net);
  front.resize(header.weights_start());
  parts.insert(parts.begin(), front);
  write_file(path, parts);
}

}  // namespace opdock::host
