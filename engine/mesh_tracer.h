#ifndef SHARDWRIGHT_ENGINE_MESH_TRACER_H_
#define SHARDWRIGHT_ENGINE_MESH_TRACER_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/trace.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/optimizer.h"
#include "shardwright/passes/partition/partition.h"

namespace shardwright {

// Gives the main program's graph for one rank of any mesh. It traces the model
// once for each micro-batch, and on one thread at a time. Thread-safe.
class MeshTracer {
 public:
  // It refers to all three.
  MeshTracer(const Tracer& tracer, const EngineOptions& options,
             const Optimizer& optimizer)
      : tracer_(tracer), options_(options), optimizer_(optimizer) {}

  // The model's own trace.
  absl::StatusOr<const Trace*> Whole(int64_t samples);

  struct Part {
    Graph graph;
    Partitioning partitioning;
  };
  absl::StatusOr<Part> OnMesh(const Mesh& mesh, int64_t samples);

 private:
  absl::Status CheckUpdatesAgree(const SplitParameters& parameters) const;

  const Tracer& tracer_;
  const EngineOptions& options_;
  const Optimizer& optimizer_;
  std::mutex mutex_;
  std::map<int64_t, Trace> traces_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_MESH_TRACER_H_
