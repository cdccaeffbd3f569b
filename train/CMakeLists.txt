find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/embed/[^/]*$")
opdock_maybe_join_folders(sources)
add_library(opdock_train STATIC ${sources})
# Reading data is the hot part.
list(FILTER sources EXCLUDE REGEX "/(data|formats)(/[^/]*|\\.cpp)$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${OPDOCK_COLD_OPTIONS}")
opdock_product_target(opdock_train)
target_precompile_headers(opdock_train PRIVATE ${OPDOCK_STANDARD_HEADERS})
target_link_libraries(opdock_train PUBLIC opdock_host opdock_npz opdock_writer opdock_encoding
  PRIVATE ZLIB::ZLIB ${OPDOCK_XXHASH})

# Fine-tuning from C. Its header includes embed.h as its neighbour, which it is once installed.
add_library(opdock_train_api SHARED embed/api.cpp)
opdock_product_target(opdock_train_api)
set_target_properties(opdock_train_api PROPERTIES OUTPUT_NAME opdock_train ARCHIVE_OUTPUT_NAME opdock_train_api)
target_compile_options(opdock_train_api PRIVATE ${OPDOCK_COLD_OPTIONS})
target_include_directories(opdock_train_api PUBLIC ${PROJECT_SOURCE_DIR}/host/embed)
target_link_options(opdock_train_api PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
target_link_libraries(opdock_train_api PUBLIC opdock_host PRIVATE opdock_train)
opdock_install_library(opdock_train_api core)
install(FILES embed/train.h DESTINATION include/opdock)
install_pkg_config(core opdock-train "Fine-tunes model files" opdock -lopdock_train)
