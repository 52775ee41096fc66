// split_model FROM TO: exports a model again in files of 10 kB, so that
// check_transformers.py can try an index without a model of over 5 GB.

#include <iostream>

#include "shardwright/models/hf/export.h"
#include "shardwright/models/hf/source.h"

int main(int argc, char** argv) {
  namespace hf = shardwright::hf;
  if (argc != 3) {
    std::cerr << "usage: split_model FROM TO\n";
    return 2;
  }
  const auto source = hf::OpenModel({.from = argv[1]});
  absl::Status status = source.status();
  if (status.ok() && !source->weights) {
    status = absl::InvalidArgumentError("FROM has no weights");
  }
  if (status.ok()) {
    status = hf::ExportModel(*source, source->weights,
                             {.folder = argv[2], .max_file_bytes = 10'000});
  }
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 1;
}
