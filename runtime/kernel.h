#ifndef SHARDWRIGHT_RUNTIME_KERNEL_H_
#define SHARDWRIGHT_RUNTIME_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/type.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// A tensor in device memory. A view or a shard may be aligned only to its
// element size.
struct Buffer {
  TensorType type;
  void* data = nullptr;

  template <typename T>
  T* As() const {
    return static_cast<T*>(data);
  }
};

// One use of an op, which its definition has accepted. An output has an input's
// address where the definition's `aliasing` demands or allows it, and otherwise
// nothing overlaps an output.
struct KernelCall {
  std::string op;
  Attributes attributes;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  // As many bytes as the definition's `workspace` rule gave, with undefined
  // contents, aligned like an allocation.
  std::span<std::byte> workspace;
  Stream* stream = nullptr;
};

// Queues the bound call on its stream. It must outlive the work that it queues.
using Kernel = std::function<absl::Status()>;

// One rank's implementations of the ops of kind kKernel. It outlives its
// kernels.
class KernelLibrary {
 public:
  virtual ~KernelLibrary() = default;

  // Makes every choice that can be made once, from shapes and hardware alone.
  // It reads no tensor, and keeps no reference to `call`.
  virtual absl::StatusOr<Kernel> Bind(const KernelCall& call) = 0;

  // Queues to[i] = from[0][i] + from[1][i] + ..., added in that order in fp32.
  // `to` may be one of `from`, and `from` may be other ranks' memory. This is
  // the arithmetic of the in-process and MPI communicators.
  virtual absl::Status Sum(Stream& stream, DType dtype, void* to,
                           std::span<const void* const> from,
                           int64_t count) = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_KERNEL_H_
