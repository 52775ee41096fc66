#include "shardwright/comm/mpi/messages.h"

#include <algorithm>
#include <set>

#include "shardwright/comm/collective.h"

namespace shardwright::mpi {

template <typename Start>
void Messages::Post(int peer, int64_t bytes, Start start) {
  constexpr int64_t kLargest = 1 << 30;
  const std::scoped_lock lock(channel_.mpi->mutex);
  for (int64_t done = 0; done < bytes; done += kLargest) {
    if (!channel_.job->failure().ok()) return;
    pending_.push_back({.peer = peer});
    const int count = static_cast<int>(std::min(kLargest, bytes - done));
    const int result = start(done, count, &pending_.back().request);
    channel_.job->Fail(channel_.mpi->Check(result, what_)).IgnoreError();
  }
}

void Messages::Send(int peer, const void* from, int64_t bytes) {
  const Mpi& mpi = *channel_.mpi;
  Post(peer, bytes, [&](int64_t offset, int count, MPI_Request* request) {
    return mpi.MPI_Isend(Advance(from, offset), count, mpi.byte, peer, tag_,
                         channel_.comm, request);
  });
}

void Messages::Receive(int peer, void* to, int64_t bytes) {
  const Mpi& mpi = *channel_.mpi;
  Post(peer, bytes, [&](int64_t offset, int count, MPI_Request* request) {
    return mpi.MPI_Irecv(Advance(to, offset), count, mpi.byte, peer, tag_,
                         channel_.comm, request);
  });
}

absl::Status Messages::DropFinished() {
  const Mpi& mpi = *channel_.mpi;
  const std::scoped_lock lock(mpi.mutex);
  SW_RETURN_IF_ERROR(channel_.job->failure());
  size_t kept = 0;
  for (Pending& message : pending_) {
    int finished = 0;
    const int result =
        mpi.MPI_Test(&message.request, &finished, MPI_STATUS_IGNORE);
    if (result != MPI_SUCCESS) {
      return channel_.job->Fail(
          mpi.Check(result, absl::StrCat(what_, ", with rank ", message.peer)));
    }
    if (finished == 0) pending_[kept++] = message;
  }
  pending_.resize(kept);
  return absl::OkStatus();
}

absl::Status Messages::Wait(Seconds limit) {
  const Deadline deadline(limit);
  while (true) {
    // Read first, so that a process that was suspended looks once more.
    const bool late = deadline.passed();
    const size_t before = pending_.size();
    SW_RETURN_IF_ERROR(DropFinished());
    if (pending_.empty()) return absl::OkStatus();
    if (pending_.size() < before) continue;
    if (late) break;
    deadline.Pause();
  }
  std::set<int> peers;
  for (const Pending& message : pending_) peers.insert(message.peer);
  return channel_.job->Fail(
      deadline.Missed(what_, std::vector(peers.begin(), peers.end())));
}

}  // namespace shardwright::mpi
