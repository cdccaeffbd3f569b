#include "files/minidb.hpp"

#include <bit>
#include <cstring>
#include <optional>
#include <protozero/pbf_writer.hpp>

namespace opdock::cpu::minidb {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMostRecords = 1'000'000;

// The sizes of its key and its BlobProto.
using RecordHead = std::array<uint32_t, 2>;

// Caffe2's numbers of fields and of types.
enum BlobField { kName = 1, kType = 2, kTensor = 3, kContent = 4 };
enum TensorField {
  kDims = 1,
  kDataType = 2,
  kFloats = 3,
  kInt32s = 4,
  kBytes = 5,
  kStrings = 6,
  kDoubles = 9,
  kInt64s = 10,
  kSegment = 11,
  kRaw = 13,
  kFormat = 15
};
enum SegmentField { kBegin = 1, kEnd = 2 };
constexpr int64_t kByteType = 3;
constexpr int64_t kStringType = 4;
constexpr int64_t kBfloat16Format = 1;

constexpr TensorField field_for(DType dtype) {
  if (dtype == DType::float32) return kFloats;
  if (dtype == DType::float64) return kDoubles;
  return dtype == DType::int64 ? kInt64s : kInt32s;
}

std::string_view take_view(pbf_reader& field) {
  const protozero::data_view view = field.get_view();
  return {view.data(), view.size()};
}

// `take` returns false for a field that it has left alone.
template <class Take>
void for_each_field(std::string_view message, const Take& take) {
  try {
    for (pbf_reader field(message.data(), message.size()); field.next();) {
      if (!take(field)) field.skip();
    }
  } catch (const protozero::exception&) {
    fail("a message is malformed, or cut short");
  }
}

// Of a repeated field, which may be packed or not.
template <class Use>
bool take_integers(pbf_reader& field, const Use& use) {
  if (field.has_wire_type(pbf_wire_type::varint)) return use(field.get_int64()), true;
  if (!field.has_wire_type(pbf_wire_type::length_delimited)) return false;
  const std::string_view packed = take_view(field);
  // protozero's iterator would pass over each number twice.
  for (const char *at = packed.data(), *end = at + packed.size(); at != end;) {
    use(static_cast<int64_t>(protozero::decode_varint(&at, end)));
  }
  return true;
}

int64_t integer_of(std::string_view message, protozero::pbf_tag_type number, int64_t fallback) {
  for_each_field(message, [&](pbf_reader& field) {
    return field.tag() == number && take_integers(field, [&](int64_t value) { fallback = value; });
  });
  return fallback;
}

void describe_tensor(std::string_view message, Blob& blob) {
  Chunk chunk{message};
  std::optional<std::string_view> segment;
  int64_t type = netdef_number(DType::float32);
  for_each_field(message, [&](pbf_reader& field) {
    switch (field.tag()) {
      case kDims: return take_integers(field, [&](int64_t dim) { blob.shape.append(dim); });
      case kDataType: return take_integers(field, [&](int64_t number) { type = number; });
      case kFormat: return take_integers(field, [&](int64_t number) { chunk.format = number; });
      case kSegment:
        if (!field.has_wire_type(pbf_wire_type::length_delimited)) return false;
        segment = take_view(field);
        return true;
      default: return false;
    }
  });
  chunk.end = given_shape(blob.shape).count();
  if (segment) {
    chunk.begin = integer_of(*segment, kBegin, 0);
    chunk.end = integer_of(*segment, kEnd, 0);
  }
  if (type == kByteType) blob.dtype = DType::uint8;
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.netdef_number == type) blob.dtype = facts.dtype;
  }
  if (blob.dtype == DType::none && type != kStringType) {
    blob.type = "Tensor of an unknown dtype";
    return;
  }
  blob.kind = type == kStringType ? OPD_STRINGS : OPD_TENSOR;
  require(chunk.format == 0 || (chunk.format == kBfloat16Format && blob.dtype == DType::float32),
          "the data format ", chunk.format, " is unknown");
  require(chunk.begin >= 0 && chunk.begin <= chunk.end &&
              chunk.end - chunk.begin <= std::ssize(message),
          "a record of ", message.size(), " bytes cannot hold the elements from ", chunk.begin,
          " to ", chunk.end);
  blob.chunks = {chunk};
}

Blob describe_record(std::string_view record) {
  Blob blob{.type = field_of(record, kType)};
  require(!blob.type.empty(), "the record is no BlobProto");
  if (blob.type == "Tensor") describe_tensor(field_of(record, kTensor), blob);
  if (blob.type == "std::string") {
    blob.kind = OPD_STRINGS;
    blob.chunks = {{field_of(record, kContent), 0, 1}};
  }
  return blob;
}

