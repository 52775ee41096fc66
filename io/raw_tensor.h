// Tensors as files hold them, in any type of element.

#ifndef SHARDWRIGHT_IO_RAW_TENSOR_H_
#define SHARDWRIGHT_IO_RAW_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/io/input.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/ir/type.h"

namespace shardwright::io {

struct ElementType {
  std::string_view name;  // In the header of a safetensors file.
  int64_t bytes = 0;
  std::string_view torch_dtype;
  std::string_view torch_storage;  // The newer types have no such class.

  // Empty unless it is fp32, bf16 or fp16.
  std::optional<DType> AsFloat() const;
};

std::span<const ElementType> ElementTypes();
ElementType ElementTypeOf(DType type);

// A tensor whose place in its file has been checked.
struct RawTensor {
  InputFile file;
  int64_t start = 0;  // A byte offset in the file.
  ElementType type;
  Shape shape;
  // The elements between neighbours along each axis. It is empty if the tensor
  // is dense and row-major.
  std::vector<int64_t> strides;

  // Fills `bytes` with the elements from `offset` on, in row-major order. Any
  // number of threads may call it.
  absl::Status Read(int64_t offset, std::span<std::byte> bytes) const;

  // The same elements with the last two axes exchanged.
  RawTensor Transposed() const;
};

using RawTensors = std::map<std::string, RawTensor, std::less<>>;

// The strides of a dense, row-major tensor.
std::vector<int64_t> DenseStrides(const Shape& shape);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_RAW_TENSOR_H_
