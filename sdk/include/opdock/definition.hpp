// The builder for an operator's definition. Text is borrowed until the plugin's
// registration function returns: pass literals, or strings from Registry::keep.
#pragma once

#include <deque>
#include <vector>

#include "opdock/abi/plugin.h"
#include "opdock/expansion.hpp"
#include "opdock/gradient.hpp"
#include "opdock/inference.hpp"
#include "opdock/kernel.hpp"
#include "opdock/kernel_entry.hpp"
#include "opdock/layer.hpp"
#include "opdock/typed_gradient.hpp"

namespace opdock {

inline constexpr uint32_t kOptional = OPD_SLOT_OPTIONAL;
inline constexpr uint32_t kVariadic = OPD_SLOT_VARIADIC;
inline constexpr uint32_t kShapeOnly = OPD_SLOT_SHAPE_ONLY;
inline constexpr uint32_t kReadByInference = OPD_SLOT_READ_BY_INFERENCE;
inline constexpr uint32_t kInferred = OPD_SLOT_INFERRED;
inline constexpr uint32_t kView = OPD_SLOT_VIEW;
inline constexpr uint32_t kImplicit = OPD_SLOT_IMPLICIT | OPD_SLOT_OPTIONAL;
inline constexpr uint32_t kAnyDevice = OPD_SLOT_ANY_DEVICE;
inline constexpr uint32_t kSkippable = OPD_SLOT_SKIPPABLE | OPD_SLOT_OPTIONAL;

enum class AttributeType : opd_attribute_type {
  any = OPD_ATTRIBUTE_ANY,
  integer = OPD_ATTRIBUTE_INT,
  real = OPD_ATTRIBUTE_FLOAT,
  text = OPD_ATTRIBUTE_STRING,
  net = OPD_ATTRIBUTE_NET,
  integers = OPD_ATTRIBUTE_INTS,
  reals = OPD_ATTRIBUTE_FLOATS,
  texts = OPD_ATTRIBUTE_STRINGS,
  nets = OPD_ATTRIBUTE_NETS,
  tensor = OPD_ATTRIBUTE_TENSOR,
};

namespace detail {

template <class T>
std::vector<const T*> pointers_to(const std::vector<T>& items) {
  std::vector<const T*> pointers;
  pointers.reserve(items.size());
  for (const T& item : items) pointers.push_back(&item);
  return pointers;
}

}  // namespace detail

// The builder's methods are kept out of line: a plugin calls them hundreds of times, once each.
class Definition {
 public:
  // `name` is "Name" or "domain::Name", and may end with "@version".
  Definition(std::string_view name, const char* doc) {
    if (const size_t at = name.find('@'); at != std::string_view::npos) {
      std::from_chars(name.data() + at + 1, name.data() + name.size(), definition_.version);
      name = name.substr(0, at);
    }
    const size_t colons = name.rfind("::");
    if (colons != std::string_view::npos) domain_ = name.substr(0, colons);
    name_ = name.substr(colons == std::string_view::npos ? 0 : colons + 2);
    definition_.doc = doc;
  }

  [[gnu::noinline]] Definition& input(const char* name, const char* doc, uint32_t flags = 0) {
    inputs_.push_back({sizeof(opd_slot), name, doc, flags});
    return *this;
  }
  [[gnu::noinline]] Definition& output(const char* name, const char* doc, uint32_t flags = 0) {
    outputs_.push_back({sizeof(opd_slot), name, doc, flags});
    return *this;
  }

  // An attribute with a default, which also gives its type.
  template <class T>
  [[gnu::noinline]] Definition& attribute(const char* name, T default_value, const char* doc) {
    const opd_attribute* value = defaults_.emplace_back(name, default_value).abi();
    attributes_.push_back({sizeof(opd_attribute_spec), name, doc, value->type, 0, value});
    return *this;
  }
  Definition& optional(const char* name, AttributeType type, const char* doc) {
    return without_default(name, type, doc, false);
  }
  Definition& required(const char* name, AttributeType type, const char* doc) {
    return without_default(name, type, doc, true);
  }

  Definition& may_run_in_place(int input, int output) { return pair(input, output, false); }
  Definition& updates_in_place(int input, int output) { return pair(input, output, true); }

