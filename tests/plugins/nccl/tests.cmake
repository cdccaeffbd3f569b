# The NCCL plugin on the CUDA emulator, with a double for NCCL. tests/CMakeLists.txt includes this.
if(NOT TARGET cuda_emulated)
  return()
endif()

file(GLOB nccl_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/nccl/*.cpp)
opdock_maybe_join_folders(nccl_sources)
opdock_add_plugin(nccl_double ${nccl_sources} plugins/nccl/double/stand_in.cpp)
set_target_properties(nccl_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(nccl_double PRIVATE plugins/nccl/double)
target_compile_options(nccl_double PRIVATE -Wno-unknown-pragmas)
target_compile_definitions(nccl_double PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(nccl_double PRIVATE opdock::cuda_emulator)

add_executable(opdock-nccl-tests plugins/nccl/nccl_test.cpp
  ${PROJECT_SOURCE_DIR}/plugins/nccl/local_ranks.cpp)
target_link_libraries(opdock-nccl-tests PRIVATE test_support)
target_compile_definitions(opdock-nccl-tests PRIVATE
  OPDOCK_CUDA_EMULATED_PLUGIN="$<TARGET_FILE:cuda_emulated>"
  OPDOCK_NCCL_DOUBLE_PLUGIN="$<TARGET_FILE:nccl_double>")
add_dependencies(opdock-nccl-tests cuda_emulated nccl_double)
add_test(NAME nccl_on_its_double COMMAND opdock-nccl-tests)
