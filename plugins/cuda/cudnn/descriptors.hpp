// cuDNN's descriptors, and what it can and cannot describe.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "device_libraries.hpp"
#include "opdock/cuda/memory.hpp"
#include "opdock/standard/window.hpp"

namespace opdock::cuda {

// Factors on a call's result and on what its target held: float for short floats too.
inline constexpr float kOne = 1;
inline constexpr float kZero = 0;

inline cudnnHandle_t cudnn_of(const RunContext& c) {
  return static_cast<cudnnHandle_t>(c.resource("cudnn"));
}

inline cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float32) return CUDNN_DATA_FLOAT;
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

// cuDNN counts the wrong driver, the wrong GPU and a missing library as "not supported" too.
bool is_about_installation(cudnnStatus_t status);

// False if cuDNN does not support the call's arguments, and so has queued nothing. Other errors
// throw.
bool is_supported(cudnnStatus_t status, const char* action);

// Warns, once, that a run takes the plugin's own kernels although the plan names cuDNN.
class HandOver {
 public:
  void note(const RunContext& c, const char* cause) {
    if (std::exchange(is_noted_, true)) return;
    c.abi()->log(c.abi()->host, OPD_LOG_WARNING,
                 concat("a step of the engine CUDNN runs on NATIVE, as ", cause).c_str());
  }

 private:
  bool is_noted_ = false;
};

// cuDNN's kernels load whole vectors, and count elements in an int. None of the tensors is absent.
bool can_address(std::initializer_list<Tensor> tensors);

template <class Struct, cudnnStatus_t (*Create)(Struct**), cudnnStatus_t (*Destroy)(Struct*)>
class Descriptor {
 public:
  Descriptor() {
    Struct* made = nullptr;
    check(Create(&made), "create a descriptor");
    owner_.reset(made);
  }
  operator Struct*() const { return owner_.get(); }

 private:
  std::unique_ptr<Struct, decltype(Destroy)> owner_{nullptr, Destroy};
};

using TensorDescriptor =
    Descriptor<cudnnTensorStruct, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;

// cuDNN has two or three spatial axes, so a window along one axis gets a height of 1.
class WindowLists {
 public:
  using List = std::array<int, 2 + kMaxWindowRank>;

  explicit WindowLists(const Window& window) : window_(window) {}

  int rank() const { return std::max(window_.rank, 2); }
  // The `leading` values, then this field of each axis.
  List of(int64_t WindowAxis::*field, std::initializer_list<int64_t> leading = {}) const;
  // cuDNN pads both ends of an axis by the same amount, and rounds the output's size down.
  bool has_even_padding() const;

 private:
  Window window_;
};

// For sizes in the order N, C, spatial axes.
std::vector<int64_t> image_strides(const std::vector<int64_t>& sizes, Order order);

// `sizes` are N, C and `spatial_rank` more, in either order of the elements.
TensorDescriptor describe_images(DType dtype, Order order, int spatial_rank,
                                 const WindowLists::List& sizes);

// What a kernel has prepared for the shapes that it met last, or that cuDNN cannot take them.
template <class Prepared>
class ShapeCache {
 public:
  // `prepare` returns a std::optional<Prepared>. The result is valid until the next call.
  template <class Prepare>
  Prepared* find(const Shape& first, const Shape& second, const Prepare& prepare) {
    auto found = std::ranges::find_if(
        entries_, [&](const Entry& e) { return e.first == first && e.second == second; });
    if (found == entries_.end()) {
      if (entries_.size() == kMostEntries) entries_.pop_front();
      found = entries_.insert(entries_.end(), Entry{first, second, prepare()});
    }
    return found->prepared ? &*found->prepared : nullptr;
  }

 private:
  static constexpr size_t kMostEntries = 32;

  struct Entry {
    Shape first;
    Shape second;
    std::optional<Prepared> prepared;
  };
  std::deque<Entry> entries_;
};

}  // namespace opdock::cuda
