option(OPDOCK_CUDA "Build the CUDA plugin, if the toolkit is there" ON)
option(OPDOCK_CUDA_EMULATED "Build the emulated CUDA device, which the tests need" ON)
set(OPDOCK_CUDA_ARCHITECTURES "80-real;90" CACHE STRING
  "What to compile kernels for, in the form of CMAKE_CUDA_ARCHITECTURES")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)

# The same source, for tests without a GPU. ThreadSanitizer cannot follow the emulator's fibers.
if((OPDOCK_CUDA_EMULATED OR OPDOCK_TESTS) AND NOT OPDOCK_SANITIZE MATCHES thread)
  set(emulated ${sources})
  opdock_maybe_join_folders(emulated)
  opdock_add_emulated_cuda_plugin(cuda_emulated ${emulated})
  opdock_product_target(cuda_emulated)
  set_target_properties(cuda_emulated PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdock/test-tools
    INSTALL_RPATH "$ORIGIN/../..")
  target_include_directories(cuda_emulated PRIVATE .)
  target_compile_definitions(cuda_emulated PRIVATE
    OPDOCK_VERSION="${PROJECT_VERSION}" OPDOCK_HAS_CUDNN)
  # The line tables tell which kernel an address in the emulator's log belongs to. With
  # DWARF 5, addr2line 2.40 names the wrong file for some.
  target_compile_options(cuda_emulated PRIVATE
    -gdwarf-4 -g1 ${OPDOCK_COLD_OPTIONS} -Wno-unknown-pragmas)
  install(TARGETS cuda_emulated LIBRARY DESTINATION lib/opdock/test-tools)
endif()

if(NOT OPDOCK_CUDA OR OPDOCK_SANITIZE)
  message(STATUS "The CUDA plugin is left out: it is turned off, or this build has sanitizers")
  return()
endif()
opdock_find_cuda_toolkit(QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas
   OR NOT TARGET CUDA::curand)
  message(STATUS "The CUDA plugin is left out: it needs the CUDA Toolkit, 12 or later")
  return()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_ARCHITECTURES ${OPDOCK_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)

find_path(OPDOCK_CUDNN_INCLUDE cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(OPDOCK_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
set(has_cudnn OFF)
if(OPDOCK_CUDNN_INCLUDE AND OPDOCK_CUDNN_LIBRARY)
  file(STRINGS ${OPDOCK_CUDNN_INCLUDE}/cudnn_graph.h has_cudnn REGEX ENGINEHEUR_DEVICEPROP)
endif()
if(NOT has_cudnn)
  message(STATUS "The CUDA plugin has no engine CUDNN: it needs cuDNN 9.8 or later")
  list(FILTER sources EXCLUDE REGEX "/cudnn/[^/]*$")
endif()

# nvcc needs longer for the headers than for most files.
set(folders ${sources})
list(FILTER folders INCLUDE REGEX "\\.cu$")
list(FILTER sources EXCLUDE REGEX "\\.cu$")
opdock_join_folders(folders)
opdock_maybe_join_folders(sources)

opdock_add_cuda_plugin(cuda ${sources} ${folders})
set_target_properties(cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdock/devices
  INSTALL_RPATH "" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
target_include_directories(cuda PRIVATE .)
target_compile_definitions(cuda PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}")
target_precompile_headers(cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:<cuda_runtime.h$<ANGLE-R>;<opdock/plugin.hpp$<ANGLE-R>>")
target_link_libraries(cuda PRIVATE CUDA::cublas CUDA::cublasLt CUDA::curand ${CMAKE_DL_LIBS})
if(has_cudnn)
  target_compile_definitions(cuda PRIVATE OPDOCK_HAS_CUDNN)
  target_include_directories(cuda SYSTEM PRIVATE ${OPDOCK_CUDNN_INCLUDE})
  target_link_libraries(cuda PRIVATE ${OPDOCK_CUDNN_LIBRARY})
endif()

# The host code of .cu files only launches, and gets its warnings in the emulated build. A kernel
# that spills registers warns too.
target_compile_options(cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:${OPDOCK_WARNINGS};$<$<BOOL:${OPDOCK_WERROR}>:-Werror>>"
  "$<$<COMPILE_LANGUAGE:CXX>:${OPDOCK_COLD_OPTIONS}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills;-Xfatbin=-compress-all>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O1;$<$<BOOL:${OPDOCK_WERROR}>:-Werror=all-warnings>>")

install(TARGETS cuda LIBRARY DESTINATION lib/opdock/devices COMPONENT cuda)
