// The host's values in Python's plain types, for pickles and copies. Nothing is lost on the way.
#pragma once

#include "python/native/runtime.hpp"

namespace opdock::python {

nb::tuple pickled(const host::ValueType& type);
host::ValueType unpickled_type(nb::handle state, Runtime& runtime);

// A value on a device comes back on the CPU. `name` is for errors.
nb::tuple pickled(const host::Value& value, Runtime& runtime, const std::string& name);
host::Value unpickled_value(nb::handle state, Runtime& runtime, const std::string& name);

nb::bytes pickled(const host::Net& net);
host::Net unpickled_net(nb::handle state);

// The plugins that the program has loaded. A process that was spawned has none of them.
nb::dict pickled_plugins(Runtime& runtime);
// Loads those that are missing, if their files are there.
void restore_plugins(nb::handle state);

}  // namespace opdock::python
