// The other tools' keys for the degrees of a mesh.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "shardwright/app/config/import/rules.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kReplicate = "parallel.replicate";
constexpr std::string_view kTensor = "parallel.tensor";
constexpr std::string_view kContext = "parallel.context";
constexpr std::string_view kNoSplit = "it asks for no such split";
constexpr std::string_view kPartitioning =
    "the model's own ops say how it is split; see docs/parallelism.md";

// To those tools, 0 and 1 both say that the feature is off.
void ApplyDegree(const Entry& entry, std::string_view key, Overlay& overlay) {
  if (entry.IsOneOf("0|1")) return overlay.Ignore(entry, kNoSplit);
  overlay.Apply(entry, key);
}

// For a key that gives the number of ranks that share one copy of the model.
// The number of copies holds only for this many ranks, so those are pinned.
void ApplyShardSize(const Entry& entry, Overlay& overlay) {
  const int size = overlay.Read(entry, Integer<int>()).value_or(0);
  if (size <= 1) return overlay.Ignore(entry, kNoSplit);
  const absl::StatusOr<int> ranks = ChooseRanks(overlay.options());
  if (!ranks.ok()) return overlay.Fail(ranks.status());
  if (*ranks % size != 0) {
    return overlay.Fail(Invalid(entry.node->Origin(), ": ", entry.name, " is ",
                                size,
                                ", which does not divide ranks=", *ranks));
  }
  overlay.config().engine.ranks = *ranks;
  overlay.Apply(entry, kReplicate, absl::StrCat(*ranks / size));
}

}  // namespace

void ApplyDeepSpeedMesh(const Entry& file, Overlay& overlay) {
  const Entry tensor = file["tensor_parallel"];
  ApplyDegree(tensor["autotp_size"], kTensor, overlay);
  ApplyDegree(tensor["tp"]["tp_size"], kTensor, overlay);
  overlay.Ignore(tensor, kPartitioning);
  ApplyDegree(file["sequence_parallel_size"], kContext, overlay);

  const Entry experts = file["expert_parallel"];
  if (overlay.IsTrue(experts["enabled"])) {
    ApplyDegree(experts["autoep_size"], "parallel.expert", overlay);
    overlay.MarkApplied(experts["enabled"], "parallel.expert");
    overlay.Ignore(
        experts,
        {{"preset_model moe_layer_pattern expert_pattern router_pattern",
          kPartitioning},
         {"use_grouped_mm", kPlannersChoice}});
    overlay.RefuseRest(experts,
                       "the model's own config says how tokens are routed");
  } else {
    overlay.Ignore(experts, "it is not enabled");
  }
  ApplyShardSize(file["zero_optimization"]["zero_hpz_partition_size"], overlay);
  ApplyShardSize(file["zero_optimization"]["mics_shard_size"], overlay);
  overlay.RefuseUnless(file["pipeline"]["stages"], "0|1",
                       "pipeline parallelism");
  overlay.Ignore(file, {{"data_parallel_size",
                         "the ranks that no degree takes are data-parallel"},
                        {"pipeline", "the model is not split that way"},
                        {"seq_parallel_communication_data_type",
                         "activations travel in their own type"}});
}

void ApplyAccelerateMesh(const Entry& file, Overlay& overlay) {
  const Entry section = file["parallelism_config"];
  const auto size = [&](std::string_view axis) {
    return section[absl::StrCat("parallelism_config_", axis, "_size")];
  };
  ApplyDegree(size("dp_replicate"), kReplicate, overlay);
  ApplyDegree(size("tp"), kTensor, overlay);
  ApplyDegree(size("cp"), kContext, overlay);
  ApplyDegree(size("sp"), kContext, overlay);
  overlay.RefuseUnless(size("pp"), "0|1", "pipeline parallelism");
  // The shards are what the other degrees leave, so theirs fixes the ranks.
  const int64_t shards =
      overlay.Read(size("dp_shard"), Integer<int>()).value_or(0);
  if (shards > 1) {
    const Degrees others = overlay.options().parallel.Or({});
    overlay.Apply(size("dp_shard"), "ranks",
                  absl::StrCat(shards * others.product()));
  }
  overlay.Ignore(section, kPartitioning);
}

void ApplyHybridShard(const Entry& strategy, const Entry& machines,
                      Overlay& overlay) {
  if (overlay.IsGiven(kReplicate)) return;
  overlay.Apply(
      strategy, kReplicate,
      absl::StrCat(overlay.Read(machines, Integer<int>(1)).value_or(1)));
}

}  // namespace shardwright::config
