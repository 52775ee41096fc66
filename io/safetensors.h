// The safetensors format: the length of a JSON header as 8 little-endian bytes,
// the header, and the tensors' bytes with no gap between them.

#ifndef SHARDWRIGHT_IO_SAFETENSORS_H_
#define SHARDWRIGHT_IO_SAFETENSORS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/input.h"
#include "shardwright/io/output.h"
#include "shardwright/io/raw_tensor.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/ir/type.h"

namespace shardwright::io {

// The most elements that anything here holds in memory at once.
inline constexpr int64_t kPieceElements = int64_t{1} << 18;

// A tensor whose place in its file has been checked.
struct StoredTensor {
  InputFile file;
  int64_t start = 0;  // A byte offset in the file.
  DType type = DType::kF32;
  Shape shape;

  // Fills `values` with the elements from `offset` on, and reads only those.
  // Any number of threads may call it.
  absl::Status Read(int64_t offset, std::span<float> values) const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

// Reads a file's header, and trusts none of it.
absl::StatusOr<RawTensors> OpenRawSafetensors(const std::string& path);
// Does the same for a file that must have only F32, BF16 and F16.
absl::StatusOr<StoredTensors> OpenSafetensors(const std::string& path);

// Fills `values` with elements `offset` onwards of the row-major tensor `name`.
using TensorSource = std::function<absl::Status(
    std::string_view name, int64_t offset, std::span<float> values)>;

struct TensorSpec {
  std::string name;
  Shape shape;
};

// A tensor to be written, in any type.
struct EncodedTensor {
  std::string name;
  ElementType type;
  Shape shape;
  // Fills `bytes` with the elements from `offset` on.
  std::function<absl::Status(int64_t offset, std::span<std::byte> bytes)> read;

  int64_t bytes() const { return Elements(shape) * type.bytes; }
  // Gives all of its bytes to `append`, a piece at a time.
  absl::Status AppendTo(const Append& append) const;
};

// Returns `tensor` with the bytes that its file has.
EncodedTensor Unchanged(const std::string& name, const RawTensor& tensor);
// Returns `tensor` with the values that `values` gives, rounded to `type`.
EncodedTensor Encoded(const TensorSpec& tensor, DType type,
                      const TensorSource& values);

// Writes `tensors`, in order, with the values that `values` gives piece by
// piece. The file appears only once it is whole.
absl::Status WriteSafetensors(const std::string& path,
                              std::span<const TensorSpec> tensors, DType type,
                              const TensorSource& values);

// Gives the bytes of such a file to the caller's function, in place of writing
// them.
absl::Status AppendSafetensors(std::span<const TensorSpec> tensors, DType type,
                               const TensorSource& values,
                               const Append& append);
// The same with a type for each tensor. Other readers need tensors aligned, so
// the wider types are written first.
absl::Status AppendSafetensors(std::span<const TensorSpec> tensors,
                               std::span<const DType> types,
                               const TensorSource& values,
                               const Append& append);
absl::Status AppendSafetensors(std::vector<EncodedTensor> tensors,
                               const Append& append);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_SAFETENSORS_H_
