// Writing another program's model files. abi/writer.h has the rules.
#pragma once

#include <optional>

#include "opdock/plugin.hpp"

namespace opdock {

class WriteContext {
 public:
  explicit WriteContext(const opd_write_context* context) : context_(context) {}

  std::string_view name() const { return context_->name; }
  std::string_view file_name() const { return context_->file_name; }
  std::span<const opd_port* const> inputs() const {
    return {context_->inputs, static_cast<size_t>(context_->input_count)};
  }
  std::span<const opd_port* const> outputs() const {
    return {context_->outputs, static_cast<size_t>(context_->output_count)};
  }
  // Keys and values in turn.
  std::span<const char* const> metadata() const {
    return {context_->metadata, static_cast<size_t>(2 * context_->metadata_count)};
  }

  // Of a net in an attribute, or by default of the model.
  std::vector<Node> nodes(const opd_net* net = nullptr) const {
    const opd_node* const* nodes = nullptr;
    int64_t count = 0;
    check(context_->nodes(context_->host, net, &nodes, &count));
    return {nodes, nodes + count};
  }
  std::optional<Tensor> value(const char* blob) const {
    const opd_value* found = context_->value(context_->host, blob);
    return found == nullptr ? std::nullopt : std::optional(Tensor(found));
  }

  void write_file(const char* suffix, std::span<const std::string_view> parts) const {
    std::vector<const void*> starts;
    std::vector<uint64_t> sizes;
    for (const std::string_view part : parts) {
      starts.push_back(part.data());
      sizes.push_back(part.size());
    }
    check(context_->write_file(context_->host, suffix, starts.data(), sizes.data(),
                               std::ssize(parts)));
  }

 private:
  const opd_write_context* context_;
};

template <bool (*Expresses)(const Node&), void (*Write)(const WriteContext&)>
void Registry::writer(const char* name, const char* doc) {
  require(registrar_->struct_size > offsetof(opd_registrar, add_writer),
          "this opdock is too old for the writer of ", name);
  auto entry = sized<opd_model_writer>();
  entry.name = name;
  entry.doc = doc;
  entry.expresses = [](void*, const opd_node* node) -> int32_t {
    try {
      return Expresses(Node(node)) ? 1 : 0;
    } catch (...) {
      return 0;
    }
  };
  entry.write = [](void*, const opd_write_context* context) {
    return guarded(context, [&] { Write(WriteContext(context)); });
  };
  check(registrar_->add_writer(registrar_->host, &entry));
}

}  // namespace opdock
