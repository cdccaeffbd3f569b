#include "python/native/values.hpp"

#include <nanobind/ndarray.h>

// NumPy's own API takes a tenth of the time that DLPack or a buffer takes.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#if defined(OPDOCK_FOR_WHEEL) && NPY_ABI_VERSION < 0x02000000
#error "Build a wheel with NumPy 2: only its headers give a module that runs with NumPy 1 and 2"
#endif

#include "host/core/sparse.hpp"
#include "host/core/text.hpp"
#include "python/native/gpu_array.hpp"

namespace opdock::python {
namespace {

struct Owned {
  std::shared_ptr<Runtime> runtime;  // first, so that the allocator outlives the value
  host::Value value;
};

constexpr std::pair<DType, int> kNumpyTypes[] = {
    {DType::float32, NPY_FLOAT32}, {DType::int32, NPY_INT32},     {DType::int64, NPY_INT64},
    {DType::int64, NPY_LONGLONG},  {DType::float64, NPY_FLOAT64}, {DType::float16, NPY_FLOAT16},
    {DType::boolean, NPY_BOOL},    {DType::uint8, NPY_UINT8},     {DType::int8, NPY_INT8},
    {DType::uint16, NPY_UINT16},   {DType::int16, NPY_INT16},     {DType::uint32, NPY_UINT32},
    {DType::uint64, NPY_UINT64},   {DType::uint64, NPY_ULONGLONG}};

// NumPy's number for a dtype. That of bfloat16 comes from ml_dtypes.
int numpy_type(const host::ValueType& type) {
  if (type.dtype == DType::bfloat16)
    return nb::cast<int>(from_package("_values", "bfloat16")().attr("num"));
  const auto* found = std::ranges::find(kNumpyTypes, type.dtype, &std::pair<DType, int>::first);
  require(found != std::end(kNumpyTypes), "NumPy has no array for ", type);
  return found->second;
}

DType dtype_of(PyArrayObject* array) {
  const auto* found =
      std::ranges::find(kNumpyTypes, PyArray_TYPE(array), &std::pair<DType, int>::second);
  if (found != std::end(kNumpyTypes)) return found->first;
  return std::string_view(PyArray_DESCR(array)->typeobj->tp_name) == "ml_dtypes.bfloat16"
             ? DType::bfloat16
             : DType::none;
}

// Even an empty tensor has an address.
alignas(OPD_ALIGNMENT) std::byte no_elements;

nb::object numpy_view(const host::Value* value, nb::handle owner) {
  if (value == nullptr) return nb::none();
  const Tensor tensor = value->tensor();
  std::byte* data = tensor.count() == 0 ? &no_elements : const_cast<std::byte*>(tensor.bytes());
  nb::object array = nb::steal(PyArray_SimpleNewFromData(tensor.rank(), tensor.dims().data(),
                                                         numpy_type(value->type()), data));
  if (!array.is_valid() || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                 owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

// Older NumPy makes its own views of DLPack tensors read-only.
nb::object writable_view(const nb::ndarray<nb::c_contig, nb::device::cpu>& tensor) {
  const auto dtype = static_cast<DType>(tensor.dtype().bits * 256 + tensor.dtype().code);
  if (tensor.dtype().lanes != 1 || netdef_number(dtype) == 0) return nb::none();
  host::Value value;
  value.describe(
      host::ValueType::tensor(dtype, Shape(std::span(tensor.shape_ptr(), tensor.ndim()))));
  value.borrow({nullptr, tensor.data()});
  return numpy_view(&value, nb::cast(tensor));
}

bool is_on_gpu(nb::handle lowered) {
  return nb::isinstance(lowered, from_package("_values", "OnGpu"));
}

void fill_component(const MutableTensor& target, nb::handle source, const char* what) {
  if (target.abi() == nullptr) return;
  const Array array = Array::from(source, what);
  require(array.type() == host::ValueType::of(target), "its ", what, " are ", array.type(),
          ", but should be ", host::ValueType::of(target));
  std::ranges::copy(array.memory(), target.bytes());
}

// From the `Parts` of _values.py.
host::Value assemble(nb::handle parts, host::Allocator& allocator) {
  const auto layout = nb::cast<std::string>(parts.attr("layout"));
  const auto dims = nb::cast<std::vector<int64_t>>(parts.attr("shape"));
  const host::ValueType stored = Array::from(parts.attr("values"), "values").type();
  require(stored.shape.rank() > 0, "its values have no axis");
  host::Value value;
  value.describe(layout == "strings"
                     ? host::ValueType{.kind = OPD_STRINGS, .shape = Shape(dims)}
                     : host::ValueType::tensor(stored.dtype, Shape(dims), storage_named(layout)));
  value.allocate(allocator, stored.shape[0]);
  const MutableTensor tensor = value.tensor();
  fill_component(tensor.values(), parts.attr("values"), "values");
  fill_component(tensor.indices(), parts.attr("indices"), "indices");
  fill_component(tensor.offsets(), parts.attr("offsets"), "offsets");
  host::check_structure(value);
  return value;
}

nb::object lift(const host::ValueType& type, const std::array<nb::object, 3>& parts) {
  const std::string layout(type.kind == OPD_STRINGS ? "strings" : name_of(type.storage));
  return from_package("_values", "lift")(layout,
                                         std::vector<int64_t>(type.shape.begin(), type.shape.end()),
                                         parts[0], parts[1], parts[2]);
}

nb::object from_gpu(host::Value&& value, const std::shared_ptr<Runtime>& runtime) {
  const host::ValueType type = value.type();
  const std::array<nb::object, 3> parts = to_gpu_arrays(std::move(value), runtime);
  return type.is_dense() ? parts[0] : lift(type, parts);
}

}  // namespace

// Other types may mean more than their memory says, as a masked array does.
std::optional<Array> Array::view(nb::handle object) {
  std::optional<Array> array;
  if (PyArray_CheckExact(object.ptr()) == 0) return array;
  auto* given = reinterpret_cast<PyArrayObject*>(object.ptr());
  const DType dtype = dtype_of(given);
  if (dtype == DType::none || !PyArray_ISCARRAY_RO(given)) return array;
  array.emplace();
  array->array_ = nb::borrow(object);
  array->is_writable_ = PyArray_ISWRITEABLE(given);
  array->type_.kind = OPD_TENSOR;
  array->type_.dtype = dtype;
  array->type_.shape.append(std::span<const int64_t>(PyArray_DIMS(given), PyArray_NDIM(given)));
  const auto size = static_cast<size_t>(array->type_.byte_size());
  array->memory_ = {size == 0 ? &no_elements : static_cast<std::byte*>(PyArray_DATA(given)), size};
  const auto is_bit = [](std::byte byte) { return byte <= std::byte{1}; };
  require(dtype != DType::boolean || std::ranges::all_of(array->memory_, is_bit),
          "a bool is neither 0 nor 1");
  return array;
}

Array Array::writable(nb::handle object, Runtime& runtime, std::string_view what) {
  std::optional<Array> array = view(object);
  if (!array) {
    const nb::object lowered = from_package("_values", "as_target")(object, std::string(what));
    array = is_on_gpu(lowered) ? on_gpu(lowered, runtime) : view(lowered);
  }
  if (!array || !array->is_writable_)
    raise(PyExc_TypeError, concat(what, " must be a writable, contiguous array"));
  return *std::move(array);
}

Array Array::on_gpu(nb::handle lowered, Runtime& runtime) {
  GpuView given = view_on_gpu(lowered, runtime);
  Array array;
  array.array_ = std::move(given.owner);
  array.type_ = given.type;
  array.memory_ = {given.location.address(), static_cast<size_t>(given.type.byte_size())};
  array.device_ = given.location.device;
  array.is_writable_ = true;
  return array;
}

bool Array::is_usable() const {
  const auto address = reinterpret_cast<uintptr_t>(memory_.data());
  return device_ == nullptr ||
         (address != 0 && address % device_->properties().offset_alignment == 0);
}

Array Array::from(nb::handle object, std::string_view what) {
  std::optional<Array> array = view(object);
  if (!array) array = view(from_package("_values", "lower")(object, std::string(what)));
  if (!array)
    raise(PyExc_TypeError, concat(what, " must be a dense array of numbers in the CPU's memory"));
  return *std::move(array);
}

bool Array::overlaps(const Array& other) const {
  const std::less<> is_before;
  return is_before(memory_.data(), other.memory_.data() + other.memory_.size()) &&
         is_before(other.memory_.data(), memory_.data() + memory_.size());
}

Argument::Argument(nb::handle object, Runtime& runtime, std::string_view name) {
  const auto place = [&] { return concat("'", name, "'"); };
  host::located(place, [&] {
    array_ = Array::view(object);
    if (array_) return;
    if (nb::isinstance<Owned>(object)) {
      const auto& owned = nb::cast<const Owned&>(object);
      require(owned.runtime.get() == &runtime, "it was made under other settings");
      value_ = std::make_unique<host::Value>();
      return value_->clone(runtime.host().allocator(), owned.value);
    }
    const nb::object lowered = from_package("_values", "lower")(object, place());
    if (nb::isinstance<nb::tuple>(lowered)) {
      value_ = std::make_unique<host::Value>(assemble(lowered, runtime.host().allocator()));
    } else if (std::optional<Array> plain = Array::view(lowered)) {
      array_ = std::move(plain);
    } else {
      array_ = is_on_gpu(lowered) ? Array::on_gpu(lowered, runtime) : Array::from(lowered, place());
    }
  });
}

void Argument::lend_to(host::Blob& blob, host::Host& host) const {
  if (!array_) return blob.lend_copy(host.allocator(), *value_);
  if (array_->is_usable()) return blob.lend_at(array_->type(), array_->location());
  host::Blob unaligned;
  unaligned.lend_at(array_->type(), array_->location());
  blob.lend_copy(host.allocator(device()), unaligned.value());
}

void Argument::open_to(host::Blob& blob) const {
  require(array_.has_value(), "only a dense array is updated in place");
  blob.edit().describe(array_->type());
  blob.edit().borrow(array_->location());
}

host::Value Argument::to_value(host::Host& host) && {
  if (!array_) return std::move(*value_);
  host::Value value(host.allocator(device()), array_->type().dtype, array_->type().shape);
  host::copy_now(array_->location(), value.location(), array_->type().byte_size());
  return value;
}

nb::object to_python(host::Value&& value, const std::shared_ptr<Runtime>& runtime) {
  if (value.type().kind == OPD_ABSENT) return nb::none();
  if (value.device() != nullptr) return from_gpu(std::move(value), runtime);
  nb::object owner = nb::inst_alloc(nb::type<Owned>());
  host::Value& held = (new (nb::inst_ptr<Owned>(owner)) Owned{runtime})->value;
  nb::inst_mark_ready(owner);
  held.swap(value);
  const host::ValueType& type = held.type();
  if (type.kind == OPD_OBJECT) return owner;
  if (type.is_dense()) return numpy_view(&held, owner);
  const auto [values, indices, offsets] = held.parts();
  return lift(type,
              {numpy_view(values, owner), numpy_view(indices, owner), numpy_view(offsets, owner)});
}

void bind_values(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error();
  bind_gpu_arrays(module);
  module.def("from_dlpack", &writable_view, "tensor"_a.noconvert());
  nb::class_<Owned>(module, "Object", "A value of a plugin's own type, to hand to its operators.")
      .def("__repr__",
           [](const Owned& owned) { return concat("<opdock.Object ", owned.value.type(), ">"); });
}

}  // namespace opdock::python
