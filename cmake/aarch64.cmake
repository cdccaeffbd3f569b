# Debian's cross compiler, with the arm64 libraries that scripts/test-aarch64 unpacks. Libraries
# that are headers alone, and protoc, are the build machine's.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

get_filename_component(unpacked ${CMAKE_CURRENT_LIST_DIR}/../build/aarch64-sysroot ABSOLUTE)
set(OPDOCK_SYSROOT ${unpacked} CACHE PATH "A tree with the arm64 libraries")
set(CMAKE_FIND_ROOT_PATH ${OPDOCK_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_EXE_LINKER_FLAGS_INIT
  -Wl,-rpath-link,${OPDOCK_SYSROOT}/usr/lib/aarch64-linux-gnu:${OPDOCK_SYSROOT}/lib/aarch64-linux-gnu)

# Or pkg-config would report the build machine's libraries.
set(ENV{PKG_CONFIG_LIBDIR} ${OPDOCK_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${OPDOCK_SYSROOT})

# Debian keeps Boost's package file with the build machine's libraries.
file(GLOB boost_folders /usr/lib/*-linux-gnu/cmake/Boost-*)
list(POP_BACK boost_folders boost_folder)
set(Boost_DIR ${boost_folder} CACHE PATH "")
