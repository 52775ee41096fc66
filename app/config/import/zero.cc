#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/app/config/import/rules.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kOptimizer = "offload.optimizer";
constexpr std::string_view kParameters = "offload.parameters";

// DeepSpeed's bucket sizes count elements, and ours count bytes.
void ApplyBucket(const Entry& entry, std::string_view key, DType dtype,
                 Overlay& overlay) {
  constexpr int64_t kEndless = int64_t{1} << 48;
  const int64_t elements = overlay.Read(entry, Integer<int64_t>(0)).value_or(0);
  overlay.Apply(entry, key,
                absl::StrCat(std::min(elements, kEndless) * SizeOf(dtype)));
}

void ApplyOffloadSection(const Entry& section, std::string_view key,
                         Overlay& overlay) {
  if (!overlay.IsSection(section)) return;
  ApplyOffload(section["device"], section["nvme_path"], key, overlay);
  overlay.Ignore(
      section,
      {{"pin_memory", "host memory for a GPU is always pinned"},
       {"ratio", "a tier takes all of it; with `auto`, only what does not fit"},
       {"buffer_count buffer_size max_in_cpu pipeline_read pipeline_write "
        "fast_init super_offload cpuadam_cores_perc",
        kPlannersChoice}});
  overlay.RefuseRest(section, "there is no such key");
}

void ApplyOldOffload(const Entry& flag, std::string_view key,
                     Overlay& overlay) {
  if (flag.is_auto() || overlay.IsTrue(flag))
    return overlay.Apply(flag, key, "host");
  overlay.Ignore(flag, "it asks for no offload");
}

void IgnoreKnobs(const Entry& zero, Overlay& overlay) {
  overlay.Ignore(
      zero,
      {{"overlap_comm contiguous_gradients reduce_scatter allgather_partitions "
        "use_multi_rank_bucket_allreduce round_robin_gradients sub_group_size "
        "legacy_stage1 memory_efficient_linear leaf_module reflow "
        "retain_gpu_grad_partition_until_step parameter_alignment",
        kPlannersChoice},
       {"compute_grad_norm", "the norm is always computed, and logged"},
       {"cpu_offload_use_pin_memory", "host memory for a GPU is always pinned"},
       {"load_from_fp32_weights elastic_checkpoint pipeline_loading_checkpoint",
        "checkpoints hold fp32 weights, and load in any layout"},
       {"ignore_unused_parameters",
        "a parameter that the loss does not depend on is left alone"},
       {"override_module_apply log_trace_cache_warnings enable_sanity_checks "
        "save_muon_momentum_buffer_in_memory mics_hierarchical_params_gather",
        "it concerns DeepSpeed's own workings"}});
  for (const std::string key :
       {"prefetch_bucket_size", "param_persistence_threshold",
        "model_persistence_threshold", "max_live_parameters",
        "max_reuse_distance", "module_granularity_threshold",
        "use_all_reduce_for_fetch_params", "allgather_sequential"}) {
    overlay.Ignore(zero[key], kPlannersChoice);
    overlay.Ignore(zero["stage3_" + key], kPlannersChoice);
  }
}

void ApplyZero(const Entry& zero, bool deepcompile, Overlay& overlay) {
  // The section's oldest form is a switch for stage 1.
  if (zero.IsOneOf("true|false"))
    return overlay.Apply(zero, kStage, overlay.IsTrue(zero) ? "1" : "0");
  if (!overlay.IsSection(zero)) return;
  const Entry entry = zero["stage"];
  if (deepcompile && overlay.Read(entry, Integer<int>()) == 3 &&
      !overlay.IsGiven(kStage)) {
    overlay.MarkApplied(entry, kStage, "as with compile.deepcompile");
  } else {
    overlay.ApplyOr(entry, kStage, "0");
  }
  const int stage = overlay.Read(entry, Integer<int>())
                        .value_or(overlay.options().sharding.stage.value_or(3));

  ApplyBucket(zero["reduce_bucket_size"], "sharding.reduce_bucket",
              overlay.options().precision.reduce, overlay);
  ApplyOffloadSection(zero["offload_optimizer"], kOptimizer, overlay);
  ApplyOldOffload(zero["cpu_offload"], kOptimizer, overlay);
  if (stage == 3) {
    overlay.Ignore(zero["allgather_bucket_size"],
                   "DeepSpeed ignores it at stage 3");
    ApplyOffloadSection(zero["offload_param"], kParameters, overlay);
    ApplyOldOffload(zero["cpu_offload_param"], kParameters, overlay);
    ApplyOldOffload(zero["cpu_offload_params"], kParameters, overlay);
  } else {
    ApplyBucket(zero["allgather_bucket_size"], "sharding.gather_bucket",
                ChooseComputeType(overlay.options()), overlay);
    overlay.Ignore(zero, {{"offload_param cpu_offload_param cpu_offload_params",
                           kOnlyStage3}});
  }

  for (const char* key :
       {"zero_quantized_weights", "zero_quantized_nontrainable_weights",
        "zero_quantized_gradients", "zeropp_loco_param"}) {
    overlay.RefuseUnless(zero[key], kOff, "quantized communication");
  }
  overlay.RefuseUnless(zero["zenflow"], kOff, "selective or delayed updates");
  IgnoreKnobs(zero, overlay);
}

