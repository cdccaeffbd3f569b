// The keyword `out`: results that go to the caller's arrays.
#pragma once

#include "python/native/runner.hpp"

namespace opdock::python {

struct Place {
  nb::object object;
  std::optional<Array> array;  // null for None
  bool is_apart = false;       // from every input
};

// From an array, or a sequence of arrays and None.
std::vector<Place> places_in(nb::handle out, Runtime& runtime);

// For each place the input that the operator updates where it lies, or kNoInput. It marks those
// feeds as writable.
std::vector<size_t> find_overwrites(const host::OperatorEntry& definition, std::span<Place> places,
                                    std::span<Feed> feeds);

// Returns the outputs, of which those with a place are not to be used. A place that does not fit
// raises ValueError, before the run unless only that tells the size.
std::vector<host::Value> run_into_places(Runner& runner, std::span<const Feed> feeds,
                                         std::span<const Place> places);

}  // namespace opdock::python
