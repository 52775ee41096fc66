#include "shardwright/engine/refusal.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/text.h"

namespace shardwright {
namespace {

using Fits = std::function<bool(const RunSetup&)>;
using Offload = EngineOptions::Offload;

struct Change {
  std::string text;
  std::function<void(RunSetup&)> make;
};

// The pinned options that could be costing memory.
std::vector<Change> Relaxations(const EngineOptions& options) {
  std::vector<Change> changes;
  if (options.batch.micro.value_or(1) > 1) {
    changes.push_back(
        {"batch.micro=auto", [](RunSetup& s) { s.options.batch.micro = {}; }});
  }
  if (options.recompute) {
    changes.push_back(
        {"recompute=auto", [](RunSetup& s) { s.options.recompute = {}; }});
  }
  if (options.sharding.stage.value_or(3) < 3) {
    changes.push_back({"sharding.stage=auto",
                       [](RunSetup& s) { s.options.sharding.stage = {}; }});
  }
  if (options.parallel != PinnedDegrees()) {
    changes.push_back({"each degree of parallel set to auto",
                       [](RunSetup& s) { s.options.parallel = {}; }});
  }
  if (options.sharding.gather_bucket || options.sharding.reduce_bucket) {
    changes.push_back({"buckets of auto size", [](RunSetup& s) {
                         s.options.sharding = {s.options.sharding.stage};
                       }});
  }
  for (const auto& [key, tier] : {std::pair("optimizer", &Offload::optimizer),
                                  {"parameters", &Offload::parameters},
                                  {"activations", &Offload::activations},
                                  {"gradients", &Offload::gradients}}) {
    if (!(options.offload.*tier)) continue;
    changes.push_back({absl::StrCat("offload.", key, "=auto"),
                       [tier](RunSetup& s) { s.options.offload.*tier = {}; }});
  }
  if (options.memory.host) {
    changes.push_back(
        {"memory.host=auto", [](RunSetup& s) { s.options.memory.host = {}; }});
  }
  if (options.memory.disk.size) {
    changes.push_back({"memory.disk.size=auto",
                       [](RunSetup& s) { s.options.memory.disk.size = {}; }});
  }
  return changes;
}

// Returns the same RunSetup with a disk, and with state that may go there.
RunSetup WithDisk(RunSetup setup) {
  setup.disk_capacity = kNoLimit;
  for (const auto tier : {&Offload::optimizer, &Offload::parameters}) {
    if (setup.options.offload.*tier == Tier::kHost) {
      setup.options.offload.*tier = Tier::kDisk;
    }
  }
  return setup;
}

// CPU ranks divide one machine's memory, and GPUs each bring their own.
std::optional<std::string> MoreRanks(const RunSetup& setup, const Fits& fits) {
  const bool on_cpu = setup.machine.target.device == DeviceKind::kCpu;
  // Each try is a search, and so many more ranks are no remedy that anyone has.
  const int most = std::clamp(4 * setup.machine.target.ranks, 1024, kMaxRanks);
  for (RunSetup more = setup; 2 * more.machine.target.ranks <= most;) {
    more.machine.target.ranks *= 2;
    more.machine.target.threads = std::max(1, more.machine.target.threads / 2);
    if (on_cpu) more.machine.capacity_bytes /= 2;
    if (more.budget() < setup.budget()) break;
    if (fits(more)) {
      return absl::StrCat("ranks=", more.machine.target.ranks,
                          on_cpu ? "" : ", a GPU each");
    }
  }
  return std::nullopt;
}

// The budgets that are too small, raised to what is needed, if the machine has
// that much.
std::optional<std::string> LargerBudgets(const RunSetup& setup,
                                         const TierBytes& needed) {
  const OffloadCapacity before = setup.capacity();
  RunSetup raised = setup;
  EngineOptions::Memory& memory = raised.options.memory;
  std::vector<std::string> keys;
  const auto raise = [&](const char* key, std::optional<int64_t>& budget,
                         int64_t has, int64_t needs) {
    if (needs <= has) return;
    budget = needs;
    keys.push_back(absl::StrCat("memory.", key, "=", needs));
  };
  raise("device", memory.device, setup.budget(), needed.device);
  raise("host", memory.host, before.host_bytes, needed.host);
  raise("disk.size", memory.disk.size, before.disk_bytes, needed.disk);
  if (keys.empty() || needed.device > raised.budget() ||
      !raised.capacity().Holds(needed)) {
    return std::nullopt;
  }
  return absl::StrJoin(keys, " and ");
}

std::vector<std::string> Remedies(const RunSetup& setup,
                                  const TierBytes& needed, const Fits& fits) {
  std::vector<std::string> remedies;
  RunSetup relaxed = setup;
  std::vector<std::string> all;
  for (const Change& change : Relaxations(setup.options)) {
    RunSetup changed = setup;
    change.make(changed);
    if (fits(changed)) remedies.push_back(change.text);
    change.make(relaxed);
    all.push_back(change.text);
  }
  if (remedies.empty() && all.size() > 1 && fits(relaxed)) {
    remedies.push_back(absl::StrJoin(all, " and "));
  }
  if (setup.options.precision.compute == DType::kF32) {
    RunSetup changed = setup;
    changed.options.precision.compute = DType::kBF16;
    if (fits(changed)) remedies.emplace_back("precision.compute=bf16");
  }
  if (setup.disk_capacity == 0 && fits(WithDisk(setup))) {
    const Offload& offload = setup.options.offload;
    remedies.push_back(absl::StrCat(
        "a folder in memory.disk.path",
        offload.optimizer == Tier::kHost ? " and offload.optimizer=disk" : "",
        offload.parameters == Tier::kHost ? " and offload.parameters=disk"
                                          : ""));
  }
  for (const std::optional<std::string>& remedy :
       {MoreRanks(setup, fits), LargerBudgets(setup, needed)}) {
    if (remedy) remedies.push_back(*remedy);
  }
  return remedies;
}

std::string InAll(const RunSetup& setup, int64_t bytes) {
  const int ranks = setup.ranks_per_machine();
  if (ranks == 1) return "";
  return absl::StrCat("; ", FormatBytes(bytes * ranks), " for the ", ranks,
                      " ranks of a machine");
}

std::string Shortfall(std::string_view source, int64_t has, int64_t needs,
                      std::string_view detail) {
  return absl::StrCat(source, " ", FormatBytes(has),
                      " per rank, and the smallest plan needs ",
                      FormatBytes(needs), " (", needs, " bytes", detail, ")");
}

// Describes the first tier that is too small.
std::string Cause(const RunSetup& setup, const EvaluatedPlan& least,
                  const TierBytes& needed) {
  const OffloadCapacity capacity = setup.capacity();
  const EngineOptions::Memory& memory = setup.options.memory;
  if (needed.host > capacity.host_bytes) {
    return Shortfall(memory.host == capacity.host_bytes
                         ? "memory.host is"
                         : "this machine's host memory allows",
                     capacity.host_bytes, needed.host,
                     InAll(setup, needed.host));
  }
  if (needed.disk > capacity.disk_bytes) {
    return Shortfall(
        memory.disk.size == capacity.disk_bytes
            ? "memory.disk.size is"
            : absl::StrCat("the disk of ", memory.disk.path, " holds"),
        capacity.disk_bytes, needed.disk, InAll(setup, needed.disk));
  }
  if (needed.device <= setup.budget()) {
    return Shortfall(
        "this machine's memory allows", capacity.ram_bytes,
        capacity.InRam(needed),
        capacity.disk_is_ram && needed.disk > 0
            ? ": memory.disk.path is a file system in RAM"
            : ": the CPU's device and host tiers are the same RAM");
  }
  const int64_t reserved = needed.device - least.bytes.device;
  const char* whole = capacity.device_is_ram ? "this machine's memory allows"
                                             : "the GPU's memory allows";
  const int64_t state = least.state_bytes.device;
  const int64_t away = least.state_bytes.host + least.state_bytes.disk;
  return Shortfall(
      setup.budget() == setup.machine.capacity_bytes ? whole
                                                     : "memory.device is",
      setup.budget(), needed.device,
      absl::StrCat(
          ": weights and optimizer state ", FormatBytes(state),
          ", gradients, activations and gathered weights ",
          FormatBytes(least.bytes.device - state),
          reserved > 0 ? ", reserved for the driver " + FormatBytes(reserved)
                       : "",
          away > 0 ? "; that is with " + FormatBytes(away) + " offloaded"
                   : ""));
}

}  // namespace

absl::Status Refusal(const RunSetup& setup, const EvaluatedPlan& least,
                     int64_t reserved_bytes, const Fits& fits) {
  TierBytes needed = least.bytes;
  needed.device += reserved_bytes;
  const std::vector<std::string> remedies = Remedies(setup, needed, fits);
  return absl::ResourceExhaustedError(absl::StrCat(
      Cause(setup, least, needed), ". ",
      remedies.empty()
          ? "Use a smaller model, or shorter samples"
          : "It fits with " + absl::StrJoin(remedies, ", or with "),
      "."));
}

}  // namespace shardwright
