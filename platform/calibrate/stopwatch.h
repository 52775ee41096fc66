#ifndef SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_
#define SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/target.h"
#include "shardwright/platform/platform.h"

namespace shardwright {

// An op, and a signature that its definition has accepted.
struct Probe {
  const OpDef* op = nullptr;
  Signature signature;
};

// Times work on all the ranks of a target at once. Each result is the median of
// several rounds, and a round lasts until its slowest rank is done.
//
// Every rank has an arena, which the work cycles through, so that its operands
// come from as far away as those of a model with that much state.
class Stopwatch {
 public:
  // Gives the seconds since some fixed moment.
  using Clock = std::function<double()>;
  static double WallClock();

  static absl::StatusOr<std::unique_ptr<Stopwatch>> Open(
      const Platform& platform, const Target& target, int64_t arena_bytes,
      Clock clock = WallClock);

  // The smallest arena in which the probe can be timed.
  static int64_t ArenaBytes(const Probe& probe, const Target& target);

  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  // Returns the seconds that all of `probes` take, run in order.
  absl::StatusOr<double> TimeKernels(std::span<const Probe> probes);
  // Returns the seconds that each of `probes` takes. They take turns in short
  // rounds, so a GPU that warms up favours none. Their operands are random, as
  // a GPU draws less power for constant ones and then clocks higher.
  absl::StatusOr<std::vector<double>> TimeEach(std::span<const Probe> probes);
  // Platform::Algorithms, for the probe as it would be timed.
  absl::StatusOr<std::vector<std::string>> Algorithms(const Probe& probe) const;
  // Returns the mean time of a gather and a reduce-scatter of this many f32
  // elements. The count must divide by the ranks.
  absl::StatusOr<double> TimeCollective(int64_t elements);
  // Returns the mean time of a copy to the host and a copy back.
  absl::StatusOr<double> TimeHostCopy(int64_t bytes);

 private:
  struct Rank {
    Backend backend;
    Memory arena;
    std::unique_ptr<Stream> stream;
  };

  // Queues one repetition on a rank's stream. `turn` counts the repetitions.
  using Work = std::function<absl::Status(int rank, int64_t turn)>;

  Stopwatch(const Platform& platform, const Target& target, int64_t arena_bytes,
            Clock clock)
      : platform_(platform),
        target_(target),
        arena_bytes_(arena_bytes),
        clock_(std::move(clock)) {}

  absl::StatusOr<Work> BindAll(std::span<const Probe> probes) const;
  absl::Status FillAtRandom();

  // Returns the seconds that one repetition takes.
  absl::StatusOr<double> Time(const Work& work);
  absl::StatusOr<double> TimeRound(const Work& work, int64_t repetitions);

  const Platform& platform_;
  Target target_;
  int64_t arena_bytes_;
  Clock clock_;
  std::vector<Rank> ranks_;
  int64_t turn_ = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_
