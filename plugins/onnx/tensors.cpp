#include "tensors.hpp"

#include <cstring>

#include "other_files.hpp"

namespace opdock::onnx {
namespace {

uint64_t byte_count(Text key, Text digits) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  require(error == std::errc() && end == digits.data() + digits.size(), "its ", key, " '", digits,
          "' is no number of bytes");
  return number;
}

Text external_bytes(const ReadContext& c, const Properties& properties, uint64_t expected) {
  Text location;
  uint64_t offset = 0;
  uint64_t length = expected;
  for (const auto& [key, value] : properties) {
    if (key == "location") location = value;
    if (key == "offset") offset = byte_count(key, value);
    if (key == "length") length = byte_count(key, value);
  }
  require(!location.empty(), "its elements are in another file, which it does not name");
  const Text file = c.open_file(location);
  require(!is_lfs_pointer(file), "'", location, "' ", kLfsAdvice);
  require(offset <= file.size() && length <= file.size() - offset, "'", location,
          "' is cut short: it has ", file.size(), " bytes, and the tensor takes ", length, " from ",
          offset, " on");
  return file.substr(offset, length);
}

}  // namespace

Elements::Elements(const ReadContext& c, const TensorProto& tensor)
    : type_(element_type(tensor.type)), shape_(given_shape(tensor.dims)) {
  require(type_.held != DType::none, "it holds strings, where numbers are needed");
  const bool is_listed = !tensor.is_external && !tensor.raw;
  // The typed field has a byte's worth in each entry, or else one element.
  const int stride = is_listed && type_.bits == 6 ? 8 : type_.bits;
  const int64_t size = type_.is_short() ? ceil_div(dim_product(shape_.count(), stride), 8)
                                        : dim_product(shape_.count(), size_of(type_.held));
  std::string listed;
  if (is_listed) {
    const auto width = static_cast<size_t>(type_.is_short() ? 1 : size_of(type_.held));
    for (const uint64_t bits : listed_numbers(tensor))
      listed.append(reinterpret_cast<const char*>(&bits), width);
  }
  bytes_ =
      tensor.is_external ? external_bytes(c, tensor.external, size) : tensor.raw.value_or(listed);
  require(std::ssize(bytes_) == size, "it is ", type_.is_short() ? type_.name : name_of(type_.held),
          shape_, ", which takes ", size, " bytes, but it has ", bytes_.size());
  if (type_.is_short()) {
    decode_short(bytes_, stride);
  } else if (is_listed) {
    bytes_ = decoded_ = std::move(listed);
  }
}

// The first element is in the low bits.
void Elements::decode_short(Text codes, int stride) {
  std::vector<float> values(size_t{1} << type_.bits);
  for (uint32_t code = 0; code < values.size(); ++code) values[code] = type_.decode(code);
  const auto byte_at = [&](size_t at) -> uint32_t {
    return at < codes.size() ? static_cast<unsigned char>(codes[at]) : 0;
  };
  decoded_.resize(static_cast<size_t>(dim_product(shape_.count(), size_of(type_.held))));
  for (size_t i = 0, count = shape_.count(); i < count; ++i) {
    const size_t bit = i * stride;
    const float value =
        values[(byte_at(bit / 8) | byte_at(bit / 8 + 1) << 8U) >> bit % 8 & (values.size() - 1)];
    if (type_.is_short_float()) {
      std::memcpy(&decoded_[i * sizeof value], &value, sizeof value);
    } else {
      decoded_[i] = static_cast<char>(static_cast<int>(value));
    }
  }
  bytes_ = decoded_;
}

Elements::Elements(const ReadContext& c, const SparseTensorProto& sparse)
    : type_(element_type(sparse.values.type)), shape_(given_shape(sparse.dims)) {
  const Elements values(c, sparse.values);
  const Elements indices(c, sparse.indices);
  const int64_t count = values.shape().count();
  const Shape extent = indices.shape().rank() == 2 ? shape_ : Shape{shape_.count()};
  require(indices.type().held == DType::int64 && indices.shape().count() == count * extent.rank(),
          "its indices do not fit its values");
  require(shape_.count() <= kMaxSparseElements, "it is sparse and has the shape ", shape_,
          ", and the limit is ", kMaxSparseElements, " elements");
  const int64_t size = size_of(type_.held);
  decoded_.resize(static_cast<size_t>(shape_.count() * size));
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = 0;
    for (int axis = 0; axis < extent.rank(); ++axis) {
      int64_t index = 0;
      std::memcpy(&index, indices.bytes().data() + (i * extent.rank() + axis) * sizeof index,
                  sizeof index);
      require(index >= 0 && index < extent[axis], "its index ", index, " is outside the shape ",
              shape_);
      place = place * extent[axis] + index;
    }
    values.bytes().copy(&decoded_[place * size], size, i * size);
  }
  bytes_ = decoded_;
}

const ElementType& add_tensor(const ReadContext& c, const std::string& name,
                              const TensorProto& tensor) {
  const ElementType& type = element_type(tensor.type);
  if (type.held == DType::none) {
    add_strings(c, name, given_shape(tensor.dims), listed_strings(tensor));
  } else {
    const Elements elements(c, tensor);
    c.constant(name, type.held, elements.shape(), elements.bytes());
  }
  return type;
}

void add_strings(const ReadContext& c, const std::string& name, const Shape& shape,
                 const std::vector<Text>& strings) {
  require(std::ssize(strings) == shape.count(), "it has the shape ", shape, ", but ",
          strings.size(), " strings");
  int64_t size = 0;
  for (const Text text : strings) size += std::ssize(text);
  const MutableTensor tensor = c.allocate_strings(name, shape, size);
  auto* offsets = tensor.offsets().data<int64_t>();
  *offsets = 0;
  for (const Text text : strings) {
    std::ranges::copy(text, reinterpret_cast<char*>(tensor.values().bytes()) + *offsets);
    offsets[1] = *offsets + std::ssize(text);
    ++offsets;
  }
}

}  // namespace opdock::onnx
