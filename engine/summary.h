#ifndef SHARDWRIGHT_ENGINE_SUMMARY_H_
#define SHARDWRIGHT_ENGINE_SUMMARY_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/engine/options.h"

namespace shardwright {

// What was decided before anything was allocated, per rank and per step.
struct PlanSummary {
  // One tier's bytes by category. Scratch is counted at the moment when the
  // step uses the most.
  struct Memory {
    int64_t masters = 0;
    int64_t optimizer = 0;
    int64_t working_copies = 0;
    int64_t gathered_weights = 0;
    int64_t gradients = 0;
    int64_t activations = 0;
    int64_t temporaries = 0;
    // Offloaded tensors on their way in or out, and on the host the batch.
    int64_t staging = 0;
    int64_t gaps = 0;      // Between buffers.
    int64_t reserved = 0;  // For the driver and its libraries.
  };

  // The decisions for one block, as counts of its parameters.
  struct Block {
    std::string name;
    int64_t parameters = 0;
    int64_t sharded = 0;
    // Counts the parameters that are gathered once a step, or never because
    // they are not sharded.
    int64_t gathered_once = 0;
    int64_t reduced_once = 0;
    std::string recompute;  // "none", "cheap" or "full".
    // Where the weights that the model reads, the optimizer's state and the
    // gradients live.
    PerTier<int64_t> weights;
    PerTier<int64_t> optimizer;
    PerTier<int64_t> gradients;
    int64_t updated_on_host = 0;
    bool offloads_activations = false;

    bool operator==(const Block&) const = default;
  };

  // All the uses of one kernel for one matmul, grouped matmul or attention op.
  struct KernelTime {
    std::string op;
    std::string kernel;
    bool tensor_cores = false;
    // Whether it leaves tensor cores idle although its operands have 16 bits.
    bool slow_path = false;
    double seconds = 0;           // Predicted, over a step.
    int64_t workspace_bytes = 0;  // The most that one use needs.
  };

  // The work on whole matrices. It is all zeros under another optimizer.
  struct Muon {
    int64_t matrices = 0;  // Each of a stack counts.
    int64_t parameters = 0;
    int64_t rounds = 0;
    double seconds = 0;  // Predicted, for one rank's Newton-Schulz iterations.
    // The share of that time, over all ranks, that goes to real matrices and
    // not to a round's empty places.
    double balance = 0;
  };

  // A mesh that the search passed over.
  struct Layout {
    Mesh mesh;
    double step_seconds = 0;
    bool simulated = false;  // If not, the time is only estimated.
  };

  // With every `auto` resolved that has one value. The stage, recomputation and
  // buckets are chosen per tensor, and the same options choose the same again.
  EngineOptions options;
  std::string machine;  // The profile's name.

  // Facts that the user may not expect, such as why `auto` passed over a GPU.
  std::vector<std::string> notes;
  // Conditions that will make the run far slower than the hardware could be.
  std::vector<std::string> warnings;

  int64_t parameters = 0;  // Of the whole model.
  int64_t micro_steps = 0;
  // The token-wise parts of the blocks that are recomputed in full run in this
  // many slices of the sequence.
  int slices = 1;
  SumOrder order;                 // It has the mesh.
  std::vector<Layout> next_best;  // The fastest first.

  int64_t device_bytes = 0;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;
  // The least memory.device that the other options allow.
  int64_t min_device_bytes = 0;
  Memory memory;  // Of the device.
  Memory host_memory;
  Memory disk_memory;
  // The budget of each tier. The disk's is 0 with no path, and -1 for a disk of
  // unknown size.
  TierBytes budget;

  // The model's own arithmetic for one sample, forward and backward: that of
  // matmuls and attention, with nothing that is computed a second time.
  double sample_flops = 0;
  // The part of sample_flops that is attention.
  double sample_attention_flops = 0;

  // The traffic between ranks, counted as the sizes of whole tensors.
  int64_t gathered_bytes = 0;
  int64_t reduced_bytes = 0;
  int64_t exchanged_bytes = 0;  // By all-to-alls.
  // All of that again, by the axes that it runs along, such as "shard+tensor".
  std::map<std::string, int64_t> axis_bytes;
  TierTraffic moved;

  // These times are simulated. step_seconds exceeds compute_seconds by the
  // communication and copying that nothing hides.
  double step_seconds = 0;
  double compute_seconds = 0;
  double link_seconds = 0;
  // The time for which each link's busier direction is in use.
  double host_link_seconds = 0;
  double disk_seconds = 0;

  std::vector<KernelTime> kernels;  // The longest first.
  Muon muon;
  std::vector<Block> blocks;
  // Each pass's time, in compiling the chosen training step.
  std::vector<std::pair<std::string, double>> pass_seconds;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_SUMMARY_H_
