#include "shardwright/comm/in_process.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/comm/collective.h"

namespace shardwright {
namespace {

// What a rank shows the others at a fence.
struct Post {
  CollectiveKind kind = CollectiveKind::kAllGather;
  std::vector<Transfer> transfers;
  std::unique_ptr<Event> event;
};

// The ranks' meeting place.
class Group {
 public:
  explicit Group(int size) : posts_(size) {}

  int size() const { return static_cast<int>(posts_.size()); }

  // A rank can be at most one fence ahead of another, so two posts used in turn
  // let it write the next while the others still read the last.
  Post& post(int rank, int64_t fence) { return posts_[rank][fence % 2]; }

  // Returns when every rank has called it, or when one has aborted.
  absl::Status Meet() {
    std::unique_lock lock(mutex_);
    SW_RETURN_IF_ERROR(aborted_);
    const int64_t meeting = meetings_;
    if (++arrived_ == size()) {
      arrived_ = 0;
      ++meetings_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return meetings_ != meeting || !aborted_.ok(); });
    return aborted_;
  }

  void Abort(const absl::Status& reason) {
    const std::scoped_lock lock(mutex_);
    aborted_.Update(reason);
    changed_.notify_all();
  }

 private:
  std::vector<std::array<Post, 2>> posts_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int arrived_ = 0;
  int64_t meetings_ = 0;
  absl::Status aborted_;
};

// Each rank pulls what it needs on its own stream. Fences, made of events, keep
// it from reading too early and the others from overwriting too early.
class InProcessCommunicator : public Communicator {
 public:
  InProcessCommunicator(std::shared_ptr<Group> group, int rank,
                        KernelLibrary* kernels)
      : group_(std::move(group)), rank_(rank), kernels_(kernels) {}

  int rank() const override { return rank_; }
  int size() const override { return group_->size(); }

  void Abort(const absl::Status& reason) override { group_->Abort(reason); }

 private:
  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream) override {
    SW_RETURN_IF_ERROR(Fence(kind, transfers, stream));
    if (kind == CollectiveKind::kReduceScatter ||
        kind == CollectiveKind::kAllReduce) {
      SW_RETURN_IF_ERROR(SumOwnRuns(stream));
    }
    // An all-reduce is a reduce-scatter and a gather, both in place.
    if (kind == CollectiveKind::kAllReduce) {
      SW_RETURN_IF_ERROR(Fence(kind, transfers, stream));
    }
    if (kind != CollectiveKind::kReduceScatter) {
      SW_RETURN_IF_ERROR(CopyAllRuns(stream));
    }
    return Fence(kind, transfers, stream);
  }

  // Orders this rank's later work after every rank's earlier work.
  absl::Status Fence(CollectiveKind kind, std::span<const Transfer> transfers,
                     Stream& stream) {
    ++fence_;
    Post& own = post(rank_);
    own.kind = kind;
    own.transfers.assign(transfers.begin(), transfers.end());
    SW_RETURN_IF_ERROR(stream.Record(*own.event));
    SW_RETURN_IF_ERROR(group_->Meet());
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank_) continue;
      if (!Agree(own, post(peer))) {
        const absl::Status mismatch = Internal(
            "ranks ", rank_, " and ", peer, " launched different collectives");
        Abort(mismatch);
        return mismatch;
      }
      SW_RETURN_IF_ERROR(stream.Wait(*post(peer).event));
    }
    return absl::OkStatus();
  }

  static bool Agree(const Post& a, const Post& b) {
    return a.kind == b.kind &&
           std::ranges::equal(a.transfers, b.transfers,
                              [](const Transfer& x, const Transfer& y) {
                                return x.dtype == y.dtype &&
                                       x.elements == y.elements;
                              });
  }

  absl::Status SumOwnRuns(Stream& stream) {
    const Post& own = post(rank_);
    const bool in_place = own.kind == CollectiveKind::kAllReduce;
    std::vector<const void*> parts(size());
    for (size_t i = 0; i < own.transfers.size(); ++i) {
      const Transfer& transfer = own.transfers[i];
      const OwnedRun run = RunOf(transfer, rank_, size());
      if (run.elements == 0) continue;
      for (int peer = 0; peer < size(); ++peer) {
        parts[peer] = Advance(post(peer).transfers[i].from, run.offset_bytes);
      }
      SW_RETURN_IF_ERROR(
          kernels_->Sum(stream, transfer.dtype,
                        Advance(transfer.to, in_place ? run.offset_bytes : 0),
                        parts, run.elements));
    }
    return absl::OkStatus();
  }

  absl::Status CopyAllRuns(Stream& stream) {
    const Post& own = post(rank_);
    const bool in_place = own.kind == CollectiveKind::kAllReduce;
    for (size_t i = 0; i < own.transfers.size(); ++i) {
      const Transfer& transfer = own.transfers[i];
      for (int peer = 0; peer < size(); ++peer) {
        const OwnedRun run = RunOf(transfer, peer, size());
        if (run.elements == 0 || (in_place && peer == rank_)) continue;
        // A gather's operand is one run. An all-to-all's has one for each rank.
        int64_t source = in_place ? run.offset_bytes : 0;
        if (own.kind == CollectiveKind::kAllToAll) {
          source = RunOf(transfer, rank_, size()).offset_bytes;
        }
        SW_RETURN_IF_ERROR(
            stream.Copy(Advance(transfer.to, run.offset_bytes),
                        Advance(post(peer).transfers[i].from, source),
                        run.elements * SizeOf(transfer.dtype)));
      }
    }
    return absl::OkStatus();
  }

  Post& post(int rank) { return group_->post(rank, fence_); }

  std::shared_ptr<Group> group_;
  int rank_;
  KernelLibrary* kernels_;
  int64_t fence_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectInProcess(
    const std::vector<InProcessRank>& ranks) {
  const auto group = std::make_shared<Group>(ranks.size());
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int rank = 0; rank < group->size(); ++rank) {
    for (const int fence : {0, 1}) {
      SW_ASSIGN_OR_RETURN(group->post(rank, fence).event,
                          ranks[rank].device->CreateEvent());
    }
    communicators.push_back(std::make_unique<InProcessCommunicator>(
        group, rank, ranks[rank].kernels));
  }
  return communicators;
}

}  // namespace shardwright
