#include "shardwright/models/registry.h"

#include <algorithm>
#include <string>
#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/base/status.h"
#include "shardwright/models/gemma2/family.h"
#include "shardwright/models/gemma3/family.h"
#include "shardwright/models/gemma4/family.h"
#include "shardwright/models/gpt2/family.h"
#include "shardwright/models/gpt_oss/family.h"
#include "shardwright/models/llama/family.h"
#include "shardwright/models/mistral/family.h"
#include "shardwright/models/mixtral/family.h"
#include "shardwright/models/olmo/family.h"
#include "shardwright/models/phi3/family.h"
#include "shardwright/models/qwen2/family.h"
#include "shardwright/models/qwen3/family.h"
#include "shardwright/models/qwen3_5/family.h"
#include "shardwright/models/qwen3_moe/family.h"
#include "shardwright/models/smollm3/family.h"

namespace shardwright {
namespace {

const std::vector<ModelFamily>& BuiltInFamilies() {
  static const auto* const families = new std::vector<ModelFamily>{
      LlamaFamily(),  MistralFamily(),  MixtralFamily(), Qwen2Family(),
      Qwen3Family(),  Qwen3MoeFamily(), Qwen35Family(),  Qwen35MoeFamily(),
      Gemma2Family(), Gemma3Family(),   Gemma4Family(),  Gemma4UnifiedFamily(),
      GptOssFamily(), Phi3Family(),     SmolLm3Family(), Olmo2Family(),
      Olmo3Family(),  Gpt2Family()};
  return *families;
}

Registry<ModelFamily>& RegisteredFamilies() {
  static auto* const families = new Registry<ModelFamily>("model family");
  return *families;
}

absl::Status Register(ModelFamily family) {
  const std::string name = family.model_type;
  SW_RETURN_IF_ERROR(CheckName("model family", name));
  if (!family.build) {
    return Invalid("the model family '", name, "' has no build function");
  }
  if (!family.tensors.embedding.starts_with(family.tensors.base_prefix)) {
    return Invalid("the model family '", name,
                   "' has a tensors.embedding that does not start with its "
                   "tensors.base_prefix");
  }
  if (std::ranges::count(BuiltInFamilies(), name, &ModelFamily::model_type) >
      0) {
    return RegisteredFamilies().Taken(name);
  }
  return RegisteredFamilies().Add(name, std::move(family));
}

}  // namespace

absl::Status RegisterModelFamily(ModelFamily family, CallSite site) {
  return At(site, Register(std::move(family)));
}

std::vector<const ModelFamily*> ModelFamilies() {
  std::vector<const ModelFamily*> families;
  for (const ModelFamily& family : BuiltInFamilies())
    families.push_back(&family);
  for (const std::string& name : RegisteredFamilies().Names()) {
    families.push_back(RegisteredFamilies().Find(name));
  }
  return families;
}

}  // namespace shardwright
