// What a call of one operator would give, without running it.
#pragma once

#include "python/native/runtime.hpp"
#include "python/native/single_operator.hpp"

namespace opdock::python {

// `inputs` has a dtype's name and a shape for each, and so has the result for each output. A size
// of -1 is unknown. An output that is no tensor is an error.
nb::list infer_call(Runtime& runtime, CallNet call, const nb::list& inputs);

}  // namespace opdock::python
