#include "shardwright/train/engine/options.h"

#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "shardwright/base/status.h"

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
  check.Real("optimizer.lr", options.optimizer.lr);
  for (const double beta : options.optimizer.betas) {
    check.Real("a value of optimizer.betas", beta, 1);
  }
  check.Real("optimizer.eps", options.optimizer.eps);
  check.Real("optimizer.weight_decay", options.optimizer.weight_decay);
  check.Real("optimizer.clip_norm", options.optimizer.clip_norm);
  check.Integer("schedule.warmup_steps", options.schedule.warmup_steps, 0);
  check.Real("schedule.min_lr", options.schedule.min_lr);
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
  constexpr double kLongestTimeout = 1e8;  // Clocks count in 64-bit ns.
  if (std::isnan(options.timeout) || options.timeout <= 0 ||
      options.timeout > kLongestTimeout) {
    return Invalid("timeout is ", options.timeout,
                   ", and must be above 0 and at most ", kLongestTimeout,
                   " seconds");
  }

  if (options.optimizer.type == nn::OptimizerType::kAdamW &&
      options.optimizer.eps < std::numeric_limits<float>::min()) {
    return Invalid("optimizer.eps is ", options.optimizer.eps,
                   ", which is 0 in fp32 and would make the weights NaN "
                   "wherever a gradient is 0");
  }
  if (options.schedule.min_lr > options.optimizer.lr) {
    return Invalid("schedule.min_lr (", options.schedule.min_lr,
                   ") is above optimizer.lr (", options.optimizer.lr, ")");
  }
  if (options.precision.compute == DType::kI32) {
    return Invalid("precision.compute must be fp32 or bf16");
  }
  return absl::OkStatus();
}

}  // namespace shardwright
