#include "host/core/value.hpp"

#include <mutex>

#include "host/core/device.hpp"
#include "host/core/file_pages.hpp"

namespace opdock::host {

bool ValueType::admits(const ValueType& actual) const {
  return kind == actual.kind && dtype == actual.dtype && storage == actual.storage &&
         type_name == actual.type_name &&
         (has_open_rank || kind == OPD_OBJECT || agree(shape, actual.shape));
}

opd_value ValueType::abi(const Device* device) const {
  opd_value view{};
  view.struct_size = sizeof view;
  view.kind = kind;
  view.dtype = static_cast<opd_dtype>(dtype);
  view.storage = static_cast<opd_storage>(storage);
  view.rank = shape.rank();
  view.shape = shape.begin();
  view.count = shape.count();
  view.device = device == nullptr ? "cpu" : kind_of(device);
  view.device_index = device == nullptr ? 0 : index_of(device);
  view.type_name = type_name;
  return view;
}

void append_to(std::string& text, const ValueType& type) {
  if (type.kind == OPD_ABSENT) {
    text += "absent";
  } else if (type.kind == OPD_OBJECT) {
    text += type.type_name;
  } else {
    if (type.storage != Storage::dense) text += concat(type.storage, " ");
    text += concat(type.kind == OPD_STRINGS ? "string" : name_of(type.dtype));
    text += type.has_open_rank ? " of any rank" : concat(type.shape);
  }
}

struct Value::Components {
  Value values;
  Value indices;
  Value offsets;
};

Value::Value() noexcept {
  abi_.struct_size = sizeof abi_;
  abi_.shape = type_.shape.begin();
  abi_.device = "cpu";
}

Value::Value(Allocator& allocator, DType dtype, const Shape& shape) {
  describe(ValueType::tensor(dtype, shape));
  allocate(allocator);
}

Value::Value(Value&& other) noexcept : Value() { swap(other); }

Value& Value::operator=(Value&& other) noexcept {
  Value(std::move(other)).swap(*this);
  return *this;
}

Value::~Value() = default;

void Value::swap(Value& other) noexcept {
  std::swap(abi_, other.abi_);
  std::swap(abi_.shape, other.abi_.shape);  // each keeps pointing at its own type
  std::swap(type_, other.type_);
  std::swap(device_, other.device_);
  std::swap(buffer_, other.buffer_);
  components_.swap(other.components_);
  object_.swap(other.object_);
  std::swap(is_as_in_file_, other.is_as_in_file_);
}

void Value::describe(const ValueType& type, Device* device) {
  const opd_value view =
      type.abi(device);  // throws for an impossible size, before anything changes
  type_ = type;
  device_ = device;
  abi_ = view;
  abi_.shape = type_.shape.begin();
  object_.reset();
  is_as_in_file_ = false;
}

void Value::allocate(Memory& memory, int64_t stored) {
  require(type_.shape.is_known() && stored >= 0, "cannot allocate ", type_);
  if (device_ != memory.device()) describe(type_, memory.device());
  if (type_.is_dense()) {
    const int64_t size = type_.byte_size();
    if (offered_.data() != nullptr && size <= std::ssize(offered_))
      return borrow({nullptr, offered_.data()});
    if (buffer_.data() == nullptr || size > buffer_.capacity() ||
        buffer_.location().device != device_) {
      borrow({device_});
      memory.retire(std::move(buffer_));
      buffer_ = memory.allocate(size);
    }
    return borrow(buffer_.location());
  }

  if (!components_) components_ = std::make_unique<Components>();
  const auto make = [&](Value& component, DType dtype, const Shape& shape) {
    component.describe(ValueType::tensor(dtype, shape), device_);
    component.allocate(memory);
    return component.abi();
  };
  abi_.values = nullptr;
  auto& [values, indices, offsets] = *components_;
  if (type_.kind == OPD_STRINGS) {
    abi_.offsets = make(offsets, DType::int64, {dim_sum(abi_.count, 1)});
    abi_.values = make(values, DType::uint8, {stored});
  } else if (type_.storage == Storage::row_sparse) {
    require(shape().rank() >= 1 && stored <= shape()[0], type_, " cannot store ", stored, " rows");
    abi_.indices = make(indices, DType::int64, {stored});
    abi_.values = make(values, type_.dtype, shape().with(0, stored));
  } else {
    require(shape().rank() == 2 && stored <= abi_.count, type_, " cannot store ", stored,
            " values");
    abi_.offsets = make(offsets, DType::int64, {dim_sum(shape()[0], 1)});
    abi_.indices = make(indices, DType::int64, {stored});
    abi_.values = make(values, type_.dtype, {stored});
  }
}

int64_t Value::stored() const { return abi_.values == nullptr ? 0 : abi_.values->shape[0]; }

std::array<const Value*, 3> Value::parts() const {
  if (abi_.values == nullptr) return {type_.is_dense() ? this : nullptr};
  const auto& [values, indices, offsets] = *components_;
  return {&values, abi_.indices != nullptr ? &indices : nullptr,
          abi_.offsets != nullptr ? &offsets : nullptr};
}

void Value::borrow(const Location& location) {
  if (device_ != location.device) describe(type_, location.device);
  abi_.data = device_ == nullptr ? location.address() : nullptr;
  abi_.buffer = device_ == nullptr ? abi_.data : location.buffer;
  abi_.byte_offset = device_ == nullptr ? 0 : location.offset;
}

void Value::map(void* data, std::shared_ptr<void> mapping, bool is_of_file) {
  borrow({nullptr, data});
  object_ = std::move(mapping);
  is_as_in_file_ = is_of_file;
}

void Value::release_pages() const {
  // A smaller one is not worth a file.
  constexpr int64_t kLeastMoved = 256 << 10;
  static std::mutex mutex;
  if (!type_.is_dense() || abi_.data == nullptr) return;
  const std::lock_guard lock(mutex);
  if (is_as_in_file_) return release_whole_pages(abi_.data, type_.byte_size());
  if (type_.byte_size() >= kLeastMoved &&
      (owns_elements() ? buffer_.is_mapping() : object_ != nullptr))
    is_as_in_file_ = move_whole_pages_to_disk(abi_.data, type_.byte_size());
}

void Value::clone(Memory& memory, const Value& source) {
  if (source.type_.kind != OPD_OBJECT) return assign(memory, source);
  describe(source.type_);
  source.object_ ? hold(source.object_) : borrow(source.location());
}

void Value::reshape(const Shape& shape) {
  require(shape.count() == abi_.count, "cannot reshape ", type_, " to ", shape);
  type_.shape = shape;
  abi_.rank = shape.rank();
}

void Value::hold(std::shared_ptr<void> object) {
  object_ = std::move(object);
  abi_.data = abi_.buffer = object_.get();
}

void Value::assign(Memory& memory, const Value& source) {
  require(source.type_.kind != OPD_OBJECT, "an object of type ", source.type_, " cannot be copied");
  describe(source.type_, memory.device());
  allocate(memory, source.stored());
  copy_elements(memory, source);
}

void Value::copy_elements(Memory& memory, const Value& source) {
  const auto from = source.parts();
  const auto to = parts();
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] == nullptr) continue;
    memory.copy(from[i]->location(), to[i]->location(), from[i]->type_.byte_size());
  }
}

}  // namespace opdock::host
