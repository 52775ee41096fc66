#include "shardwright/comm/mpi/mpi_communicator.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "shardwright/comm/collective.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::mpi {
namespace {

// The other ranks' terms of a sum arrive in pieces that take about this much
// together, so that they are still in the cache when they are added.
constexpr int64_t kScratchBytes = 1 << 20;
constexpr int64_t kLeastPieceBytes = 32 << 10;

// Every MPI has at least this many tags.
constexpr int kTags = 32768;

// One launch, which its tasks on the stream share.
struct Collective {
  int own() const { return members.own; }
  OwnedRun RunOf(const Transfer& transfer, int member) const {
    return shardwright::RunOf(transfer, member, members.size());
  }
  // The other members, from the next one on, so that not all turn to one first.
  std::vector<int> Peers() const {
    std::vector<int> peers(members.size() - 1);
    for (int i = 1; i < members.size(); ++i)
      peers[i - 1] = (own() + i) % members.size();
    return peers;
  }
  void Send(int peer, const void* from, int64_t bytes) {
    sends.Send(members.ranks[peer], from, bytes);
  }
  void Receive(int peer, void* to, int64_t bytes) {
    receives.Receive(members.ranks[peer], to, bytes);
  }

  Members members;
  bool in_place;
  std::vector<Transfer> transfers;
  Messages sends;
  Messages receives;
};
using CollectivePtr = std::shared_ptr<Collective>;

// MPI moves data only inside its calls, so the stream's own thread makes them.
// A rank offers all that it sends before it waits for anything, which lets the
// others take it at their own pace.
class MpiCommunicator : public Communicator {
 public:
  MpiCommunicator(const Channel& channel, KernelLibrary& kernels)
      : channel_(channel),
        kernels_(kernels),
        piece_bytes_(kLeastPieceBytes *
                     CeilDiv(kScratchBytes / kLeastPieceBytes,
                             channel.job->processes() - 1)) {}

  int rank() const override { return channel_.job->process(); }
  int size() const override { return channel_.job->processes(); }

  void Abort(const absl::Status& reason) override {
    channel_.job->Fail(reason).IgnoreError();
  }

 private:
  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream, RankGroup group) override {
    SW_RETURN_IF_ERROR(channel_.job->failure());
    // Streams advance differently on each rank, but all ranks launch in one
    // order. So a launch's number tells its messages from another stream's.
    const int tag = static_cast<int>(++launches_ % kTags);
    const Messages none(channel_, tag,
                        NameCollective(launches_, kind, transfers, group));
    const auto collective = std::make_shared<Collective>(
        Collective{Members(*this, group),
                   kind == CollectiveKind::kAllReduce,
                   {transfers.begin(), transfers.end()},
                   none,
                   none});
    if (kind == CollectiveKind::kAllToAll) {
      Queue(stream, [this, collective] { return Exchange(*collective); });
      return absl::OkStatus();
    }
    // An all-reduce is a reduce-scatter and a gather, both in place.
    if (kind != CollectiveKind::kAllGather) {
      SW_RETURN_IF_ERROR(QueueSums(collective, stream));
    }
    if (kind != CollectiveKind::kReduceScatter) {
      Queue(stream, [this, collective] { return Gather(*collective); });
    }
    return absl::OkStatus();
  }

  absl::Status QueueSums(const CollectivePtr& collective, Stream& stream) {
    std::vector<std::byte>& scratch = scratch_[&stream];
    scratch.resize(size() * piece_bytes_);
    Queue(stream, [this, collective] {
      OfferTerms(*collective);
      return absl::OkStatus();
    });
    std::vector<const void*> terms(collective->members.size());
    for (int peer = 0; peer < collective->members.size(); ++peer) {
      terms[peer] = &scratch[peer * piece_bytes_];
    }
    for (const Transfer& transfer : collective->transfers) {
      const OwnedRun run = collective->RunOf(transfer, collective->own());
      const int64_t width = SizeOf(transfer.dtype);
      void* to =
          Advance(transfer.to, collective->in_place ? run.offset_bytes : 0);
      for (int64_t done = 0; done < run.elements * width;
           done += piece_bytes_) {
        const int64_t bytes =
            std::min(piece_bytes_, (run.elements * width) - done);
        Queue(stream, [this, collective, bytes, pieces = scratch.data()] {
          for (const int peer : collective->Peers()) {
            collective->Receive(peer, pieces + (peer * piece_bytes_), bytes);
          }
          return Wait(collective->receives);
        });
        terms[collective->own()] =
            Advance(transfer.from, run.offset_bytes + done);
        SW_RETURN_IF_ERROR(kernels_.Sum(
            stream, transfer.dtype, Advance(to, done), terms, bytes / width));
      }
    }
    Queue(stream, [this, collective] { return Wait(collective->sends); });
    return absl::OkStatus();
  }

  void OfferTerms(Collective& collective) const {
    for (const Transfer& transfer : collective.transfers) {
      for (const int peer : collective.Peers()) {
        const OwnedRun run = collective.RunOf(transfer, peer);
        const int64_t bytes = run.elements * SizeOf(transfer.dtype);
        for (int64_t done = 0; done < bytes; done += piece_bytes_) {
          collective.Send(peer, Advance(transfer.from, run.offset_bytes + done),
                          std::min(piece_bytes_, bytes - done));
        }
      }
    }
  }

  absl::Status Gather(Collective& collective) const {
    for (const Transfer& transfer : collective.transfers) {
      const int64_t width = SizeOf(transfer.dtype);
      const OwnedRun own = collective.RunOf(transfer, collective.own());
      void* place = Advance(transfer.to, own.offset_bytes);
      const void* from = collective.in_place ? place : transfer.from;
      for (const int peer : collective.Peers()) {
        const OwnedRun run = collective.RunOf(transfer, peer);
        collective.Send(peer, from, own.elements * width);
        collective.Receive(peer, Advance(transfer.to, run.offset_bytes),
                           run.elements * width);
      }
      if (from != place) std::memcpy(place, from, own.elements * width);
    }
    SW_RETURN_IF_ERROR(Wait(collective.receives));
    return Wait(collective.sends);
  }

  absl::Status Exchange(Collective& collective) const {
    for (const Transfer& transfer : collective.transfers) {
      const int64_t bytes = transfer.elements / collective.members.size() *
                            SizeOf(transfer.dtype);
      for (const int peer : collective.Peers()) {
        collective.Send(peer, Advance(transfer.from, peer * bytes), bytes);
        collective.Receive(peer, Advance(transfer.to, peer * bytes), bytes);
      }
      std::memcpy(Advance(transfer.to, collective.own() * bytes),
                  Advance(transfer.from, collective.own() * bytes), bytes);
    }
    SW_RETURN_IF_ERROR(Wait(collective.receives));
    return Wait(collective.sends);
  }

  absl::Status Wait(Messages& messages) const {
    return messages.Wait(channel_.job->timeout());
  }

  static void Queue(Stream& stream, std::function<absl::Status()> task) {
    cpu::CpuStream::From(stream).Enqueue(
        [task = std::move(task)](cpu::ThreadPool& /*pool*/) { return task(); });
  }

  Channel channel_;
  KernelLibrary& kernels_;
  int64_t piece_bytes_;
  int64_t launches_ = 0;
  std::map<const Stream*, std::vector<std::byte>> scratch_;
};

}  // namespace

std::unique_ptr<Communicator> MakeCommunicator(const Channel& channel,
                                               KernelLibrary& kernels) {
  return std::make_unique<MpiCommunicator>(channel, kernels);
}

}  // namespace shardwright::mpi
