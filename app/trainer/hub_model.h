// Which files of a model on the hub a command downloads.

#ifndef SHARDWRIGHT_APP_TRAINER_HUB_MODEL_H_
#define SHARDWRIGHT_APP_TRAINER_HUB_MODEL_H_

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/model_source.h"

namespace shardwright::trainer {

// Does what LocateModel does, for a `from` that is a name on the hub.
absl::StatusOr<Config::Model> DownloadModel(Config::Model model,
                                            ModelParts parts,
                                            const std::stop_token& stop);

// Returns the folder that has the tokenizer of the hub's model in `from`. The
// model may be of any family.
absl::StatusOr<std::string> DownloadTokenizer(const Config::Model& model);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_HUB_MODEL_H_
