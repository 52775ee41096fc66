#ifndef SHARDWRIGHT_RUNTIME_EXECUTOR_H_
#define SHARDWRIGHT_RUNTIME_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/rank_resources.h"
#include "shardwright/runtime/recorder.h"

namespace shardwright {

// Runs a program for one rank, on any device. Kernels, addresses and events are
// resolved once, and each Run replays them.
class Executor {
 public:
  struct Options {
    // The most micro-steps that Run will be asked for.
    int64_t micro_steps = 1;
    // Waits for each instruction before launching the next.
    bool serial = false;
    // Lets the device capture stretches of kernels once they have run, and
    // replay each with one launch: on CUDA, as a graph.
    bool capture = true;
  };

  // Sees each instruction of a run once it has ended, before the next begins.
  using Inspector = std::function<absl::Status(const Instruction&)>;

  // `program` must outlive the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Bind(
      const Program& program, const RankResources& rank, Options options);

  // Where to write an input before Run. Empty if the program does not read it.
  std::span<std::byte> Input(std::string_view name, int64_t micro_step = 0);
  // Where Run left an output. Empty if the program has none of that name.
  std::span<const std::byte> Output(std::string_view name,
                                    int64_t micro_step = 0) const;

  // Launches a step and waits for it. Every rank must call it, each from its
  // own thread. A failure aborts the communicator, which ends the others' runs
  // too. `recorder` gets a stamp before and after each launch.
  absl::Status Run(int64_t micro_steps, const Inspector& inspector = nullptr,
                   Recorder* recorder = nullptr);

  // What the latest Run copied between tiers.
  const TierTraffic& moved() const { return moved_; }

 private:
  // Launches an instruction for the given micro-step.
  using Launch = std::function<absl::Status(int64_t)>;

  struct Bound {
    Launch launch;
    std::string name;  // For a profiler.
    // Whether the instruction is in a captured stretch. Only the stretch's
    // first instruction has `replay`.
    bool captured = false;
    Stream::Launch replay;
    std::unique_ptr<Event> end;  // Null unless something waits for it.
  };

  Executor(const Program& program, const RankResources& rank, Options options);

  absl::StatusOr<Launch> BindKernel(const Instruction& instruction) const;
  absl::StatusOr<Launch> BindTransfer(const Instruction& instruction);
  absl::StatusOr<Launch> BindMove(const Instruction& instruction);
  absl::StatusOr<Launch> BindCollective(const Instruction& instruction) const;
  absl::StatusOr<Launch> BindInstruction(const Instruction& instruction);

  absl::Status CaptureStretches();
  absl::Status Issue(int index, int64_t micro_step, const Inspector& inspector,
                     Recorder* recorder);
  std::span<std::byte> At(const Slot& slot) const {
    return rank_.arenas->At(slot.range());
  }

  const Program& program_;
  const RankResources& rank_;
  Options options_;
  Staging staging_;
  Memory host_;
  std::vector<Bound> bound_;
  TierTraffic moved_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_EXECUTOR_H_
