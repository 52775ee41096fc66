#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "shardwright/app/config/import/rules.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kLaunchers =
    "the launcher starts and places the processes; see docs/clusters.md";
constexpr std::string_view kLoading = "each rank loads only its own shard";

// FSDP 1 has a strategy, by name or number. FSDP 2 has a flag.
void ApplyStrategy(const Entry& entry, const Entry& machines,
                   Overlay& overlay) {
  const std::optional<int> stage = overlay.Read(
      entry,
      Choice<int>(
          {{"FULL_SHARD|HYBRID_SHARD|1|4|true", 3},
           {"SHARD_GRAD_OP|HYBRID_SHARD_ZERO2|_HYBRID_SHARD_ZERO2|2|5|false",
            2},
           {"NO_SHARD|3", 0}}));
  overlay.Apply(entry, kStage, absl::StrCat(stage.value_or(0)));
  if (entry.IsOneOf("HYBRID_SHARD|HYBRID_SHARD_ZERO2|_HYBRID_SHARD_ZERO2|4|5"))
    ApplyHybridShard(entry, machines, overlay);
}

void ApplyFsdp(const Entry& fsdp, const Entry& machines, Overlay& overlay) {
  overlay.IsSection(fsdp);
  const Entry strategy = fsdp["fsdp_sharding_strategy"];
  const Entry reshard = fsdp["fsdp_reshard_after_forward"];
  ApplyStrategy(strategy, machines, overlay);
  ApplyStrategy(reshard, machines, overlay);
  if (strategy.is_missing() && reshard.is_missing())
    overlay.Default(strategy, kStage, "3");

  const Entry offload = fsdp["fsdp_offload_params"];
  const char* tier = overlay.IsTrue(offload) ? "host" : "none";
  overlay.Apply(offload, "offload.parameters", tier);
  overlay.Apply(offload, "offload.optimizer", tier);
  if (const Entry recompute = fsdp["fsdp_activation_checkpointing"];
      overlay.IsTrue(recompute)) {
    overlay.Apply(recompute, "recompute", "full");
  }
  if (const Entry away = fsdp["fsdp_activation_checkpointing_offload"];
      overlay.IsTrue(away)) {
    overlay.Apply(away, "offload.activations", "host");
  }
  overlay.Ignore(
      fsdp,
      {{"fsdp_activation_checkpointing", "it asks for no recomputation"},
       {"fsdp_activation_checkpointing_offload", "it asks for no offload"},
       {"fsdp_ignored_modules",
        "the planner decides what is sharded, and every gradient is reduced"},
       {"fsdp_auto_wrap_policy fsdp_transformer_layer_cls_to_wrap "
        "fsdp_min_num_params fsdp_backward_prefetch "
        "fsdp_backward_prefetch_policy fsdp_forward_prefetch "
        "fsdp_limit_all_gathers",
        kPlannersChoice},
       {"fsdp_cpu_ram_efficient_loading fsdp_sync_module_states", kLoading},
       {"fsdp_state_dict_type",
        "checkpoints are sharded, and the export is whole"},
       {"fsdp_version fsdp_use_orig_params",
        "it concerns FSDP's own workings"}});
  overlay.RefuseRest(fsdp, "Shardwright has no such FSDP setting");
}

void ApplyDistribution(const Entry& file, Overlay& overlay) {
  const Entry type = file["distributed_type"];
  if (type.IsOneOf("FSDP")) {
    ApplyFsdp(file["fsdp_config"], file["num_machines"], overlay);
    overlay.MarkApplied(type, kStage);
  } else if (type.IsOneOf("DEEPSPEED")) {
    overlay.MarkApplied(type, kStage);
  } else if (type.IsOneOf("MULTI_GPU|MULTI_CPU")) {
    if (!overlay.IsGiven(kStage) && overlay.config().deepspeed.empty())
      overlay.Apply(type, kStage, "0");
    overlay.Ignore(
        type, "the stage is set elsewhere, and every stage is data-parallel");
  } else if (type.has_value() && !type.IsOneOf("NO")) {
    overlay.Refuse(
        type, "Shardwright has no " + Describe(*type.node) +
                  "; it takes DEEPSPEED, FSDP, MULTI_GPU, MULTI_CPU and NO");
  }
  overlay.Ignore(type, "it asks for no sharding");
  for (const auto& [key, kind] : {std::pair("fsdp_config", "FSDP"),
                                  {"deepspeed_config", "DEEPSPEED"},
                                  {"megatron_lm_config", "MEGATRON_LM"}}) {
    if (!type.IsOneOf(kind))
      overlay.Ignore(file[key], absl::StrCat("distributed_type is not ", kind));
  }
}

