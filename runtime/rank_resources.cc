#include "shardwright/runtime/rank_resources.h"

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

bool IsNeeded(StreamId id, const TierBytes& bytes) {
  switch (id) {
    case StreamId::kUpload:
    case StreamId::kDownload:
    case StreamId::kHost:
      return bytes.host > 0 || bytes.disk > 0;
    case StreamId::kRead:
    case StreamId::kWrite:
      return bytes.disk > 0;
    default:
      return true;
  }
}

absl::StatusOr<std::unique_ptr<Stream>> CreateStream(const Backend& backend,
                                                     StreamId id) {
  if (IsOnHost(id)) {
    return backend.device->CreateHostStream(
        id == StreamId::kHost ? backend.host_threads : 1);
  }
  return backend.device->CreateStream(
      id == StreamId::kCompute ? StreamKind::kCompute : StreamKind::kTransfer);
}

}  // namespace

absl::StatusOr<RankResources> RankResources::Create(
    const Backend& backend, const Arenas::Options& options) {
  RankResources rank{&backend};
  SW_ASSIGN_OR_RETURN(rank.arenas, Arenas::Create(*backend.device, options));
  for (int i = 0; i < kStreamCount; ++i) {
    const auto id = static_cast<StreamId>(i);
    if (!IsNeeded(id, options.bytes)) continue;
    SW_ASSIGN_OR_RETURN(rank.streams[i], CreateStream(backend, id));
  }
  return rank;
}

absl::Status RankResources::Synchronize(StreamId id) const {
  if (!Has(id)) return absl::OkStatus();
  return IsOnHost(id) ? stream(id).Synchronize()
                      : backend->communicator->Synchronize(stream(id));
}

}  // namespace shardwright
