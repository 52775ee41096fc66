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

using Fits = std::function<bool(const Setting&)>;
using Offload = EngineOptions::Offload;

struct Change {
  std::string text;
  std::function<void(Setting&)> make;
};

// The pinned options that could be costing memory.
std::vector<Change> Relaxations(const EngineOptions& options) {
  std::vector<Change> changes;
  if (options.batch.micro.value_or(1) > 1) {
    changes.push_back(
        {"batch.micro=auto", [](Setting& s) { s.options.batch.micro = {}; }});
  }
  if (options.recompute) {
    changes.push_back(
        {"recompute=auto", [](Setting& s) { s.options.recompute = {}; }});
  }
  if (options.sharding.stage.value_or(3) < 3) {
    changes.push_back({"sharding.stage=auto",
                       [](Setting& s) { s.options.sharding.stage = {}; }});
  }
  if (options.sharding.gather_bucket || options.sharding.reduce_bucket) {
    changes.push_back({"buckets of auto size", [](Setting& s) {
                         s.options.sharding = {s.options.sharding.stage};
                       }});
  }
  for (const auto& [key, tier] : {std::pair("optimizer", &Offload::optimizer),
                                  {"parameters", &Offload::parameters},
                                  {"activations", &Offload::activations},
                                  {"gradients", &Offload::gradients}}) {
    if (!(options.offload.*tier)) continue;
    changes.push_back({absl::StrCat("offload.", key, "=auto"),
                       [tier](Setting& s) { s.options.offload.*tier = {}; }});
  }
  if (options.memory.host) {
    changes.push_back(
        {"memory.host=auto", [](Setting& s) { s.options.memory.host = {}; }});
  }
  if (options.memory.disk.size) {
    changes.push_back({"memory.disk.size=auto",
                       [](Setting& s) { s.options.memory.disk.size = {}; }});
  }
  return changes;
}

// The same setting with a disk, and state that may go there.
Setting WithDisk(Setting setting) {
  setting.disk_capacity = kNoLimit;
  for (const auto tier : {&Offload::optimizer, &Offload::parameters}) {
    if (setting.options.offload.*tier == Tier::kHost) {
      setting.options.offload.*tier = Tier::kDisk;
    }
  }
  return setting;
}

// CPU ranks divide one machine's memory, and GPUs each bring their own.
std::optional<std::string> MoreRanks(const Setting& setting, const Fits& fits) {
  const bool on_cpu = setting.machine.target.device == DeviceKind::kCpu;
  for (Setting more = setting; 2 * more.machine.target.ranks <= kMaxRanks;) {
    more.machine.target.ranks *= 2;
    more.machine.target.threads = std::max(1, more.machine.target.threads / 2);
    if (on_cpu) more.machine.capacity_bytes /= 2;
    if (more.budget() < setting.budget()) break;
    if (fits(more)) {
      return absl::StrCat("ranks=", more.machine.target.ranks,
                          on_cpu ? "" : ", a GPU each");
    }
  }
  return std::nullopt;
}

// The budgets that are too small, raised to what is needed, if the machine has
// that much.
std::optional<std::string> LargerBudgets(const Setting& setting,
                                         const TierBytes& needed) {
  const Backing before = setting.backing();
  Setting raised = setting;
  EngineOptions::Memory& memory = raised.options.memory;
  std::vector<std::string> keys;
  const auto raise = [&](const char* key, std::optional<int64_t>& budget,
                         int64_t has, int64_t needs) {
    if (needs <= has) return;
    budget = needs;
    keys.push_back(absl::StrCat("memory.", key, "=", needs));
  };
  raise("device", memory.device, setting.budget(), needed.device);
  raise("host", memory.host, before.host_bytes, needed.host);
  raise("disk.size", memory.disk.size, before.disk_bytes, needed.disk);
  if (keys.empty() || needed.device > raised.budget() ||
      !raised.backing().Holds(needed)) {
    return std::nullopt;
  }
  return absl::StrJoin(keys, " and ");
}

std::vector<std::string> Remedies(const Setting& setting,
                                  const TierBytes& needed, const Fits& fits) {
  std::vector<std::string> remedies;
  Setting relaxed = setting;
  std::vector<std::string> all;
  for (const Change& change : Relaxations(setting.options)) {
    Setting changed = setting;
    change.make(changed);
    if (fits(changed)) remedies.push_back(change.text);
    change.make(relaxed);
    all.push_back(change.text);
  }
  if (remedies.empty() && all.size() > 1 && fits(relaxed)) {
    remedies.push_back(absl::StrJoin(all, " and "));
  }
  if (setting.options.precision.compute == DType::kF32) {
    Setting changed = setting;
    changed.options.precision.compute = DType::kBF16;
    if (fits(changed)) remedies.emplace_back("precision.compute=bf16");
  }
  if (setting.disk_capacity == 0 && fits(WithDisk(setting))) {
    const Offload& offload = setting.options.offload;
    remedies.push_back(absl::StrCat(
        "a folder in memory.disk.path",
        offload.optimizer == Tier::kHost ? " and offload.optimizer=disk" : "",
        offload.parameters == Tier::kHost ? " and offload.parameters=disk"
                                          : ""));
  }
  for (const std::optional<std::string>& remedy :
       {MoreRanks(setting, fits), LargerBudgets(setting, needed)}) {
    if (remedy) remedies.push_back(*remedy);
  }
  return remedies;
}

std::string InAll(const Setting& setting, int64_t bytes) {
  const int ranks = setting.ranks_per_machine();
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

// The first tier that is too small.
std::string Cause(const Setting& setting, const Trial& least,
                  const TierBytes& needed) {
  const Backing backing = setting.backing();
  const EngineOptions::Memory& memory = setting.options.memory;
  if (needed.host > backing.host_bytes) {
    return Shortfall(
        memory.host == backing.host_bytes ? "memory.host is"
                                          : "this machine's host memory allows",
        backing.host_bytes, needed.host, InAll(setting, needed.host));
  }
  if (needed.disk > backing.disk_bytes) {
    return Shortfall(
        memory.disk.size == backing.disk_bytes
            ? "memory.disk.size is"
            : absl::StrCat("the disk of ", memory.disk.path, " holds"),
        backing.disk_bytes, needed.disk, InAll(setting, needed.disk));
  }
  if (needed.device <= setting.budget()) {
    return Shortfall(
        "this machine's memory allows", backing.ram_bytes,
        backing.InRam(needed),
        backing.disk_is_ram && needed.disk > 0
            ? ": memory.disk.path is a file system in RAM"
            : ": the CPU's device and host tiers are the same RAM");
  }
  const int64_t reserved = setting.machine.target.reserved_bytes;
  const char* capacity = backing.device_is_ram ? "this machine's memory allows"
                                               : "the GPU's memory allows";
  const int64_t state = least.state_bytes.device;
  const int64_t away = least.state_bytes.host + least.state_bytes.disk;
  return Shortfall(
      setting.budget() == setting.machine.capacity_bytes ? capacity
                                                         : "memory.device is",
      setting.budget(), needed.device,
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

absl::Status Refusal(const Setting& setting, const Trial& least,
                     const Fits& fits) {
  TierBytes needed = least.bytes;
  needed.device += setting.machine.target.reserved_bytes;
  const std::vector<std::string> remedies = Remedies(setting, needed, fits);
  return absl::ResourceExhaustedError(absl::StrCat(
      Cause(setting, least, needed), ". ",
      remedies.empty()
          ? "Use a smaller model, or shorter samples"
          : "It fits with " + absl::StrJoin(remedies, ", or with "),
      "."));
}

}  // namespace shardwright
