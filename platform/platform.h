// Where devices, kernels and communicators are wired together.

#ifndef SHARDWRIGHT_PLATFORM_PLATFORM_H_
#define SHARDWRIGHT_PLATFORM_PLATFORM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/ir/target.h"
#include "shardwright/runtime/backend.h"
#include "shardwright/runtime/stream_clock.h"

namespace shardwright {

class LaunchedJob;
struct Launcher;
struct ProcessPlacement;

struct Machine {
  Target target;
  // The memory that one rank can have, target.reserved_bytes included. It comes
  // from what is installed, until Platform::ArenaRoom shows that less is free.
  int64_t capacity_bytes = 0;
  std::string card;  // The driver's name for the GPUs.
};

// Something that `shardwright doctor` looked for.
struct Finding {
  std::string subject;
  absl::StatusOr<std::string> found;  // What it is, or why it is not there.
};

// Describes and opens one kind of device.
class Platform {
 public:
  virtual ~Platform() = default;

  // Resolves `auto` ranks and threads. Where there is no such device the error
  // is kInvalidArgument, and says why.
  virtual absl::StatusOr<Machine> Describe(
      std::optional<int> ranks, std::optional<int> threads) const = 0;

  // Opens one backend per rank, for a target that Describe gave. `timeout`
  // applies to collectives that leave this process's threads.
  virtual absl::StatusOr<std::vector<Backend>> Open(const Target& target,
                                                    Seconds timeout) const = 0;

  // The next two do the work of Describe and Open for a process that has one
  // rank of a job. All the job's processes call OpenOne together. By default
  // both refuse, as Join does.
  virtual absl::StatusOr<Machine> DescribeOne(const ProcessPlacement& placement,
                                              std::optional<int> threads) const;
  virtual absl::StatusOr<Backend> OpenOne(
      const Target& target, const ProcessPlacement& placement) const;

  // The largest arena that each of this process's ranks has room for, once they
  // are open. It moves in coarse steps, so that plans repeat. Empty where free
  // memory says nothing, as for the CPU.
  virtual absl::StatusOr<std::optional<int64_t>> ArenaRoom(
      const Target& /*target*/, const ProcessPlacement* /*placement*/) const {
    return std::nullopt;
  }

  // Implements Engine::PeakFlops. `placement` is null if this process has all
  // the ranks.
  virtual std::optional<double> PeakFlops(
      const Target& /*target*/, DType /*dtype*/,
      const ProcessPlacement* /*placement*/) const {
    return std::nullopt;
  }

  // Names the algorithms among which a call's kernel can choose, best guess
  // first. Binding the call with such a name as its attribute `algorithm` takes
  // that one. Empty for a kernel that has no choice.
  virtual absl::StatusOr<std::vector<std::string>> Algorithms(
      const KernelCall& /*call*/) const {
    return std::vector<std::string>();
  }

  // Makes a clock for one rank's streams. Null if they are threads of the host.
  virtual std::unique_ptr<StreamClock> MakeClock() const { return nullptr; }

  // Lists the platform's devices and libraries.
  virtual std::vector<Finding> Survey() const { return {}; }

  // Joins the launcher's other processes without MPI, through files in
  // `folder`. The job is never destroyed.
  virtual absl::StatusOr<LaunchedJob*> Join(const Launcher& launcher,
                                            const std::string& folder,
                                            Seconds timeout) const;
};

// Makes `platform` the one of its kind and returns the one before, or null. A
// platform's library calls this when it is loaded, so a program has the
// platforms that it links. Not thread-safe.
const Platform* RegisterPlatform(DeviceKind kind, const Platform* platform);

// Returns null if the program links no platform of that kind.
const Platform* FindPlatform(DeviceKind kind);
// Returns an error if the program links no platform of that kind.
absl::StatusOr<const Platform*> RequirePlatform(DeviceKind kind);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_PLATFORM_H_
