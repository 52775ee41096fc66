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
  RankGroup group;
  std::vector<Transfer> transfers;
  std::unique_ptr<Event> event;
};

// All the ranks meet here, since all their groups launch a collective at once.
class MeetingPlace {
 public:
  explicit MeetingPlace(int size) : posts_(size) {}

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
  InProcessCommunicator(std::shared_ptr<MeetingPlace> place, int rank,
                        KernelLibrary* kernels)
      : place_(std::move(place)), rank_(rank), kernels_(kernels) {}

  int rank() const override { return rank_; }
  int size() const override { return place_->size(); }

  void Abort(const absl::Status& reason) override { place_->Abort(reason); }

 private:
  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream, RankGroup group) override {
    const Members members(*this, group);
    const auto fence = [&] {
      Post& own = place_->post(rank_, ++fence_);
      own.kind = kind;
      own.group = group;
      own.transfers.assign(transfers.begin(), transfers.end());
      return Fence(members, stream);
    };
    SW_RETURN_IF_ERROR(fence());
    if (kind == CollectiveKind::kReduceScatter ||
        kind == CollectiveKind::kAllReduce) {
      SW_RETURN_IF_ERROR(SumOwnRuns(members, stream));
    }
    // An all-reduce is a reduce-scatter and a gather, both in place.
    if (kind == CollectiveKind::kAllReduce) {
      SW_RETURN_IF_ERROR(fence());
    }
    if (kind != CollectiveKind::kReduceScatter) {
      SW_RETURN_IF_ERROR(CopyAllRuns(members, stream));
    }
    return fence();
  }

  // Orders this rank's later work after every member's earlier work.
  absl::Status Fence(const Members& members, Stream& stream) {
    const Post& own = post(rank_);
    SW_RETURN_IF_ERROR(stream.Record(*own.event));
    SW_RETURN_IF_ERROR(place_->Meet());
    for (const int peer : members.ranks) {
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
    return a.kind == b.kind && a.group == b.group &&
           std::ranges::equal(a.transfers, b.transfers,
                              [](const Transfer& x, const Transfer& y) {
                                return x.dtype == y.dtype &&
                                       x.elements == y.elements;
                              });
  }

  absl::Status SumOwnRuns(const Members& members, Stream& stream) {
    const Post& own = post(rank_);
    const bool in_place = own.kind == CollectiveKind::kAllReduce;
    std::vector<const void*> parts(members.size());
    for (size_t i = 0; i < own.transfers.size(); ++i) {
      const Transfer& transfer = own.transfers[i];
      const OwnedRun run = RunOf(transfer, members.own, members.size());
      if (run.elements == 0) continue;
      for (int peer = 0; peer < members.size(); ++peer) {
        parts[peer] = Advance(post(members.ranks[peer]).transfers[i].from,
                              run.offset_bytes);
      }
      SW_RETURN_IF_ERROR(
          kernels_->Sum(stream, transfer.dtype,
                        Advance(transfer.to, in_place ? run.offset_bytes : 0),
                        parts, run.elements));
    }
    return absl::OkStatus();
  }

  absl::Status CopyAllRuns(const Members& members, Stream& stream) {
    const Post& own = post(rank_);
    const bool in_place = own.kind == CollectiveKind::kAllReduce;
    for (size_t i = 0; i < own.transfers.size(); ++i) {
      const Transfer& transfer = own.transfers[i];
      for (int peer = 0; peer < members.size(); ++peer) {
        const OwnedRun run = RunOf(transfer, peer, members.size());
        if (run.elements == 0 || (in_place && peer == members.own)) continue;
        // A gather's operand is one run. An all-to-all's has one for each rank.
        int64_t source = in_place ? run.offset_bytes : 0;
        if (own.kind == CollectiveKind::kAllToAll) {
          source = RunOf(transfer, members.own, members.size()).offset_bytes;
        }
        SW_RETURN_IF_ERROR(stream.Copy(
            Advance(transfer.to, run.offset_bytes),
            Advance(post(members.ranks[peer]).transfers[i].from, source),
            run.elements * SizeOf(transfer.dtype)));
      }
    }
    return absl::OkStatus();
  }

  Post& post(int rank) { return place_->post(rank, fence_); }

  std::shared_ptr<MeetingPlace> place_;
  int rank_;
  KernelLibrary* kernels_;
  int64_t fence_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectInProcess(
    const std::vector<InProcessRank>& ranks) {
  const auto place = std::make_shared<MeetingPlace>(ranks.size());
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int rank = 0; rank < place->size(); ++rank) {
    for (const int fence : {0, 1}) {
      SW_ASSIGN_OR_RETURN(place->post(rank, fence).event,
                          ranks[rank].device->CreateEvent());
    }
    communicators.push_back(std::make_unique<InProcessCommunicator>(
        place, rank, ranks[rank].kernels));
  }
  return communicators;
}

}  // namespace shardwright
