#include "shardwright/engine/run_setup.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_format.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/engine/agreement.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/platform/cpu_profile.h"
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
    const std::optional<ProcessPlacement>& placement = std::nullopt) {
  SW_ASSIGN_OR_RETURN(const Platform* platform, RequirePlatform(device));
  if (!placement) return platform->Describe(options.ranks, options.threads);
  const Launcher& launcher = placement->job->launcher();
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
  return platform->DescribeOne(*placement, options.threads);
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

absl::Status FindDisk(RunSetup& setup) {
  const std::string& path = setup.options.memory.disk.path;
  if (path.empty()) return absl::OkStatus();
  if (setup.is_described) {
    setup.disk_capacity = kNoLimit;
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const DiskInfo disk, InspectDisk(path));
  setup.disk_capacity = disk.capacity_bytes;
  setup.disk_is_ram = disk.in_memory;
  if (disk.in_memory) {
    setup.notes.push_back(absl::StrCat(
        "memory.disk.path is ", path,
        ", a file system in RAM, so what goes there saves no memory"));
  }
  return absl::OkStatus();
}

absl::StatusOr<RunSetup> ResolveHere(
    const EngineOptions& options, bool to_run,
    const std::optional<ProcessPlacement>& placement) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  const DeviceKind device = ChooseDevice(options);
  const bool on_cuda = device == DeviceKind::kCuda;
  if (options.machine && options.machine->device != device) {
    return Invalid("machine '", options.machine->name, "' describes a ",
                   Name(options.machine->device), " device, and device is ",
                   Name(device));
  }
  if (on_cuda && to_run &&
      (options.throttle.link || options.throttle.network)) {
    return Invalid(options.throttle.link ? "throttle.link" : "throttle.network",
                   " paces CPU ranks only, and the device is cuda");
  }

  RunSetup setup{.options = options, .placement = placement};
  if (!options.device && !options.machine && !on_cuda && HasDriver()) {
    setup.notes.push_back(
        absl::StrCat("this machine has an NVIDIA driver, and device=auto chose "
                     "the CPU; with device=cuda: ",
                     RealMachine(DeviceKind::kCuda, {}).status().message()));
  }
  const HostLimits host = placement ? placement->host : ReadHostLimits();
  setup.profile = options.machine.value_or(
      on_cuda ? H100Profile()
              : GenericCpuProfile(host.cores, host.memory_bytes));
  if (!options.machine && !on_cuda)
    SetCpuRates(LevelOfThisCpu(), setup.profile);
  if (placement && !on_cuda) {
    // The cost model shares a profile's cores among all the ranks.
    setup.profile.processors *= static_cast<int>(
        CeilDiv(placement->job->processes(), placement->ranks_per_machine));
  }
  if (!to_run && (options.machine || (on_cuda && !HasGpu()))) {
    setup.machine = Described(setup.profile, options);
    setup.host_capacity = setup.profile.host_bytes;
    setup.is_described = true;
  } else {
    setup.host_capacity = UsableBytes(host);
    if (options.machine && !options.memory.host) {
      setup.host_capacity =
          std::min(setup.host_capacity, setup.profile.host_bytes);
    }
    SW_ASSIGN_OR_RETURN(setup.machine, RealMachine(device, options, placement));
    if (options.machine && !options.memory.device) {
      EngineOptions with_ranks = options;
      with_ranks.ranks = setup.ranks_per_machine();
      setup.options.memory.device =
          Described(setup.profile, with_ranks).capacity_bytes;
    }
  }

  SW_RETURN_IF_ERROR(FindDisk(setup));
  if (Target& target = setup.machine.target;
      options.earlier && !options.threads &&
      options.earlier->ranks == target.ranks) {
    target.threads = std::min(target.threads, options.earlier->threads);
  }
  setup.options.device = device;
  setup.options.ranks = setup.machine.target.ranks;
  if (!on_cuda) setup.options.threads = setup.machine.target.threads;
  setup.options.precision.compute = ChooseComputeType(setup.options);
  return setup;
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

// Makes the processes plan for the same CPU: the slowest that any has.
absl::Status TakeSlowestCpu(Job& job, RunSetup& setup) {
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> all,
      job.Exchange("comparing CPUs",
                   absl::StrCat(static_cast<int>(LevelOfThisCpu()))));
  if (!setup.options.machine) {
    SetCpuRates(static_cast<CpuLevel>(std::stoi(std::ranges::min(all))),
                setup.profile);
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

// With `machine: auto`, real GPUs get the profile of their card. A profile that
// is named stays, even if it was tuned on another card.
void ChooseCardProfile(RunSetup& setup) {
  const Machine& machine = setup.machine;
  if (machine.card.empty()) return;
  if (const std::string& card = setup.profile.card;
      !card.empty() && card != machine.card) {
    setup.notes.push_back(absl::StrCat(
        "the kernels of ", setup.profile.name, " were timed on the ", card,
        ", and may not be the fastest on the ", machine.card,
        "; `shardwright calibrate CONFIG` times them here"));
  }
  if (setup.options.machine) return;
  const auto [profile, is_own] =
      ProfileOfCard(machine.card, machine.target.architecture);
  setup.profile = profile;
  setup.profile.processors = setup.ranks_per_machine();
  if (is_own) return;
  setup.notes.push_back(
      absl::StrCat("there is no built-in profile of the ", machine.card,
                   ", so times are predicted with that of ", profile.name,
                   "; `shardwright calibrate` measures this machine"));
}

absl::Status CheckCardHasFp8(const RunSetup& setup) {
  const Machine& machine = setup.machine;
  if (setup.options.precision.matmul != EngineOptions::Matmul::kFp8 ||
      fp8::IsSupported(machine.target)) {
    return absl::OkStatus();
  }
  const int has = machine.target.architecture;
  return Invalid("precision.matmul is fp8, which needs compute capability ",
                 fp8::kLeastArchitecture / 10, ".",
                 fp8::kLeastArchitecture % 10, " or later, and ",
                 machine.card.empty()
                     ? absl::StrCat("machine '", setup.profile.name, "'")
                     : absl::StrCat("the ", machine.card),
                 has == 0 ? " gives no architecture"
                          : absl::StrCat(" has ", has / 10, ".", has % 10),
                 "; set precision.matmul=auto");
}

}  // namespace

OffloadCapacity RunSetup::capacity() const {
  const int ranks = ranks_per_machine();
  const int64_t host = host_capacity / ranks;
  const int64_t disk =
      disk_capacity == kNoLimit ? kNoLimit : disk_capacity / ranks;
  return {std::min(options.memory.host.value_or(host), host),
          std::min(options.memory.disk.size.value_or(disk), disk), host,
          machine.target.device == DeviceKind::kCpu, disk_is_ram};
}

CostModel RunSetup::CostsOn(const Target& target) const {
  const EngineOptions::Throttle& throttle = options.throttle;
  std::optional<int> ranks_per_node = throttle.ranks_per_node;
  if (!ranks_per_node && placement && target.device == DeviceKind::kCpu)
    ranks_per_node = placement->ranks_per_machine;
  return {profile,
          target,
          {throttle.link, throttle.host, throttle.disk, throttle.network,
           ranks_per_node}};
}

Job& RunSetup::job() const {
  return placement ? *placement->job : Job::Alone();
}

absl::StatusOr<RunSetup> Resolve(const EngineOptions& options, bool to_run) {
  SW_ASSIGN_OR_RETURN(RunSetup setup,
                      ResolveHere(options, to_run, std::nullopt));
  ChooseCardProfile(setup);
  SW_RETURN_IF_ERROR(CheckCardHasFp8(setup));
  return setup;
}

absl::StatusOr<RunSetup> Resolve(const EngineOptions& options,
                                 LaunchedJob& job) {
  SW_ASSIGN_OR_RETURN(const ProcessPlacement placement, PlaceProcess(job));
  absl::StatusOr<RunSetup> setup =
      ResolveHere(options, /*to_run=*/true, placement);
  SW_RETURN_IF_ERROR(job.Agree("checking options", setup.status()));
  SW_RETURN_IF_ERROR(CompareOptions(job, setup->options));
  SW_RETURN_IF_ERROR(TakeLeast(job, setup->machine.capacity_bytes));
  SW_RETURN_IF_ERROR(TakeLeast(job, setup->disk_capacity));
  if (setup->options.device == DeviceKind::kCuda) {
    SW_RETURN_IF_ERROR(TakeOldestCard(job, setup->machine));
  } else {
    SW_RETURN_IF_ERROR(TakeSlowestCpu(job, *setup));
  }
  ChooseCardProfile(*setup);
  SW_RETURN_IF_ERROR(CheckCardHasFp8(*setup));
  return setup;
}

absl::Status FitToFreeMemory(RunSetup& setup) {
  Machine& machine = setup.machine;
  const absl::StatusOr<std::optional<int64_t>> room =
      FindPlatform(machine.target.device)
          ->ArenaRoom(machine.target,
                      setup.placement ? &*setup.placement : nullptr);
  SW_RETURN_IF_ERROR(setup.job().Agree("measuring free memory", room.status()));
  if (!*room) return absl::OkStatus();
  int64_t capacity = **room + machine.target.reserved_bytes;
  SW_RETURN_IF_ERROR(TakeLeast(setup.job(), capacity));
  // The libraries may take a little over their allowance, which is no news.
  if (capacity < setup.budget() - machine.target.reserved_bytes) {
    setup.shortage = absl::StrCat(
        "the GPU's memory is partly in use, so each rank has ",
        FormatBytes(capacity), " of the ", FormatBytes(setup.budget()),
        " that it could; stop other programs that use the GPU");
    setup.notes.push_back(setup.shortage);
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
      const RunSetup setup,
      Resolve({.device = options.device, .machine = options.machine},
              /*to_run=*/false));
  return setup.machine.target.ranks;
}

DType ChooseComputeType(const EngineOptions& options) {
  if (options.precision.compute) return *options.precision.compute;
  if (options.precision.matmul == EngineOptions::Matmul::kFp8)
    return DType::kBF16;
  return ChooseDevice(options) == DeviceKind::kCuda ? DType::kBF16
                                                    : DType::kF32;
}

DeviceKind ChooseDevice(const EngineOptions& options) {
  if (options.device) return *options.device;
  if (options.machine) return options.machine->device;
  return HasGpu() ? DeviceKind::kCuda : DeviceKind::kCpu;
}

}  // namespace shardwright
