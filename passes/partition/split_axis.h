// The steps of Partition, each for one axis of the mesh.

#ifndef SHARDWRIGHT_PASSES_PARTITION_SPLIT_AXIS_H_
#define SHARDWRIGHT_PASSES_PARTITION_SPLIT_AXIS_H_

#include <algorithm>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/passes/partition/partition.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {

struct AxisTask {
  int degree() const { return mesh.Degree(axis); }

  void NoteWhole(const std::string& what, const std::string& why) const {
    const std::string note = absl::StrCat("parallel.", Name(axis), " leaves ",
                                          what, " whole: ", why);
    if (std::ranges::count(result.notes, note) == 0)
      result.notes.push_back(note);
  }

  // Null unless this axis splits the parameter.
  const SplitParameter* Find(const std::string& name) const {
    const auto found = result.parameters.find(name);
    const bool is_own =
        found != result.parameters.end() && found->second.split.group.Has(axis);
    return is_own ? &found->second : nullptr;
  }

  const Mesh& mesh;
  MeshAxis axis;
  // Whether `result` has the parameters already, which must then stay so.
  bool is_pinned;
  Partitioning& result;
};

// For the context and the tensor axis.
absl::Status SplitTokens(Graph& graph, const AxisTask& task);
absl::Status SplitExperts(Graph& graph, const AxisTask& task);

// Emits a rank's part of a parameter, and maps the parameter to it.
void EmitPart(const Graph& graph, const Node& parameter,
              const WeightSplit& split, const Mesh& mesh, Rewriter& rewriter);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_SPLIT_AXIS_H_
