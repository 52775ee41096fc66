#include "shardwright/engine/setting.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_format.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/engine/agreement.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/platform/host.h"
#include "shardwright/runtime/disk.h"

namespace shardwright {
namespace {

// Whether NVIDIA's driver is loaded, whatever this program can do with it.
bool HasDriver() {
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored);
}

bool HasGpu() {
  const Platform* cuda = FindPlatform(DeviceKind::kCuda);
  return cuda != nullptr && cuda->Describe(std::nullopt, std::nullopt).ok();
}

absl::StatusOr<Machine> RealMachine(
    DeviceKind device, const EngineOptions& options,
    const std::optional<Seat>& seat = std::nullopt) {
  SW_ASSIGN_OR_RETURN(const Platform* platform, RequirePlatform(device));
  if (!seat) return platform->Describe(options.ranks, options.threads);
  const Launcher& launcher = seat->job->launcher();
  if (options.ranks.value_or(launcher.size) != launcher.size) {
    return Invalid("ranks is ", *options.ranks, ", and ", launcher.name,
                   " started ", launcher.size,
                   " processes of one rank each; set ranks=auto");
  }
  if (launcher.size > kMaxRanks) {
    return Invalid(launcher.name, " started ", launcher.size,
                   " processes, and there can be at most ", kMaxRanks,
                   " ranks");
  }
  return platform->DescribeOne(*seat, options.threads);
}

Machine Described(const MachineProfile& profile, const EngineOptions& options) {
  if (profile.device == DeviceKind::kCuda) {
    return {{.device = DeviceKind::kCuda,
             .ranks = options.ranks.value_or(profile.processors),
             .reserved_bytes = profile.reserved_bytes,
             .architecture = profile.architecture},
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

absl::StatusOr<Setting> ResolveHere(const EngineOptions& options, bool to_run,
                                    const std::optional<Seat>& seat) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  const DeviceKind device = ChooseDevice(options);
  const bool on_cuda = device == DeviceKind::kCuda;
  if (options.machine && options.machine->device != device) {
    return Invalid("machine '", options.machine->name, "' describes a ",
                   Name(options.machine->device), " device, and device is ",
                   Name(device));
  }
  if (on_cuda && to_run && options.throttle.link) {
    return Invalid(
        "throttle.link paces CPU ranks only, and the device is cuda");
  }

  Setting setting{.options = options, .seat = seat};
  if (!options.device && !options.machine && !on_cuda && HasDriver()) {
    setting.notes.push_back(
        absl::StrCat("this machine has an NVIDIA driver, and device=auto chose "
                     "the CPU; with device=cuda: ",
                     RealMachine(DeviceKind::kCuda, {}).status().message()));
  }
  const HostLimits host = seat ? seat->host : ReadHostLimits();
  setting.profile = options.machine.value_or(
      on_cuda ? H100Profile()
              : GenericCpuProfile(host.cores, host.memory_bytes));
  if (seat && !on_cuda) {
    // The cost model shares a profile's cores among all the ranks.
    setting.profile.processors *= static_cast<int>(
        CeilDiv(seat->job->processes(), seat->ranks_per_machine));
  }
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
    SW_ASSIGN_OR_RETURN(setting.machine, RealMachine(device, options, seat));
    if (options.machine && !options.memory.device) {
      EngineOptions with_ranks = options;
      with_ranks.ranks = setting.ranks_per_machine();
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
  setting.options.precision.compute = ChooseComputeType(setting.options);
  return setting;
}

// Lowers `bytes` to the least that any process has.
absl::Status TakeLeast(Job& job, int64_t& bytes) {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                      job.Exchange("comparing memory", absl::StrCat(bytes)));
  for (const std::string& other : all) {
    bytes = std::min<int64_t>(bytes, std::stoll(other));
  }
  return absl::OkStatus();
}

// Makes the processes plan for the same card: the oldest that any has.
absl::Status TakeOldestCard(Job& job, Machine& machine) {
  constexpr int kDigits = 4;
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> all,
      job.Exchange("comparing GPUs",
                   absl::StrFormat("%0*d%s", kDigits,
                                   machine.target.architecture, machine.card)));
  const std::string oldest = std::ranges::min(all);
  machine.target.architecture = std::stoi(oldest.substr(0, kDigits));
  machine.card = oldest.substr(kDigits);
  return absl::OkStatus();
}

// With `machine: auto`, real GPUs get the profile of their card.
void ChooseCardProfile(Setting& setting) {
  const Machine& machine = setting.machine;
  if (setting.options.machine || machine.card.empty()) return;
  const auto [profile, is_own] =
      ProfileOfCard(machine.card, machine.target.architecture);
  setting.profile = profile;
  setting.profile.processors = setting.ranks_per_machine();
  if (is_own) return;
  setting.notes.push_back(
      absl::StrCat("there is no built-in profile of the ", machine.card,
                   ", so times are predicted with that of ", profile.name,
                   "; `shardwright calibrate` measures this machine"));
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

Job& Setting::job() const { return seat ? *seat->job : Job::Alone(); }

absl::StatusOr<Setting> Resolve(const EngineOptions& options, bool to_run) {
  SW_ASSIGN_OR_RETURN(Setting setting,
                      ResolveHere(options, to_run, std::nullopt));
  ChooseCardProfile(setting);
  return setting;
}

absl::StatusOr<Setting> Resolve(const EngineOptions& options,
                                LaunchedJob& job) {
  SW_ASSIGN_OR_RETURN(const Seat seat, FindSeat(job));
  absl::StatusOr<Setting> setting = ResolveHere(options, /*to_run=*/true, seat);
  SW_RETURN_IF_ERROR(job.Agree("checking options", setting.status()));
  SW_RETURN_IF_ERROR(CompareOptions(job, setting->options));
  SW_RETURN_IF_ERROR(TakeLeast(job, setting->machine.capacity_bytes));
  SW_RETURN_IF_ERROR(TakeLeast(job, setting->disk_capacity));
  if (setting->options.device == DeviceKind::kCuda) {
    SW_RETURN_IF_ERROR(TakeOldestCard(job, setting->machine));
  }
  ChooseCardProfile(*setting);
  return setting;
}

absl::Status FitToFreeMemory(Setting& setting) {
  Machine& machine = setting.machine;
  const absl::StatusOr<std::optional<int64_t>> room =
      FindPlatform(machine.target.device)
          ->ArenaRoom(machine.target, setting.seat ? &*setting.seat : nullptr);
  SW_RETURN_IF_ERROR(
      setting.job().Agree("measuring free memory", room.status()));
  if (!*room) return absl::OkStatus();
  int64_t capacity = **room + machine.target.reserved_bytes;
  SW_RETURN_IF_ERROR(TakeLeast(setting.job(), capacity));
  // The libraries may take a little over their allowance, which is no news.
  if (capacity < setting.budget() - machine.target.reserved_bytes) {
    setting.shortage = absl::StrCat(
        "the GPU's memory is partly in use, so each rank has ",
        FormatBytes(capacity), " of the ", FormatBytes(setting.budget()),
        " that it could; stop other programs that use the GPU");
    setting.notes.push_back(setting.shortage);
  }
  machine.capacity_bytes = std::min(machine.capacity_bytes, capacity);
  return absl::OkStatus();
}

absl::StatusOr<int> ChooseRanks(const EngineOptions& options) {
  if (options.ranks) return *options.ranks;
  SW_ASSIGN_OR_RETURN(const std::optional<Launcher> launcher, DetectLauncher());
  if (launcher && launcher->size == 0) {
    return Invalid(launcher->name,
                   " does not say how many processes it started; set ranks");
  }
  if (launcher) return launcher->size;
  SW_ASSIGN_OR_RETURN(
      const Setting setting,
      Resolve({.device = options.device, .machine = options.machine},
              /*to_run=*/false));
  return setting.machine.target.ranks;
}

DType ChooseComputeType(const EngineOptions& options) {
  if (options.precision.compute) return *options.precision.compute;
  return ChooseDevice(options) == DeviceKind::kCuda ? DType::kBF16
                                                    : DType::kF32;
}

DeviceKind ChooseDevice(const EngineOptions& options) {
  if (options.device) return *options.device;
  if (options.machine) return options.machine->device;
  return HasGpu() ? DeviceKind::kCuda : DeviceKind::kCpu;
}

}  // namespace shardwright
