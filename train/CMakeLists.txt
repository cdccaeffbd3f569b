find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
opdock_maybe_join_folders(sources)
add_library(opdock_train STATIC ${sources})
# Reading data is the hot part.
list(FILTER sources EXCLUDE REGEX "/(data|formats)(/[^/]*|\\.cpp)$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${OPDOCK_COLD_OPTIONS}")
opdock_product_target(opdock_train)
target_precompile_headers(opdock_train PRIVATE ${OPDOCK_STANDARD_HEADERS})
target_link_libraries(opdock_train PUBLIC opdock_host opdock_npz opdock_encoding
  PRIVATE ZLIB::ZLIB ${OPDOCK_XXHASH})
