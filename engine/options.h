#ifndef SHARDWRIGHT_ENGINE_OPTIONS_H_
#define SHARDWRIGHT_ENGINE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"
#include "shardwright/nn/loss_scale.h"
#include "shardwright/nn/optimizers.h"
#include "shardwright/nn/schedule.h"
#include "shardwright/passes/machine.h"

namespace shardwright {

inline constexpr int kMaxRanks = 16384;
inline constexpr int kMaxThreads = 1024;
inline constexpr int64_t kMaxBatch = 1 << 24;

// The choices that fix the order of a step's sums, and so the bits of its
// result.
struct SumOrder {
  int ranks = 1;
  int threads = 1;
  int64_t micro_batch = 1;
  // The parameters whose gradients accumulate whole, and are reduced once.
  std::set<std::string> reduced_once;
  // Whether `auto` chose stage 0, which sums the gradient norm in another
  // order.
  bool chose_replicas = false;
  Degrees degrees;

  Mesh mesh() const { return {ranks, degrees}; }
  bool operator==(const SumOrder&) const = default;
};

// How to train. The members have the names and meanings of the config keys in
// docs/keys.md, and an empty optional is `auto`.
struct EngineOptions {
  struct Batch {
    int64_t global = 8;            // Samples per optimizer step.
    std::optional<int64_t> micro;  // Samples per micro-batch.
    // The sizes of some typical steps, if many have fewer samples than
    // `global`, as when samples are packed. An `auto` micro-batch is chosen for
    // these sizes. This is not a config key.
    std::vector<int64_t> typical;
  };
  enum class Matmul : uint8_t { kAuto, kFp8 };
  struct Precision {
    std::optional<DType> compute;
    DType reduce = DType::kF32;
    nn::LossScale loss_scale;
    // Each is fp32 or bf16.
    DType moments = DType::kF32;
    DType master = DType::kF32;
    Matmul matmul = Matmul::kAuto;

    bool has_dynamic_scale() const {
      return compute == DType::kF16 && !loss_scale.fixed;
    }
  };
  // Sizes are bytes per rank.
  struct Memory {
    struct Disk {
      std::string path;  // A folder for scratch files. Empty means no disk.
      std::optional<int64_t> size;
    };
    std::optional<int64_t> device;
    std::optional<int64_t> host;
    Disk disk;
  };
  struct Sharding {
    std::optional<int> stage;
    // The bucket caps are in bytes. 0 gives each tensor a collective of its
    // own.
    std::optional<int64_t> gather_bucket;
    std::optional<int64_t> reduce_bucket;
    // Whether to plan for the stage `auto` too, and add a note if that is
    // clearly faster than the pinned stage. This is not a config key.
    bool compare_with_auto = false;
  };
  enum class Quantize : uint8_t { kNone, kNf4 };
  enum class Recompute : uint8_t { kNone, kFull };
  // Tier::kDevice stands for the config's `none`.
  struct Offload {
    std::optional<Tier> optimizer;
    std::optional<Tier> parameters;
    std::optional<Tier> activations;  // Cannot be the disk.
    // Where offloaded optimizer state is updated: on the device or the host.
    std::optional<Tier> update;
    std::optional<Tier> gradients;

    static Offload None() {
      return {Tier::kDevice, Tier::kDevice, Tier::kDevice};
    }
  };
  // Limits on each rank's links, in bytes a second. An empty one is no limit.
  struct Throttle {
    std::optional<double> link;
    // The host's and the disk's limits apply to each direction.
    std::optional<double> host;
    std::optional<double> disk;
    // The link of each pretended node of so many ranks, which they share.
    std::optional<double> network;
    std::optional<int> ranks_per_node;
  };
  struct Compile {
    std::string pipeline = "default";  // The name of a registered pipeline.
    std::vector<std::string> disable;  // Names of passes.
    std::string dump;                  // A folder for the IR after each pass.
    bool serial = false;               // Run one instruction at a time.
    bool poison = false;               // Fill released memory with NaN.
    bool cuda_graphs = true;           // Replay kernels as CUDA graphs.
  };

  Batch batch;
  int64_t steps = 100;  // The length of the schedule.
  uint64_t seed = 0;
  nn::OptimizerOptions optimizer;
  nn::Schedule schedule;
  Precision precision;
  // How frozen matrices are stored. It is the key model.quantize.
  Quantize quantize = Quantize::kNone;
  std::optional<DeviceKind> device;
  std::optional<int> ranks;
  std::optional<int> threads;
  Memory memory;
  Sharding sharding;
  std::optional<Recompute> recompute;
  Offload offload;
  Compile compile;
  std::optional<MachineProfile> machine;
  Throttle throttle;
  // Seconds that a rank waits for the others in any one collective.
  double timeout = 600;
  PinnedDegrees parallel;

  // The order of sums in an earlier run that this one continues. Options that
  // are `auto` follow it where it fits, and the plan has a note where it does
  // not. This is not a config key.
  std::optional<SumOrder> earlier;
  // If false, the engine cannot take steps, and has no gradients and no
  // optimizer state. This is not a config key.
  bool trains = true;
  // Whether to keep each step's gradients for Engine::ReadGradient. They take 4
  // bytes a parameter, and lie with the optimizer's state. This is not a config
  // key.
  bool keep_gradients = false;
};

// Refuses a value outside its range, naming the key.
absl::Status CheckOptions(const EngineOptions& options);

// Refuses a schedule that is longer than `steps`. It is apart from CheckOptions
// because a config with `epochs` has its `steps` only once the data is open.
absl::Status CheckScheduleFits(const EngineOptions& options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_OPTIONS_H_
