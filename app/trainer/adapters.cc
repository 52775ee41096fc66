#include "shardwright/app/trainer/adapters.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/saved_model.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/lora.h"

namespace shardwright::trainer {
namespace {

nn::LoraOptions LoraOptionsOf(const Config& config) {
  const auto& [rank, alpha, dropout, targets, rslora] = config.lora;
  return {rank, alpha, dropout, targets, rslora};
}

bool NameSameLayers(const hf::ModelConfig& config, const nn::LoraTargets& first,
                    const nn::LoraTargets& second) {
  const std::unique_ptr<nn::LanguageModel> model = config.Build(1);
  return nn::FindLoraTargets(*model, first) ==
         nn::FindLoraTargets(*model, second);
}

absl::Status TakeSettings(Config& config) {
  // A run's folder must stand for one checkpoint, however often it is opened.
  const absl::StatusOr<Config::Model> located =
      LocateModel(config.model, ModelParts::kConfig);
  SW_RETURN_IF_ERROR(WithContext(located.status(), "model.from"));
  config.model = *located;
  if (!config.model.adapter.empty()) {
    SW_ASSIGN_OR_RETURN(config.model.adapter,
                        ChooseSavedModel(config.model.adapter));
  }
  SW_ASSIGN_OR_RETURN(const hf::ModelSource source,
                      OpenUnmerged(config.model, ModelParts::kConfig));
  if (!source.adapter) return absl::OkStatus();
  const nn::LoraOptions& saved = source.adapter->config.lora;
  Config taken = config;
  taken.lora = {saved.rank, saved.alpha, saved.dropout, saved.targets,
                saved.rslora};
  if (config.origins.contains("lora.dropout"))
    taken.lora.dropout = config.lora.dropout;
  if (NameSameLayers(source.config, config.lora.targets, saved.targets))
    taken.lora.targets = config.lora.targets;
  const std::map<std::string, std::string> given = Settings(config);
  for (const auto& [key, value] : Settings(taken)) {
    if (!config.origins.contains(key) || given.at(key) == value) continue;
    // A rank of 0 only asks for no new adapter.
    if (key == "lora.rank" && config.lora.rank == 0) continue;
    return Invalid(key, " is ", given.at(key), ", and the adapter has ", value,
                   "; leave the key out, or for a new adapter start from what "
                   "`shardwright export --merge` makes of this one");
  }
  if (source.adapter->config.base.is_nf4 &&
      !config.origins.contains("model.quantize"))
    taken.model.quantize = Config::Quantize::kNf4;
  config = std::move(taken);
  return absl::OkStatus();
}

}  // namespace

absl::Status TakeAdapterSettings(Config& config) {
  if (NamesAdapter(config.model))
    SW_RETURN_IF_ERROR(WithKeyOrigin(config, TakeSettings(config)));
  if (config.lora.rank > 0 && !config.lora.alpha)
    config.lora.alpha = config.lora.rank;
  return absl::OkStatus();
}

absl::Status AddAdapters(const Config& config, nn::Module& model) {
  if (!config.model.freeze.empty()) {
    return Invalid(
        "model.freeze cannot go with an adapter, which freezes the whole base; "
        "choose the layers with lora.targets");
  }
  if (!config.model.add_tokens.empty()) {
    return Invalid(
        "model.add_tokens cannot go with an adapter, as the new rows would be "
        "frozen; add the tokens in a run without one, and adapt its model");
  }
  return nn::AddLora(model, LoraOptionsOf(config), kNoCallSite);
}

std::vector<std::string> AdapterWarnings(const Config& config,
                                         nn::Module& model) {
  std::vector<std::string> warnings;
  if (config.lora.rank == 0) return warnings;
  if (config.lora.targets == nn::LoraTargets(nn::kAllLinear) &&
      nn::HasExperts(model)) {
    warnings.emplace_back(
        "lora.targets: all-linear leaves the experts and their routers as they "
        "are, where PEFT would adapt them too");
  }
  if (std::ranges::count(model.parameters(),
                         absl::StrCat("lm_head.", nn::kLoraA),
                         &nn::Parameter::name) > 0) {
    warnings.emplace_back(
        "lora.targets has lm_head, so the loss is not chunked, and a "
        "micro-batch's logits are all in memory at once");
  }
  return warnings;
}

absl::Status AttachAdapters(const Config& config, nn::Module& model,
                            hf::ModelSource& source) {
  SW_ASSIGN_OR_RETURN(hf::Adapter adapter,
                      hf::DescribeAdapter(model, LoraOptionsOf(config)));
  hf::AdapterBase& base = adapter.config.base;
  const uint64_t seed = config.engine.seed;
  if (source.adapter) {
    base = std::move(source.adapter->config.base);
    adapter.weights = std::move(source.adapter->weights);
  } else {
    SW_ASSIGN_OR_RETURN(base, DescribeBase(config.model, source));
    if (source.weights) {
      source.weights =
          nn::WithFreshAdapters(model, seed, std::move(source.weights));
    } else {
      base.seed = seed;
    }
  }
  base.is_nf4 = config.model.quantize == Config::Quantize::kNf4;
  source.adapter = std::move(adapter);
  return absl::OkStatus();
}

}  // namespace shardwright::trainer
