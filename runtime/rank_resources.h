#ifndef SHARDWRIGHT_RUNTIME_RANK_RESOURCES_H_
#define SHARDWRIGHT_RUNTIME_RANK_RESOURCES_H_

#include <array>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/runtime/arenas.h"
#include "shardwright/runtime/backend.h"

namespace shardwright {

// What one rank's programs run on and share. It outlives their executors, and
// its backend outlives it.
struct RankResources {
  // Allocates the arenas and creates the streams.
  static absl::StatusOr<RankResources> Create(const Backend& backend,
                                              const Arenas::Options& options);

  // A stream that serves only empty arenas is not created.
  bool Has(StreamId id) const {
    return streams[static_cast<int>(id)] != nullptr;
  }
  Stream& stream(StreamId id) const { return *streams[static_cast<int>(id)]; }

  // Waits for a stream's work. A host stream may be waiting for a collective,
  // and cannot notice that it has failed, so wait for the device's first.
  absl::Status Synchronize(StreamId id) const;

  const Backend* backend = nullptr;
  std::unique_ptr<Arenas> arenas;
  // The streams are declared last, so that they drain before the arenas are
  // freed.
  std::array<std::unique_ptr<Stream>, kStreamCount> streams;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_RANK_RESOURCES_H_
