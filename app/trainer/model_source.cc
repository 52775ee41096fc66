#include "shardwright/app/trainer/model_source.h"

namespace shardwright::trainer {

absl::StatusOr<hf::ModelSource> OpenModelSource(const Config::Model& model) {
  return hf::OpenModel({model.from, model.config, model.add_tokens});
}

}  // namespace shardwright::trainer
