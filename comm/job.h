#ifndef SHARDWRIGHT_COMM_JOB_H_
#define SHARDWRIGHT_COMM_JOB_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright {

// The processes of a run, and how they talk between steps. Either one process
// holds every rank, or process r holds rank r.
//
// Every process must make the same calls in the same order, from one thread at
// a time. `purpose` names a call in errors, as in "saving a checkpoint".
class Job {
 public:
  using Facts = std::map<std::string, std::string>;

  // The job of a process that runs on its own.
  static Job& Alone();

  virtual ~Job() = default;

  virtual int process() const = 0;
  virtual int processes() const = 0;
  // Whether this process is the leader, which reports and writes what the ranks
  // have in common.
  bool leads() const { return process() == 0; }

  // Gives every process what each one passed, in order. Sizes may differ.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(
      std::string_view purpose, std::string_view mine) = 0;

  // Gives every process what the leader passed.
  absl::StatusOr<std::string> Broadcast(std::string_view purpose,
                                        std::string_view mine);

  // Gives every process the first error that any passed. The error names the
  // rank, unless all passed the same one.
  virtual absl::Status Agree(std::string_view purpose,
                             const absl::Status& mine);

  // Refuses processes whose facts differ, naming the first difference.
  absl::Status Compare(std::string_view purpose, const Facts& mine);
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_JOB_H_
