#include "shardwright/comm/nccl/nccl_communicator.h"

#include <algorithm>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/comm/collective.h"
#include "shardwright/comm/nccl/clique.h"
#include "shardwright/comm/nccl/windows.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

class NcclCommunicator : public Communicator {
 public:
  // `windows` may be null.
  NcclCommunicator(std::shared_ptr<Clique> clique, int index,
                   std::shared_ptr<Windows> windows, Job& job)
      : clique_(std::move(clique)),
        index_(index),
        windows_(std::move(windows)),
        job_(job) {}

  int rank() const override { return clique_->rank(index_); }
  int size() const override { return clique_->size(); }

  absl::Status Synchronize(Stream& stream) override {
    return clique_->Synchronize(index_, CudaStream::From(stream));
  }

  void Abort(const absl::Status& reason) override {
    if (!reason.ok()) clique_->Abort(reason).IgnoreError();
  }

 private:
  absl::Status Connect(const GroupStreams& groups) override {
    return clique_->AddGroups(mesh(), groups, job_);
  }

  absl::Status Enqueue(CollectiveKind kind, std::span<const Transfer> transfers,
                       Stream& stream, RankGroup group) override {
    if (windows_ != nullptr) SW_RETURN_IF_ERROR(windows_->Register());
    return clique_->Launch(index_, kind, transfers, CudaStream::From(stream),
                           NameCollective(++launches_, kind, transfers, group),
                           group);
  }

  std::shared_ptr<Clique> clique_;
  int index_;
  std::shared_ptr<Windows> windows_;
  Job& job_;
  int64_t launches_ = 0;
};

class WindowDevice : public CudaDevice {
 public:
  WindowDevice(int gpu, std::shared_ptr<Windows> windows)
      : CudaDevice(gpu), gpu_(gpu), windows_(std::move(windows)) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes, MemoryKind kind) override {
    if (kind == MemoryKind::kHost) return CudaDevice::Allocate(bytes, kind);
    SW_RETURN_IF_ERROR(SelectGpu(gpu_));
    return windows_->Allocate(bytes);
  }

 private:
  int gpu_;
  std::shared_ptr<Windows> windows_;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectNccl(
    int ranks, Seconds timeout) {
  std::vector<Clique::Rank> local(ranks);
  for (int rank = 0; rank < ranks; ++rank) local[rank] = {rank, rank};
  SW_ASSIGN_OR_RETURN(const std::string ids, Clique::MakeIds(/*overlap=*/true));
  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Clique> clique,
                      Clique::Connect(ids, ranks, local, timeout));
  std::vector<std::unique_ptr<Communicator>> communicators;
  communicators.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    communicators.push_back(std::make_unique<NcclCommunicator>(
        clique, rank, nullptr, Job::Alone()));
  }
  return communicators;
}

absl::StatusOr<Backend> ConnectNccl(Job& job, int gpu, Seconds timeout) {
  constexpr std::string_view kPurpose = "connecting through NCCL";
  const absl::StatusOr<std::string> made =
      job.leads() ? Clique::MakeIds(/*overlap=*/true) : std::string();
  SW_RETURN_IF_ERROR(job.Agree(kPurpose, made.status()));
  SW_ASSIGN_OR_RETURN(const std::string ids, job.Broadcast(kPurpose, *made));
  const Clique::Rank own{job.process(), gpu};
  SW_ASSIGN_OR_RETURN(
      const std::shared_ptr<Clique> clique,
      Clique::Connect(ids, job.processes(), std::span(&own, 1), timeout));

  SW_ASSIGN_OR_RETURN(const std::vector<std::string> votes,
                      job.Exchange(kPurpose, Windows::Available() ? "y" : ""));
  Backend backend;
  std::shared_ptr<Windows> windows;
  if (std::ranges::none_of(votes, &std::string::empty)) {
    windows = std::make_shared<Windows>(clique);
    backend.device = std::make_unique<WindowDevice>(gpu, windows);
  } else {
    backend.device = std::make_unique<CudaDevice>(gpu);
  }
  backend.communicator =
      std::make_unique<NcclCommunicator>(clique, 0, windows, job);
  return backend;
}

}  // namespace shardwright::cuda