void add_record(Blobs& blobs, std::string_view name, std::string_view record) {
  const Blob part = describe_record(record);
  const auto [entry, is_new] = blobs.emplace(name, part);
  Blob& blob = entry->second;
  if (is_new) return;
  require(part.type == blob.type && part.kind == blob.kind && part.dtype == blob.dtype &&
              part.shape == blob.shape,
          "its chunks disagree on its type or shape");
  blob.chunks.insert(blob.chunks.end(), part.chunks.begin(), part.chunks.end());
}

// Caffe2 writes chunks from several threads, so in any order.
void order_chunks(std::string_view name, Blob& blob) {
  std::ranges::sort(blob.chunks, {}, [](const Chunk& c) { return std::pair(c.begin, c.end); });
  int64_t covered = 0;
  for (const Chunk& chunk : blob.chunks) {
    require(chunk.begin == covered, "the minidb file is damaged: the chunks of '", name, "' ",
            chunk.begin < covered ? "overlap" : "leave a gap", " at element ", covered);
    covered = chunk.end;
  }
  require(blob.kind == OPD_OBJECT || covered == blob.shape.count(),
          "the minidb file is truncated or damaged: '", name, "' has the shape ", blob.shape,
          ", and ", covered, " elements");
}

void read_chunk(const Chunk& chunk, DType dtype, std::byte* target) {
  const auto width = static_cast<size_t>(size_of(dtype));
  std::byte* at = target + chunk.begin * width;
  const std::byte* end = target + chunk.end * width;
  const auto put = [&](const void* bytes, size_t size) {
    require(size <= static_cast<size_t>(end - at), "a chunk has more elements than it claims");
    at = std::copy_n(static_cast<const std::byte*>(bytes), size, at);
  };
  const auto put_bytes = [&](std::string_view bytes) {
    if (chunk.format != kBfloat16Format) return put(bytes.data(), bytes.size());
    require(bytes.size() % 2 == 0, "a chunk ends inside an element");
    for (size_t i = 0; i < bytes.size(); i += 2) {
      const char widened[] = {0, 0, bytes[i], bytes[i + 1]};
      put(widened, sizeof widened);
    }
  };
  const auto put_number = [&](auto number) { put(&number, std::min(width, sizeof number)); };
  const protozero::pbf_tag_type typed = field_for(dtype);
  for_each_field(chunk.message, [&](pbf_reader& field) {
    if (field.tag() != typed && field.tag() != kBytes && field.tag() != kRaw) return false;
    if (field.tag() == kInt32s || field.tag() == kInt64s) return take_integers(field, put_number);
    switch (field.wire_type()) {
      case pbf_wire_type::length_delimited: return put_bytes(take_view(field)), true;
      case pbf_wire_type::fixed32: return put_number(field.get_fixed32()), true;
      case pbf_wire_type::fixed64: return put_number(field.get_fixed64()), true;
      default: return false;
    }
  });
  require(at == end, "a chunk has fewer elements than it claims");
}

protozero::data_view bytes_between(const Tensor& tensor, int64_t begin, int64_t end) {
  const int64_t width = size_of(tensor.dtype());
  return {reinterpret_cast<const char*>(tensor.bytes()) + begin * width,
          static_cast<size_t>((end - begin) * width)};
}

void put_elements(pbf_writer& message, const Tensor& tensor, int64_t begin, int64_t end) {
  if (tensor.abi()->kind == OPD_STRINGS) {
    const auto* offsets = tensor.offsets().data<int64_t>();
    message.add_int64(kDataType, kStringType);
    for (int64_t i = begin; i < end; ++i) {
      message.add_bytes(kStrings, bytes_between(tensor.values(), offsets[i], offsets[i + 1]));
    }
    return;
  }
  const DType dtype = tensor.dtype();
  const TensorField field = field_for(dtype);
  message.add_int64(kDataType, netdef_number(dtype));
  if (field == kFloats || field == kDoubles) {
    return message.add_bytes(field, bytes_between(tensor, begin, end));
  }
  const bool is_signed = dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32;
  const int64_t sign_shift = is_signed ? 64 - 8 * size_of(dtype) : 0;
  protozero::packed_field_int64 packed(message, field);
  for (int64_t i = begin; i < end; ++i) {
    const protozero::data_view element = bytes_between(tensor, i, i + 1);
    int64_t number = 0;
    std::memcpy(&number, element.data(), element.size());
    packed.add_element(number << sign_shift >> sign_shift);
  }
}

