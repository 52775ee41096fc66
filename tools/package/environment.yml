# What makes the archive relocatable, and what check_archive.sh builds against it with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake>=3.20
  - ninja
  - patchelf=0.17
  - pkg-config
