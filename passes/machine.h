#ifndef SHARDWRIGHT_PASSES_MACHINE_H_
#define SHARDWRIGHT_PASSES_MACHINE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "shardwright/ir/target.h"

namespace shardwright {

// A collective takes `latency` plus its whole tensors' bytes over `rate`.
struct Link {
  double latency = 0;
  double rate = 1;

  bool operator==(const Link&) const = default;
};

// The rates that plans are made for, in seconds, bytes and operations. All
// ranks use the same profile, so all arrive at the same plan.
struct MachineProfile {
  // A built-in profile's name, or the file that it was read from.
  std::string name;
  DeviceKind device = DeviceKind::kCpu;

  // GPUs, or CPU cores, in one node.
  int processors = 1;
  // Of one GPU, or of the node for the CPU.
  int64_t device_bytes = 0;
  int64_t host_bytes = 0;  // Of the node.
  // Of each GPU, for the driver and the libraries.
  int64_t reserved_bytes = 0;

  // Of one GPU, or of one CPU core.
  double fp32_flops = 1;
  double bf16_flops = 1;  // Also stands for fp16.
  double memory_rate = 1;
  double launch_seconds = 0;  // What any op costs, however small.

  Link inside_node;
  Link between_nodes;
  // Each way, between one device and its host, and a node and its disk.
  double host_rate = 1;
  double disk_rate = 1;
  // What all the cores of a GPU node's host read and write together.
  double host_memory_rate = 1;

  int architecture = 0;  // As in Target. It decides which kernels a plan has.

  bool operator==(const MachineProfile&) const = default;
};

// Refuses a size or rate that is out of range, naming the field.
absl::Status CheckProfile(const MachineProfile& profile);

// How many ranks share a node's host memory and disk.
int RanksPerNode(const MachineProfile& profile, const Target& target);

// A recent x86 core, for planning without calibrating.
MachineProfile GenericCpuProfile(int cores, int64_t memory_bytes);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MACHINE_H_
