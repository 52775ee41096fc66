// A state dict that torch.save wrote, such as pytorch_model.bin. Since PyTorch
// 1.6 that is a zip archive of a pickle and of the tensors' storages. Before,
// it was five pickles and then the storages.

#ifndef SHARDWRIGHT_IO_TORCH_FILE_H_
#define SHARDWRIGHT_IO_TORCH_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardwright/io/raw_tensor.h"

namespace shardwright::io {

// Finds the tensors of a file in either form. It executes nothing and trusts
// nothing, and it refuses by name any global that a dict of tensors does not
// need.
absl::StatusOr<RawTensors> OpenTorchFile(const std::string& path);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_TORCH_FILE_H_
