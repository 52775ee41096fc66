#include "shardwright/comm/nccl/nccl_job.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/nccl/clique.h"
#include "shardwright/comm/rendezvous.h"

namespace shardwright::cuda {
namespace {

// The most bytes that all ranks together send in one round.
constexpr int64_t kBufferBytes = 8 << 20;
// What each sends in the first, which is the only one for most exchanges.
constexpr int64_t kFirstBytes = 256;

class NcclJob : public LaunchedJob {
 public:
  NcclJob(const Launcher& launcher, int gpu, Seconds timeout)
      : LaunchedJob(launcher, timeout), device_(gpu) {}

  absl::Status Connect(std::shared_ptr<Clique> clique) {
    clique_ = std::move(clique);
    SW_ASSIGN_OR_RETURN(buffer_,
                        device_.Allocate(kBufferBytes, MemoryKind::kDevice));
    SW_ASSIGN_OR_RETURN(stream_, device_.CreateStream(StreamKind::kTransfer));
    return absl::OkStatus();
  }

  // NCCL may still be sending when a rank has its result, so a process that
  // exits at once can fail another's last exchange. This one may fail instead.
  void Leave() override {
    Gather("leaving", "", std::min(timeout(), Seconds(3))).IgnoreError();
  }

 private:
  // Each rank sends its size and then its bytes, padded to the longest.
  absl::StatusOr<std::vector<std::string>> Gather(std::string_view purpose,
                                                  std::string_view mine,
                                                  Seconds limit) override {
    clique_->set_timeout(limit);
    int64_t size = std::ssize(mine);
    std::string sent(reinterpret_cast<const char*>(&size), sizeof(size));
    sent += mine;
    std::vector<std::string> all(processes());
    SW_RETURN_IF_ERROR(Round(purpose, sent, kFirstBytes, all));

    const auto size_of = [](const std::string& received) {
      int64_t bytes = 0;
      std::memcpy(&bytes, received.data(), sizeof(bytes));
      return bytes;
    };
    for (const std::string& one : all) size = std::max(size, size_of(one));
    const int64_t total = RoundUp(size + int64_t{sizeof(size)}, kFirstBytes);
    const int64_t most = kBufferBytes / processes() / kFirstBytes * kFirstBytes;
    for (int64_t done = kFirstBytes; done < total; done += most) {
      SW_RETURN_IF_ERROR(
          Round(purpose, sent, std::min(most, total - done), all));
    }
    for (std::string& one : all) one = one.substr(sizeof(size), size_of(one));
    return all;
  }

  // Adds to each of `all` the next `bytes` of what that rank sends.
  absl::Status Round(std::string_view purpose, std::string_view sent,
                     int64_t bytes, std::vector<std::string>& all) {
    std::string host(sent.substr(std::min(all[0].size(), sent.size()), bytes));
    host.resize(bytes);
    // NCCL gathers in place only if the shard sits at rank * count.
    std::byte* own = buffer_.get() + (process() * bytes);
    SW_RETURN_IF_ERROR(stream_->Copy(own, host.data(), bytes));
    const Transfer gather{DType::kI32, own, buffer_.get(),
                          processes() * bytes / SizeOf(DType::kI32)};
    const CudaStream& stream = CudaStream::From(*stream_);
    SW_RETURN_IF_ERROR(clique_->Launch(0, CollectiveKind::kAllGather,
                                       std::span(&gather, 1), stream,
                                       std::string(purpose)));
    SW_RETURN_IF_ERROR(clique_->Synchronize(0, stream));
    host.resize(processes() * bytes);
    SW_RETURN_IF_ERROR(
        stream_->Copy(host.data(), buffer_.get(), std::ssize(host)));
    SW_RETURN_IF_ERROR(stream_->Synchronize());
    for (int rank = 0; rank < processes(); ++rank) {
      all[rank].append(host, rank * bytes, bytes);
    }
    return absl::OkStatus();
  }

  CudaDevice device_;
  Memory buffer_;
  std::unique_ptr<Stream> stream_;
  std::shared_ptr<Clique> clique_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LaunchedJob>> JoinThroughNccl(
    const Launcher& launcher, int gpu, const std::string& folder,
    Seconds timeout) {
  std::string id;
  if (launcher.rank == 0) {
    SW_ASSIGN_OR_RETURN(id, Clique::MakeIds(/*overlap=*/false));
  }
  SW_ASSIGN_OR_RETURN(id, PassThroughFolder(launcher, folder, id, timeout));
  const Clique::Rank own{launcher.rank, gpu};
  SW_ASSIGN_OR_RETURN(
      std::shared_ptr<Clique> clique,
      Clique::Connect(id, launcher.size, std::span(&own, 1), timeout));
  auto job = std::make_unique<NcclJob>(launcher, gpu, timeout);
  SW_RETURN_IF_ERROR(job->Connect(std::move(clique)));
  return job;
}

}  // namespace shardwright::cuda
