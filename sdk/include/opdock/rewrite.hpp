// Rewrites: a plugin's view of a planned net, in which every blob is written once.
#pragma once

#include <cstddef>
#include <optional>

#include "opdock/abi/rewrite.h"
#include "opdock/node.hpp"
#include "opdock/tensor.hpp"

namespace opdock {

// All that it returns is valid until the rewrite returns.
class RewriteContext {
 public:
  explicit RewriteContext(const opd_rewrite_context* context) : context_(context) {}

  int64_t node_count() const { return context_->node_count; }
  Node node(int64_t position) const { return Node(context_->node(context_->host, position)); }
  // Whether its definition has one of the OPD_OPERATOR_ flags. An older host knows of none.
  bool has_trait(int64_t position, uint32_t flag) const {
    return context_->struct_size > offsetof(opd_rewrite_context, operator_flags) &&
           (context_->operator_flags(context_->host, position) & flag) != 0;
  }
  // Whether a node's device has a kernel for an operator whose first input has this dtype.
  bool has_kernel(const Node& node, const char* type, DType dtype) const {
    return context_->struct_size > offsetof(opd_rewrite_context, device_has_kernel) &&
           context_->device_has_kernel(context_->host, node.abi()->device, type,
                                       static_cast<opd_dtype>(dtype)) != 0;
  }

  Tensor value(const char* blob) const {
    const opd_value* value = context_->value(context_->host, blob);
    require(value != nullptr, "the net has no blob '", blob, "'");
    return Tensor(value);
  }
  std::optional<int64_t> writer(const char* blob) const {
    const int64_t position = context_->writer(context_->host, blob);
    return position < 0 ? std::nullopt : std::optional(position);
  }
  std::span<const int64_t> readers(const char* blob) const {
    const int64_t* positions = nullptr;
    const int64_t count = context_->readers(context_->host, blob, &positions);
    return {positions, static_cast<size_t>(count)};
  }
  bool is_observed(const char* blob) const {
    return context_->is_observed(context_->host, blob) != 0;
  }
  // Whether exactly one node, and nobody else, sees the blob.
  bool is_private(const char* blob) const {
    return readers(blob).size() == 1 && !is_observed(blob);
  }
  const char* temporary() const { return context_->temporary(context_->host); }
  // A new blob with a copy of the elements.
  const char* constant(DType dtype, const Shape& shape, const void* elements) const {
    require(context_->struct_size > offsetof(opd_rewrite_context, constant),
            "this opdock is too old for a rewrite that adds constants");
    const opd_value tensor = describe_value(OPD_TENSOR, dtype, shape, elements);
    const char* blob = context_->constant(context_->host, &tensor);
    if (blob == nullptr) check(OPD_FAILED);
    return blob;
  }

  // False if the host cannot do that, and has changed nothing.
  bool replace(std::span<const int64_t> positions, std::span<const opd_node> nodes) const {
    std::vector<const opd_node*> pointers;
    for (const opd_node& node : nodes) pointers.push_back(&node);
    const opd_status status =
        context_->replace(context_->host, positions.data(), std::ssize(positions), pointers.data(),
                          std::ssize(nodes));
    if (status == OPD_UNSUPPORTED) return false;
    check(status);
    return true;
  }

 private:
  const opd_rewrite_context* context_;
};

}  // namespace opdock
