#ifndef SHARDWRIGHT_MODELS_FAMILY_FAMILY_H_
#define SHARDWRIGHT_MODELS_FAMILY_FAMILY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "shardwright/models/family/model_fields.h"
#include "shardwright/models/family/tensor_names.h"
#include "shardwright/nn/language_model.h"

namespace shardwright {

// A kind of language model for the `shardwright` commands. The built-in
// families and those given to RegisterModelFamily are alike.
struct ModelFamily {
  std::string model_type;  // As the field of that name has it.
  // Makes the model for rows of `length` tokens. It is called several times,
  // and must read the same fields in every call, "vocab_size" among them. It
  // may return null after Refuse.
  std::function<std::unique_ptr<nn::LanguageModel>(ModelFields&, int64_t length,
                                                   nn::Row)>
      build;
  // The model's class in transformers, which the export names in
  // `architectures`. Without it, the export keeps that field as it was given.
  std::string architecture = {};  // NOLINT(readability-redundant-member-init)
  TensorNames tensors = {};       // NOLINT(readability-redundant-member-init)
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_FAMILY_H_
