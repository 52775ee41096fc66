#include "shardwright/comm/nccl/clique.h"

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/collective.h"

namespace shardwright::cuda {
namespace {

constexpr std::chrono::microseconds kPollInterval(20);
constexpr std::chrono::milliseconds kWatchInterval(50);
constexpr Seconds kAbortLimit(60);

constexpr const char* kLaunchOrder = "NCCL_LAUNCH_ORDER_IMPLICIT";
constexpr int kFirstWithLaunchOrder = NCCL_VERSION(2, 26, 0);

// NCCL reads its variables once, so this must come before any other use.
absl::StatusOr<const Nccl*> OpenNccl() {
  // The second makes NCCL allocate its buffers when it connects, and not at the
  // first collective, so that the budget can count them.
  static const bool was_set =
      setenv(kLaunchOrder, "1", /*overwrite=*/0) == 0 &&
      setenv("NCCL_RUNTIME_CONNECT", "0", /*overwrite=*/0) == 0;
  if (!was_set) return Internal("cannot set NCCL's environment variables");
  return SharedLibrary::Get<Nccl>();
}

bool OrdersLaunches(const Nccl& nccl) {
  int version = 0;
  const char* order = std::getenv(kLaunchOrder);
  return nccl.ncclGetVersion(&version) == ncclSuccess &&
         version >= kFirstWithLaunchOrder && order != nullptr &&
         std::string_view(order) == "1";
}

absl::StatusOr<std::string> MakeId(const Nccl& nccl) {
  ncclUniqueId id;
  if (const ncclResult_t result = nccl.ncclGetUniqueId(&id);
      result != ncclSuccess) {
    return Internal("ncclGetUniqueId: ", nccl.ncclGetErrorString(result));
  }
  return std::string(id.internal, sizeof(id));
}

std::string_view IdAt(std::string_view ids, size_t index) {
  return ids.substr(index * sizeof(ncclUniqueId), sizeof(ncclUniqueId));
}

}  // namespace

absl::StatusOr<std::string> Clique::MakeIds(bool overlap) {
  SW_ASSIGN_OR_RETURN(const Nccl* nccl, OpenNccl());
  const int lanes = overlap && OrdersLaunches(*nccl) ? 2 : 1;
  std::string ids;
  for (int lane = 0; lane < lanes; ++lane) {
    SW_ASSIGN_OR_RETURN(const std::string id, MakeId(*nccl));
    ids += id;
  }
  return ids;
}

absl::StatusOr<std::shared_ptr<Clique>> Clique::Connect(
    std::string_view ids, int size, std::span<const Rank> local,
    Seconds timeout) {
  SW_ASSIGN_OR_RETURN(const Nccl* nccl, OpenNccl());
  if (ids.empty() || ids.size() % sizeof(ncclUniqueId) != 0) {
    return Internal("an NCCL id of ", ids.size(), " bytes is damaged");
  }
  if (ids.size() > sizeof(ncclUniqueId) && !OrdersLaunches(*nccl)) {
    return Invalid("NCCL's version or ", kLaunchOrder,
                   " is not as on rank 0; make them the same");
  }
  std::shared_ptr<Clique> clique(new Clique(nccl, size, local, timeout));
  for (size_t lane = 0; lane < ids.size() / sizeof(ncclUniqueId); ++lane) {
    SW_RETURN_IF_ERROR(
        clique->Join({size}, RankGroup::World(),
                     [&](int /*first*/) { return IdAt(ids, lane); }));
  }
  clique->watcher_ =
      std::jthread([self = clique.get()](const std::stop_token& stop) {
        self->Watch(stop);
      });
  return clique;
}

Clique::Clique(const Nccl* nccl, int size, std::span<const Rank> local,
               Seconds timeout)
    : nccl_(nccl),
      size_(size),
      timeout_(timeout),
      orders_launches_(OrdersLaunches(*nccl)),
      members_(local.size()),
      launch_barrier_(static_cast<int>(local.size())) {
  for (size_t i = 0; i < local.size(); ++i) {
    members_[i].rank = local[i].rank;
    members_[i].gpu = local[i].gpu;
  }
}

Clique::~Clique() {
  watcher_ = {};
  Abort(absl::CancelledError("disconnected")).IgnoreError();
  for (const Member& member : members_) {
    SelectGpu(member.gpu).IgnoreError();
    for (const InFlight& one : member.in_flight) cudaEventDestroy(one.end);
    for (cudaEvent_t event : member.spare_events) cudaEventDestroy(event);
  }
}

absl::Status Clique::Join(const Mesh& mesh, RankGroup group,
                          const std::function<std::string_view(int)>& id_of) {
  const auto lane = static_cast<int>(members_.front().lanes.size());
  ++lanes_.try_emplace(group, Lanes{lane, 0, mesh.Size(group)})
        .first->second.count;
  SW_RETURN_IF_ERROR(Group([&] {
    for (int index = 0; index < std::ssize(members_); ++index) {
      SW_RETURN_IF_ERROR(Use(index, [&](Member& member) {
        ncclUniqueId id;
        std::memcpy(&id, id_of(mesh.Member(group, member.rank, 0)).data(),
                    sizeof(id));
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        return Check(nccl_->ncclCommInitRankConfig(
                         &member.lanes.emplace_back(), mesh.Size(group), id,
                         mesh.IndexIn(group, member.rank), &config),
                     "ncclCommInitRankConfig");
      }));
    }
    return absl::OkStatus();
  }));
  for (int index = 0; index < std::ssize(members_); ++index) {
    SW_RETURN_IF_ERROR(Settle(index, "connecting through NCCL"));
  }
  return absl::OkStatus();
}

absl::Status Clique::AddGroups(const Mesh& mesh, const GroupStreams& groups,
                               Job& job) {
  constexpr std::string_view kPurpose = "connecting a group through NCCL";
  for (const auto& [group, streams] : groups) {
    if (lanes_.contains(group)) continue;
    for (int lane = 0; lane < (orders_launches_ && streams > 1 ? 2 : 1);
         ++lane) {
      // Each rank has a place for an id, which a group's first rank fills.
      std::string own;
      absl::Status made;
      for (const Member& member : members_) {
        absl::StatusOr<std::string> id = std::string(sizeof(ncclUniqueId), 0);
        if (mesh.IndexIn(group, member.rank) == 0) id = MakeId(*nccl_);
        made.Update(id.status());
        own += id.value_or("");
      }
      SW_RETURN_IF_ERROR(job.Agree(kPurpose, made));
      SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                          job.Exchange(kPurpose, own));
      const std::string ids = absl::StrJoin(all, "");
      SW_RETURN_IF_ERROR(AbortOnError(
          Join(mesh, group, [&](int first) { return IdAt(ids, first); })));
    }
  }
  return absl::OkStatus();
}

