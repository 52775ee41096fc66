# The oldest compiler that docs/linking.md allows. A user's is not the one that we build with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=12.4
  - sysroot_linux-64=2.28
