# The CUDA plugin against NVIDIA's libraries, and on the emulator. tests/CMakeLists.txt includes this.
if(TARGET cuda AND OPDOCK_CUDNN_LIBRARY)
  opdock_find_cuda_toolkit(REQUIRED)
  set(described compute/lt_product.cpp cudnn/conv_plan.cpp cudnn/descriptors.cpp cudnn/layers.cpp
    current_context.cpp device_libraries.cpp)
  list(TRANSFORM described PREPEND ${PROJECT_SOURCE_DIR}/plugins/cuda/)
  add_executable(opdock-cuda-library-tests plugins/cuda/libraries/libraries_test.cpp ${described})
  target_include_directories(opdock-cuda-library-tests PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cuda)
  target_include_directories(opdock-cuda-library-tests SYSTEM PRIVATE ${OPDOCK_CUDNN_INCLUDE})
  target_compile_definitions(opdock-cuda-library-tests PRIVATE OPDOCK_HAS_CUDNN)
  target_link_libraries(opdock-cuda-library-tests PRIVATE opdock::sdk doctest::doctest
    CUDA::cudart_static CUDA::cublas CUDA::cublasLt CUDA::curand ${OPDOCK_CUDNN_LIBRARY})
  add_test(NAME nvidia_libraries COMMAND opdock-cuda-library-tests)
else()
  add_test(NAME nvidia_libraries COMMAND sh -c "exit 77")
  set_tests_properties(nvidia_libraries PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(NOT TARGET cuda_emulated)
  return()
endif()
set(emulated $<TARGET_FILE:cuda_emulated>)

add_executable(opdock-emulator-tests emulator/emulator_test.cpp)
target_link_libraries(opdock-emulator-tests PRIVATE opdock::cuda_emulator doctest::doctest)
target_compile_options(opdock-emulator-tests PRIVATE -Wno-unknown-pragmas)
add_test(NAME cuda_emulator COMMAND opdock-emulator-tests)

file(GLOB cuda_tests CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*_test.cpp)
opdock_maybe_join_folders(cuda_tests)
add_executable(opdock-cuda-tests ${cuda_tests})
target_link_libraries(opdock-cuda-tests PRIVATE test_support opdock_train)
target_compile_definitions(opdock-cuda-tests PRIVATE OPDOCK_CUDA_EMULATED_PLUGIN="${emulated}")
target_precompile_headers(opdock-cuda-tests PRIVATE support/support.hpp)
add_dependencies(opdock-cuda-tests cuda_emulated)

set(suite opdock conform --plugin ${emulated} --device emulated_cuda:0 --fallback fail
  --checks recorded)
add_test(NAME suite_on_emulated_cuda COMMAND ${suite})
set_tests_properties(suite_on_emulated_cuda PROPERTIES FAIL_REGULAR_EXPRESSION "for want of cases")
add_test(NAME suite_on_emulated_cuda_as_dag COMMAND ${suite} --net-type dag --threads 2)
set_tests_properties(suite_on_emulated_cuda_as_dag PROPERTIES ENVIRONMENT OPDOCK_EMULATOR_SEED=1)
add_test(NAME kernels_on_emulated_cuda COMMAND opdock-cuda-tests)

# The suite and the tests log the kernels that they run, and no kernel may be missing there.
set(log ${CMAKE_CURRENT_BINARY_DIR}/emulated_kernels.log)
add_test(NAME emulated_cuda_log_reset COMMAND ${CMAKE_COMMAND} -E rm -f ${log})
set_tests_properties(emulated_cuda_log_reset PROPERTIES FIXTURES_SETUP empty_kernel_log)
set_tests_properties(suite_on_emulated_cuda kernels_on_emulated_cuda PROPERTIES
  ENVIRONMENT OPDOCK_EMULATOR_LOG=${log}
  FIXTURES_REQUIRED empty_kernel_log
  FIXTURES_SETUP kernel_log)
add_test(NAME emulated_cuda_covers_every_kernel
  COMMAND ${OPDOCK_TEST_PYTHON} -B ${CMAKE_CURRENT_LIST_DIR}/kernel_coverage.py ${emulated} ${log}
    ${PROJECT_SOURCE_DIR}/plugins/cuda ${PROJECT_SOURCE_DIR}/sdk/include/opdock/cuda)
set_tests_properties(emulated_cuda_covers_every_kernel PROPERTIES FIXTURES_REQUIRED kernel_log)
