#ifndef SHARDWRIGHT_COMM_NCCL_WINDOWS_H_
#define SHARDWRIGHT_COMM_NCCL_WINDOWS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/nccl/clique.h"
#include "shardwright/runtime/device.h"

namespace shardwright::cuda {

// GPU memory that is registered with NCCL as symmetric windows, which lets it
// use its faster kernels where the system has them. Every rank must allocate
// the same sizes in the same order, and use the same offsets, as arenas do.
class Windows {
 public:
  // Whether the NCCL that is loaded has sound windows, and NCCL_WIN_ENABLE
  // leaves them on.
  static bool Available();

  // `clique` must have one rank in this process.
  explicit Windows(std::shared_ptr<Clique> clique);

  // Allocates without waiting for other ranks, so the call may fail on only
  // some of them. The GPU must be selected.
  absl::StatusOr<Memory> Allocate(int64_t bytes);

  // Registers what has been allocated since the last call, together with the
  // other ranks.
  absl::Status Register();

 private:
  struct Block;

  std::shared_ptr<Clique> clique_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Block>> unregistered_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_WINDOWS_H_
