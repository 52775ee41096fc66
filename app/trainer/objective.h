// What a run trains its network for.

#ifndef SHARDWRIGHT_APP_TRAINER_OBJECTIVE_H_
#define SHARDWRIGHT_APP_TRAINER_OBJECTIVE_H_

#include <memory>

#include "shardwright/app/config/config.h"
#include "shardwright/data/dataset.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::trainer {

Config::ObjectiveType ObjectiveOf(const data::Dataset& dataset);

// Tells the objective before the data is open, from objective.type or else from
// the first row. Data that cannot be read counts as `lm`.
Config::ObjectiveType ForeseeObjective(const Config& config);

// Returns the model to compile. For DPO, `network` must take packed rows.
std::unique_ptr<nn::Model> WithObjective(
    const Config& config, Config::ObjectiveType type,
    std::unique_ptr<nn::LanguageModel> network);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_OBJECTIVE_H_
