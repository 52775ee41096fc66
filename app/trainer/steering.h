// When a run validates, when it is over, and which step it exports.

#ifndef SHARDWRIGHT_APP_TRAINER_STEERING_H_
#define SHARDWRIGHT_APP_TRAINER_STEERING_H_

#include <cstdint>
#include <string>

#include "shardwright/app/trainer/run.h"

namespace shardwright::trainer {

// Whether the run validates after the engine's last step.
bool IsValidationDue(const Run& run);

// Whether evaluate.patience has run out at the engine's last step, with steps
// left to take.
bool StopsEarly(const Run& run);
// Whether the run has taken all its steps, or stops early.
bool IsOver(const Run& run);

// Returns the step whose weights a run that is over should export.
int64_t StepToExport(const Run& run);

// Says before step 1 how often the run validates, if the config does not, and
// warns of a patience that cannot run out.
void LogSteering(const Run& run);

// Returns the lines of the result that say why the run stopped early and which
// step it exported, and warns if no step was a gain.
std::string ReportSteering(const Run& run, int64_t exported);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_STEERING_H_
