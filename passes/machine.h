#ifndef SHARDWRIGHT_PASSES_MACHINE_H_
#define SHARDWRIGHT_PASSES_MACHINE_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "shardwright/ir/target.h"

namespace shardwright {

// A gather among all the ranks of a node, or of two, takes `latency` plus its
// whole tensors' bytes over `rate`. ir/links.h scales that to other groups.
struct Link {
  double latency = 0;
  double rate = 1;

  bool operator==(const Link&) const = default;
};

// The fastest way that `calibrate` found to run one call of an op.
struct TunedKernel {
  std::string kernel;  // Its name in kernels/catalog/.
  // One of that kernel's algorithms, or empty for its library's own choice.
  std::string algorithm;
  // The call's operations over its whole time, launches and traffic included.
  double flops = 1;

  bool operator==(const TunedKernel&) const = default;
};

// The rates that plans are made for, in seconds, bytes and operations. All
// ranks use the same profile, so all arrive at the same plan.
struct MachineProfile {
  // A built-in profile's name, or the file that it was read from.
  std::string name;
  DeviceKind device = DeviceKind::kCpu;

  // GPUs, or CPU cores, in one node.
  int processors = 1;
  // The memory of one GPU, or of the whole node for the CPU.
  int64_t device_bytes = 0;
  int64_t host_bytes = 0;  // The node's memory.
  // The memory that the driver and the libraries take on each GPU.
  int64_t reserved_bytes = 0;

  // These rates are those of one GPU, or of one CPU core.
  double fp32_flops = 1;
  double bf16_flops = 1;  // Also stands for fp16.
  double memory_rate = 1;
  double launch_seconds = 0;  // What any op costs, however small.

  Link inside_node;
  Link between_nodes;
  // The rate in each direction between one device and its host, and between a
  // node and its disk.
  double host_rate = 1;
  double disk_rate = 1;
  // The rate at which all the cores of a GPU node's host read and write memory
  // together.
  double host_memory_rate = 1;

  // The compute capability, as in Target. It decides which kernels a plan has.
  int architecture = 0;

  // By the name that passes/tuning.h gives a call.
  std::map<std::string, TunedKernel> kernels;
  // The driver's name for the GPU that they were timed on, if that is known.
  std::string card;

  bool operator==(const MachineProfile&) const = default;
};

// Refuses a size or rate that is out of range, naming the field.
absl::Status CheckProfile(const MachineProfile& profile);

// How many ranks share a node's host memory and disk.
int RanksPerNode(const MachineProfile& profile, const Target& target);

// The profile of a recent x86 machine, for planning without calibrating.
MachineProfile GenericCpuProfile(int cores, int64_t memory_bytes);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MACHINE_H_
