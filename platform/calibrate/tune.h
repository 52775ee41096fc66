#ifndef SHARDWRIGHT_PLATFORM_CALIBRATE_TUNE_H_
#define SHARDWRIGHT_PLATFORM_CALIBRATE_TUNE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/passes/machine.h"
#include "shardwright/platform/calibrate/stopwatch.h"
#include "shardwright/platform/platform.h"

namespace shardwright {

// Gives the step that is planned with a profile.
using StepOfProfile =
    std::function<absl::StatusOr<Program>(const MachineProfile&)>;

// Times each kernel and algorithm that could run the matmuls and attention of a
// step, on the machine's first GPU. Returns `profile` with the winners in
// `kernels`, beside any that it has for other calls.
//
// New rates may lead to another plan, such as one with a larger micro-batch.
// So the step is planned again until it has no call that was not timed.
absl::StatusOr<MachineProfile> TuneKernels(
    const Machine& machine, MachineProfile profile, const StepOfProfile& plan,
    const Stopwatch::Clock& clock = Stopwatch::WallClock);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_CALIBRATE_TUNE_H_
