#include "shardwright/app/trainer/objective.h"

#include <string>
#include <utility>

#include "shardwright/data/first_samples.h"
#include "shardwright/nn/preferences.h"

namespace shardwright::trainer {

Config::ObjectiveType ObjectiveOf(const data::Dataset& dataset) {
  return dataset.has_pairs() ? Config::ObjectiveType::kDpo
                             : Config::ObjectiveType::kLm;
}

Config::ObjectiveType ForeseeObjective(const Config& config) {
  if (config.objective.type) return *config.objective.type;
  const Config::Data& data = config.data;
  std::string first;
  if (!data.validation.files.empty()) first = data.validation.files.front();
  data::ColumnNames columns = data.columns;
  if (!data.train.empty()) {
    first = data.train.front().files;
    if (!data.train.front().columns.empty())
      columns = data.train.front().columns;
  }
  return !first.empty() && data::BeginsWithPair(first, columns)
             ? Config::ObjectiveType::kDpo
             : Config::ObjectiveType::kLm;
}

std::unique_ptr<nn::Model> WithObjective(
    const Config& config, Config::ObjectiveType type,
    std::unique_ptr<nn::LanguageModel> network) {
  if (type == Config::ObjectiveType::kLm) return network;
  return std::make_unique<nn::Dpo>(std::move(network), config.objective.beta);
}

}  // namespace shardwright::trainer
