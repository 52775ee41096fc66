#ifndef SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_
#define SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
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
  static absl::StatusOr<std::unique_ptr<Stopwatch>> Open(
      const Platform& platform, const Target& target, int64_t arena_bytes);

  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  // Returns the seconds that all of `probes` take, run in order.
  absl::StatusOr<double> TimeKernels(std::span<const Probe> probes);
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

  Stopwatch(const Target& target, int64_t arena_bytes)
      : target_(target), arena_bytes_(arena_bytes) {}

  // Returns the seconds that one repetition takes.
  absl::StatusOr<double> Time(const Work& work);
  absl::StatusOr<double> TimeRound(const Work& work, int64_t repetitions);

  Target target_;
  int64_t arena_bytes_;
  std::vector<Rank> ranks_;
  int64_t turn_ = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CALIBRATE_STOPWATCH_H_