std::string blob_record(const std::string& name, const Tensor& tensor, int64_t begin, int64_t end) {
  std::string record;
  pbf_writer blob(record);
  blob.add_string(kName, name);
  blob.add_string(kType, "Tensor");
  pbf_writer message(blob, kTensor);
  for (const int64_t dim : tensor.dims()) message.add_int64(kDims, dim);
  put_elements(message, tensor, begin, end);
  pbf_writer segment(message, kSegment);
  segment.add_int64(kBegin, begin);
  segment.add_int64(kEnd, end);
  segment.commit();
  message.commit();
  return record;
}

}  // namespace

// The key has no control character.
bool looks_like(std::string_view file) {
  RecordHead head{};
  if (file.size() <= sizeof head) return false;
  std::memcpy(&head, file.data(), sizeof head);
  const auto [key_size, record_size] = head;
  return key_size > 0 && key_size < 4096 && record_size > 0 &&
         std::ranges::all_of(file.substr(sizeof head, key_size),
                             [](unsigned char c) { return c >= ' '; });
}

Blobs list(std::string_view file) {
  Blobs blobs;
  for (size_t number = 0; !file.empty(); ++number) {
    require(number < kMostRecords, "the minidb file has more records than the limit of ",
            kMostRecords);
    RecordHead head{};
    std::memcpy(&head, file.data(), std::min(file.size(), sizeof head));
    const size_t size = sizeof head + head[0] + head[1];
    require(size <= file.size(),
            "the file is truncated, or is no minidb file: it ends inside record ", number);
    const std::string_view key = file.substr(sizeof head, head[0]);
    try {
      add_record(blobs, key.substr(0, key.find(kChunkMark)), file.substr(size - head[1], head[1]));
    } catch (const Error& error) {
      fail("the minidb record '", key.substr(0, 200), "' is damaged: ", error.what());
    }
    file.remove_prefix(size);
  }
  for (auto& entry : blobs) order_chunks(entry.first, entry.second);
  return blobs;
}

void read_elements(const Blob& blob, std::byte* target) {
  for (const Chunk& chunk : blob.chunks) read_chunk(chunk, blob.dtype, target);
  if (blob.dtype != DType::boolean) return;
  for (std::byte& element : std::span(target, blob.shape.count())) {
    element = std::byte{element != std::byte{0}};
  }
}

Strings::Strings(const Blob& blob) {
  for (const Chunk& chunk : blob.chunks) {
    if (blob.type == "Tensor") {
      std::ranges::copy(fields_of(chunk.message, kStrings), std::back_inserter(items_));
    } else {
      items_.push_back(chunk.message);
    }
    require(std::ssize(items_) == chunk.end,
            "a chunk has another number of strings than it claims");
  }
  for (const std::string_view item : items_) byte_size_ += std::ssize(item);
}

void Strings::copy_to(const MutableTensor& tensor) const {
  int64_t* offset = tensor.offsets().data<int64_t>();
  *offset = 0;
  for (const std::string_view item : items_) {
    std::ranges::copy(item, tensor.values().data<uint8_t>() + *offset);
    offset[1] = offset[0] + std::ssize(item);
    ++offset;
  }
}

void append_blob(std::string& file, const std::string& name, const Tensor& tensor,
                 int64_t chunk_size) {
  const int64_t count = tensor.count();
  for (int64_t chunk = 0; chunk < std::max<int64_t>(ceil_div(count, chunk_size), 1); ++chunk) {
    const int64_t begin = chunk * chunk_size;
    const std::string key = concat(name, kChunkMark, chunk);
    const std::string record =
        blob_record(name, tensor, begin, begin + std::min(chunk_size, count - begin));
    require(record.size() <= INT32_MAX, "a chunk of '", name,
            "' exceeds 2 GiB: give a smaller chunk_size");
    const RecordHead head{static_cast<uint32_t>(key.size()), static_cast<uint32_t>(record.size())};
    file.append(reinterpret_cast<const char*>(&head), sizeof head).append(key).append(record);
  }
}

std::vector<std::string_view> fields_of(std::string_view message, protozero::pbf_tag_type number) {
  std::vector<std::string_view> found;
  for_each_field(message, [&](pbf_reader& field) {
    if (field.tag_and_type() != protozero::tag_and_type(number, pbf_wire_type::length_delimited))
      return false;
    found.push_back(take_view(field));
    return true;
  });
  return found;
}

std::string_view field_of(std::string_view message, protozero::pbf_tag_type number) {
  const std::vector<std::string_view> all = fields_of(message, number);
  return all.empty() ? "" : all.back();
}

}  // namespace opdock::cpu::minidb