absl::Status Clique::Launch(int index, CollectiveKind kind,
                            std::span<const Transfer> transfers,
                            const CudaStream& stream, const std::string& what,
                            RankGroup group) {
  const auto found = lanes_.find(group);
  if (found == lanes_.end())
    return Abort(Internal(what, ": its group is not connected"));
  const Lanes& lanes = found->second;
  SW_RETURN_IF_ERROR(AbortOnError(launch_barrier_.Meet(timeout_, what)));
  absl::Status status = Use(index, [&](const Member& member) {
    ncclComm_t comm =
        member
            .lanes[lanes.first +
                   (kind == CollectiveKind::kAllGather ? 0 : lanes.count - 1)];
    // Unless NCCL orders them, two communicators that run at once can deadlock.
    if (!orders_launches_ && lanes_.size() > 1 && !member.in_flight.empty()) {
      SW_RETURN_IF_ERROR(cuda::Check(
          cudaStreamWaitEvent(stream.handle(), member.in_flight.back().end),
          "cudaStreamWaitEvent"));
    }
    const auto issue = [&] {
      for (const Transfer& transfer : transfers) {
        SW_RETURN_IF_ERROR(
            Issue(kind, transfer, lanes.ranks, comm, stream.handle()));
      }
      return absl::OkStatus();
    };
    return WithContext(Group(issue), what);
  });
  // Until then the kernels are not in the stream, and later work would overtake
  // them. It also keeps the communicators' launches in one order.
  if (status.ok()) status = Settle(index, what);
  if (status.ok()) {
    status = Use(index, [&](Member& member) {
      return Track(member, stream.handle(), what);
    });
  }
  if (status.ok()) status = launch_barrier_.Meet(timeout_, what);
  return AbortOnError(status);
}

