// DeepSpeed's and accelerate's configs, laid over ours.

#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;
using Strings = std::vector<std::string>;
using Values = std::map<std::string, std::string>;

void CheckHas(const absl::StatusOr<Config>& config, const Values& expected) {
  const Values settings = Settings(Must(config));
  for (const auto& [key, value] : expected) {
    CAPTURE(key);
    CHECK(settings.at(key) == value);
  }
}

void CheckFates(const absl::StatusOr<Config>& config, const Strings& expected) {
  const std::string report = absl::StrJoin(DescribeImports(Must(config)), "\n");
  INFO(report);
  for (const std::string& line : expected)
    CHECK(absl::StrContains(report, line));
}

class Migrant {
 protected:
  // `yaml` begins on line 5.
  absl::StatusOr<Config> Load(const std::string& key, const std::string& file,
                              const std::string& text, const std::string& yaml,
                              const Strings& overrides) const {
    scratch_.Write(file, text);
    return LoadConfig(
        scratch_.Write("run.yaml",
                       "model.from: m\ndata.train: a.txt\ndevice: cpu\n" + key +
                           ": " + file + "\n" + yaml),
        overrides);
  }
  absl::StatusOr<Config> DeepSpeed(const std::string& text,
                                   const std::string& yaml = "",
                                   const Strings& overrides = {}) const {
    return Load("deepspeed", "ds.json", text, yaml, overrides);
  }
  absl::StatusOr<Config> Accelerate(const std::string& text,
                                    const std::string& yaml = "",
                                    const Strings& overrides = {}) const {
    return Load("accelerate", "launch/acc.yaml", text, yaml, overrides);
  }

  testing::Scratch scratch_;
};

TEST_CASE_METHOD(Migrant, "real keys that change no result are accepted") {
  CheckFates(
      DeepSpeed(
          R"({"disable_python_gc": true, "compile": {"autoep_non_moe": false},
      "zero_optimization": {"compute_grad_norm": false, "parameter_alignment": true, "reflow": {},
                            "retain_gpu_grad_partition_until_step": true}})"),
      {"disable_python_gc: no Python runs",
       "compute_grad_norm: the norm is always"});
  const std::string fsdp =
      "distributed_type: FSDP\nfsdp_config:\n  fsdp_ignored_modules: null\n"
      "  fsdp_activation_checkpointing_offload: ";
  CheckHas(Accelerate(fsdp + "false"), {{"offload.activations", "auto"}});
  CheckHas(Accelerate(fsdp + "true"), {{"offload.activations", "host"}});
}

constexpr const char* kFull = R"({
  "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": "3",
  "gradient_clipping": 0,
  "fp16": {"enabled": "true", "loss_scale": 0, "initial_scale_power": 32, "loss_scale_window": 7,
           "hysteresis": 3, "consecutive_hysteresis": true, "min_loss_scale": 4},
  "bfloat16": {"enabled": "auto"},
  "communication_data_type": "torch.bfloat16",
  "optimizer": {"type": "ADAM", "params": {"lr": 0.5, "weight_decay": 0.25}},
  "scheduler": {"type": "WarmupCosineLR",
                "params": {"warmup_num_steps": 4, "total_num_steps": 9, "warmup_min_ratio": 0.5}},
  "zero_optimization": {
    "stage": 2, "reduce_bucket_size": 5e2, "allgather_bucket_size": 100, "overlap_comm": true,
    "offload_optimizer": {"device": "nvme", "nvme_path": "/fast", "pin_memory": true},
    "offload_param": {"device": "cpu"},
    "stage3_gather_fp16_weights_on_model_save": true},
  "gradient_cliping": 5,
})";

TEST_CASE_METHOD(Migrant, "a warm-up's ratio replaces only steps left open") {
  const auto with = [](const std::string& params) {
    return R"({"scheduler": {"type": "WarmupLR", "params": {)" + params + "}}}";
  };
  const std::string ratio = "schedule.warmup_ratio: 0.5";
  const Values expected = {{"schedule.warmup_steps", "0"},
                           {"schedule.warmup_ratio", "0.5"}};
  CheckHas(DeepSpeed(with(R"("warmup_type": "log")"), ratio), expected);
  CheckHas(DeepSpeed(with(R"("warmup_num_steps": "auto")"), ratio), expected);
  const std::string fixed = with(R"("warmup_num_steps": 4)");
  CheckHas(DeepSpeed(fixed, "", {"schedule.warmup_ratio=0.5"}), expected);
  CheckRefused(DeepSpeed(fixed, ratio).status(),
               {"and schedule.warmup_ratio is 0.5"});
}

