#include "host/files/npy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "host/core/text.hpp"
#include "host/files/file.hpp"

namespace opdock::host {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kLongestHeader = 1 << 20;

// "f4". NumPy saves the bfloat16 of ml_dtypes as two bytes without a type.
std::string type_code(DType dtype) {
  return concat(dtype == DType::bfloat16 ? "V" : name_of(dtype).substr(0, 1), size_of(dtype));
}

// The header is a Python dictionary literal with three keys.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    bool has_shape = false;
    bool has_order = false;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        read_dtype(header);
      } else if (key == "fortran_order") {
        header.is_fortran = take("True");
        if (!header.is_fortran) expect("False");
        has_order = true;
      } else {
        require(key == "shape", "the header has the unknown key '", key, "'");
        header.shape = read_shape();
        has_shape = true;
      }
      take(",");
    }
    require(header.dtype != DType::none && has_shape && has_order, "the header is incomplete");
    return header;
  }

 private:
  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    require(take(token), "the header is malformed: expected ", token);
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : (expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  void read_dtype(NpyHeader& header) {
    require(!take("["), "arrays of records are not supported");
    const std::string_view descr = quoted();
    header.is_big_endian = descr.starts_with('>');
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    std::vector<DType> supported;
    for (const DTypeFacts& facts : kDTypes) {
      if (code == type_code(facts.dtype)) header.dtype = facts.dtype;
      supported.push_back(facts.dtype);
    }
    require(header.dtype != DType::none, "the dtype '", descr, "' is not supported; use one of ",
            joined(supported));
  }

  Shape read_shape() {
    Shape shape;
    expect("(");
    while (!take(")")) {
      int64_t dim = 0;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), dim);
      require(error == std::errc() && dim >= 0, "the header's shape is malformed");
      rest_ = {end, rest_.end()};
      take("L");  // from Python 2
      take(",");
      shape.append(dim);
    }
    return shape;
  }

  std::string_view rest_;
};

std::string read_exactly(ByteSource read, int64_t size) {
  std::string bytes(static_cast<size_t>(size), '\0');
  require(read(bytes.data(), size) == size, "the file is truncated: it ends in its header");
  return bytes;
}

Value from_fortran_order(Allocator& allocator, const Value& source) {
  const Shape& shape = source.shape();
  Value target(allocator, source.type().dtype, shape);
  const int64_t width = size_of(source.type().dtype);
  Shape strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.count(0, axis) * width;
  Shape index = Shape::filled(shape.rank(), 0);
  const std::byte* from = source.tensor().bytes();
  std::byte* to = target.tensor().bytes();
  for (int64_t i = 0; i < target.tensor().count(); ++i) {
    std::memcpy(to + i * width, from, static_cast<size_t>(width));
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return target;
}

}  // namespace

NpyHeader read_npy_header(ByteSource read) {
  std::string magic(kMagic.size(), '\0');
  read(magic.data(), std::ssize(magic));
  require(!magic.starts_with("PK"), "this is a zip or .npz archive, not a .npy file");
  require(magic == kMagic, "not a .npy file");
  const int version = static_cast<unsigned char>(read_exactly(read, 2)[0]);
  require(version >= 1 && version <= 3, "the .npy format version ", version, " is not supported");
  uint32_t size = 0;
  const std::string size_bytes = read_exactly(read, version == 1 ? 2 : 4);
  std::memcpy(&size, size_bytes.data(), size_bytes.size());
  require(size <= kLongestHeader, "the header claims ", size, " bytes");
  return HeaderParser(read_exactly(read, size)).parse();
}

Value read_npy(Allocator& allocator, ByteSource read, std::optional<int64_t> file_size) {
  const NpyHeader header = read_npy_header(read);
  const ValueType type = ValueType::tensor(header.dtype, header.shape);
  const int64_t size = type.byte_size();
  const auto require_whole = [&](bool is_whole) {
    require(is_whole, "the file is truncated: ", type, " takes ", size, " bytes");
  };
  require_whole(file_size.value_or(size) >= size);
  Value value(allocator, header.dtype, header.shape);
  std::byte* bytes = value.tensor().bytes();
  require_whole(read(bytes, size) == size);

  const int64_t width = size_of(header.dtype);
  if (header.is_big_endian) {
    for (int64_t at = 0; at < size; at += width) std::reverse(bytes + at, bytes + at + width);
  }
  if (header.dtype == DType::boolean) {
    std::replace_if(
        bytes, bytes + size, [](std::byte b) { return b != std::byte{0}; }, std::byte{1});
  }
  if (header.is_fortran && header.shape.rank() > 1) return from_fortran_order(allocator, value);
  return value;
}

Value read_npy(Allocator& allocator, const std::string& path) {
  InputFile file(path);
  const auto read = [&](void* target, int64_t size) { return file.read(target, size); };
  return located([&] { return path; }, [&] { return read_npy(allocator, read, file.size()); });
}

std::string npy_dtype(DType dtype) { return (size_of(dtype) == 1 ? "|" : "<") + type_code(dtype); }

std::string npy_header(const std::string& dtype, const Shape& shape) {
  std::string header = concat("{'descr': '", dtype, "', 'fortran_order': False, 'shape': (",
                              joined(shape), shape.rank() == 1 ? "," : "", "), }");
  const int64_t preamble = std::ssize(kMagic) + 4;
  const int64_t size = round_up(preamble + std::ssize(header) + 1, 64) - preamble;
  header.resize(static_cast<size_t>(size - 1), ' ');
  const std::string version_and_size{1, 0, static_cast<char>(size % 256),
                                     static_cast<char>(size / 256)};
  return concat(kMagic, version_and_size, header, "\n");
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())};
}

void write_npy(const Value& value, const std::string& path) {
  require(value.type().is_dense(), "cannot write ", path, ": .npy cannot hold ", value.type());
  write_file(path,
             {npy_header(npy_dtype(value.type().dtype), value.shape()), bytes_of(value.tensor())});
}

}  // namespace opdock::host
