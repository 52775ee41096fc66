#ifndef SHARDWRIGHT_COMM_MPI_MESSAGES_H_
#define SHARDWRIGHT_COMM_MPI_MESSAGES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/comm/mpi/api.h"

namespace shardwright::mpi {

// One of MPI's communicators, with the job that fails if it does.
struct Channel {
  const Mpi* mpi = nullptr;
  MPI_Comm comm = {};
  LaunchedJob* job = nullptr;
};

// Messages in flight. Those with one peer and tag match in the order of the
// calls. Unlike MPI's collectives they show which rank is missing.
//
// An error fails the job. Nothing calls MPI after that except to abort, so the
// buffers of unfinished messages may go.
class Messages {
 public:
  // Each error begins with `what`.
  Messages(const Channel& channel, int tag, std::string what)
      : channel_(channel), tag_(tag), what_(std::move(what)) {}

  // These only start a message. Wait reports their errors.
  void Send(int peer, const void* from, int64_t bytes);
  void Receive(int peer, void* to, int64_t bytes);

  // Waits for all the messages so far, without spinning as MPI_Wait would.
  absl::Status Wait(Seconds limit);

 private:
  struct Pending {
    MPI_Request request;
    int peer;
  };

  // Calls start(offset, count, request) on parts whose size fits an int.
  template <typename Start>
  void Post(int peer, int64_t bytes, Start start);
  absl::Status DropFinished();

  Channel channel_;
  int tag_;
  std::string what_;
  std::vector<Pending> pending_;
};

}  // namespace shardwright::mpi

#endif  // SHARDWRIGHT_COMM_MPI_MESSAGES_H_
