#include "python/native/gpu_array.hpp"

#include <nanobind/ndarray.h>

#include "python/native/values.hpp"

namespace opdock::python {
namespace {

// DLPack's numbers for streams.
constexpr int64_t kNoStream = -1;
constexpr int64_t kDefaultStream = 1;

// What the arrays of one tensor share.
struct Lent {
  std::shared_ptr<Runtime> runtime;
  host::Value value;
  std::vector<uintptr_t> streams;  // of those who have taken it

  Lent(std::shared_ptr<Runtime> owner, host::Value&& given)
      : runtime(std::move(owner)), value(std::move(given)) {}
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;

  void await_takers() const {
    runtime->border_of(*value.device()).retire({}, streams);
    runtime->work([] {});
  }

  ~Lent() {
    if (streams.empty()) return;
    try {
      runtime->border_of(*value.device()).retire(std::move(value), streams);
    } catch (const std::exception&) {
      return;  // the stream has gone, or CUDA has shut down
    }
  }
};

struct GpuArray {
  std::shared_ptr<Lent> lent;
  const host::Value* part;
};

nb::object export_array(nb::handle self, std::optional<int64_t> stream, nb::handle /*max_version*/,
                        nb::handle dl_device, std::optional<bool> copy) {
  const auto& [lent, part] = nb::cast<const GpuArray&>(self);
  if (copy.value_or(false) ||
      !(dl_device.is_none() || dl_device.equal(self.attr("__dlpack_device__")())))
    raise(PyExc_BufferError, "a GpuArray is only lent where it is; its method numpy copies it");
  const auto number = static_cast<uintptr_t>(stream.value_or(kDefaultStream));
  if (stream != kNoStream) {
    // An earlier taker may still be writing it.
    if (std::ranges::count(lent->streams, number) < std::ssize(lent->streams)) lent->await_takers();
    if (std::ranges::count(lent->streams, number) == 0) lent->streams.push_back(number);
  }
  const std::vector<size_t> shape(part->shape().begin(), part->shape().end());
  const auto dtype = static_cast<unsigned>(part->type().dtype);
  return nb::ndarray<>(part->location().address(), shape.size(), shape.data(), self, nullptr,
                       {static_cast<uint8_t>(dtype % 256), static_cast<uint8_t>(dtype / 256), 1},
                       nb::device::cuda::value, part->device()->index())
      .cast(nb::rv_policy::reference);
}

}  // namespace

GpuView view_on_gpu(nb::handle lowered, Runtime& runtime) {
  host::Device& device = runtime.gpu(nb::cast<int>(lowered.attr("index")));
  const nb::object capsule = lowered.attr("capsule")(runtime.border_of(device).expect_work());
  nb::ndarray<nb::ro, nb::c_contig, nb::device::cuda> tensor;
  if (!nb::try_cast(capsule, tensor, false))
    raise(PyExc_TypeError, "an array on a GPU must be contiguous");
  const auto dtype = static_cast<DType>(tensor.dtype().bits * 256 + tensor.dtype().code);
  if (tensor.dtype().lanes != 1 || netdef_number(dtype) == 0)
    raise(PyExc_TypeError, "an array on a GPU has a dtype that opdock lacks");
  using Held = decltype(tensor);
  const auto release = [](void* held) noexcept { delete static_cast<Held*>(held); };
  return {nb::capsule(new Held(tensor), release),
          host::ValueType::tensor(dtype, Shape(std::span(tensor.shape_ptr(), tensor.ndim()))),
          {&device, const_cast<void*>(tensor.data())}};
}

std::array<nb::object, 3> to_gpu_arrays(host::Value&& value,
                                        const std::shared_ptr<Runtime>& runtime) {
  const auto lent = std::make_shared<Lent>(runtime, std::move(value));
  std::array<nb::object, 3> arrays;
  std::ranges::transform(lent->value.parts(), arrays.begin(), [&](const host::Value* part) {
    return part == nullptr ? nb::none() : nb::cast(GpuArray{lent, part});
  });
  return arrays;
}

void bind_gpu_arrays(nb::module_& module) {
  nb::class_<GpuArray>(module, "GpuArray", "A result on a GPU, for torch.from_dlpack or the like.")
      .def_prop_ro("shape",
                   [](const GpuArray& self) {
                     const Shape& shape = self.part->shape();
                     return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
                   })
      .def_prop_ro(
          "dtype",
          [](const GpuArray& self) { return std::string(name_of(self.part->type().dtype)); })
      .def_prop_ro("device", [](const GpuArray& self) { return self.part->device()->name(); })
      .def(
          "numpy",
          [](const GpuArray& self) {
            const std::shared_ptr<Runtime>& runtime = self.lent->runtime;
            self.lent->await_takers();
            host::Value copy;
            runtime->work([&] { copy.assign(runtime->host().allocator(), *self.part); });
            return to_python(std::move(copy), runtime);
          },
          "A copy in the CPU's memory.")
      .def("__array__",
           [](nb::handle, const nb::args&, const nb::kwargs&) {
             raise(PyExc_TypeError,
                   "a GpuArray is not in the CPU's memory; its method numpy copies it");
           })
      .def("__dlpack__", &export_array, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const GpuArray& self) {
             return std::pair(nb::device::cuda::value, self.part->device()->index());
           })
      .def("__repr__", [](const GpuArray& self) {
        return concat("<opdock.GpuArray ", self.part->type(), " on ", self.part->device()->name(),
                      ">");
      });
}

}  // namespace opdock::python
