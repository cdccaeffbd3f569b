#include "runtime/programs.hpp"

#include "runtime/formulas.hpp"

namespace opdock::opencl {
namespace {

std::string options_for(cl_device_id device) {
  const auto floats =
      query<cl_device_fp_config>(clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG);
  const bool can_round = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return concat("-cl-std=CL1.2", can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

std::string identity_of(cl_device_id device) {
  auto* platform = query<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  std::string text = query_text(clGetPlatformInfo, platform, CL_PLATFORM_VERSION);
  for (const int fact : {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION}) {
    text += concat("\n", query_text(clGetDeviceInfo, device, fact));
  }
  return text;
}

// Null if the driver refuses the binary.
Owned<cl_program> from_binary(cl_context context, cl_device_id device, const std::string& binary,
                              const std::string& options) {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(
      clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, nullptr));
  if (program != nullptr &&
      clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
    program.reset();
  }
  return program;
}

// Empty if the driver gives none. The program's context has one device.
std::string binary_of(cl_program program) {
  size_t size = 0;
  const cl_int status =
      clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  if (status != CL_SUCCESS || size == 0) return {};
  std::string binary(size, '\0');
  char* target = binary.data();
  const bool has_binary =
      clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof target, &target, nullptr) == CL_SUCCESS;
  return has_binary ? binary : "";
}

}  // namespace

std::string program_source(std::string_view file) {
  std::string source;
  for (const std::string_view part : {std::string_view("shared.h"), {"common.cl"}, file}) {
    source += concat("#line 1 \"", part, "\"\n", source_of(part));
  }
  if (file == "map.cl") source += "#line 1 \"formulas\"\n" + formula_source();
  return source;
}

Owned<cl_program> build_program(cl_context context, cl_device_id device, std::string_view name,
                                const std::string& source, const DiskCache& cache) {
  const std::string options = options_for(device);
  const std::string key = concat(identity_of(device), "\n", options, "\n", source);
  if (const std::optional<std::string> binary = cache.load(key)) {
    if (Owned<cl_program> kept = from_binary(context, device, *binary, options)) return kept;
  }
  const char* text = source.c_str();
  Owned<cl_program> program =
      create("clCreateProgramWithSource", clCreateProgramWithSource, context, 1, &text, nullptr);
  const cl_int status =
      clBuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) {
    fail("OpenCL: building ", name, " for ", query_text(clGetDeviceInfo, device, CL_DEVICE_NAME),
         " failed with ", status_name(status), ":\n",
         query_text(clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG));
  }
  const std::string binary = cache.is_enabled() ? binary_of(program.get()) : "";
  if (!binary.empty()) cache.store(key, binary);
  return program;
}

}  // namespace opdock::opencl
