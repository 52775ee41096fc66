# The peers in benchmarks, and the makers of test fixtures.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - transformers=5.17.0
  - safetensors
  - pyyaml
  # torch.compile and DeepSpeed build kernels as they start.
  - gxx=14
  - ninja
  # The matmul rate of the machine is the best of these and PyTorch's.
  - libopenblas=0.3.34
  - onednn=3.13
  - pip
  - pip:
      - deepspeed==0.19.6
      - trl==1.20.0
      - datasets==5.2.0
      - peft==0.22.0
      - bitsandbytes==0.51.0
      - sentencepiece==0.2.3
      - protobuf
      - zstandard
