find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
opdock_maybe_join_folders(sources)
add_executable(opdock main.cpp ${sources})
opdock_product_target(opdock)
target_compile_definitions(opdock PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}")
target_compile_options(opdock PRIVATE ${OPDOCK_COLD_OPTIONS})
target_precompile_headers(opdock PRIVATE ${OPDOCK_STANDARD_HEADERS} <fmt/format.h>)
target_link_libraries(opdock PRIVATE opdock_speed opdock_suite opdock_train CLI11::CLI11 fmt::fmt ${CMAKE_DL_LIBS})
if(TARGET opdock_pserver_commands)
  add_dependencies(opdock opdock_pserver_commands)
endif()
# Parsing arguments takes no time, but optimising the parser does.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

install(TARGETS opdock RUNTIME DESTINATION bin)

# For `opdock completion`, and again where each shell looks.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shells ${PROJECT_BINARY_DIR}/share/opdock/shells SYMBOLIC)
install(DIRECTORY shells DESTINATION share/opdock)
install(FILES shells/opdock.bash DESTINATION share/bash-completion/completions RENAME opdock)
install(FILES shells/opdock.fish DESTINATION share/fish/vendor_completions.d)
foreach(folder site-functions vendor-completions) # Debian reads the second
  install(FILES shells/opdock.zsh DESTINATION share/zsh/${folder} RENAME _opdock)
endforeach()
