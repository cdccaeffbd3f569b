# What the C++ side needs, from conda-forge. See docs/install.md.
name: opdock
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  - cli11 >=2.1
  - fmt >=9
  - libboost-devel >=1.74
  - libhwy >=1.0
  - libjpeg-turbo >=2.1
  - libpng >=1.6
  - libprotobuf
  - libutf8proc
  - re2
  - libwebp-base
  - libzip >=1.7
  - nlohmann_json >=3.11
  - protozero >=1.7
  - tbb-devel
  - xxhash
  - zlib
