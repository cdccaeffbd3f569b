# Two ways to build a plugin from the same .cu and .cpp files.

# opdock_find_cuda_toolkit([QUIET|REQUIRED]) is find_package(CUDAToolkit 12). For a project that
# requires 3.25, that version's own module fails on toolkits without nvToolsExt, such as CUDA 13.
macro(opdock_find_cuda_toolkit)
  set(opdock_required_cmake ${CMAKE_MINIMUM_REQUIRED_VERSION})
  set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
  find_package(CUDAToolkit 12 ${ARGN})
  set(CMAKE_MINIMUM_REQUIRED_VERSION ${opdock_required_cmake})
endmacro()

# opdock_link_cuda_runtime(NAME) puts CUDA's runtime into a plugin, which is then never unmapped.
function(opdock_link_cuda_runtime name)
  target_link_libraries(${name} PRIVATE CUDA::cudart_static)
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)
endfunction()

# opdock_add_cuda_plugin(NAME SOURCES...) builds NAME.so with nvcc, for the device "cuda".
# The caller has enabled the language CUDA.
function(opdock_add_cuda_plugin name)
  opdock_find_cuda_toolkit(REQUIRED)
  opdock_add_plugin(${name} ${ARGN})
  # CMake 3.25 cannot ask nvcc for C++20, so a flag overrides the standard that it knows.
  set_target_properties(${name} PROPERTIES
    CUDA_STANDARD_REQUIRED OFF CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
  # With relaxed constexpr, device code can call the SDK's constexpr functions.
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 --expt-relaxed-constexpr>)
  opdock_link_cuda_runtime(${name})
endfunction()

# opdock_add_emulated_cuda_plugin(NAME SOURCES...) builds NAME.so with the C++ compiler alone, for
# the device "emulated_cuda", which lib/opdock/test-tools/cuda_emulated.so brings.
function(opdock_add_emulated_cuda_plugin name)
  set(sources)
  foreach(source IN LISTS ARGN)
    # A file has one language in a folder, so a wrapper leaves the .cu file itself to nvcc.
    if(source MATCHES "\\.cu$")
      cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
      cmake_path(RELATIVE_PATH path OUTPUT_VARIABLE relative)
      string(MAKE_C_IDENTIFIER ${relative} stem)
      set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}_sources/${stem}.cpp)
      file(CONFIGURE OUTPUT ${source} CONTENT "#include \"@path@\"  // NOLINT\n" @ONLY)
    endif()
    list(APPEND sources ${source})
  endforeach()
  opdock_add_plugin(${name} ${sources})
  target_link_libraries(${name} PRIVATE opdock::cuda_emulator)
  if(ARGC GREATER 2) # with one source, precompiling only costs time
    target_precompile_headers(${name} PRIVATE <cuda_runtime.h> <opdock/plugin.hpp>)
  else()
    target_compile_options(${name} PRIVATE --include=cuda_runtime.h) # as nvcc does
  endif()
  # A misaligned access ends a kernel on a GPU. Here it ends the process, and names the line.
  target_compile_options(${name} PRIVATE -fsanitize=alignment -fno-sanitize-recover=alignment
    -fno-strict-aliasing -Wno-unknown-pragmas)
  target_link_options(${name} PRIVATE -fsanitize=alignment)
endfunction()
