#include "shardwright/app/trainer/adapters.h"

#include "shardwright/base/status.h"

namespace shardwright::trainer {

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
  const auto& [rank, alpha, dropout, targets, rslora] = config.lora;
  return nn::AddLora(model, {rank, alpha, dropout, targets, rslora},
                     kNoCallSite);
}

}  // namespace shardwright::trainer
