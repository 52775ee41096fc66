#include "shardwright/engine/options.h"

#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/nn/custom_optimizer.h"

namespace shardwright {
namespace {

class RangeChecks {
 public:
  void Integer(std::string_view key, std::optional<int64_t> value, int64_t low,
               int64_t high = std::numeric_limits<int64_t>::max()) {
    if (value && (*value < low || *value > high)) {
      status_.Update(Invalid(key, " is ", *value, ", and must be at ",
                             *value < low ? "least " : "most ",
                             *value < low ? low : high));
    }
  }

  // Kernels take these as floats, which sets the default limit.
  void Real(std::string_view key, double value,
            double limit = std::numeric_limits<float>::max()) {
    if (std::isnan(value) || value < 0 || value >= limit) {
      status_.Update(Invalid(key, " is ", value,
                             ", and must be at least 0 and below ", limit));
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::Status CheckOptimizer(const nn::OptimizerOptions& optimizer) {
  if (optimizer.custom) {
    SW_RETURN_IF_ERROR(nn::CheckOptimizer(*optimizer.custom));
    if (optimizer.type != nn::OptimizerOptions().type) {
      return Invalid("optimizer.type and optimizer.custom are both set");
    }
  }
  RangeChecks check;
  check.Real("optimizer.lr", optimizer.lr);
  for (const double beta : optimizer.betas) {
    check.Real("a value of optimizer.betas", beta, 1);
  }
  check.Real("optimizer.eps", optimizer.eps);
  check.Real("optimizer.momentum", optimizer.momentum, 1);
  check.Real("optimizer.weight_decay", optimizer.weight_decay);
  check.Real("optimizer.clip_norm", optimizer.clip_norm);
  for (const nn::ParameterGroup& group : optimizer.groups) {
    check.Real("a rate in optimizer.groups", group.lr.value_or(0));
    check.Real("a decay in optimizer.groups", group.weight_decay.value_or(0));
    if (group.lr && optimizer.lr == 0) {
      return Invalid(
          "optimizer.lr is 0, and a group's rate follows the schedule in "
          "proportion to it; freeze the other parameters instead");
    }
  }
  SW_RETURN_IF_ERROR(check.status());
  if (optimizer.Reads("eps") &&
      optimizer.eps < std::numeric_limits<float>::min()) {
    return Invalid("optimizer.eps is ", optimizer.eps,
                   ", which is 0 in fp32 and would make the weights NaN "
                   "wherever a gradient is 0");
  }
  return absl::OkStatus();
}

absl::Status CheckSchedule(const nn::Schedule& schedule, double peak) {
  RangeChecks check;
  check.Integer("schedule.warmup_steps", schedule.warmup_steps, 0);
  check.Integer("schedule.total_steps", schedule.total_steps, 1);
  for (const auto& [key, rate] :
       {std::pair("schedule.min_lr", schedule.min_lr),
        {"schedule.warmup_min_lr", schedule.warmup_min_lr}}) {
    check.Real(key, rate);
    if (check.status().ok() && rate > peak)
      return Invalid(key, " (", rate, ") is above optimizer.lr (", peak, ")");
  }
  return check.status();
}

absl::Status CheckPrecision(const EngineOptions::Precision& precision) {
  if (precision.compute == DType::kI32)
    return Invalid("precision.compute must be fp32, bf16 or fp16");
  if (precision.reduce == DType::kI32)
    return Invalid("precision.reduce must be fp32, bf16 or fp16");
  const nn::LossScale& scale = precision.loss_scale;
  for (const auto& [key, value] : {std::pair("fixed", scale.fixed.value_or(1)),
                                   {"initial", scale.initial},
                                   {"min", scale.min}}) {
    if (value >= 1 / nn::LossScale::kMax && value <= nn::LossScale::kMax)
      continue;
    return Invalid("precision.loss_scale.", key, " is ", value,
                   ", and must be from 2^-64 to 2^64");
  }
  if (scale.initial < scale.min) {
    return Invalid("precision.loss_scale.initial (", scale.initial,
                   ") is below precision.loss_scale.min (", scale.min, ")");
  }
  RangeChecks check;
  check.Integer("precision.loss_scale.window", scale.window, 1);
  check.Integer("precision.loss_scale.hysteresis", scale.hysteresis, 1);
  return check.status();
}

absl::Status CheckOffload(const EngineOptions& options) {
  const EngineOptions::Offload& offload = options.offload;
  if (offload.activations == Tier::kDisk) {
    return Invalid("offload.activations is disk, and must be none or host");
  }
  if (offload.update == Tier::kDisk) {
    return Invalid("offload.update is disk, and must be device or host");
  }
  for (const auto& [name, tier] : {std::pair("optimizer", offload.optimizer),
                                   {"parameters", offload.parameters},
                                   {"gradients", offload.gradients}}) {
    if (tier != Tier::kDisk || !options.memory.disk.path.empty()) continue;
    return Invalid("offload.", name,
                   " is disk, and memory.disk.path is not set; set it to a "
                   "folder on a fast local disk");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOptions(const EngineOptions& options) {
  RangeChecks check;
  check.Integer("batch.global", options.batch.global, 1, kMaxBatch);
  check.Integer("batch.micro", options.batch.micro, 1, kMaxBatch);
  check.Integer("steps", options.steps, 1);
  check.Integer("ranks", options.ranks, 1, kMaxRanks);
  check.Integer("threads", options.threads, 1, kMaxThreads);
  check.Integer("memory.device", options.memory.device, 1);
  check.Integer("memory.host", options.memory.host, 1);
  check.Integer("memory.disk.size", options.memory.disk.size, 1);
  check.Integer("sharding.stage", options.sharding.stage, 0, 3);
  check.Integer("sharding.gather_bucket", options.sharding.gather_bucket, 0);
  check.Integer("sharding.reduce_bucket", options.sharding.reduce_bucket, 0);
  SW_RETURN_IF_ERROR(check.status());
  if (options.machine) {
    SW_RETURN_IF_ERROR(WithContext(CheckProfile(*options.machine), "machine"));
  }
  for (const auto& [name, rate] : {std::pair("link", options.throttle.link),
                                   {"host", options.throttle.host},
                                   {"disk", options.throttle.disk}}) {
    if (rate && (!std::isfinite(*rate) || *rate < 1)) {
      return Invalid("throttle.", name, " is ", *rate,
                     ", and must be at least 1 B/s");
    }
  }
  SW_RETURN_IF_ERROR(CheckOffload(options));
  if (options.keep_gradients && !options.trains) {
    return Invalid(
        "keep_gradients is set, and there are none, as trains is false");
  }
  constexpr double kLongestTimeout = 1e8;  // Clocks count in 64-bit ns.
  if (std::isnan(options.timeout) || options.timeout <= 0 ||
      options.timeout > kLongestTimeout) {
    return Invalid("timeout is ", options.timeout,
                   ", and must be above 0 and at most ", kLongestTimeout,
                   " seconds");
  }
  SW_RETURN_IF_ERROR(CheckOptimizer(options.optimizer));
  SW_RETURN_IF_ERROR(CheckSchedule(options.schedule, options.optimizer.lr));
  return CheckPrecision(options.precision);
}

}  // namespace shardwright
