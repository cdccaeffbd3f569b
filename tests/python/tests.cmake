if(NOT OPDOCK_PYTHON)
  add_test(NAME python COMMAND sh -c "exit 77")
  set_tests_properties(python PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
opdock_add_plugin(third_party python/plugin.cpp)
set_target_properties(third_party PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME python
  COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/python)
set_tests_properties(python PROPERTIES COST 50 ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OPDOCK_TEST_PLUGIN=$<TARGET_FILE:third_party>")

if(TARGET cuda_emulated)
  add_test(NAME python_on_emulated_cuda
    COMMAND ${Python_EXECUTABLE} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/python_gpu)
  set_tests_properties(python_on_emulated_cuda PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OPDOCK_EMULATOR=$<TARGET_FILE:cuda_emulated>")
endif()
