#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "shardwright/app/config/import/rules.h"

namespace shardwright::config {
namespace {

using nn::OptimizerType;

constexpr std::string_view kRate = "optimizer.lr";
constexpr std::string_view kClipNorm = "optimizer.clip_norm";

void ApplyType(const Entry& type, const Entry& params, Overlay& overlay) {
  constexpr std::string_view kType = "optimizer.type";
  const Entry mode = params["adam_w_mode"];
  // If their file has no adam_w_mode, an `adam` in our own file chooses the
  // mode.
  const bool decoupled =
      overlay.Read(mode, Boolean())
          .value_or(overlay.options().optimizer.type != OptimizerType::kAdam);
  if (type.IsOneOf("adam")) {
    overlay.Apply(type, kType, decoupled ? "adamw" : "adam");
    overlay.MarkApplied(mode, kType);
  } else {
    overlay.Apply(type, kType);
    overlay.Ignore(mode, "only Adam has two modes");
  }
}

constexpr std::string_view kReplaced =
    "the scheduler's warmup_max_lr, or its default, replaces it";

// When it is false, DeepSpeed gives the moments the type of the masters.
void ApplyStateType(const Entry& in_fp32, Overlay& overlay) {
  if (overlay.Read(in_fp32, Boolean()).value_or(true)) {
    overlay.Ignore(in_fp32, "it does not ask for 16-bit state");
  } else if (overlay.options().precision.master == DType::kBF16) {
    overlay.Apply(in_fp32, "precision.moments", "bf16");
  } else {
    overlay.Ignore(in_fp32, "it asks for the masters' type, which is fp32");
  }
}

// `lr` is the rate of both kinds of parameter, unless one has its own.
void ApplyMuonRates(const Entry& params, Overlay& overlay) {
  constexpr std::string_view kMuonRate = "optimizer.muon.lr";
  const Entry shared = params["lr"];
  const Entry muon = params["muon_lr"];
  const Entry adam = params["adam_lr"];
  overlay.ApplyOr(adam.is_missing() ? shared : adam, kRate, "3e-4");
  if (!muon.is_missing() || shared.is_missing()) {
    overlay.ApplyOr(muon, kMuonRate, "0.02");
  } else if (!adam.is_missing()) {
    overlay.Apply(shared, kMuonRate);
  }
  overlay.Ignore(shared, "muon_lr and adam_lr replace it");
}

// The keys and the defaults in which DeepSpeed's Muon differs from the others.
void ApplyMuon(const Entry& file, bool has_peak, Overlay& overlay) {
  const Entry section = file["optimizer"];
  const Entry params = section["params"];
  if (has_peak) {
    overlay.Ignore(params, {{"muon_lr adam_lr", kReplaced}});
  } else {
    ApplyMuonRates(params, overlay);
  }
  const Entry start = file["scheduler"]["params"]["warmup_min_lr"];
  if (overlay.options().optimizer.muon.lr &&
      overlay.Read(start, Real()).value_or(0) != 0) {
    overlay.Refuse(
        start,
        "Muon's own rate stays in proportion to optimizer.lr, so the "
        "two cannot start from one value; set it to 0");
  }
  overlay.Default(Entry{section.source, section.name},
                  "optimizer.muon.adjust_lr", "original");
  overlay.ApplyOr(params["momentum"], "optimizer.muon.momentum", "0.95");
  overlay.ApplyOr(params["betas"], "optimizer.betas", "[0.9, 0.95]");
  overlay.ApplyOr(params["eps"], "optimizer.eps", "1e-10");

  overlay.RefuseUnless(params["adam_w_mode"], "true",
                       "Adam with coupled weight decay beside Muon");
  overlay.RefuseUnless(params["nesterov"], "true",
                       "Muon without Nesterov momentum");
  overlay.RefuseUnless(params["ns_steps"], "5",
                       "number of Newton-Schulz steps other than 5");
  if (params["ns_method"].IsOneOf("gram")) {
    overlay.Ignore(params["ns_method"],
                   "the standard iteration is the same, up to rounding");
  }
  overlay.RefuseUnless(params["ns_method"], "standard",
                       "other Newton-Schulz method");
  if (const Entry clipping = file["gradient_clipping"];
      !clipping.is_missing() && !overlay.IsOnCommandLine(kClipNorm)) {
    overlay.MarkApplied(
        clipping, kClipNorm,
        "to the gradient, where DeepSpeed's ZeRO clips Muon's update");
  }
}

// `has_peak` says that the scheduler has a peak of its own, and
// `rate_is_replaced` that it differs from the optimizer's `lr`.
void ApplyOptimizer(const Entry& file, bool has_peak, bool rate_is_replaced,
                    Overlay& overlay) {
  const Entry section = file["optimizer"];
  if (!overlay.IsSection(section)) return;
  const Entry type = section["type"];
  const Entry params = section["params"];
  if (type.is_missing()) return overlay.Refuse(section, "it has no type");
  if (!type.IsOneOf("auto|adam|adamw|lion|adagrad|sgd|muon")) {
    return overlay.Refuse(
        section, "Shardwright has no optimizer " + Describe(*type.node) +
                     "; it has Adam, AdamW, Lion, Adagrad, SGD and Muon");
  }
  overlay.IsSection(params);
  const bool muon = type.IsOneOf("muon") ||
                    (type.is_auto() &&
                     overlay.options().optimizer.type == OptimizerType::kMuon);
  if (muon) ApplyMuon(file, has_peak, overlay);
  ApplyType(type, params, overlay);

  const OptimizerType chosen = overlay.options().optimizer.type;
  const bool adagrad = chosen == OptimizerType::kAdagrad;
  if (rate_is_replaced) {
    overlay.Ignore(params["lr"], kReplaced);
  } else if (!muon || has_peak) {
    overlay.ApplyOr(params["lr"], kRate, adagrad ? "1e-2" : "1e-3");
  }
  if (!muon) {
    overlay.ApplyOr(params["betas"], "optimizer.betas", "[0.9, 0.999]");
    overlay.ApplyOr(params["eps"], "optimizer.eps", adagrad ? "1e-10" : "1e-8");
    overlay.Apply(params["momentum"], "optimizer.momentum");
  }
  const bool torch_adamw =
      overlay.IsTrue(params["torch_adam"]) && chosen == OptimizerType::kAdamW;
  overlay.ApplyOr(params["weight_decay"], "optimizer.weight_decay",
                  torch_adamw ? "0.01" : "0");
  if (torch_adamw && params["weight_decay"].is_missing()) {
    overlay.MarkApplied(params["torch_adam"], "optimizer.weight_decay",
                        "as PyTorch's AdamW has another default");
  }
  if (overlay.options().optimizer.weight_decay != 0) {
    overlay.Default(Entry{section.source, section.name},
                    "optimizer.decay_vectors", "true");
  }

  overlay.RefuseUnless(params["amsgrad"], "false", "AMSGrad");
  overlay.RefuseUnless(params["nesterov"], "false", "Nesterov momentum");
  overlay.RefuseUnless(params["maximize"], "false", "gradient ascent");
  overlay.RefuseUnless(params["bias_correction"], "true",
                       "Adam without bias correction");
  ApplyStateType(params["fp32_optimizer_states"], overlay);
  overlay.RefuseUnless(params["dampening"], "0", "dampening");
  overlay.RefuseUnless(params["lr_decay"], "0", "decay inside Adagrad");
  overlay.RefuseUnless(params["initial_accumulator_value"], "0",
                       "initial value for Adagrad's sum");
  overlay.Refuse(params["max_grad_norm"],
                 "DeepSpeed refuses it too; use gradient_clipping");
  constexpr std::string_view kFused = "every update is one fused kernel";
  overlay.Ignore(
      params, {{"torch_adam fused foreach capturable set_grad_none", kFused}});
  overlay.Ignore(section["legacy_fusion"], kFused);
  overlay.RefuseRest(params, "there is no such key");
  overlay.RefuseRest(section, "there is no such key");
}

// Our key is a rate, where theirs is a share of the peak.
void ApplyRatio(const Entry& entry, std::string_view key, double fallback,
                Overlay& overlay) {
  const std::string rate =
      absl::StrFormat("%.15g", overlay.Read(entry, Real()).value_or(fallback) *
                                   overlay.options().optimizer.lr);
  if (entry.is_missing()) overlay.Default(entry, key, rate);
  overlay.Apply(entry, key, rate);
}

// Our schedule.warmup_ratio takes the place of their default or `auto`.
void ApplyWarmup(const Entry& steps, Overlay& overlay) {
  constexpr std::string_view kRatio = "schedule.warmup_ratio";
  if (!overlay.options().schedule.warmup_ratio) {
    overlay.ApplyOr(steps, "schedule.warmup_steps", "1000");
  } else if (steps.has_value()) {
    overlay.ReportConflict(steps, kRatio);
  } else {
    overlay.Apply(steps, kRatio);
  }
}

void ApplyScheduler(const Entry& section, Overlay& overlay) {
  if (!overlay.IsSection(section)) return;
  const Entry type = section["type"];
  const Entry params = section["params"];
  if (type.is_missing()) return overlay.Refuse(section, "it has no type");
  if (!type.IsOneOf("auto|WarmupLR|WarmupDecayLR|WarmupCosineLR")) {
    return overlay.Refuse(
        section, "Shardwright has no scheduler " + Describe(*type.node) +
                     "; it has WarmupLR, WarmupDecayLR and WarmupCosineLR");
  }
  overlay.IsSection(params);
  overlay.Apply(type, "schedule.type");
  ApplyWarmup(params["warmup_num_steps"], overlay);
  overlay.Apply(params["warmup_type"], "schedule.warmup_type");
  overlay.Apply(params["total_num_steps"], "schedule.total_steps");
  if (type.IsOneOf("WarmupCosineLR")) {
    ApplyRatio(params["warmup_min_ratio"], "schedule.warmup_min_lr", 0,
               overlay);
    ApplyRatio(params["cos_min_ratio"], "schedule.min_lr", 1e-4, overlay);
  } else {
    overlay.Apply(params["warmup_min_lr"], "schedule.warmup_min_lr");
    overlay.Apply(params["warmup_max_lr"], kRate);
  }
  overlay.RefuseUnless(
      params["last_batch_iteration"], "-1",
      "schedule that starts part way, except from a checkpoint");
  overlay.RefuseRest(params, "this scheduler has no such key");
  overlay.RefuseRest(section, "there is no such key");
}

}  // namespace

void ApplyOptimizerAndScheduler(const Entry& file, Overlay& overlay) {
  const Entry scheduler = file["scheduler"];
  const Entry lr = file["optimizer"]["params"]["lr"];
  const Entry peak = scheduler["params"]["warmup_max_lr"];
  // Without a peak of its own, WarmupLR takes the optimizer's rate, and
  // WarmupDecayLR does not.
  const bool takes_default =
      peak.is_missing() && scheduler["type"].IsOneOf("WarmupDecayLR");
  if (takes_default) overlay.Default(peak, kRate, "1e-3");
  const bool same =
      lr.has_value() && overlay.Read(lr, Real()) ==
                            (takes_default ? overlay.options().optimizer.lr
                                           : overlay.Read(peak, Real()));
  ApplyOptimizer(file, takes_default || !peak.is_missing(),
                 !same && (takes_default || peak.has_value() ||
                           (peak.is_auto() && lr.is_missing())),
                 overlay);
  ApplyScheduler(scheduler, overlay);
  overlay.Apply(file["gradient_clipping"], kClipNorm);
}

}  // namespace shardwright::config