absl::Status Clique::Synchronize(int index, const CudaStream& stream) {
  while (true) {
    const absl::StatusOr<bool> idle = stream.Idle();
    SW_RETURN_IF_ERROR(AbortOnError(idle.status()));
    // The poll comes second, because an abort also empties the stream.
    SW_RETURN_IF_ERROR(AbortOnError(Poll(index).status()));
    if (*idle) return absl::OkStatus();
    std::this_thread::sleep_for(kPollInterval);
  }
}

absl::Status Clique::OnEachCommunicator(
    int index, std::string_view what,
    const std::function<ncclResult_t(int, ncclComm_t)>& calls) {
  for (int lane = 0; lane < lanes_.at(RankGroup::World()).count; ++lane) {
    SW_RETURN_IF_ERROR(AbortOnError(Use(index, [&](const Member& member) {
      return Check(calls(lane, member.lanes[lane]), what);
    })));
    SW_RETURN_IF_ERROR(AbortOnError(Settle(index, what)));
  }
  return absl::OkStatus();
}

absl::Status Clique::Abort(const absl::Status& reason) {
  const std::scoped_lock abort_lock(abort_mutex_);
  {
    const std::scoped_lock lock(mutex_);
    if (!aborted_.ok()) return aborted_;
    aborted_ = reason;
  }
  launch_barrier_.Abort(reason);
  const Watchdog watchdog(kAbortLimit, Internal("NCCL did not abort in time (",
                                                reason.message(), ")"));
  // One abort may wait for another communicator's kernels, so they all run
  // side by side.
  std::vector<std::pair<int, ncclComm_t>> doomed;
  for (Member& member : members_) {
    const std::scoped_lock lock(member.mutex);
    for (ncclComm_t& comm : member.lanes) {
      if (comm != nullptr) doomed.emplace_back(member.gpu, comm);
      comm = nullptr;
    }
  }
  std::vector<std::jthread> threads;
  threads.reserve(doomed.size());
  for (const auto& [gpu, comm] : doomed) {
    threads.emplace_back([this, gpu, comm] {
      SelectGpu(gpu).IgnoreError();
      nccl_->ncclCommAbort(comm);
    });
  }
  return reason;
}

absl::Status Clique::Check(ncclResult_t result, std::string_view call) const {
  if (result == ncclSuccess || result == ncclInProgress) {
    return absl::OkStatus();
  }
  const std::string_view detail = nccl_->ncclGetLastError(nullptr);
  return Internal(call, ": ", nccl_->ncclGetErrorString(result),
                  detail.empty() ? "" : ". ", detail);
}

absl::Status Clique::AbortOnError(const absl::Status& status) {
  return status.ok() ? status : Abort(status);
}

absl::Status Clique::Group(const std::function<absl::Status()>& calls) const {
  SW_RETURN_IF_ERROR(Check(nccl_->ncclGroupStart(), "ncclGroupStart"));
  absl::Status status = calls();
  status.Update(Check(nccl_->ncclGroupEnd(), "ncclGroupEnd"));
  return status;
}

absl::Status Clique::Use(int index,
                         const std::function<absl::Status(Member&)>& body) {
  Member& member = members_[index];
  const std::scoped_lock member_lock(member.mutex);
  {
    const std::scoped_lock lock(mutex_);
    SW_RETURN_IF_ERROR(aborted_);
  }
  SW_RETURN_IF_ERROR(SelectGpu(member.gpu));
  return body(member);
}

absl::StatusOr<bool> Clique::Poll(int index) {
  bool settled = true;
  SW_RETURN_IF_ERROR(Use(index, [&](const Member& member) {
    for (ncclComm_t comm : member.lanes) {
      if (comm == nullptr) continue;  // Not joined yet.
      ncclResult_t state = ncclSuccess;
      SW_RETURN_IF_ERROR(Check(nccl_->ncclCommGetAsyncError(comm, &state),
                               "ncclCommGetAsyncError"));
      if (state == ncclSuccess) continue;
      settled = false;
      absl::Status status =
          Check(state, absl::StrCat("NCCL on rank ", member.rank));
      if (status.ok()) continue;
      if (member.in_flight.empty()) return status;
      return Internal(status.message(), " (at ", member.in_flight.front().what,
                      ")");
    }
    return absl::OkStatus();
  }));
  return settled;
}

