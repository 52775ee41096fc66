#ifndef SHARDWRIGHT_COMM_LAUNCHED_JOB_H_
#define SHARDWRIGHT_COMM_LAUNCHED_JOB_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/comm/job.h"
#include "shardwright/comm/launcher.h"

namespace shardwright {

class Communicator;
class KernelLibrary;

// A job of several processes with one rank each. It adds to a transport the
// rules that keep processes from waiting for each other for ever: an exchange
// has a deadline, processes that are at different exchanges notice, and one
// that ends tells the others why.
class LaunchedJob : public Job {
 public:
  struct Ending {
    int exit_status = 0;
    std::string message;  // Empty if all is well.
  };

  int process() const final { return launcher_.rank; }
  int processes() const final { return launcher_.size; }
  const Launcher& launcher() const { return launcher_; }

  // The time limit of each exchange and each collective.
  Seconds timeout() const { return timeout_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  absl::StatusOr<std::vector<std::string>> Exchange(
      std::string_view purpose, std::string_view mine) final;
  absl::Status Agree(std::string_view purpose, const absl::Status& mine) final;

  // Gives up on the other processes: current and later calls fail with the
  // first reason given, which this returns. Any thread may call these two.
  absl::Status Fail(const absl::Status& reason);
  absl::Status failure() const;

  // The last exchange. It gives every process the same ending: the highest
  // status, and the first message, with its rank unless all have it. A process
  // with an error of its own waits only briefly, unless it is `patient`. If the
  // result is OK call Leave, and otherwise Kill.
  absl::StatusOr<Ending> End(const Ending& mine, bool patient);
  virtual void Leave() {}
  // Ends this process at once, and the others as far as the transport can.
  [[noreturn]] virtual void Kill(int exit_status);

  // Makes this process's communicator for a group of CPU ranks. `kernels` must
  // outlive it.
  virtual absl::StatusOr<std::unique_ptr<Communicator>> ConnectCpu(
      KernelLibrary& kernels);

 protected:
  LaunchedJob(Launcher launcher, Seconds timeout);

 private:
  // The transport's own exchange, to which Exchange adds the rules above.
  virtual absl::StatusOr<std::vector<std::string>> Gather(
      std::string_view purpose, std::string_view mine, Seconds limit) = 0;

  Launcher launcher_;
  std::atomic<Seconds> timeout_;
  // Whether the latest exchange gave every process the error.
  bool error_is_shared_ = false;
  std::optional<Ending> ending_;  // Set once all processes know the ending.
  mutable std::mutex mutex_;
  absl::Status failure_;
};

// Opens `message` with "rank 2: ", unless it already opens with a rank.
std::string WithRank(int rank, std::string_view message);

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_LAUNCHED_JOB_H_