  Definition& exempt(const char* check, const char* reason) {
    return exemptions_.push_back({sizeof(opd_exemption), check, reason}), *this;
  }

  // Applies a group of declarations that several operators share.
  template <class Declare>
  Definition& with(Declare declare) {
    declare(*this);
    return *this;
  }

  Definition& version(int version) { return definition_.version = version, *this; }
  Definition& role(opd_role role) { return definition_.role = role, *this; }
  Definition& random() { return definition_.flags |= OPD_OPERATOR_RANDOM, *this; }
  Definition& side_effect() { return definition_.flags |= OPD_OPERATOR_SIDE_EFFECT, *this; }
  Definition& collective() { return definition_.flags |= OPD_OPERATOR_COLLECTIVE, *this; }
  Definition& shares_scope() { return definition_.flags |= OPD_OPERATOR_SHARES_SCOPE, *this; }
  Definition& on_cpu() { return definition_.flags |= OPD_OPERATOR_ON_CPU, *this; }
  Definition& from_cpu() { return definition_.flags |= OPD_OPERATOR_FROM_CPU, *this; }
  Definition& elementwise() { return definition_.flags |= OPD_OPERATOR_ELEMENTWISE, *this; }
  Definition& in_any_order() { return definition_.flags |= OPD_OPERATOR_ANY_ORDER, *this; }

  Definition& infer(void (*rule)(const InferContext&)) { return infer_ = rule, *this; }
  Definition& expand(void (*rule)(const Expansion&)) { return expand_ = rule, *this; }
  Definition& storage(Dispatch (*rule)(const StorageContext&)) { return storage_ = rule, *this; }
  Definition& parameters(void (*rule)(const LayerContext&)) { return parameters_ = rule, *this; }
  Definition& gradient(void (*maker)(const GradientContext&)) {
    definition_.gradient = OPD_GRADIENT_MAKER;
    return maker_ = maker, *this;
  }
  // Bit i of `differentiable` stands for input i. It defines the operator <name>Gradient too.
  Definition& gradient(void (*maker)(const TypedGradient&), uint64_t differentiable = UINT64_MAX) {
    definition_.gradient = OPD_GRADIENT_MAKER;
    differentiable_ = differentiable;
    return typed_maker_ = maker, *this;
  }
  Definition& no_gradient() { return definition_.gradient = OPD_GRADIENT_NONE, *this; }
  Definition& forbid_gradient() { return definition_.gradient = OPD_GRADIENT_FORBIDDEN, *this; }

  // This object must then stay where it is until the plugin shuts down.
  void register_with(const opd_registrar* registrar) {
    const auto inputs = detail::pointers_to(inputs_);
    const auto outputs = detail::pointers_to(outputs_);
    const auto attributes = detail::pointers_to(attributes_);
    const auto in_place = detail::pointers_to(in_place_);
    const auto exemptions = detail::pointers_to(exemptions_);
    opd_operator definition = definition_;
    definition.exemptions = exemptions.data();
    definition.exemption_count = std::ssize(exemptions);
    definition.domain = domain_.c_str();
    definition.name = name_.c_str();
    definition.inputs = inputs.data();
    definition.outputs = outputs.data();
    definition.attributes = attributes.data();
    definition.in_place = in_place.data();
    definition.input_count = static_cast<int32_t>(inputs.size());
    definition.output_count = static_cast<int32_t>(outputs.size());
    definition.attribute_count = static_cast<int32_t>(attributes.size());
    definition.in_place_count = static_cast<int32_t>(in_place.size());
    definition.user = this;
    if (infer_ != nullptr) definition.infer = call_infer;
    if (storage_ != nullptr) definition.infer_storage = call_storage;
    if (expand_ != nullptr) definition.expand = call_expand;
    if (parameters_ != nullptr) definition.declare_parameters = call_parameters;
    if (maker_ != nullptr) definition.make_gradient = call_maker;
    if (typed_maker_ != nullptr) definition.make_gradient = defer_maker;
    check(registrar->add_operator(registrar->host, &definition));
    if (typed_maker_ != nullptr) register_deferred_gradient(registrar, definition);
  }

