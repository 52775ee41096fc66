# The build tool, the compiler and the libraries. ./bazelw creates this on first use.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - catch2=3.16.0
  - cli11=2.7.2
  - libabseil=20260107.1
  - libcurl=8.23.0
  - libhwy=1.4.0
  - libprotobuf=6.33.5
  - libsentencepiece=0.2.1
  - libutf8proc=2.11.3
  - nlohmann_json=3.12.0
  - onednn=3.13.4=omp_*
  - openssl=3.6.5
  - pcre2=10.47
  - xxhash=0.8.3
  - yaml-cpp=0.8.0
  - zlib=1.3.2
  - zstd=1.5.7