TEST_CASE_METHOD(Migrant,
                 "each key of a DeepSpeed config arrives, and says so") {
  const absl::StatusOr<Config> config = DeepSpeed(kFull, "ranks: 2");
  CheckHas(config, {{"batch.global", "12"},
                    {"batch.micro", "2"},
                    {"optimizer.clip_norm", "0.0"},
                    {"precision.compute", "fp16"},
                    {"precision.reduce", "bf16"},
                    {"precision.loss_scale.fixed", "null"},
                    {"precision.loss_scale.initial", "4294967296.0"},
                    {"precision.loss_scale.window", "7"},
                    {"precision.loss_scale.hysteresis", "3"},
                    {"precision.loss_scale.consecutive_hysteresis", "true"},
                    {"precision.loss_scale.min", "4.0"},
                    {"optimizer.type", "adamw"},
                    {"optimizer.lr", "0.5"},
                    {"optimizer.betas", "[0.9, 0.999]"},
                    {"optimizer.weight_decay", "0.25"},
                    {"optimizer.decay_vectors", "true"},
                    {"schedule.type", "warmup_cosine_lr"},
                    {"schedule.warmup_steps", "4"},
                    {"schedule.total_steps", "9"},
                    {"schedule.warmup_min_lr", "0.25"},
                    {"schedule.min_lr", "5.0e-05"},
                    {"sharding.stage", "2"},
                    {"sharding.reduce_bucket", "1000"},
                    {"sharding.gather_bucket", "200"},
                    {"offload.optimizer", "disk"},
                    {"offload.parameters", "auto"},
                    {"memory.disk.path", "\"/fast\""},
                    {"output.export", "fp16"}});
  CheckFates(config,
             {"applied    zero_optimization.stage: sharding.stage=2",
              "params.betas: optimizer.betas=[0.9, 0.999], their default",
              "no effect  zero_optimization.overlap_comm: the planner decides",
              "offload_param.device: DeepSpeed offloads parameters only at",
              "no effect  gradient_cliping: DeepSpeed does not know this key",
              "did you mean 'gradient_clipping'?"});
  // The file has 29 values, and three defaults matter.
  CHECK(config->imported_keys.size() == 32);
  CHECK(Warnings(*config).empty());
}

TEST_CASE_METHOD(Migrant,
                 "the native YAML is the same run, without a warning") {
  for (const char* text :
       {kFull,
        "fp16: {enabled: false, hysteresis: 5}\noptimizer: {type: 'sgd'}"}) {
    const Config imported = Must(DeepSpeed(text, "ranks: 2\noutput.dir: out"));
    for (const std::string& yaml : {ToNativeYaml(imported), ToYaml(imported)}) {
      INFO(yaml);
      const Config native =
          Must(LoadConfig(scratch_.Write("elsewhere/native.yaml", yaml), {}));
      CHECK(native.imported_keys.empty());
      CHECK(Warnings(native).empty());
      CHECK(ToYaml(native) == ToYaml(imported));
      CHECK(!config::FirstDifference(imported, native));
    }
  }
}

TEST_CASE_METHOD(
    Migrant,
    "M7: a setting in one layer arrives, and two that differ are refused") {
  const std::string yaml = "optimizer.clip_norm: 0.3";
  for (const char* text :
       {"{}", "gradient_clipping: auto", "gradient_clipping: 0.3",
        "optimizer: {type: 'Adam'}"}) {
    CheckHas(DeepSpeed(text, yaml), {{"optimizer.clip_norm", "0.3"}});
  }
  CheckRefused(DeepSpeed("\ngradient_clipping: 1", yaml).status(),
               {"ds.json:2: gradient_clipping is '1'",
                "optimizer.clip_norm is 0.3 at", "run.yaml:5"});
  const absl::StatusOr<Config> typed =
      DeepSpeed("gradient_clipping: 1", yaml, {"optimizer.clip_norm=2"});
  CheckHas(typed, {{"optimizer.clip_norm", "2.0"}});
  CheckFates(typed, {"no effect  gradient_clipping: the command line sets "
                     "optimizer.clip_norm=2"});

  const std::string stage = "zero_optimization: {stage: 2}";
  CheckHas(DeepSpeed(stage, "sharding.stage: auto"), {{"sharding.stage", "2"}});
  CheckHas(DeepSpeed(stage, "", {"sharding.stage=auto"}),
           {{"sharding.stage", "auto"}});
}

