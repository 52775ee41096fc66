// The tensors of a model's files, with the quantized ones widened as they are
// read.

#ifndef SHARDWRIGHT_MODELS_HF_FILE_TENSOR_H_
#define SHARDWRIGHT_MODELS_HF_FILE_TENSOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/raw_tensor.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/models/hf/quantization.h"

namespace shardwright::hf {

struct FileTensor {
  std::string path;
  // It has the name in the file. Its bytes are the file's too, or those of bf16
  // for a quantized tensor.
  io::EncodedTensor stored;
  // Fills `values` with the elements from `offset` on. Any number of threads
  // may call it. It is null unless the tensor is of floats.
  std::function<absl::Status(int64_t offset, std::span<float> values)> read;

  const Shape& shape() const { return stored.shape; }
  // Refuses a tensor that has no `read`.
  absl::Status CheckFloats() const;
};

using FileTensors = std::map<std::string, FileTensor, std::less<>>;

// Makes one tensor of each quantized one and its scales, with the name and the
// shape that it has in a checkpoint that is not quantized.
absl::StatusOr<FileTensors> Dequantize(const io::RawTensors& raw,
                                       const Quantization& quantization = {});

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_FILE_TENSOR_H_
