#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/app/config/import/rules.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kCompute = "precision.compute";

// Says whether the section rules its type out.
bool ApplySwitch(const Entry& section, DType dtype, Overlay& overlay) {
  const Entry enabled = section["enabled"];
  if (enabled.is_auto() || overlay.IsTrue(enabled)) {
    overlay.Apply(enabled, kCompute, FloatType().write(dtype));
    return false;
  }
  if (enabled.has_value() && overlay.options().precision.compute == dtype)
    overlay.ReportConflict(enabled, kCompute);
  overlay.MarkApplied(enabled, kCompute);
  return true;
}

// DeepSpeed's defaults are ours.
void ApplyLossScale(const Entry& fp16, Overlay& overlay) {
  overlay.Apply(fp16["loss_scale"], "precision.loss_scale.fixed");
  const Entry entry = fp16["initial_scale_power"];
  const int power = overlay.Read(entry, Integer<int>(0)).value_or(0);
  if (power > std::ilogb(nn::LossScale::kMax)) {
    overlay.Fail(WithKeyName(*entry.node, entry.name,
                             Mismatch(*entry.node, "at most 64")));
  }
  overlay.Apply(entry, "precision.loss_scale.initial",
                Real().write(std::ldexp(1.0, power)));
  overlay.Apply(fp16["loss_scale_window"], "precision.loss_scale.window");
  overlay.Apply(fp16["hysteresis"], "precision.loss_scale.hysteresis");
  overlay.Apply(fp16["consecutive_hysteresis"],
                "precision.loss_scale.consecutive_hysteresis");
  overlay.Apply(fp16["min_loss_scale"], "precision.loss_scale.min");
}

// Gradients accumulate in fp32, whatever the first of these keys says.
void ApplyNarrowState(const Entry& bf16, Overlay& overlay) {
  for (const auto& [theirs, ours] :
       {std::pair("bf16_master_weights_and_grads", "precision.master"),
        {"bf16_optimizer_states", "precision.moments"}}) {
    if (overlay.IsTrue(bf16[theirs])) overlay.Apply(bf16[theirs], ours, "bf16");
    overlay.Ignore(bf16[theirs], "it does not ask for 16-bit state");
  }
}

// The keys of a type that is not in use have no effect, whatever they hold.
void ApplyTypeSections(const Entry& file, Overlay& overlay) {
  const Entry fp16 = file["fp16"];
  if (fp16.has_value() && overlay.options().precision.compute == DType::kF16) {
    ApplyLossScale(fp16, overlay);
    overlay.RefuseUnless(fp16["fp16_master_weights_and_grads"], kOff,
                         "fp16 master weights; precision.master takes bf16");
  }
  overlay.Ignore(
      fp16,
      {{"auto_cast", "inputs are always cast where they are used"},
       {"loss_scale initial_scale_power loss_scale_window hysteresis "
        "consecutive_hysteresis min_loss_scale fp16_master_weights_and_grads",
        "precision.compute is not fp16"}});
  overlay.RefuseRest(fp16, "there is no such key");
  for (const Entry& bf16 : {file["bf16"], file["bfloat16"]}) {
    if (bf16.has_value() &&
        ChooseComputeType(overlay.options()) == DType::kBF16) {
      ApplyNarrowState(bf16, overlay);
    }
    overlay.Ignore(bf16,
                   {{"bf16_master_weights_and_grads bf16_optimizer_states",
                     "precision.compute is not bf16"},
                    {"immediate_grad_update", kPlannersChoice},
                    {"check_grad_overflow check_overflow",
                     "a step that overflows is always skipped"}});
    overlay.RefuseRest(bf16, "there is no such key");
  }
}

void ApplyPrecision(const Entry& file, Overlay& overlay) {
  // This is the last `enabled` switch, if it is off. The switch of bf16
  // decides, as bf16 is our default on CUDA.
  std::optional<Entry> off;
  for (const auto& [key, dtype] : {std::pair("fp16", DType::kF16),
                                   {"bf16", DType::kBF16},
                                   {"bfloat16", DType::kBF16}}) {
    if (!overlay.IsSection(file[key])) continue;
    off = ApplySwitch(file[key], dtype, overlay)
              ? std::optional(file[key]["enabled"])
              : std::nullopt;
  }
  if (const Entry autocast = file["torch_autocast"];
      overlay.IsSection(autocast)) {
    const bool enabled = overlay.IsTrue(autocast["enabled"]);
    if (enabled) {
      overlay.ApplyOr(autocast["dtype"], kCompute, "fp16");
      overlay.MarkApplied(autocast["enabled"], kCompute);
    }
    overlay.Ignore(autocast,
                   enabled ? "each op has its own rule for mixed precision"
                           : "torch_autocast is not enabled");
  }
  if (off) overlay.Default(*off, kCompute, "fp32");
  ApplyTypeSections(file, overlay);
  overlay.Apply(file["communication_data_type"], "precision.reduce");
}

