#include "python/native/attributes.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "host/core/text.hpp"

namespace opdock::python {
namespace {

using host::Attribute;

bool is_plain(nb::handle item) {
  return PyLong_Check(item.ptr()) != 0 || PyFloat_Check(item.ptr()) != 0 ||
         PyUnicode_Check(item.ptr()) != 0;
}

// To the list of its type. Every number also goes to `floats`, in case a later one is no integer.
void add_item(Attribute& attribute, nb::handle item) {
  PyObject* raw = item.ptr();
  if (PyLong_Check(raw) != 0) {
    const int64_t number = PyLong_AsLongLong(raw);
    if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    attribute.ints.push_back(number);
    attribute.floats.push_back(static_cast<float>(number));
  } else if (PyFloat_Check(raw) != 0) {
    const double number = PyFloat_AsDouble(raw);
    require(!std::isfinite(number) || std::abs(number) <= FLT_MAX, "the attribute '",
            attribute.name, "' is a float32, which cannot hold ", number);
    attribute.floats.push_back(static_cast<float>(number));
  } else if (PyUnicode_Check(raw) != 0) {
    attribute.strings.push_back(text_of(item, attribute.name));
  } else if (PyBytes_Check(raw) != 0) {
    attribute.strings.emplace_back(PyBytes_AsString(raw), PyBytes_Size(raw));
  } else if (nb::isinstance<host::Net>(item)) {
    attribute.nets.push_back(nb::cast<const host::Net&>(item));
  } else {
    raise(PyExc_TypeError,
          concat("the attribute '", attribute.name, "' cannot hold a ", type_name_of(item)));
  }
}

Attribute attribute_from(std::string name, nb::handle given) {
  auto value = nb::borrow(given);
  const auto is_sequence = [&] {
    return PyList_Check(value.ptr()) != 0 || PyTuple_Check(value.ptr()) != 0;
  };
  bool is_quick = is_sequence() || is_plain(value);
  if (is_sequence()) {
    for (const nb::handle item : value) is_quick = is_quick && is_plain(item);
  }
  if (!is_quick) value = from_package("_values", "plain_attribute")(value);
  Attribute attribute{std::move(name)};
  const bool is_list = is_sequence();
  if (is_list) {
    for (const nb::handle item : value) add_item(attribute, item);
  } else {
    add_item(attribute, value);
  }
  const size_t count = is_list ? nb::len(value) : 1;
  if (count == 0) return attribute;
  if (attribute.ints.size() == count) {
    attribute.floats.clear();
    attribute.type = is_list ? OPD_ATTRIBUTE_INTS : OPD_ATTRIBUTE_INT;
  } else if (attribute.floats.size() == count) {
    attribute.ints.clear();
    attribute.type = is_list ? OPD_ATTRIBUTE_FLOATS : OPD_ATTRIBUTE_FLOAT;
  } else if (attribute.strings.size() == count) {
    attribute.type = is_list ? OPD_ATTRIBUTE_STRINGS : OPD_ATTRIBUTE_STRING;
  } else if (attribute.nets.size() == count) {
    attribute.type = is_list ? OPD_ATTRIBUTE_NETS : OPD_ATTRIBUTE_NET;
  } else {
    raise(PyExc_TypeError, concat("the attribute '", attribute.name, "' mixes types"));
  }
  return attribute;
}

}  // namespace

std::string full_operator_name(const host::Registry& registry, const std::string& name) {
  // A plugin's operator keeps its short name when a standard one, of version 2, takes it too.
  const host::OperatorEntry* plain = registry.find(host::OperatorKey::parse(name));
  if (plain != nullptr && plain->key.version == 1) return name;
  Names matches = registry.operator_names();
  std::erase_if(matches, [&](const std::string& full) { return !full.ends_with("::" + name); });
  require(matches.size() <= 1, "'", name, "' could be any of ", host::joined(matches));
  return matches.empty() ? name : matches.front();
}

void add_attribute(std::vector<Attribute>& attributes, const host::OperatorEntry& definition,
                   std::string keyword, nb::handle value) {
  if (keyword.ends_with('_') && definition.find_attribute(keyword) == nullptr) keyword.pop_back();
  if (definition.find_attribute(keyword) == nullptr) {
    Names known;
    known.reserve(definition.attributes.size());
    for (const host::AttributeSpec& spec : definition.attributes) known.push_back(spec.name);
    raise(PyExc_TypeError, concat(definition.key.name, " has no attribute '", keyword, "'",
                                  host::suggestion(keyword, known)));
  }
  if (value.is_none()) return;
  if (std::ranges::count(attributes, keyword, &Attribute::name) > 0)
    raise(PyExc_TypeError, concat("the attribute '", keyword, "' is given twice"));
  // A nested net's own attributes stay as they are, since it may come from Caffe2.
  attributes.emplace_back(attribute_from(std::move(keyword), value)).if_ignored =
      Attribute::IfIgnored::refuse;
}

nb::object to_python(const Attribute& attribute) {
  nb::list items;
  for (const int64_t number : attribute.ints) items.append(number);
  for (const float number : attribute.floats) items.append(number);
  for (const std::string& text : attribute.strings) items.append(text);
  for (const host::Net& net : attribute.nets) items.append(nb::cast(net, nb::rv_policy::copy));
  const bool is_single = attribute.type <= OPD_ATTRIBUTE_NET && items.size() == 1;
  return is_single ? nb::object(items[0]) : items;
}

}  // namespace opdock::python
