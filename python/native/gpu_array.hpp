// Tensors in a GPU's memory, which come and go by DLPack.
#pragma once

#include "python/native/runtime.hpp"

namespace opdock::python {

struct GpuView {
  nb::object owner;
  host::ValueType type;
  host::Location location;
};

// Of an `OnGpu` of _values.py. The runtime's next work waits for what its owner has queued.
GpuView view_on_gpu(nb::handle lowered, Runtime& runtime);

// Takes over a tensor on a GPU. It gives an opdock.GpuArray for each of its parts, or None.
std::array<nb::object, 3> to_gpu_arrays(host::Value&& value,
                                        const std::shared_ptr<Runtime>& runtime);

void bind_gpu_arrays(nb::module_& module);

}  // namespace opdock::python
