#include "shardwright/passes/machine.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "shardwright/base/status.h"

namespace shardwright {

absl::Status CheckProfile(const MachineProfile& profile) {
  using Field = std::tuple<const char*, double, double>;
  for (const auto& [name, value, least] :
       {Field("processors", profile.processors, 1),
        Field("device_bytes", profile.device_bytes, 1),
        Field("host_bytes", profile.host_bytes, 1),
        Field("reserved_bytes", profile.reserved_bytes, 0),
        Field("fp32_flops", profile.fp32_flops, 1),
        Field("bf16_flops", profile.bf16_flops, 1),
        Field("memory_rate", profile.memory_rate, 1),
        Field("launch_seconds", profile.launch_seconds, 0),
        Field("inside_node.latency", profile.inside_node.latency, 0),
        Field("inside_node.rate", profile.inside_node.rate, 1),
        Field("between_nodes.latency", profile.between_nodes.latency, 0),
        Field("between_nodes.rate", profile.between_nodes.rate, 1),
        Field("host_rate", profile.host_rate, 1),
        Field("disk_rate", profile.disk_rate, 1),
        Field("host_memory_rate", profile.host_memory_rate, 1)}) {
    if (!std::isfinite(value) || value < least) {
      return Invalid(name, " is ", value, ", and must be finite and at least ",
                     least);
    }
  }
  if (profile.device == DeviceKind::kCpu && profile.architecture != 0) {
    return Invalid("architecture is for GPUs, and device is cpu");
  }
  if (profile.device == DeviceKind::kCpu && !profile.kernels.empty()) {
    return Invalid("kernels is for GPUs, and device is cpu");
  }
  for (const auto& [call, tuned] : profile.kernels) {
    if (std::isfinite(tuned.flops) && tuned.flops >= 1) continue;
    return Invalid("kernels gives '", call, "' ", tuned.flops,
                   " flops, and that must be finite and at least 1");
  }
  if (profile.architecture != 0 && profile.architecture < 80) {
    return Invalid("architecture is ", profile.architecture,
                   ", and must be at least 80, for compute capability 8.0");
  }
  return absl::OkStatus();
}

int RanksPerNode(const MachineProfile& profile, const Target& target) {
  if (target.device == DeviceKind::kCpu) return target.ranks;
  return std::min(target.ranks, profile.processors);
}

MachineProfile GenericCpuProfile(int cores, int64_t memory_bytes) {
  return {.name = "cpu",
          .processors = cores,
          .device_bytes = memory_bytes,
          .host_bytes = memory_bytes,
          .fp32_flops = 80e9,
          .bf16_flops = 80e9,
          .memory_rate = 20e9,
          .launch_seconds = 2e-6,
          .inside_node = {50e-6, 5e9},
          .between_nodes = {200e-6, 1e9},
          .host_rate = 8e9,
          .disk_rate = 1e9,
          .host_memory_rate = 20e9};
}

}  // namespace shardwright