TEST_CASE_METHOD(Migrant,
                 "auto takes our default, and a missing key DeepSpeed's") {
  CheckHas(
      DeepSpeed("optimizer: {type: 'AdamW', params: {lr: auto, betas: auto}}"),
      {{"optimizer.lr", "3.0e-04"}, {"optimizer.betas", "[0.9, 0.95]"}});
  CheckHas(DeepSpeed("optimizer: {type: 'AdamW'}"),
           {{"optimizer.lr", "0.001"}});
  CheckHas(DeepSpeed("optimizer: {type: 'AdamW'}",
                     "optimizer: {lr: 0.5, decay_vectors: false}"),
           {{"optimizer.lr", "0.5"}, {"optimizer.decay_vectors", "false"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Adam', params: {adam_w_mode: false}}"),
           {{"optimizer.type", "adam"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Adam', params: {torch_adam: true}}"),
           {{"optimizer.weight_decay", "0.01"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Adagrad'}"),
           {{"optimizer.lr", "0.01"}, {"optimizer.eps", "1.0e-10"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Adam', params: {lr: 1}}\nscheduler: "
                     "{type: 'WarmupDecayLR'}"),
           {{"optimizer.lr", "0.001"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Adam', params: {lr: 1}}\nscheduler: "
                     "{type: 'WarmupLR'}"),
           {{"optimizer.lr", "1.0"}});
  CheckHas(DeepSpeed("zero_optimization: {}"), {{"sharding.stage", "0"}});
  CheckHas(DeepSpeed("scheduler: {type: 'WarmupLR'}"),
           {{"schedule.warmup_steps", "1000"}});
  CheckHas(DeepSpeed("optimizer: {type: 'Lion', params: {lr: 1}}\nscheduler: "
                     "{type: 'WarmupLR', params: {warmup_max_lr: 0.5}}"),
           {{"optimizer.lr", "0.5"}});
}

TEST_CASE_METHOD(Migrant,
                 "an import without effect does not make another run") {
  const Config wanted =
      Must(DeepSpeed("communication_data_type: 'bf16'\nfp16: {hysteresis: 5}"));
  Config resolved = wanted;
  resolved.engine.ranks = 1;
  CHECK(!config::FirstDifference(
      wanted, Must(LoadConfig(scratch_.Write("config.yaml", ToYaml(resolved)),
                              Strings{"output.dir=out"}))));
}

TEST_CASE_METHOD(Migrant,
                 "the native YAML suits other ranks and another folder") {
  const std::string yaml = ToNativeYaml(Must(DeepSpeed(
      "communication_data_type: 'fp16'\ngradient_accumulation_steps: 2", "",
      {"output.dir=out", "output.overwrite=true", "stop_after=1", "seed=3"})));
  INFO(yaml);
  for (const char* kept : {"reduce: fp16", "seed: 3", "micro: 4"})
    CHECK(absl::StrContains(yaml, kept));
  for (const char* left : {"ranks", "output", "stop_after"})
    CHECK(!absl::StrContains(yaml, left));
}

TEST_CASE_METHOD(Migrant, "DeepSpeed's Muon keeps its rates and its scaling") {
  const auto muon = [&](const std::string& params,
                        const std::string& rest = "") {
    return DeepSpeed("optimizer: {type: 'Muon', params: {" + params + "}}\n" +
                     rest);
  };
  const auto check_rates = [](const absl::StatusOr<Config>& config,
                              double adamw, std::optional<double> matrices) {
    CHECK(Must(config).engine.optimizer.lr == adamw);
    CHECK(Must(config).engine.optimizer.muon.lr == matrices);
  };
  CheckHas(muon("momentum: 0.9"), {{"optimizer.type", "muon"},
                                   {"optimizer.muon.adjust_lr", "original"},
                                   {"optimizer.muon.momentum", "0.9"},
                                   {"optimizer.betas", "[0.9, 0.95]"},
                                   {"optimizer.eps", "1.0e-10"}});
  check_rates(muon(""), 3e-4, 0.02);
  check_rates(muon("lr: 0.5"), 0.5, std::nullopt);
  check_rates(muon("lr: 0.5, muon_lr: 0.25"), 0.5, 0.25);
  check_rates(muon("lr: 0.5, adam_lr: 0.25"), 0.25, 0.5);
  check_rates(muon("lr: 1, adam_lr: 0.25, muon_lr: 0.5"), 0.25, 0.5);
  check_rates(
      muon("lr: 0.5, muon_lr: 0.25",
           "scheduler: {type: 'WarmupLR', params: {warmup_max_lr: 0.5}}"),
      0.5, std::nullopt);
  CheckFates(
      muon("ns_method: 'gram'", "gradient_clipping: 0.5"),
      {"up to rounding", "optimizer.clip_norm=0.5", "clips Muon's update"});
  for (const std::string key : {"nesterov", "adam_w_mode"})
    CheckRefused(muon(key + ": false").status(), {key, "is refused"});
  CheckRefused(muon("ns_steps: 3").status(), {"ns_steps is refused"});
  CheckRefused(
      muon("", "scheduler: {type: 'WarmupLR', params: {warmup_min_lr: 1e-5}}")
          .status(),
      {"warmup_min_lr is refused"});
}

TEST_CASE_METHOD(Migrant, "one tool's file is not taken for the other's") {
  CheckRefused(DeepSpeed("debug: false\ndistributed_type: DEEPSPEED").status(),
               {"ds.json:2", "accelerate=FILE"});
  CheckRefused(Accelerate(R"({"zero_optimization": {"stage": 3}})").status(),
               {"deepspeed=FILE"});
}

TEST_CASE_METHOD(Migrant, "what is switched off is not held against a file") {
  const absl::StatusOr<Config> off = DeepSpeed(
      "fp16: {enabled: false, min_loss_scale: 0, "
      "fp16_master_weights_and_grads: true}",
      "", {"device=cuda"});
  CheckHas(off, {{"precision.compute", "fp32"}});
  CheckHas(DeepSpeed("fp16: {enabled: false}\nbf16: {enabled: auto}"),
           {{"precision.compute", "auto"}});
  CheckHas(DeepSpeed("zero_optimization: {offload_optimizer: {device: 'nvme', "
                     "nvme_path: '/gone'}}",
                     "", {"offload.optimizer=host"}),
           {{"memory.disk.path", "null"}});
  CheckHas(Accelerate("distributed_type: DEEPSPEED\ndeepspeed_config: "
                      "{offload_param_device: cpu}"),
           {{"sharding.stage", "2"}, {"offload.parameters", "auto"}});
  CheckHas(DeepSpeed("zero_optimization: true"), {{"sharding.stage", "1"}});
  Must(DeepSpeed("optimizer: {type: 'SGD', params: {dampening: 0e0}}"));
}

TEST_CASE_METHOD(Migrant, "the precisions exclude each other") {
  CheckRefused(
      DeepSpeed("fp16: {enabled: true}\nbf16: {enabled: true}").status(),
      {"ds.json:2: bf16.enabled", "fp16 at", "ds.json:1"});
  CheckRefused(
      DeepSpeed("bf16: {enabled: false}", "precision.compute: bf16").status(),
      {"bf16.enabled is 'false'", "run.yaml:5"});
  CheckHas(DeepSpeed("bf16: {enabled: false}"),
           {{"precision.compute", "fp32"}});
  CheckHas(DeepSpeed("bf16: {enabled: false}\ntorch_autocast: {enabled: true, "
                     "dtype: 'torch.bfloat16'}"),
           {{"precision.compute", "bf16"}});
  CheckHas(DeepSpeed("fp16: {enabled: auto, loss_scale: 128}",
                     "precision.compute: fp16"),
           {{"precision.loss_scale.fixed", "128.0"}});
  CheckFates(DeepSpeed("fp16: {enabled: auto, hysteresis: 5}"),
             {"no effect  fp16.hysteresis: precision.compute is not fp16"});
}

TEST_CASE_METHOD(Migrant,
                 "any two of the batch's three numbers give the third") {
  const std::string total = "train_batch_size: 24\n";
  const std::string micro = "train_micro_batch_size_per_gpu: 4\n";
  const std::string steps = "gradient_accumulation_steps: 3\n";
  const std::string all = total + micro + steps;
  const auto check = [&](const std::string& text, const char* global,
                         const char* each, const std::string& yaml = "",
                         const Strings& overrides = {}) {
    INFO(text << yaml);
    CheckHas(DeepSpeed(text, "ranks: 2\n" + yaml, overrides),
             {{"batch.global", global}, {"batch.micro", each}});
  };
  for (const std::string& text :
       Strings{total + micro, total + steps, micro + steps, all})
    check(text, "24", "4");
  check(total, "24", "12");
  check(micro, "8", "4");
  check("train_micro_batch_size_per_gpu: 6\ntrain_batch_size: auto", "12", "6");
  check(steps + "train_batch_size: 7", "7", "2");
  check(micro, "16", "4", "batch.global: 16");
  check(total + "gradient_accumulation_steps: auto", "24", "auto");
  check(steps, "30", "5", "batch.global: 30");
  check(steps, "30", "5", "batch.micro: 5");
  check(steps, "12", "2");
  check(micro + steps, "24", "1", "", {"batch.micro=1"});
  check(total + micro + steps, "8", "4", "", {"batch.global=8"});
  CheckRefused(
      DeepSpeed(total + micro + steps, "ranks: 3").status(),
      {"ds.json:3", "on 3 ranks makes a batch of 36 (it needs ranks=2)",
       "is 24 at", "ds.json:1"});
  CheckRefused(DeepSpeed(micro + steps, "batch.global: 8").status(),
               {"ds.json:2", "run.yaml:5"});
  CheckRefused(DeepSpeed("gradient_accumulation_steps: 0").status(),
               {"at least 1"});
  CheckRefused(DeepSpeed("gradient_accumulation_steps: 1e18").status(),
               {"at most"});
}

TEST_CASE_METHOD(Migrant,
                 "old names, and DeepCompile's section, are understood") {
  CheckHas(DeepSpeed("zero_optimization: {stage: 3, cpu_offload: true, "
                     "cpu_offload_param: true, max_live_parameters: 0}"),
           {{"offload.optimizer", "host"}, {"offload.parameters", "host"}});
  const std::string compile =
      "zero_optimization: {stage: 3}\ncompile: {deepcompile: true, "
      "offload_opt_states: true}";
  CheckHas(DeepSpeed(compile),
           {{"sharding.stage", "auto"}, {"offload.optimizer", "auto"}});
  CheckRefused(DeepSpeed(compile, "offload.optimizer: none").status(),
               {"offload_opt_states", "run.yaml:5"});
  CheckHas(
      DeepSpeed("zero_optimization: {stage: 1}\ncompile: {deepcompile: true}"),
      {{"sharding.stage", "1"}});
}

TEST_CASE_METHOD(Migrant, "the keys for bf16 masters and moments apply") {
  const auto check = [](const absl::StatusOr<Config>& config,
                        const char* master, const char* moments) {
    CheckHas(config,
             {{"precision.master", master}, {"precision.moments", moments}});
  };
  const std::string both =
      "bf16_master_weights_and_grads: true, bf16_optimizer_states: true}";
  check(DeepSpeed("bf16: {enabled: true, " + both), "bf16", "bf16");
  check(DeepSpeed("bf16: {enabled: false, " + both), "fp32", "fp32");
  CheckRefused(
      DeepSpeed("bf16: {enabled: true, " + both, "precision.master: fp32")
          .status(),
      {"bf16_master_weights_and_grads", "run.yaml:5"});

  const std::string masters =
      "bf16: {enabled: true, bf16_master_weights_and_grads: true, "
      "bf16_optimizer_states: false}\n";
  const std::string follow =
      "optimizer: {type: 'Adam', params: {fp32_optimizer_states: false}}";
  check(DeepSpeed(masters), "bf16", "fp32");
  check(DeepSpeed(masters + follow), "bf16", "bf16");
  check(DeepSpeed(follow), "fp32", "fp32");

  const std::string file =
      scratch_.Write("narrow.json", "bf16: {enabled: auto, " + both);
  check(Accelerate("distributed_type: DEEPSPEED\nmixed_precision: bf16\n"
                   "deepspeed_config: {deepspeed_config_file: " +
                   file + "}"),
        "bf16", "bf16");
}

TEST_CASE_METHOD(Migrant, "what would change the learning is refused by name") {
  for (const auto& [text, cause] : Values{
           {"optimizer: {type: 'Lamb'}", "no optimizer 'Lamb'"},
           {"optimizer: {type: 'SGD', params: {nesterov: true}}", "Nesterov"},
           {"optimizer: {type: 'Adam', params: {learning_rate: 1}}",
            "optimizer.params.learning_rate is refused"},
           {"scheduler: {type: 'OneCycle'}", "no scheduler 'OneCycle'"},
           {"fp16: {enabled: true, fp16_master_weights_and_grads: true}",
            "fp16 master weights"},
           {"pipeline: {stages: 2}, train_batch_size: 0",
            "pipeline parallelism"},
           {"data_efficiency: {data_sampling: {enabled: true}}",
            "data_efficiency is refused"},
           {"zero_optimization: {zero_quantized_weights: true}", "quantized"},
           {"zero_optimization: {offload_optimiser: {device: 'cpu'}}",
            "offload_optimiser is refused"},
           {"zero_optimization: {stage: 4}", "at most 3"},
           {"fp16: true", "must be a section"},
           {"gradient_clipping: [1]", "must be a number"}}) {
    CheckRefused(DeepSpeed(text).status(), {"ds.json:1", cause});
  }
  Must(DeepSpeed(
      "sequence_parallel_size: 1\namp: {enabled: false, opt_level: 'O1'}"));
}

TEST_CASE_METHOD(Migrant, "their keys for a mesh become our degrees") {
  // Eight ranks work on two micro-batches at a time.
  CheckHas(DeepSpeed(R"({"tensor_parallel": {"autotp_size": 2},
      "sequence_parallel_size": 2, "compile": {"passes": ["autosp"]},
      "train_micro_batch_size_per_gpu": 3, "gradient_accumulation_steps": 5})",
                     "ranks: 8"),
           {{"parallel.tensor", "2"},
            {"parallel.context", "2"},
            {"batch.global", "30"}});
  CheckHas(DeepSpeed("expert_parallel: {enabled: true, autoep_size: 4}"),
           {{"parallel.expert", "4"}});
  CheckHas(DeepSpeed("expert_parallel: {enabled: false, autoep_size: 4}"),
           {{"parallel.expert", "auto"}});
  const std::string hpz =
      "zero_optimization: {stage: 3, zero_hpz_partition_size: 4}";
  CheckHas(DeepSpeed(hpz, "ranks: 12"), {{"parallel.replicate", "3"}});
  CheckRefused(DeepSpeed(hpz, "ranks: 6").status(),
               {"ds.json:1", "does not divide ranks=6"});

  const std::string head = "parallelism_config:\n  parallelism_config_";
  CheckHas(Accelerate(head + "dp_replicate_size: 2\n"
                             "  parallelism_config_dp_shard_size: 3\n"
                             "  parallelism_config_tp_size: 4\n"
                             "  parallelism_config_cp_size: 1"),
           {{"parallel.replicate", "2"},
            {"parallel.tensor", "4"},
            {"parallel.context", "auto"},
            {"ranks", "24"}});
  CheckRefused(Accelerate(head + "pp_size: 2").status(),
               {"acc.yaml:2", "pipeline parallelism"});
  CheckRefused(DeepSpeed("{}", "parallel: {pipeline: 2}").status(),
               {"run.yaml:5", "no pipeline parallelism"});
}

TEST_CASE_METHOD(Migrant, "accelerate's FSDP forms are stages") {
  const std::string head =
      "distributed_type: FSDP\nmixed_precision: 'no'\nnum_processes: "
      "4\nfsdp_config:\n  ";
  for (const auto& [line, stage] :
       Values{{"fsdp_sharding_strategy: FULL_SHARD", "3"},
              {"fsdp_sharding_strategy: SHARD_GRAD_OP", "2"},
              {"fsdp_sharding_strategy: NO_SHARD", "0"},
              {"fsdp_sharding_strategy: 1", "3"},
              {"fsdp_reshard_after_forward: true", "3"},
              {"fsdp_reshard_after_forward: false", "2"},
              {"fsdp_version: 2", "3"}}) {
    CheckHas(Accelerate(head + line), {{"sharding.stage", stage},
                                       {"ranks", "4"},
                                       {"precision.compute", "fp32"}});
  }
  CheckHas(Accelerate(head + "fsdp_offload_params: true"),
           {{"offload.optimizer", "host"}, {"offload.parameters", "host"}});
  CheckHas(Accelerate(head + "fsdp_sharding_strategy: HYBRID_SHARD\n"
                             "num_machines: 2"),
           {{"sharding.stage", "3"}, {"parallel.replicate", "2"}});
  CheckRefused(Accelerate(head, "ranks: 2").status(),
               {"acc.yaml:3", "run.yaml:5"});
  CheckRefused(Accelerate("distributed_type: MEGATRON_LM").status(),
               {"MEGATRON_LM"});
  CheckRefused(Accelerate("num_procs: 2").status(), {"num_procs is refused"});
}

TEST_CASE_METHOD(
    Migrant, "accelerate's fp8 applies, unless it asks for other rounding") {
  const std::string head = "mixed_precision: fp8\nfp8_config:\n  ";
  for (const char* recipe :
       {"{backend: AO, enable_fsdp_float8_all_gather: true, pad_inner_dim: "
        "true}",
        "{backend: TE, fp8_format: HYBRID, margin: 0, interval: 1, "
        "amax_history_length: 1024, amax_compute_algorithm: max, "
        "use_autocast_during_eval: false, "
        "override_linear_precision: [false, false, false]}"}) {
    CheckHas(Accelerate(head + recipe),
             {{"precision.matmul", "fp8"}, {"precision.compute", "bf16"}});
  }
  CheckHas(Accelerate("mixed_precision: fp8", "precision: {compute: fp16}"),
           {{"precision.matmul", "fp8"}, {"precision.compute", "fp16"}});
  CheckRefused(Accelerate(head + "fp8_format: E4M3").status(), {"HYBRID"});
  CheckRefused(
      Accelerate(head + "override_linear_precision: [false, false, true]")
          .status(),
      {"override_linear_precision", "all three"});
  CheckRefused(Accelerate(head + "use_mxfp8_block_scaling: true").status(),
               {"block scales"});
  CheckRefused(Accelerate(head + "margn: 0").status(), {"margn is refused"});
}

TEST_CASE_METHOD(Migrant,
                 "accelerate's DeepSpeed forms are inline or in a file") {
  const std::string head =
      "distributed_type: DEEPSPEED\nmixed_precision: bf16\nnum_processes: "
      "2\ndeepspeed_config:\n  ";
  CheckHas(
      Accelerate(
          head +
          "{zero_stage: 3, gradient_accumulation_steps: 2, gradient_clipping: "
          "0.5, offload_param_device: cpu, zero3_save_16bit_model: true}"),
      {{"sharding.stage", "3"},
       {"batch.micro", "2"},
       {"optimizer.clip_norm", "0.5"},
       {"offload.parameters", "host"},
       {"output.export", "bf16"}});
  CheckHas(Accelerate(head + "zero3_init_flag: false"),
           {{"sharding.stage", "2"}});

  const std::string named = head + "deepspeed_config_file: ../zero.conf";
  CheckRefused(Accelerate(named).status(),
               {"acc.yaml:5", "there is no file", "deepspeed=FILE"});
  scratch_.Write("zero.conf",
                 "bf16: {enabled: auto}\nzero_optimization: {stage: "
                 "1}\ntrain_micro_batch_size_per_gpu: 3");
  CheckHas(Accelerate(named), {{"sharding.stage", "1"},
                               {"precision.compute", "bf16"},
                               {"batch.global", "6"}});
  scratch_.Write("other.json", "zero_optimization: {stage: 3}");
  CheckHas(Accelerate(named, "deepspeed: other.json"),
           {{"sharding.stage", "3"}});
}

TEST_CASE_METHOD(Migrant, "a program with its own model takes imports too") {
  scratch_.Write("ds.json",
                 "zero_optimization: {stage: 3, "
                 "gather_16bit_weights_on_model_save: true}");
  std::ostringstream report;
  const EngineOptions options = Must(LoadEngineOptions(
      scratch_.Write("own.yaml", "deepspeed: ds.json"), {}, report));
  CHECK(options.sharding.stage == 3);
  CHECK(absl::StrContains(report.str(),
                          "no effect  zero_optimization.gather_16bit"));
}

}  // namespace
}  // namespace shardwright
