// The host's own copies of what plugins register. Each `abi` holds the plugin's callbacks and
// flags; its pointers to text and lists are not to be used.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "host/net/net.hpp"
#include "host/registry/attribute_view.hpp"
#include "opdock/abi.h"
#include "opdock/dtype.hpp"

namespace opdock::host {

class Plugin;

struct OperatorKey {
  std::string name;     // with its domain: "domain::Name"
  int64_t version = 0;  // 0 if none is named

  static OperatorKey parse(std::string_view text);
  static OperatorKey of(const Operator& op);
};

struct Slot {
  std::string name;
  std::string doc;
  uint32_t flags = 0;

  bool is(uint32_t flag) const { return (flags & flag) != 0; }
};

class Slots {
 public:
  Slots() = default;
  Slots(const opd_slot* const* slots, int32_t count);

  const std::vector<Slot>& all() const { return slots_; }
  size_t least() const { return required_; }
  bool admits(size_t count) const;
  // The slot of blob `index` in a node that has `count` of them.
  const Slot& at(size_t index, size_t count) const;
  // "2 or 3 (X, W, [b])"
  std::string describe() const;

 private:
  std::vector<Slot> slots_;
  size_t required_ = 0;
  size_t optional_ = 0;
  bool is_variadic_ = false;
};

struct AttributeSpec {
  std::string name;
  std::string doc;
  opd_attribute_type type = OPD_ATTRIBUTE_ANY;
  bool is_required = false;
  std::unique_ptr<const Attribute> default_value;
  std::unique_ptr<const AttributeView> default_view;
};

struct OperatorEntry {
  OperatorEntry(Plugin& owner, const opd_operator* definition);

  bool is(uint32_t flag) const { return (abi.flags & flag) != 0; }
  bool has_domain() const { return key.name.find("::") != std::string::npos; }
  const AttributeSpec* find_attribute(std::string_view name) const;
  const opd_in_place* find_pair(size_t input, size_t output) const;
  // With "@version" unless that is 1.
  const std::string& full_name() const { return versioned_name; }

  Plugin* plugin;
  opd_operator abi;
  OperatorKey key;
  std::string versioned_name;
  std::string doc;
  Slots inputs;
  Slots outputs;
  std::vector<AttributeSpec> attributes;
  std::vector<opd_in_place> in_place;
  std::map<std::string, std::string, std::less<>> exemptions;  // reasons by check
};

struct KernelEntry {
  KernelEntry(Plugin& owner, const opd_kernel* kernel);

  // Empty if any will do.
  const std::vector<DType>& dtypes_of(size_t input) const;
  bool accepts(size_t input, DType dtype) const;
  // Whether some node could not choose between the two.
  bool ties_with(const KernelEntry& other) const;
  // "(float32, int32|int64)"
  std::string signature() const;

  Plugin* plugin;
  opd_kernel abi;
  OperatorKey key;
  std::string device;
  std::string engine;
  std::vector<std::vector<DType>> dtypes;  // never empty
};

template <class Abi>
struct NamedEntry {
  Plugin* plugin;
  Abi abi;
  std::string name;
  std::string note;    // a rewrite's or a reader's doc, or why a device has no instance
  std::string device;  // for which a rewrite claims subgraphs
  std::vector<std::string> unfolded;  // the operators that are not folded before a rewrite
};

using TypeEntry = NamedEntry<opd_type>;
using DeviceEntry = NamedEntry<opd_device>;
using RewriteEntry = NamedEntry<opd_rewrite>;
using ReaderEntry = NamedEntry<opd_reader>;
using WriterEntry = NamedEntry<opd_model_writer>;

}  // namespace opdock::host
