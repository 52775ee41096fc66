#include "shardwright/app/config/objective_keys.h"

#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

std::vector<BasicKey<Config>> ObjectiveKeys() {
  using enum Config::ObjectiveType;
  return {
      // Another objective means other samples, which a resumed run refuses.
      Row("objective.type", SW_MEMBER(Config, objective.type),
          OrAuto(Choice<Config::ObjectiveType>({{"lm", kLm}, {"dpo", kDpo}})),
          "`lm` predicts the next token, and `dpo` learns from preference "
          "pairs. `auto` is `dpo` for rows with `chosen` and `rejected`.")
          .IfChanged(OnChange::kAllow)
          .key(),
      Row("objective.beta", SW_MEMBER(Config, objective.beta), PositiveReal(),
          "How strongly DPO holds the model to the one that it started as.")
          .UnusedIf([](const Config& c) { return c.objective.type == kLm; },
                    "the objective is not dpo")
          .key(),
  };
}

}  // namespace shardwright::config