// DeepCompile's offloads move what does not fit, as our `auto` does.
void AllowOffload(const Entry& flag, std::string_view key,
                  const std::optional<Tier>& tier, Overlay& overlay) {
  if (!overlay.IsTrue(flag))
    return overlay.Ignore(flag, "it asks for no offload");
  if (tier == Tier::kDevice) return overlay.ReportConflict(flag, key);
  overlay.MarkApplied(flag, key);
}

void ApplyCompile(const Entry& compile, bool deepcompile, Overlay& overlay) {
  if (!overlay.IsSection(compile)) return;
  const Entry passes = compile["passes"];
  for (const std::string& pass : overlay.Read(passes, ListOf(Word()))
                                     .value_or(std::vector<std::string>())) {
    // The last two only turn on the degrees that other keys give.
    if (pass == "z1" || pass == "z2" || pass == "z3" || pass == "autosp" ||
        pass == "autotp")
      continue;
    overlay.Refuse(passes, "Shardwright has no pass '" + pass + "'");
  }
  if (deepcompile) {
    const EngineOptions::Offload& offload = overlay.options().offload;
    AllowOffload(compile["offload_opt_states"], kOptimizer, offload.optimizer,
                 overlay);
    AllowOffload(compile["offload_parameters"], kParameters, offload.parameters,
                 overlay);
    AllowOffload(compile["offload_activation"], "offload.activations",
                 offload.activations, overlay);
    if (!overlay.options().sharding.stage)
      overlay.MarkApplied(compile["deepcompile"], kStage);
  }
  overlay.Ignore(
      compile,
      {{"deepcompile enabled disable backend kwargs passes autoep_non_moe",
        "every step is compiled"},
       {"offload_opt_states offload_parameters offload_activation",
        "compile.deepcompile is not true"},
       {"free_activation free_activation_threshold "
        "offload_activation_pin_memory double_buffer symmetric_memory "
        "keep_int_input_tensors keep_all_input_tensors",
        kPlannersChoice},
       {"debug_log sync_before_reduce sync_after_reduce sync_before_allgather "
        "sync_after_allgather",
        "it is for debugging DeepSpeed; see compile.dump and compile.serial"}});
  overlay.RefuseRest(compile, "there is no such key");
}

}  // namespace

void ApplyOffload(const Entry& device, const Entry& nvme_path,
                  std::string_view key, Overlay& overlay) {
  constexpr std::string_view kFolder = "memory.disk.path";
  overlay.Apply(device, key);
  const auto earlier = overlay.config().origins.find(kFolder);
  const EngineOptions::Offload& offload = overlay.options().offload;
  if ((key == kOptimizer ? offload.optimizer : offload.parameters) !=
      Tier::kDisk) {
    overlay.Ignore(nvme_path, absl::StrCat(key, " is not disk"));
  } else if (earlier != overlay.config().origins.end() &&
             earlier->second.imported) {
    overlay.Ignore(
        nvme_path,
        "the other nvme_path is the one folder for all that goes to disk");
  } else {
    overlay.Apply(nvme_path, kFolder);
  }
}

void ApplyZeroAndCompile(const Entry& file, Overlay& overlay) {
  const bool deepcompile = overlay.IsTrue(file["compile"]["deepcompile"]);
  ApplyZero(file["zero_optimization"], deepcompile, overlay);
  ApplyCompile(file["compile"], deepcompile, overlay);
}

}  // namespace shardwright::config
