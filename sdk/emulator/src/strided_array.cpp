#include "strided_array.hpp"

#include <algorithm>

#include "opdock/half.hpp"

namespace opdock::emulator {
namespace {

template <class Visit>
void for_each_offset(const StridedArray& array, int axis, int64_t offset, const Visit& visit) {
  if (axis == StridedArray::kRank) return visit(offset);
  for (int64_t i = 0; i < array.sizes[axis]; ++i) {
    for_each_offset(array, axis + 1, offset + i * array.strides[axis], visit);
  }
}

float element(const StridedArray& array, int64_t offset) {
  float value = 0;
  visit_among<float, Half, BFloat16>(array.dtype, [&]<class T>(T) {
    value = convert<float>(static_cast<const T*>(array.data)[offset]);
  });
  return value;
}

}  // namespace

int64_t StridedArray::count(int first_axis) const {
  int64_t product = 1;
  for (int axis = first_axis; axis < kRank; ++axis) product *= sizes[axis];
  return product;
}

bool StridedArray::is_on_device() const {
  int64_t last = 0;
  for (int axis = 0; axis < kRank; ++axis) last += (sizes[axis] - 1) * strides[axis];
  return is_device_memory(data, (last + 1) * size_of(dtype));
}

std::vector<double> StridedArray::read() const {
  std::vector<double> values(count());
  double* next = values.data();
  for_each_offset(*this, 0, 0, [&](int64_t offset) { *next++ = element(*this, offset); });
  return values;
}

void StridedArray::write(const std::vector<double>& values, Blend blend) const {
  const double* next = values.data();
  void* target = const_cast<void*>(data);
  for_each_offset(*this, 0, 0, [&](int64_t offset) {
    float value = blend.alpha * static_cast<float>(*next++);
    if (blend.beta != 0) value += blend.beta * element(*this, offset);
    visit_among<float, Half, BFloat16>(
        dtype, [&]<class T>(T) { static_cast<T*>(target)[offset] = convert<T>(value); });
  });
}

std::vector<double> truncated(std::vector<double> values, int bits) {
  const uint32_t kept = ~((uint32_t{1} << (23 - bits)) - 1);
  for (double& value : values)
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & kept);
  return values;
}

cudaError_t enqueue_on(cudaStream_t stream, std::initializer_list<StridedArray> arrays,
                       std::function<void()> work) {
  if (!std::ranges::all_of(arrays, &StridedArray::is_on_device)) return cudaErrorIllegalAddress;
  return enqueue(stream, std::move(work));
}

}  // namespace opdock::emulator
