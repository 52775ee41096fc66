#ifndef SHARDWRIGHT_COMM_NCCL_CLIQUE_H_
#define SHARDWRIGHT_COMM_NCCL_CLIQUE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/barrier.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/comm/job.h"
#include "shardwright/comm/nccl/api.h"
#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {

// The NCCL communicators of this process's ranks. They are non-blocking: only
// then does no call sit inside NCCL waiting for a rank that has failed, which
// is what makes it safe to abort them from any thread. Any error aborts them,
// as NCCL allows nothing else after one.
//
// NCCL has no timeout, so a thread watches the oldest unfinished collective.
// The launching thread could not: a full queue holds it inside CUDA.
class Clique {
 public:
  struct Rank {
    int rank;
    int gpu;
  };

  // The ids for one rank to make and give to all. With `overlap` there is a
  // second, for reductions, if NCCL can keep two communicators from deadlock.
  static absl::StatusOr<std::string> MakeIds(bool overlap);

  // Waits for the rest of the `size` ranks. Below, `index` is into `local`.
  static absl::StatusOr<std::shared_ptr<Clique>> Connect(
      std::string_view ids, int size, std::span<const Rank> local,
      Seconds timeout);

  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  // Frees what ncclCommDestroy would, and cannot hang on a missing rank.
  ~Clique();

  int size() const { return size_; }
  int rank(int index) const { return members_[index].rank; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  // Gives each group of a mesh communicators of its own, unless it has some.
  // One thread of each of the job's processes calls it.
  absl::Status AddGroups(const Mesh& mesh, const GroupStreams& groups,
                         Job& job);

  // `what` names the collective in errors. The ranks of this process launch it
  // together: a thread that ran ahead could hold a lock of the driver's, or
  // fill its launch queue, while its GPU waited for a rank that still needed
  // those.
  absl::Status Launch(int index, CollectiveKind kind,
                      std::span<const Transfer> transfers,
                      const CudaStream& stream, const std::string& what,
                      RankGroup group = RankGroup::World());

  // Waits for the stream, or for an abort. cudaStreamSynchronize would wait for
  // ever after a network error.
  absl::Status Synchronize(int index, const CudaStream& stream);

  // Makes `calls` on each of the rank's communicators of the world in turn, and
  // waits for the host's part.
  absl::Status OnEachCommunicator(
      int index, std::string_view what,
      const std::function<ncclResult_t(int lane, ncclComm_t)>& calls);

  // Aborts the communicators, and returns the first reason given. If NCCL hangs
  // while aborting, the process ends.
  absl::Status Abort(const absl::Status& reason);

 private:
  struct InFlight {
    cudaEvent_t end;
    std::string what;
  };
  // A group's communicators. Gathers take the first, and other collectives the
  // last.
  struct Lanes {
    int first = 0;
    int count = 0;
    int ranks = 0;
  };
  struct Member {
    int rank = 0;
    int gpu = 0;
    std::mutex mutex;  // One thread at a time may use a communicator.
    std::deque<ncclComm_t> lanes;  // Those of all the groups.
    std::deque<InFlight> in_flight;
    std::vector<cudaEvent_t> spare_events;
    Deadline oldest{Seconds(0)};  // Runs from when it became the oldest.
  };

  Clique(const Nccl* nccl, int size, std::span<const Rank> local,
         Seconds timeout);

  // Adds a lane. `id_of` gives the id of a group from its first rank.
  absl::Status Join(const Mesh& mesh, RankGroup group,
                    const std::function<std::string_view(int)>& id_of);
  absl::Status Check(ncclResult_t result, std::string_view call) const;
  absl::Status AbortOnError(const absl::Status& status);
  // Ends the group even if one of `calls` fails.
  absl::Status Group(const std::function<absl::Status()>& calls) const;
  // Calls `body` with the member's lock held and its GPU selected, unless the
  // clique was aborted.
  absl::Status Use(int index, const std::function<absl::Status(Member&)>& body);
  // Whether NCCL has finished the host's part of the last call, or any error
  // that it has met since.
  absl::StatusOr<bool> Poll(int index);
  absl::Status Settle(int index, std::string_view what);
  absl::Status Issue(CollectiveKind kind, const Transfer& transfer, int ranks,
                     ncclComm_t comm, cudaStream_t stream) const;
  absl::Status Track(Member& member, cudaStream_t stream,
                     const std::string& what) const;
  absl::Status CheckDeadline(Member& member) const;
  void Watch(const std::stop_token& stop);

  const Nccl* nccl_;
  int size_;
  std::atomic<Seconds> timeout_;
  bool orders_launches_;
  std::vector<Member> members_;
  std::map<RankGroup, Lanes> lanes_;
  AbortableBarrier launch_barrier_;
  std::mutex abort_mutex_;  // Held until an abort is complete.
  std::mutex mutex_;
  absl::Status aborted_;
  std::jthread watcher_;
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_CLIQUE_H_
