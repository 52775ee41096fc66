#include "shardwright/comm/nccl/nccl_communicator.h"

#include <chrono>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/comm/nccl/api.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

constexpr std::chrono::microseconds kPollInterval(20);

// The NCCL communicators of this process's ranks. They are non-blocking: only
// then does no call sit inside NCCL waiting for a rank that has failed, which
// is what makes it safe to abort them from any thread.
class Clique {
 public:
  Clique(const Nccl* nccl, int size) : nccl_(nccl), members_(size) {}
  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  // Frees what ncclCommDestroy would, and cannot hang on a missing rank.
  ~Clique() { Abort(absl::CancelledError("disconnected")).IgnoreError(); }

  int size() const { return static_cast<int>(members_.size()); }

  absl::Status Connect() {
    ncclUniqueId id;
    SW_RETURN_IF_ERROR(Check(nccl_->ncclGetUniqueId(&id), "ncclGetUniqueId"));
    SW_RETURN_IF_ERROR(Group([&] {
      for (int rank = 0; rank < size(); ++rank) {
        SW_RETURN_IF_ERROR(SelectGpu(rank));
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        SW_RETURN_IF_ERROR(
            Check(nccl_->ncclCommInitRankConfig(&members_[rank].comm, size(),
                                                id, rank, &config),
                  "ncclCommInitRankConfig"));
      }
      return absl::OkStatus();
    }));
    for (int rank = 0; rank < size(); ++rank) SW_RETURN_IF_ERROR(Settle(rank));
    return absl::OkStatus();
  }

  absl::Status Launch(int rank, CollectiveKind kind,
                      std::span<const Transfer> transfers,
                      const CudaStream& stream) {
    SW_RETURN_IF_ERROR(stream.Select());
    SW_RETURN_IF_ERROR(Use(rank, [&](ncclComm_t comm) {
      return Group([&] {
        for (const Transfer& transfer : transfers) {
          SW_RETURN_IF_ERROR(Issue(kind, transfer, comm, stream.handle()));
        }
        return absl::OkStatus();
      });
    }));
    // Until then the kernels are not in the stream, and later work would
    // overtake them.
    return Settle(rank);
  }

  // cudaStreamSynchronize would wait for ever after a network error.
  absl::Status Synchronize(int rank, const CudaStream& stream) {
    while (true) {
      SW_ASSIGN_OR_RETURN(const bool idle, stream.Idle());
      // Second, because an abort also empties the stream.
      SW_RETURN_IF_ERROR(Settle(rank));
      if (idle) return absl::OkStatus();
      std::this_thread::sleep_for(kPollInterval);
    }
  }

  // Returns the first reason given.
  absl::Status Abort(const absl::Status& reason) {
    {
      const std::scoped_lock lock(mutex_);
      if (!aborted_.ok()) return aborted_;
      aborted_ = reason;
    }
    // One rank's abort may wait for the others', so they run side by side.
    std::vector<std::jthread> threads;
    threads.reserve(members_.size());
    for (int rank = 0; rank < size(); ++rank) {
      threads.emplace_back([this, rank] {
        Member& member = members_[rank];
        const std::scoped_lock lock(member.mutex);
        if (member.comm == nullptr) return;
        SelectGpu(rank).IgnoreError();
        nccl_->ncclCommAbort(std::exchange(member.comm, nullptr));
      });
    }
    return reason;
  }

 private:
  struct Member {
    std::mutex mutex;  // One thread at a time may use a communicator.
    ncclComm_t comm = nullptr;
  };

  absl::Status Check(ncclResult_t result, std::string_view call) const {
    if (result == ncclSuccess || result == ncclInProgress) {
      return absl::OkStatus();
    }
    return Internal(call, ": ", nccl_->ncclGetErrorString(result), ". ",
                    nccl_->ncclGetLastError(nullptr));
  }

  // Ends the group even if one of `calls` fails.
  absl::Status Group(const std::function<absl::Status()>& calls) const {
    SW_RETURN_IF_ERROR(Check(nccl_->ncclGroupStart(), "ncclGroupStart"));
    absl::Status status = calls();
    status.Update(Check(nccl_->ncclGroupEnd(), "ncclGroupEnd"));
    return status;
  }

  absl::Status Use(int rank,
                   const std::function<absl::Status(ncclComm_t)>& calls) {
    const std::scoped_lock member_lock(members_[rank].mutex);
    {
      const std::scoped_lock lock(mutex_);
      SW_RETURN_IF_ERROR(aborted_);
    }
    return calls(members_[rank].comm);
  }

  // Waits until NCCL has finished the host's part of the rank's last call, and
  // returns any error that it has met since.
  absl::Status Settle(int rank) {
    while (true) {
      ncclResult_t state = ncclSuccess;
      SW_RETURN_IF_ERROR(Use(rank, [&](ncclComm_t comm) {
        return Check(nccl_->ncclCommGetAsyncError(comm, &state),
                     "ncclCommGetAsyncError");
      }));
      if (state == ncclSuccess) return absl::OkStatus();
      SW_RETURN_IF_ERROR(Check(state, absl::StrCat("NCCL on rank ", rank)));
      std::this_thread::yield();
    }
  }

  absl::Status Issue(CollectiveKind kind, const Transfer& t, ncclComm_t comm,
                     cudaStream_t stream) const {
    const ncclDataType_t wide = IsFloat(t.dtype) ? ncclFloat32 : ncclInt32;
    const ncclDataType_t type = t.dtype == DType::kBF16 ? ncclBfloat16 : wide;
    const int64_t shard = t.elements / size();
    if (kind == CollectiveKind::kAllGather) {
      return Check(
          nccl_->ncclAllGather(t.from, t.to, shard, type, comm, stream),
          "ncclAllGather");
    }
    if (kind == CollectiveKind::kReduceScatter) {
      return Check(nccl_->ncclReduceScatter(t.from, t.to, shard, type, ncclSum,
                                            comm, stream),
                   "ncclReduceScatter");
    }
    return Check(nccl_->ncclAllReduce(t.from, t.to, t.elements, type, ncclSum,
                                      comm, stream),
                 "ncclAllReduce");
  }

  const Nccl* nccl_;
  std::vector<Member> members_;
  std::mutex mutex_;
  absl::Status aborted_;
};

class NcclCommunicator : public Communicator {
 public:
  NcclCommunicator(std::shared_ptr<Clique> clique, int rank)
      : clique_(std::move(clique)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return clique_->size(); }

  absl::Status Synchronize(Stream& stream) override {
    return AbortOnError(clique_->Synchronize(rank_, CudaStream::From(stream)));
  }

  void Abort(const absl::Status& reason) override {
    AbortOnError(reason).IgnoreError();
  }

 private:
  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream) override {
    return AbortOnError(
        clique_->Launch(rank_, kind, transfers, CudaStream::From(stream)));
  }

  // After any error NCCL allows nothing but an abort.
  absl::Status AbortOnError(const absl::Status& status) {
    return status.ok() ? status : clique_->Abort(status);
  }

  std::shared_ptr<Clique> clique_;
  int rank_;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectNccl(
    int ranks) {
  SW_ASSIGN_OR_RETURN(const Nccl* nccl, SharedLibrary::Get<Nccl>());
  const auto clique = std::make_shared<Clique>(nccl, ranks);
  SW_RETURN_IF_ERROR(clique->Connect());
  std::vector<std::unique_ptr<Communicator>> communicators;
  communicators.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    communicators.push_back(std::make_unique<NcclCommunicator>(clique, rank));
  }
  return communicators;
}

}  // namespace shardwright::cuda
