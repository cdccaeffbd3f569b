// The builder for a kernel's registration. Text is borrowed, as in definition.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "opdock/abi/plugin.h"
#include "opdock/dtype.hpp"

namespace opdock {

// The dtypes that a kernel accepts for one input. An empty set accepts all.
class DTypes {
 public:
  constexpr DTypes() = default;
  constexpr DTypes(DType dtype) : list_{static_cast<opd_dtype>(dtype)} {}
  constexpr DTypes operator|(DTypes more) const {
    DTypes both = *this;
    for (const opd_dtype dtype : more.list_) {
      const auto is_its_place = [=](opd_dtype held) {
        return held == dtype || held == OPD_DTYPE_NONE;
      };
      *std::find_if(both.list_.begin(), both.list_.end(), is_its_place) = dtype;
    }
    return both;
  }
  const opd_dtype* abi() const { return list_[0] == OPD_DTYPE_NONE ? nullptr : list_.data(); }

 private:
  std::array<opd_dtype, std::size(kDTypes) + 1> list_{};
};

inline constexpr DTypes kAnyDType{};
inline constexpr DTypes kFloat32 = DType::float32;
inline constexpr DTypes kFloat64 = DType::float64;
inline constexpr DTypes kFloat16 = DType::float16;
inline constexpr DTypes kInt32 = DType::int32;
inline constexpr DTypes kInt64 = DType::int64;
inline constexpr DTypes kIndex = kInt32 | kInt64;

class KernelEntry {
 public:
  KernelEntry(const opd_kernel& kernel, std::vector<DTypes> dtypes)
      : kernel_(kernel), dtypes_(std::move(dtypes)) {}

  KernelEntry& device(const char* device) { return kernel_.device = device, *this; }
  KernelEntry& engine(const char* engine) { return kernel_.engine = engine, *this; }
  KernelEntry& priority(int priority) { return kernel_.priority = priority, *this; }
  KernelEntry& sparse() { return kernel_.dispatch = OPD_DISPATCH_SPARSE, *this; }
  KernelEntry& dense_and_sparse() { return serves_both_ = true, *this; }
  KernelEntry& runs_when_empty() { return kernel_.flags |= OPD_KERNEL_RUNS_WHEN_EMPTY, *this; }
  KernelEntry& capturable() { return kernel_.flags |= OPD_KERNEL_CAPTURABLE, *this; }
  KernelEntry& skips_unread_outputs() {
    return kernel_.flags |= OPD_KERNEL_SKIPS_UNREAD_OUTPUTS, *this;
  }
  KernelEntry& any_size() { return kernel_.flags |= OPD_KERNEL_ANY_SIZE, *this; }
  KernelEntry& cpu_input(unsigned index) { return kernel_.cpu_inputs |= 1ULL << index, *this; }

  void register_with(const opd_registrar* registrar) const {
    std::vector<const opd_dtype*> lists;
    lists.reserve(dtypes_.size());
    for (const DTypes& dtypes : dtypes_) lists.push_back(dtypes.abi());
    opd_kernel kernel = kernel_;
    kernel.dtypes = lists.data();
    kernel.dtype_list_count = static_cast<int32_t>(lists.size());
    check(registrar->add_kernel(registrar->host, &kernel));
    kernel.dispatch = OPD_DISPATCH_SPARSE;
    if (serves_both_) check(registrar->add_kernel(registrar->host, &kernel));
  }

 private:
  opd_kernel kernel_;
  std::vector<DTypes> dtypes_;
  bool serves_both_ = false;
};

}  // namespace opdock
