find_library(OPDOCK_UTF8PROC utf8proc REQUIRED)

# The rules, which the trainer links too.
file(GLOB rules CONFIGURE_DEPENDS encoding/*.cpp)
opdock_maybe_join_folders(rules)
add_library(opdock_encoding STATIC ${rules})
opdock_product_target(opdock_encoding)
target_link_libraries(opdock_encoding PUBLIC opdock::sdk PRIVATE ${OPDOCK_UTF8PROC} ${OPDOCK_XXHASH})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
opdock_maybe_join_folders(sources)
opdock_add_plugin(features ${sources})
opdock_product_target(features)
set_target_properties(features PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/opdock/plugins)
target_link_libraries(features PRIVATE opdock_encoding)
target_compile_definitions(features PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}")

install(TARGETS features LIBRARY DESTINATION lib/opdock/plugins)
