// What the keys of DeepSpeed's and accelerate's configs mean here.

#ifndef SHARDWRIGHT_APP_CONFIG_IMPORT_RULES_H_
#define SHARDWRIGHT_APP_CONFIG_IMPORT_RULES_H_

#include "shardwright/app/config/import/overlay.h"

namespace shardwright::config {

// Each function takes the root of a file. Neither sets the batch or the
// export's type, which depend on both files.
void ApplyAccelerate(const Entry& file, Overlay& overlay);
void ApplyDeepSpeed(const Entry& file, Overlay& overlay);

// Applies accelerate's `deepspeed_config`. Any file that it names must have
// been applied already.
void ApplyPlugin(const Entry& plugin, bool has_file, Overlay& overlay);

// ApplyDeepSpeed calls these two.
void ApplyOptimizerAndScheduler(const Entry& file, Overlay& overlay);
void ApplyZeroAndCompile(const Entry& file, Overlay& overlay);

// These set the degrees of `parallel`. HYBRID_SHARD makes each of `machines` a
// replica, unless ApplyAccelerateMesh has set their number.
void ApplyDeepSpeedMesh(const Entry& file, Overlay& overlay);
void ApplyAccelerateMesh(const Entry& file, Overlay& overlay);
void ApplyHybridShard(const Entry& strategy, const Entry& machines,
                      Overlay& overlay);

// `key` is offload.optimizer or offload.parameters.
void ApplyOffload(const Entry& device, const Entry& nvme_path,
                  std::string_view key, Overlay& overlay);

// total = micro * accumulation * the micro-batches that run side by side.
struct BatchTriple {
  Entry total;
  Entry micro;
  Entry accumulation;
};
void ApplyBatch(const BatchTriple& batch, Overlay& overlay);

inline constexpr std::string_view kPlannersChoice = "the planner decides this";
inline constexpr std::string_view kOnlyStage3 =
    "DeepSpeed offloads parameters only at stage 3";
inline constexpr std::string_view kStage = "sharding.stage";
inline constexpr const char* kOff = "false|no|off|0";

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_IMPORT_RULES_H_
