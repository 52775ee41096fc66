#include "shardwright/train/engine/setting.h"

#include <filesystem>
#include <system_error>

#include "shardwright/base/status.h"
#include "shardwright/runtime/disk.h"
#include "shardwright/train/engine/host.h"

namespace shardwright {
namespace {

const char* NameOf(DeviceKind device) {
  return device == DeviceKind::kCuda ? "cuda" : "cpu";
}

// Whether NVIDIA's driver is loaded, whatever this program can do with it.
bool HasDriver() {
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored);
}

bool HasGpu() {
  const Platform* cuda = FindPlatform(DeviceKind::kCuda);
  return cuda != nullptr && cuda->Describe(std::nullopt, std::nullopt).ok();
}

absl::StatusOr<Machine> RealMachine(DeviceKind device,
                                    const EngineOptions& options) {
  const Platform* platform = FindPlatform(device);
  if (platform == nullptr) {
    return Invalid(
        "device is cuda, but this program was built without CUDA; use "
        "device=cpu, or build it where there is a CUDA toolkit");
  }
  return platform->Describe(options.ranks, options.threads);
}

Machine Described(const MachineProfile& profile, const EngineOptions& options) {
  if (profile.device == DeviceKind::kCuda) {
    return {{.device = DeviceKind::kCuda,
             .ranks = options.ranks.value_or(profile.processors),
             .reserved_bytes = profile.reserved_bytes},
            profile.device_bytes};
  }
  const int ranks = options.ranks.value_or(1);
  return {{.ranks = ranks,
           .threads = options.threads.value_or(
               std::max(1, profile.processors / ranks))},
          profile.device_bytes / ranks};
}

absl::Status FindDisk(Setting& setting) {
  const std::string& path = setting.options.memory.disk.path;
  if (path.empty()) return absl::OkStatus();
  if (setting.is_described) {
    setting.disk_capacity = kNoLimit;
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const DiskInfo disk, InspectDisk(path));
  setting.disk_capacity = disk.capacity_bytes;
  setting.disk_is_ram = disk.in_memory;
  if (disk.in_memory) {
    setting.notes.push_back(absl::StrCat(
        "memory.disk.path is ", path,
        ", a file system in RAM, so what goes there saves no memory"));
  }
  return absl::OkStatus();
}

}  // namespace

Backing Setting::backing() const {
  const int ranks = ranks_per_machine();
  const int64_t host = host_capacity / ranks;
  const int64_t disk =
      disk_capacity == kNoLimit ? kNoLimit : disk_capacity / ranks;
  return {std::min(options.memory.host.value_or(host), host),
          std::min(options.memory.disk.size.value_or(disk), disk), host,
          machine.target.device == DeviceKind::kCpu, disk_is_ram};
}

absl::StatusOr<Setting> Resolve(const EngineOptions& options, bool to_run) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  const auto automatic = [&] {
    if (options.machine) return options.machine->device;
    return HasGpu() ? DeviceKind::kCuda : DeviceKind::kCpu;
  };
  const DeviceKind device = options.device ? *options.device : automatic();
  const bool on_cuda = device == DeviceKind::kCuda;
  if (options.machine && options.machine->device != device) {
    return Invalid("machine '", options.machine->name, "' describes a ",
                   NameOf(options.machine->device), " device, and device is ",
                   NameOf(device));
  }
  if (on_cuda && to_run && options.throttle.link) {
    return Invalid(
        "throttle.link paces CPU ranks only, and the device is cuda");
  }

  Setting setting{.options = options};
  if (!options.device && !options.machine && !on_cuda && HasDriver()) {
    setting.notes.push_back(
        absl::StrCat("this machine has an NVIDIA driver, and device=auto chose "
                     "the CPU; with device=cuda: ",
                     RealMachine(DeviceKind::kCuda, {}).status().message()));
  }
  const HostLimits host = ReadHostLimits();
  setting.profile = options.machine.value_or(
      on_cuda ? H100Profile()
              : GenericCpuProfile(host.cores, host.memory_bytes));
  if (!to_run && (options.machine || (on_cuda && !HasGpu()))) {
    setting.machine = Described(setting.profile, options);
    setting.host_capacity = setting.profile.host_bytes;
    setting.is_described = true;
  } else {
    setting.host_capacity = UsableBytes(host);
    if (options.machine && !options.memory.host) {
      setting.host_capacity =
          std::min(setting.host_capacity, setting.profile.host_bytes);
    }
    SW_ASSIGN_OR_RETURN(setting.machine, RealMachine(device, options));
    if (options.machine && !options.memory.device) {
      EngineOptions with_ranks = options;
      with_ranks.ranks = setting.machine.target.ranks;
      setting.options.memory.device =
          Described(setting.profile, with_ranks).capacity_bytes;
    }
  }

  SW_RETURN_IF_ERROR(FindDisk(setting));
  if (Target& target = setting.machine.target;
      options.earlier && !options.threads &&
      options.earlier->ranks == target.ranks) {
    target.threads = std::min(target.threads, options.earlier->threads);
  }
  setting.options.device = device;
  setting.options.ranks = setting.machine.target.ranks;
  if (!on_cuda) setting.options.threads = setting.machine.target.threads;
  setting.options.precision.compute =
      options.precision.compute.value_or(on_cuda ? DType::kBF16 : DType::kF32);
  return setting;
}

}  // namespace shardwright
