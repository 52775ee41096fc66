#include "shardwright/app/trainer/metrics.h"

#include <cmath>

#include "nlohmann/json.hpp"

namespace shardwright::trainer {
namespace {

// It writes a double in its shortest exact form, and a non-finite one as null.
using MetricsLine = nlohmann::ordered_json;

constexpr const char* kLossField = "validation_loss";
constexpr const char* kSourcesField = "validation_sources";

// A source is named by its path, which need not be UTF-8.
std::string DumpLine(const MetricsLine& line) {
  return line.dump(-1, ' ', /*ensure_ascii=*/false,
                   MetricsLine::error_handler_t::replace) +
         "\n";
}

double RealOrNan(const MetricsLine& value) {
  return value.is_null() ? NAN : value.get<double>();
}

void PutRewards(const Rewards& rewards, const std::string& prefix,
                MetricsLine& object) {
  object[prefix + "reward_margin"] = rewards.margin;
  object[prefix + "reward_accuracy"] = rewards.accuracy;
}

void AddRewardScalars(const std::optional<Rewards>& rewards,
                      const std::string& prefix,
                      report::EventFile::Scalars& scalars) {
  if (!rewards) return;
  scalars.emplace_back(prefix + "reward_margin", rewards->margin);
  scalars.emplace_back(prefix + "reward_accuracy", rewards->accuracy);
}

}  // namespace

std::string ToMetricsLine(const StepRecord& record) {
  const StepResult& step = record.result;
  MetricsLine line = {
      {"step", step.step},
      {"loss", step.loss},
      {"grad_norm", step.grad_norm},
      {"lr", step.lr},
      {"tokens", record.rewards ? record.work.targets : step.targets},
      {"seconds", record.seconds},
      {"skipped", step.skipped},
      {"epoch", record.epoch},
      {"total_tokens", record.total_tokens}};
  if (record.rewards) {
    line["pairs"] = step.targets;
    PutRewards(*record.rewards, "", line);
  }
  if (step.loss_scale) line["loss_scale"] = *step.loss_scale;
  if (record.initial_validation) {
    PutValidation(*record.initial_validation, line, "initial_");
  }
  if (record.validation) PutValidation(*record.validation, line);
  return DumpLine(line);
}

std::string WithValidation(std::string_view line,
                           const ValidationLoss& validation) {
  MetricsLine object = MetricsLine::parse(line);
  PutValidation(validation, object);
  return DumpLine(object);
}

std::optional<StepRecord> FromMetricsLine(std::string_view line) {
  try {
    const MetricsLine object = MetricsLine::parse(line);
    const auto real = [&](const char* key) {
      return RealOrNan(object.at(key));
    };
    StepRecord record;
    StepResult& result = record.result;
    result.step = object.at("step");
    result.loss = static_cast<float>(real("loss"));
    result.grad_norm = static_cast<float>(real("grad_norm"));
    result.lr = real("lr");
    result.targets = object.at("tokens");
    result.skipped = object.at("skipped");
    record.seconds = real("seconds");
    if (!object.contains(kLossField)) return record;
    ValidationLoss& validation = record.validation.emplace(real(kLossField));
    if (object.contains("validation_reward_margin")) {
      validation.rewards = Rewards{real("validation_reward_margin"),
                                   real("validation_reward_accuracy")};
    }
    const MetricsLine sources = object.value(kSourcesField, MetricsLine());
    for (const auto& [name, loss] : sources.items()) {
      validation.sources.emplace_back(name, RealOrNan(loss));
    }
    return record;
  } catch (const MetricsLine::exception&) {
    return std::nullopt;
  }
}

void PutValidation(const ValidationLoss& validation,
                   nlohmann::ordered_json& object, const std::string& prefix) {
  object[prefix + kLossField] = validation.loss;
  if (validation.rewards)
    PutRewards(*validation.rewards, prefix + "validation_", object);
  for (const auto& [name, loss] : validation.sources) {
    object[prefix + kSourcesField][name] = loss;
  }
}

report::EventFile::Scalars ToScalars(const ValidationLoss& validation) {
  report::EventFile::Scalars scalars = {{"validation/loss", validation.loss}};
  AddRewardScalars(validation.rewards, "validation/", scalars);
  for (const auto& [name, loss] : validation.sources) {
    scalars.emplace_back("validation/loss/" + name, loss);
  }
  return scalars;
}

report::EventFile::Scalars ToScalars(const StepRecord& record) {
  const StepResult& step = record.result;
  report::EventFile::Scalars scalars = {
      {"train/loss", step.loss},
      {"train/grad_norm", step.grad_norm},
      {"train/lr", step.lr},
      {"train/skipped", step.skipped},
      {"train/epoch", record.epoch},
      {"train/total_tokens", static_cast<double>(record.total_tokens)},
      {"speed/step_seconds", record.seconds},
      {"speed/tokens_per_second",
       static_cast<double>(record.work.tokens) / record.seconds}};
  AddRewardScalars(record.rewards, "train/", scalars);
  if (step.loss_scale) {
    scalars.emplace_back("train/loss_scale", *step.loss_scale);
  }
  if (record.validation) {
    const report::EventFile::Scalars losses = ToScalars(*record.validation);
    scalars.insert(scalars.end(), losses.begin(), losses.end());
  }
  return scalars;
}

}  // namespace shardwright::trainer
