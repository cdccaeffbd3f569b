#include "python/native/places.hpp"

#include "python/native/single_operator.hpp"

namespace opdock::python {
namespace {

void require_fit(const std::string& name, const host::ValueType& result, const Array& array) {
  if (result.admits(array.type())) return;
  throw std::invalid_argument(
      concat("'", name, "' is ", result, ", but its array in out is ", array.type()));
}

}  // namespace

std::vector<Place> places_in(nb::handle out, Runtime& runtime) {
  std::vector<Place> places;
  const bool is_list = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
  for (const nb::handle item : is_list ? nb::borrow(out) : nb::make_tuple(out)) {
    Place& place = places.emplace_back(Place{nb::borrow(item)});
    if (!item.is_none()) place.array = Array::writable(item, runtime, "out");
  }
  return places;
}

// That takes a place that is the very array, and that nothing else touches. Otherwise the result is
// copied to its place at the end.
std::vector<size_t> find_overwrites(const host::OperatorEntry& definition, std::span<Place> places,
                                    std::span<Feed> feeds) {
  std::vector<size_t> overwrites(places.size(), kNoInput);
  for (size_t output = 0; output < places.size(); ++output) {
    Place& place = places[output];
    if (!place.array) continue;
    for (const Place& other : places.first(output)) {
      if (other.array && other.array->overlaps(*place.array))
        raise(PyExc_ValueError, "two arrays in out overlap");
    }
    size_t overlaps = 0;
    size_t same = kNoInput;
    for (size_t input = 0; input < feeds.size(); ++input) {
      const Array* array = feeds[input].value.array();
      if (array == nullptr || !array->overlaps(*place.array)) continue;
      ++overlaps;
      if (array->is_same_as(*place.array) && definition.find_pair(input, output) != nullptr)
        same = input;
    }
    place.is_apart = overlaps == 0;
    if (overlaps > 1 || same == kNoInput || !place.array->is_usable()) continue;
    overwrites[output] = same;
    feeds[same].is_writable = true;
  }
  return overwrites;
}

std::vector<host::Value> run_into_places(Runner& runner, std::span<const Feed> feeds,
                                         std::span<const Place> places) {
  host::Session& session = runner.session();
  const Names& names = runner.outputs();
  std::vector<const Array*> arrays(names.size());
  for (size_t i = 0; i < places.size(); ++i) {
    if (const std::optional<Array>& array = places[i].array) arrays[i] = &*array;
  }
  std::vector<host::Value> values(names.size());
  runner.with_feeds(feeds, [&] {
    for (size_t i = 0; i < places.size(); ++i) {
      session.offer_output(names[i], nullptr, 0);
      if (arrays[i] == nullptr) continue;
      const host::ValueType& planned = session.plan().output_type(names[i]);
      require_fit(names[i], planned, *arrays[i]);
      if (places[i].is_apart && arrays[i]->device() == nullptr && planned == arrays[i]->type())
        session.offer_output(names[i], arrays[i]->memory().data(), std::ssize(arrays[i]->memory()));
    }
    session.run();
    // A result may be a view of an input, so all are taken before any is copied.
    for (size_t i = 0; i < names.size(); ++i) {
      const host::Value& result = session.output(names[i]);
      if (arrays[i] != nullptr) require_fit(names[i], result.type(), *arrays[i]);
      if (arrays[i] == nullptr || result.location().address() != arrays[i]->memory().data())
        runner.take_output(names[i], values[i],
                           arrays[i] == nullptr ? gpu_of(feeds) : arrays[i]->device());
    }
    for (size_t i = 0; i < names.size(); ++i) {
      if (arrays[i] == nullptr || values[i].type().kind == OPD_ABSENT) continue;
      host::copy_now(values[i].location(), arrays[i]->location(), std::ssize(arrays[i]->memory()));
    }
  });
  return values;
}

}  // namespace opdock::python
