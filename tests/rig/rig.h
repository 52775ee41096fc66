// The host rig: an emulated machine with GPUs, for tests only. docs/gpu.md says
// what it can and cannot show.

#ifndef SHARDWRIGHT_TESTS_RIG_RIG_H_
#define SHARDWRIGHT_TESTS_RIG_RIG_H_

#include <array>
#include <cstdint>

namespace shardwright::rig {

// The emulated cuBLASLt's algorithms, which all compute the same bits.
inline constexpr int kAlgorithms = 3;

struct Options {
  int gpus = 2;
  int64_t gpu_bytes = int64_t{16} << 30;
  // What other programs hold of each GPU, and what each NCCL communicator
  // takes.
  int64_t foreign_bytes = 0;
  int64_t communicator_bytes = 0;
  const char* card = "emulated H100";
  int architecture = 90;
  int nccl_version = 23007;
  int cublas_version = 130100;
  int algorithms = kAlgorithms;  // cuBLASLt proposes only the first so many.
  int cudnn_version = 91900;
  int driver_version = 99000;  // 0 for no driver.
  bool peer_access = true;
  // Runs blocks, warps and lanes from the last to the first.
  bool reverse = false;
  // No collective finishes, and NCCL reports an asynchronous error.
  bool network_down = false;
  // Without it, registering a window succeeds and gives none.
  bool symmetric_memory = true;
  // Without them, cuBLASLt's heuristic finds nothing for a bias or a GELU.
  bool epilogues = true;
  bool graphs = true;  // Without them, no capture begins.

  enum class Cudnn : uint8_t {
    kRight,
    kAbsent,
    kNoEngine,
    kWideWindow,        // Its window has one key too many.
    kWrongKeyGradient,  // It forgets the scale there.
  };
  Cudnn cudnn = Cudnn::kRight;

  enum class Cutlass : uint8_t {
    kRight,
    kNoKernel,
    kSlow,          // By the clock of events, a launch takes a minute.
    kDropsLastRow,  // Of each group, from a weight's gradient.
  };
  Cutlass cutlass = Cutlass::kRight;
};

// Changes the machine and clears its faults. A program starts with the defaults
// and what SHARDWRIGHT_RIG_GPUS (a number) and SHARDWRIGHT_RIG_ORDER (forward
// or reverse) say.
void Configure(const Options& options);

// Calls since the last Configure, outside any capture.
struct Launches {
  int kernels = 0;  // Ours.
  int graphs = 0;
  int matmuls = 0;
  std::array<int64_t, kAlgorithms> matmul_flops{};  // By algorithm.
  int epilogues = 0;
  int cudnn = 0;
  int ragged_samples = 0;  // That cuDNN has computed.
  int cutlass = 0;
  // Real launches of a cuBLASLt kernel that was not loaded yet.
  int late_loads = 0;
};
Launches CountLaunches();

// Over all ranks.
struct NcclUse {
  int communicators = 0;  // That are live, and have launched a collective.
  int windows = 0;
};
NcclUse CountNccl();

}  // namespace shardwright::rig

#endif  // SHARDWRIGHT_TESTS_RIG_RIG_H_
