find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
opdock_maybe_join_folders(sources)
nanobind_add_module(_native NB_DOMAIN opdock NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
opdock_product_target(_native)
target_compile_definitions(_native PRIVATE OPDOCK_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE opdock_train ${CMAKE_DL_LIBS})
# Debian links its own NumPy's headers into Python's folder, so the build's must come before that.
target_include_directories(_native SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_definitions(_native PRIVATE $<$<BOOL:${SKBUILD}>:OPDOCK_FOR_WHEEL>)
# An RPATH, unlike a RUNPATH, lets the interpreter's own count too. So in a conda environment the
# module loads the newer libstdc++ from there, which PyTorch will need.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
add_dependencies(_native opdock bundled_plugins)

# The package's folder is an install prefix, with the module and the Python files at its top.
set(package ${PROJECT_BINARY_DIR}/python/opdock)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(GLOB files CONFIGURE_DEPENDS opdock/*.py opdock/*.pyi opdock/py.typed)
set(cases ${PROJECT_SOURCE_DIR}/sdk/python/opdock_cases.py)
if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION . COMPONENT python)
  install(FILES ${files} DESTINATION . COMPONENT python)
  install(DIRECTORY opdock/onnx opdock/torch DESTINATION . COMPONENT python
    FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
  install(FILES ${cases} DESTINATION . RENAME cases.py COMPONENT python)
endif()

# With PYTHONPATH=BUILD/python it imports from the build tree.
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS files ITEMS ${PROJECT_SOURCE_DIR}/sdk/include
    ${CMAKE_CURRENT_SOURCE_DIR}/opdock/onnx ${CMAKE_CURRENT_SOURCE_DIR}/opdock/torch
    ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${cases} ${package}/cases.py SYMBOLIC)