// Whether `enabled` is true anywhere under the entry.
bool EnablesAnything(const Entry& entry, Overlay& overlay) {
  for (const Entry& child : entry.children()) {
    if (child.node->key == "enabled" ? overlay.IsTrue(child)
                                     : EnablesAnything(child, overlay))
      return true;
  }
  return false;
}

void RefuseMissingFeatures(const Entry& file, Overlay& overlay) {
  for (const auto& [key, feature] :
       {std::pair("amp", "Apex mixed precision; use fp16 or bf16"),
        {"compression_training", "compression training"},
        {"curriculum_learning", "curriculum learning"},
        {"data_efficiency", "data sampling and routing of this kind"},
        {"eigenvalue", "quantized training"},
        {"elasticity", "elastic batch size"},
        {"hybrid_engine", "generation during training"},
        {"progressive_layer_drop", "layer dropping"},
        {"quantize_training", "quantized training"},
        {"weight_quantization", "quantized training"}}) {
    if (EnablesAnything(file[key], overlay) || file[key].IsOneOf("true")) {
      overlay.Refuse(file[key], absl::StrCat("Shardwright has no ", feature));
    } else {
      overlay.Ignore(file[key], "it is not enabled");
    }
  }
  overlay.RefuseUnless(file["sparse_attention"], kOff, "sparse attention");
  overlay.RefuseUnless(file["gradient_allreduce_op"], "mean|avg",
                       "reduction of gradients other than their mean");
}

void IgnoreRest(const Entry& file, Overlay& overlay) {
  overlay.Ignore(
      file,
      {{"prescale_gradients gradient_predivide_factor",
        "gradients are always divided before they are summed"},
       {"steps_per_print wall_clock_breakdown memory_breakdown dump_state "
        "log_level timers flops_profiler comms_logger tensorboard wandb comet "
        "csv_monitor monitor_config",
        "it is for DeepSpeed's logging; every step is in metrics.jsonl"},
       {"aio autotuning disable_allgather graph_harvesting sparse_gradients "
        "managed_gradient_accumulation use_data_before_expert_parallelism",
        kPlannersChoice},
       {"activation_checkpointing",
        "it tunes a model's own calls to DeepSpeed; see recompute and "
        "offload.activations"},
       {"checkpoint nebula datastates",
        "checkpoints have a format of their own; see checkpoint.every"},
       {"disable_python_gc", "no Python runs"},
       {"data_types", "gradients always accumulate in fp32"},
       {"dataloader_drop_last", "it is for DeepSpeed's own data loader"},
       {"zero_allow_untested_optimizer zero_force_ds_cpu_optimizer",
        "every optimizer works in every layout"}});
}

}  // namespace

void ApplyDeepSpeed(const Entry& file, Overlay& overlay) {
  const std::vector<std::string> read = {"bf16",
                                         "bfloat16",
                                         "communication_data_type",
                                         "compile",
                                         "fp16",
                                         "gradient_accumulation_steps",
                                         "gradient_clipping",
                                         "optimizer",
                                         "scheduler",
                                         "torch_autocast",
                                         "train_batch_size",
                                         "train_micro_batch_size_per_gpu",
                                         "zero_optimization"};
  ApplyPrecision(file, overlay);
  ApplyOptimizerAndScheduler(file, overlay);
  ApplyZeroAndCompile(file, overlay);
  ApplyDeepSpeedMesh(file, overlay);
  RefuseMissingFeatures(file, overlay);
  IgnoreRest(file, overlay);
  for (const Entry& entry : file.children()) {
    if (std::ranges::count(read, entry.name) > 0) continue;
    overlay.Ignore(entry, "DeepSpeed does not know this key either" +
                              DidYouMean(entry.name, read));
  }
}

}  // namespace shardwright::config
