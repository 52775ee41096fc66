// How the process was started, where it writes, and how it ends.

#ifndef SHARDWRIGHT_APP_TRAINER_PROCESS_H_
#define SHARDWRIGHT_APP_TRAINER_PROCESS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/comm/job.h"

namespace shardwright::trainer {

// Joins the other processes of mpiexec, srun or torchrun, if there are any. If
// one of them could not load its config, all get that error.
absl::StatusOr<Job*> JoinJob(const absl::StatusOr<Config>& config);

// Refuses a launcher's processes, which would each do the same work.
absl::Status RequireOneProcess(std::string_view command);

// Returns the largest value that any process passed.
absl::StatusOr<int64_t> MaxOverProcesses(Job& job, std::string_view purpose,
                                         int64_t mine);

// Returns once is_done(time), which may wait that long, has been true in every
// process. They keep exchanging, so the job's time limit does not apply.
absl::Status WaitWithAll(
    Job& job, std::string_view purpose,
    const std::function<bool(std::chrono::milliseconds)>& is_done);

// The five functions below are silent on all but a job's leader. Print writes a
// result to standard output.
absl::Status Print(std::string_view text);
// Prints, and ignores a failure, since a run's result is also in its files.
void PrintBestEffort(std::string_view text);
// These three write a line to standard error.
void Log(std::string_view line);
void Warn(std::string_view message);
void Note(std::string_view message);

// Reports how the command went, and returns the exit status. In a job, all
// processes get one status and the leader reports. If the others are out of
// reach, this one reports, ends them all and does not return.
int Finish(const absl::Status& status);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_PROCESS_H_
