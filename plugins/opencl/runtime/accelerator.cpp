#include "runtime/accelerator.hpp"

#include <vector>

#include "runtime/clblast.hpp"
#include "runtime/programs.hpp"

namespace opdock::opencl {

Accelerator::Accelerator(cl_device_id id) : id_(id) {
  auto* platform = query<cl_platform_id>(clGetDeviceInfo, id, CL_DEVICE_PLATFORM);
  description_ = concat(query_text(clGetDeviceInfo, id, CL_DEVICE_NAME), " (",
                        query_text(clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ",
                        query_text(clGetDeviceInfo, id, CL_DRIVER_VERSION), ")");
  properties_ = {
      .description = description_.c_str(),
      .memory_size = query<cl_ulong>(clGetDeviceInfo, id, CL_DEVICE_GLOBAL_MEM_SIZE),
      .largest_buffer = query<cl_ulong>(clGetDeviceInfo, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .offset_alignment = query<cl_uint>(clGetDeviceInfo, id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8,
      // The specification leaves it undefined what two queues make of one cl_mem.
      .flags = OPD_DEVICE_ONE_WRITER};

  const auto rank = query<cl_uint>(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS);
  std::vector<size_t> sizes(std::max<size_t>(rank, 3), 1);
  check_status(clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof(size_t),
                               sizes.data(), nullptr),
               "a query");
  limits_ = {query<size_t>(clGetDeviceInfo, id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
             {sizes[0], sizes[1], sizes[2]},
             SIZE_MAX};
  // With 255 groups a launch stays below 2^16 items, from where on PoCL compiles a kernel again.
  most_groups_ =
      std::max(255U, 16 * query<cl_uint>(clGetDeviceInfo, id, CL_DEVICE_MAX_COMPUTE_UNITS));
}

Accelerator::~Accelerator() {
  if (is_clblast_ready_) release_clblast_programs();
}

cl_context Accelerator::context() {
  const std::lock_guard lock(context_mutex_);
  if (context_ == nullptr) {
    auto* platform = query<cl_platform_id>(clGetDeviceInfo, id_, CL_DEVICE_PLATFORM);
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0};
    context_ = create("clCreateContext", clCreateContext, properties, 1, &id_, nullptr, nullptr);
  }
  return context_.get();
}

Owned<cl_command_queue> Accelerator::create_queue() {
  return create("clCreateCommandQueue", clCreateCommandQueue, context(), id_, 0);
}

cl_program Accelerator::program(const std::string& file) {
  const std::lock_guard lock(programs_mutex_);
  Owned<cl_program>& program = programs_[file];
  if (program == nullptr) {
    program = build_program(context(), id_, file, program_source(file),
                            DiskCache(DiskCache::default_folder()));
  }
  return program.get();
}

void Accelerator::prepare_clblast() {
  const std::lock_guard lock(context_mutex_);
  if (!is_clblast_ready_) tune_clblast(id_, limits_);
  is_clblast_ready_ = true;
}

}  // namespace opdock::opencl
