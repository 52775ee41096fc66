# PyTorch and transformers: the peer in benchmarks, and the makers of test fixtures.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - transformers=5.17.0
  - safetensors
  - pyyaml
