# The linters. tools/lint.sh creates this on first use.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buildifier=8.5.1
  - clang-22=22.1.0  # For the built-in headers that clang-tidy parses with.
  - clang-format=22.1.0
  - clang-tools=22.1.0
  - mypy=2.3.0
  - ruff=0.16.9
  - shellcheck=0.11.0