 private:
  [[gnu::noinline]] void register_deferred_gradient(const opd_registrar* registrar,
                                                    const opd_operator& forward) {
    const opd_slot read{sizeof read, "X",
                        "The forward node's inputs, its outputs, and their gradients.",
                        kVariadic | kSkippable};
    const opd_slot written{sizeof written, "dX", "Those of the wanted inputs.", kVariadic};
    const std::array slots{&read, &written};
    std::vector<opd_attribute_spec> specs = attributes_;
    specs.push_back({sizeof specs[0], "forward_inputs", "How many inputs the forward node has.",
                     OPD_ATTRIBUTE_INT, 1, nullptr});
    specs.push_back({sizeof specs[0], "wanted", "Their positions, for each output.",
                     OPD_ATTRIBUTE_INTS, 1, nullptr});
    const auto attributes = detail::pointers_to(specs);
    const std::string name = name_ + "Gradient";
    auto definition = sized<opd_operator>();
    definition.domain = forward.domain;
    definition.name = name.c_str();
    definition.version = forward.version;
    definition.doc = "Stands for the gradient's operators until the net is planned.";
    definition.inputs = slots.data();
    definition.outputs = slots.data() + 1;
    definition.input_count = definition.output_count = 1;
    definition.attributes = attributes.data();
    definition.attribute_count = static_cast<int32_t>(attributes.size());
    definition.user = this;
    definition.expand = [](void* user, const opd_expand_context* context) {
      return guarded(context, [&] { self(user).typed_maker_(TypedGradient(Expansion(context))); });
    };
    check(registrar->add_operator(registrar->host, &definition));
  }

  [[gnu::noinline]] Definition& without_default(const char* name, AttributeType type,
                                                const char* doc, bool is_required) {
    attributes_.push_back({sizeof(opd_attribute_spec), name, doc,
                           static_cast<opd_attribute_type>(type), is_required ? 1 : 0, nullptr});
    return *this;
  }
  [[gnu::noinline]] Definition& pair(int input, int output, bool is_required) {
    in_place_.push_back({sizeof(opd_in_place), input, output, is_required ? 1 : 0});
    return *this;
  }

  static const Definition& self(void* user) { return *static_cast<const Definition*>(user); }
  static opd_status call_infer(void* user, const opd_infer_context* context) {
    return guarded(context, [&] { self(user).infer_(InferContext(context)); });
  }
  static opd_status call_expand(void* user, const opd_expand_context* context) {
    return guarded(context, [&] { self(user).expand_(Expansion(context)); });
  }
  static opd_status call_storage(void* user, const opd_storage_context* context) {
    return guarded(context, [&] {
      *context->dispatch = static_cast<opd_dispatch>(self(user).storage_(StorageContext(context)));
    });
  }
  static opd_status call_parameters(void* user, const opd_layer_context* context) {
    return guarded(context, [&] { self(user).parameters_(LayerContext(context)); });
  }
  static opd_status call_maker(void* user, const opd_gradient_context* context) {
    return guarded(context, [&] { self(user).maker_(GradientContext(context)); });
  }

  static opd_status defer_maker(void* user, const opd_gradient_context* context) {
    return guarded(context, [&] {
      const Definition& it = self(user);
      const std::string type = concat(it.domain_, it.domain_.empty() ? "" : "::", it.name_,
                                      "Gradient@", std::max(it.definition_.version, 1));
      TypedGradient::defer(GradientContext(context), type.c_str(), it.differentiable_);
    });
  }

  opd_operator definition_ = sized<opd_operator>();
  std::string domain_;
  std::string name_;
  std::vector<opd_slot> inputs_;
  std::vector<opd_slot> outputs_;
  std::vector<opd_attribute_spec> attributes_;
  std::deque<Setting> defaults_;
  std::vector<opd_in_place> in_place_;
  std::vector<opd_exemption> exemptions_;
  void (*infer_)(const InferContext&) = nullptr;
  void (*expand_)(const Expansion&) = nullptr;
  Dispatch (*storage_)(const StorageContext&) = nullptr;
  void (*parameters_)(const LayerContext&) = nullptr;
  void (*maker_)(const GradientContext&) = nullptr;
  void (*typed_maker_)(const TypedGradient&) = nullptr;
  uint64_t differentiable_ = 0;
};

}  // namespace opdock
