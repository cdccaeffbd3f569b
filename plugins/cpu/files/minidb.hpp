// Caffe2's minidb files: records of two int32 sizes, a key and a BlobProto. A large tensor takes
// several records, with the keys "name#%0", "name#%1" and so on.
#pragma once

#include <map>
#include <protozero/pbf_reader.hpp>
#include <vector>

#include "opdock/tensor.hpp"

namespace opdock::cpu::minidb {

inline constexpr std::string_view kChunkMark = "#%";

// The elements [begin, end) of a tensor.
struct Chunk {
  std::string_view message;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t format = 0;
};

// It points into the file's bytes. The chunks cover the shape, and have a byte or more for each
// element, so a blob takes at most eight times the memory of its file.
struct Blob {
  std::string_view type;       // Caffe2's name, such as "Tensor"
  opd_kind kind = OPD_OBJECT;  // for all but tensors and strings, which have no reader
  DType dtype = DType::none;
  Shape shape;
  std::vector<Chunk> chunks;
};

using Blobs = std::map<std::string_view, Blob>;

// Whether the bytes start as a minidb file does.
bool looks_like(std::string_view file);

Blobs list(std::string_view file);

// Fills the memory of a tensor of the blob's dtype and shape.
void read_elements(const Blob& blob, std::byte* target);

// The strings of a blob of the kind OPD_STRINGS.
class Strings {
 public:
  explicit Strings(const Blob& blob);

  const std::vector<std::string_view>& items() const { return items_; }
  int64_t byte_size() const { return byte_size_; }
  void copy_to(const MutableTensor& tensor) const;

 private:
  std::vector<std::string_view> items_;
  int64_t byte_size_ = 0;
};

// Appends the records of a tensor, each with up to `chunk_size` elements.
void append_blob(std::string& file, const std::string& name, const Tensor& tensor,
                 int64_t chunk_size);

// The contents of each string or message that has this field number.
std::vector<std::string_view> fields_of(std::string_view message, protozero::pbf_tag_type number);
// The last of those, as protobuf has it for a field that is not repeated.
std::string_view field_of(std::string_view message, protozero::pbf_tag_type number);

}  // namespace opdock::cpu::minidb
