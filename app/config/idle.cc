#include "shardwright/app/config/idle.h"

#include <algorithm>
#include <initializer_list>
#include <string>

namespace shardwright::config {
namespace {

using Reason = std::optional<std::string_view>;

// Finds the first rule that holds for one key.
class Rules {
 public:
  explicit Rules(std::string_view key) : key_(key) {}

  // A name that ends in a dot stands for its section.
  void Add(std::initializer_list<std::string_view> names, bool holds,
           std::string_view reason) {
    const auto is_key = [&](std::string_view name) {
      return name.ends_with('.') ? key_.starts_with(name) : key_ == name;
    };
    if (!reason_ && holds && std::ranges::any_of(names, is_key))
      reason_ = reason;
  }

  Reason reason() const { return reason_; }

 private:
  std::string_view key_;
  Reason reason_;
};

void AddRunRules(const Config& c, Rules& rules) {
  const std::string bytes(Config::kBytes);
  rules.Add({"data.tokenizer"},
            !c.data.has_text && c.data.tokenizer.value_or(bytes) == bytes,
            "the data holds tokens, not text");
  rules.Add({"data.append_eos"}, !c.data.ends_texts,
            "the data has no JSONL text, and no text file before another file");
  rules.Add({"steps"}, c.epochs.has_value(), "epochs is set");
  rules.Add({"stop_after"}, !c.epochs && c.stop_after > c.engine.steps,
            "steps ends the run first");
  rules.Add({"evaluate.every"},
            c.evaluate_every > 0 && c.data.validation.files.empty() &&
                !c.data.validation.fraction,
            "there is no data.validation");
  rules.Add({"sample.prompt"},
            c.sample.prompt && c.output.export_type == Config::Export::kNone,
            "output.export is none");
  rules.Add({"sample.tokens", "sample.temperature"}, !c.sample.prompt,
            "there is no sample.prompt");
}

void AddOptimizerRules(const nn::OptimizerOptions& optimizer, Rules& rules) {
  if (optimizer.custom) {
    constexpr std::string_view kUnread = "this optimizer.type does not read it";
    rules.Add({"optimizer.betas"}, !optimizer.Reads("betas"), kUnread);
    rules.Add({"optimizer.eps"}, !optimizer.Reads("eps"), kUnread);
    rules.Add({"optimizer.momentum"}, !optimizer.Reads("momentum"), kUnread);
    rules.Add({"optimizer.weight_decay", "optimizer.decay_vectors"},
              !optimizer.Reads("weight_decay"), kUnread);
  }
  const bool sgd = optimizer.type == nn::OptimizerType::kSgd;
  rules.Add({"optimizer.betas", "optimizer.eps"}, sgd, "optimizer.type is sgd");
  rules.Add({"optimizer.betas"}, !optimizer.Reads("betas"),
            "optimizer.type is adagrad");
  rules.Add({"optimizer.eps"}, !optimizer.Reads("eps"),
            "optimizer.type is lion");
  rules.Add({"optimizer.momentum"},
            !optimizer.Reads("momentum") && optimizer.momentum != 0,
            "optimizer.type is not sgd");
  rules.Add({"optimizer.decay_vectors"},
            optimizer.decay_vectors && optimizer.weight_decay == 0,
            "optimizer.weight_decay is 0");
}

void AddScheduleRules(const Config& c, Rules& rules) {
  const nn::Schedule& schedule = c.engine.schedule;
  const bool floor = schedule.min_lr != 0;
  rules.Add({"schedule.type"},
            !c.epochs && schedule.decays() && !schedule.is_deepspeeds() &&
                schedule.warmup_steps >=
                    schedule.total_steps.value_or(c.engine.steps),
            "schedule.warmup_steps leaves no steps to decay in");
  rules.Add({"schedule.min_lr"},
            floor && schedule.type == nn::ScheduleType::kConstant,
            "schedule.type is constant");
  rules.Add({"schedule.min_lr"},
            floor && schedule.type == nn::ScheduleType::kWarmupDecayLr,
            "warmup_decay_lr decays to schedule.warmup_min_lr");
  rules.Add({"schedule.min_lr"}, floor && !schedule.decays(),
            "the schedule does not decay");
  rules.Add({"schedule.total_steps"}, !schedule.decays(),
            "the schedule does not decay");
  rules.Add({"schedule.warmup_type", "schedule.warmup_min_lr"},
            !schedule.is_deepspeeds(),
            "schedule.type is not one of DeepSpeed's");
}

void AddPrecisionRules(const EngineOptions& options, Rules& rules) {
  const EngineOptions::Precision& precision = options.precision;
  rules.Add({"precision.reduce"},
            options.ranks == 1 && precision.reduce != DType::kF32,
            "there is one rank");
  rules.Add({"precision.loss_scale."}, precision.compute != DType::kF16,
            "precision.compute is not fp16");
  rules.Add({"precision.loss_scale.initial", "precision.loss_scale.window",
             "precision.loss_scale.hysteresis",
             "precision.loss_scale.consecutive_hysteresis",
             "precision.loss_scale.min"},
            precision.loss_scale.fixed.has_value(), "the loss scale is fixed");
}

void AddLayoutRules(const EngineOptions& options, Rules& rules) {
  const bool alone = options.ranks == 1;
  rules.Add({"threads"}, options.device == DeviceKind::kCuda,
            "the device is cuda");
  rules.Add({"compile.cuda_graphs"}, options.device == DeviceKind::kCpu,
            "the device is the CPU");
  rules.Add({"compile.cuda_graphs"},
            options.compile.cuda_graphs && options.compile.serial,
            "compile.serial is set");
  rules.Add({"sharding.gather_bucket"}, alone || options.sharding.stage == 0,
            "one rank, or stage 0, gathers nothing");
  rules.Add({"sharding.reduce_bucket"}, alone, "there is one rank");
  rules.Add({"throttle.link"}, alone && options.throttle.link,
            "there is one rank");
}

void AddOffloadRules(const EngineOptions& options, Rules& rules) {
  const EngineOptions::Offload& offload = options.offload;
  const bool keeps_optimizer = offload.optimizer == Tier::kDevice;
  rules.Add({"offload.update"}, keeps_optimizer, "offload.optimizer is none");
  rules.Add({"throttle.host"},
            options.throttle.host && keeps_optimizer &&
                offload.parameters == Tier::kDevice &&
                offload.gradients <= Tier::kDevice &&
                offload.activations == Tier::kDevice,
            "every offload is none");

  constexpr std::string_view kNoDisk = "there is no memory.disk.path";
  constexpr std::string_view kUnused =
      "neither offload.optimizer nor offload.parameters is disk or auto";
  const bool no_disk = options.memory.disk.path.empty();
  const bool unused = !no_disk && offload.gradients != Tier::kDisk &&
                      offload.optimizer.value_or(Tier::kDisk) != Tier::kDisk &&
                      offload.parameters.value_or(Tier::kDisk) != Tier::kDisk;
  rules.Add({"memory.disk.size"}, no_disk, kNoDisk);
  rules.Add({"memory.disk."}, unused, kUnused);
  rules.Add({"throttle.disk"}, options.throttle.disk && no_disk, kNoDisk);
  rules.Add({"throttle.disk"}, options.throttle.disk && unused, kUnused);
}

}  // namespace

Reason WhyIdle(std::string_view key, const Config& config) {
  Rules rules(key);
  AddRunRules(config, rules);
  AddOptimizerRules(config.engine.optimizer, rules);
  AddScheduleRules(config, rules);
  AddPrecisionRules(config.engine, rules);
  AddLayoutRules(config.engine, rules);
  AddOffloadRules(config.engine, rules);
  return rules.reason();
}

}  // namespace shardwright::config