// Any back end's recipe becomes ours. A key is refused if it asks for other
// formats, or for some of the products in 16 bits.
void ApplyFp8(const Entry& precision, const Entry& recipe, Overlay& overlay) {
  if (!overlay.IsGiven("precision.compute"))
    overlay.Apply(precision, "precision.compute", "bf16");
  overlay.Apply(precision, "precision.matmul", "fp8");
  if (!overlay.IsSection(recipe)) return;
  overlay.RefuseUnless(recipe["fp8_format"], "hybrid",
                       "fp8 format other than HYBRID");
  overlay.RefuseUnless(recipe["use_mxfp8_block_scaling"], kOff,
                       "block scales for fp8");
  const Entry overrides = recipe["override_linear_precision"];
  if (overrides.has_value() && !overrides.IsOneOf(kOff) &&
      (overrides.node->kind != Node::Kind::kList ||
       std::ranges::any_of(overrides.node->children, [](const Node& product) {
         return !MatchSpelling(product, {kOff});
       }))) {
    overlay.Refuse(overrides,
                   "Shardwright runs all three products of a layer in fp8");
  }
  overlay.Ignore(
      recipe,
      {{"override_linear_precision", "it overrides nothing"},
       {"backend opt_level", "fp8 has one recipe; see docs/precision.md"},
       {"margin interval amax_history_length amax_history_len "
        "amax_compute_algorithm amax_compute_algo",
        "each scale comes from the tensor itself, with no history"},
       {"use_autocast_during_eval", "evaluation computes as training does"},
       {"enable_fsdp_float8_all_gather",
        "weights are gathered in fp8 wherever they can be"},
       {"pad_inner_dim",
        "tokens are always padded, and layers that would need it stay in 16 "
        "bits"}});
  overlay.RefuseRest(recipe, "there is no such key");
}

}  // namespace

void ApplyPlugin(const Entry& plugin, bool has_file, Overlay& overlay) {
  if (!overlay.IsSection(plugin)) return;
  if (!has_file && plugin["zero_stage"].is_missing())
    overlay.Default(plugin["zero_stage"], kStage, "2");
  overlay.Apply(plugin["zero_stage"], kStage);
  if (const Entry clip = plugin["gradient_clipping"]; clip.IsOneOf("none")) {
    overlay.Ignore(clip, "it leaves optimizer.clip_norm as it is");
  } else {
    overlay.Apply(clip, "optimizer.clip_norm");
  }
  ApplyOffload(plugin["offload_optimizer_device"],
               plugin["offload_optimizer_nvme_path"], "offload.optimizer",
               overlay);
  if (overlay.Read(plugin["zero_stage"], Integer<int>())
          .value_or(overlay.options().sharding.stage.value_or(3)) == 3) {
    ApplyOffload(plugin["offload_param_device"],
                 plugin["offload_param_nvme_path"], "offload.parameters",
                 overlay);
  }
  overlay.Ignore(plugin,
                 {{"offload_param_device offload_param_nvme_path", kOnlyStage3},
                  {"zero3_init_flag", kLoading},
                  {"deepspeed_moe_layer_cls_names", kPlannersChoice},
                  {"deepspeed_multinode_launcher deepspeed_hostfile "
                   "deepspeed_exclusion_filter deepspeed_inclusion_filter",
                   kLaunchers}});
}

void ApplyAccelerate(const Entry& file, Overlay& overlay) {
  const Entry precision = file["mixed_precision"];
  if (precision.IsOneOf("fp8")) {
    ApplyFp8(precision, file["fp8_config"], overlay);
  } else if (precision.IsOneOf("no|false|none")) {
    overlay.Apply(precision, "precision.compute", "fp32");
  } else {
    overlay.Apply(precision, "precision.compute");
  }
  if (const Entry processes = file["num_processes"]; processes.IsOneOf("-1")) {
    overlay.MarkApplied(processes, "ranks");
  } else {
    overlay.Apply(processes, "ranks");
  }
  if (const Entry cpu = file["use_cpu"]; overlay.IsTrue(cpu))
    overlay.Apply(cpu, "device", "cpu");
  ApplyAccelerateMesh(file, overlay);
  ApplyDistribution(file, overlay);
  overlay.Ignore(
      file,
      {{"use_cpu", "it leaves device as it is"},
       {"gpu_ids", "CUDA_VISIBLE_DEVICES chooses the GPUs"},
       {"compute_environment machine_rank num_machines main_process_ip "
        "main_process_port main_training_function rdzv_backend rdzv_conf "
        "same_network enable_cpu_affinity mpirun_config",
        kLaunchers},
       {"debug", "ranks always check that their collectives agree"},
       {"dynamo_config dynamo_backend ipex_config", "every step is compiled"},
       {"fp8_config", "mixed_precision is not fp8"},
       {"downcast_bf16 tpu_env tpu_name tpu_zone tpu_vm tpu_use_cluster "
        "tpu_use_sudo command_file commands",
        "it is for TPUs"}});
}

}  // namespace shardwright::config
