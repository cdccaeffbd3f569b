add_library(opdock_conformance STATIC case.cpp compare.cpp runner.cpp)
opdock_product_target(opdock_conformance)
target_compile_options(opdock_conformance PRIVATE ${OPDOCK_COLD_OPTIONS})
target_link_libraries(opdock_conformance PUBLIC opdock_host)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/opdock)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cases ${PROJECT_BINARY_DIR}/share/opdock/cases SYMBOLIC)
install(DIRECTORY cases DESTINATION share/opdock)
