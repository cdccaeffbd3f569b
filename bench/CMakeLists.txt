find_package(hwy 1.0 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Built on request: ninja opdock-peak
add_executable(opdock-peak EXCLUDE_FROM_ALL peak.cpp)
opdock_product_target(opdock-peak)
target_include_directories(opdock-peak PRIVATE .)
target_link_libraries(opdock-peak PRIVATE opdock_host hwy::hwy Threads::Threads)
target_compile_definitions(opdock-peak PRIVATE ${OPDOCK_VECTOR_TARGETS})

foreach(name predict request)
  add_executable(opdock-bench-${name} EXCLUDE_FROM_ALL ${name}.c)
  opdock_product_target(opdock-bench-${name})
  target_link_libraries(opdock-bench-${name} PRIVATE opdock_host)
endforeach()