absl::Status Clique::Settle(int index, std::string_view what) {
  const Deadline deadline(timeout_);
  while (true) {
    const bool late = deadline.passed();
    SW_ASSIGN_OR_RETURN(const bool settled, Poll(index));
    if (settled) return absl::OkStatus();
    if (late) return deadline.Missed(what);
    deadline.Pause();
  }
}

absl::Status Clique::Issue(CollectiveKind kind, const Transfer& transfer,
                           int ranks, ncclComm_t comm,
                           cudaStream_t stream) const {
  const auto& [dtype, from, to, elements] = transfer;
  const ncclDataType_t wide = IsFloat(dtype) ? ncclFloat32 : ncclInt32;
  const ncclDataType_t narrow =
      dtype == DType::kF16 ? ncclFloat16 : ncclBfloat16;
  ncclDataType_t type = IsNarrow(dtype) ? narrow : wide;
  // fp8 is only gathered, and NCCL's own fp8 types need 2.24.
  if (IsFloat8(dtype)) type = ncclUint8;
  const int64_t shard = elements / ranks;
  if (kind == CollectiveKind::kAllGather) {
    return Check(nccl_->ncclAllGather(from, to, shard, type, comm, stream),
                 "ncclAllGather");
  }
  if (kind == CollectiveKind::kReduceScatter) {
    return Check(
        nccl_->ncclReduceScatter(from, to, shard, type, ncclSum, comm, stream),
        "ncclReduceScatter");
  }
  if (kind == CollectiveKind::kAllToAll) {
    // Older versions have no call for it, and a group of these is the same.
    for (int peer = 0; peer < ranks; ++peer) {
      const int64_t offset = RunOf(transfer, peer, ranks).offset_bytes;
      SW_RETURN_IF_ERROR(Check(nccl_->ncclSend(Advance(from, offset), shard,
                                               type, peer, comm, stream),
                               "ncclSend"));
      SW_RETURN_IF_ERROR(Check(
          nccl_->ncclRecv(Advance(to, offset), shard, type, peer, comm, stream),
          "ncclRecv"));
    }
    return absl::OkStatus();
  }
  return Check(
      nccl_->ncclAllReduce(from, to, elements, type, ncclSum, comm, stream),
      "ncclAllReduce");
}

absl::Status Clique::Track(Member& member, cudaStream_t stream,
                           const std::string& what) const {
  if (member.spare_events.empty()) {
    cudaEvent_t event = nullptr;
    SW_RETURN_IF_ERROR(
        cuda::Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
                    "cudaEventCreateWithFlags"));
    member.spare_events.push_back(event);
  }
  SW_RETURN_IF_ERROR(cuda::Check(
      cudaEventRecord(member.spare_events.back(), stream), "cudaEventRecord"));
  if (member.in_flight.empty()) member.oldest = Deadline(timeout_);
  member.in_flight.push_back({member.spare_events.back(), what});
  member.spare_events.pop_back();
  return absl::OkStatus();
}

absl::Status Clique::CheckDeadline(Member& member) const {
  while (!member.in_flight.empty()) {
    const InFlight& oldest = member.in_flight.front();
    const cudaError_t state = cudaEventQuery(oldest.end);
    if (state == cudaErrorNotReady) {
      return member.oldest.passed() ? member.oldest.Missed(oldest.what)
                                    : absl::OkStatus();
    }
    SW_RETURN_IF_ERROR(cuda::Check(state, oldest.what));
    member.spare_events.push_back(oldest.end);
    member.in_flight.pop_front();
    member.oldest = Deadline(timeout_);
  }
  return absl::OkStatus();
}

void Clique::Watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  absl::Status status;
  while (status.ok() && !stop.stop_requested()) {
    for (int index = 0; index < std::ssize(members_); ++index) {
      bool busy = false;
      status.Update(Use(index, [&](Member& member) {
        const absl::Status on_time = CheckDeadline(member);
        busy = !member.in_flight.empty();
        return on_time;
      }));
      // With nothing in flight, a peer that has finished may have left.
      if (busy) status.Update(Poll(index).status());
    }
    if (status.ok()) {
      never.wait_for(lock, stop, kWatchInterval, [] { return false; });
    }
  }
  AbortOnError(status).IgnoreError();
}

}  // namespace shardwright::cuda
