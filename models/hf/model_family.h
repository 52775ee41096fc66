#ifndef SHARDWRIGHT_MODELS_HF_MODEL_FAMILY_H_
#define SHARDWRIGHT_MODELS_HF_MODEL_FAMILY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/base/call_site.h"
#include "shardwright/nn/language_model.h"

namespace shardwright {

// The fields of a config.json, with `model.config` applied. A bad value is
// reported with its place, and reads as `absent` meanwhile. A field in
// `model.config` that nobody asks for is an error.
class ModelFields {
 public:
  virtual ~ModelFields() = default;

  // At least 1.
  virtual int64_t Size(const std::string& name, int64_t absent) = 0;
  virtual double Number(const std::string& name, double absent) = 0;
  virtual bool Flag(const std::string& name, bool absent) = 0;

  // The message is "<place>: <name> is <value>, " and then `problem`.
  virtual void Refuse(const std::string& name, std::string_view problem) = 0;
};

// A kind of language model for the `shardwright` commands. Its files hold its
// parameters under their own names.
struct ModelFamily {
  std::string model_type;  // As the field of that name has it.
  // Makes the model for rows of `length` tokens. It must read "vocab_size", and
  // the same fields in every call. It may return null after Refuse.
  std::function<std::unique_ptr<nn::LanguageModel>(ModelFields&, int64_t length,
                                                   nn::Row)>
      build;
};

// For the life of the process. A name that is taken is refused. Thread-safe.
absl::Status RegisterModelFamily(ModelFamily family,
                                 CallSite site = CallSite::current());

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_HF_MODEL_FAMILY_H_
