// The net behind a call of one operator, or of its gradient.
#pragma once

#include "host/registry/registry.hpp"
#include "python/native/binding.hpp"

namespace opdock::python {

inline constexpr size_t kNoInput = SIZE_MAX;

// All that such a net depends on.
struct CallForm {
  size_t input_count = 0;
  size_t output_count = 0;
  std::vector<host::Attribute> attributes;
  std::string device;
  std::string engine;
  const host::Device* gpu = nullptr;  // that the inputs are on; it runs there unless told otherwise
  // For each output that is given a place, the input that it overwrites, or kNoInput.
  std::vector<size_t> overwrites;
  // For a gradient: which inputs need one, and which outputs have one.
  std::vector<bool> wants_gradient;
  std::vector<bool> has_gradient;

  bool operator==(const CallForm&) const = default;
};

struct CallNet {
  host::Net net;
  // The blobs for the inputs; in a gradient's net, then for the outputs and for their gradients.
  // A name is empty where there is nothing to feed.
  Names feeds;
  // The outputs, or each input's gradient. A name is empty where there is none.
  Names results;
  // For each feed, whether more than its shape is read.
  std::vector<bool> is_read;
};

// Its blobs are named as their slots, for the sake of errors.
CallNet net_for_call(const host::OperatorEntry& definition, const CallForm& form,
                     const host::Registry& registry);

}  // namespace opdock::python
