#include "shardwright/models/hf/family.h"

#include <algorithm>
#include <array>
#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace hf {
namespace {

constexpr auto kFamilies = std::to_array<Family>({
    {"llama", "LlamaForCausalLM", ReadLlama},
    {"mistral", "MistralForCausalLM", ReadMistral},
    {"mixtral", "MixtralForCausalLM", ReadMixtral},
    {"qwen2", "Qwen2ForCausalLM", ReadQwen2},
    {"qwen3", "Qwen3ForCausalLM", ReadQwen3},
    {"gpt2", "GPT2LMHeadModel", ReadGpt2, "n_positions", "transformer.",
     "transformer.wte.weight"},
});

// `family` refers to `custom`.
struct Registered {
  explicit Registered(ModelFamily given) : custom(std::move(given)) {}

  ModelFamily custom;
  Family family{.model_type = custom.model_type,
                .class_name = custom.model_type,
                .prefix = "",
                .embedding = "",
                .custom = &custom};
};

Registry<std::unique_ptr<Registered>>& CustomFamilies() {
  static auto* const families =
      new Registry<std::unique_ptr<Registered>>("model family");
  return *families;
}

absl::Status Register(ModelFamily family) {
  const std::string name = family.model_type;
  SW_RETURN_IF_ERROR(CheckName("model family", name));
  if (!family.build)
    return Invalid("the model family '", name, "' has no build function");
  if (std::ranges::count(kFamilies, name, &Family::model_type) > 0)
    return CustomFamilies().Taken(name);
  return CustomFamilies().Add(name,
                              std::make_unique<Registered>(std::move(family)));
}

}  // namespace

std::vector<const Family*> Families() {
  std::vector<const Family*> families(kFamilies.size());
  std::ranges::transform(kFamilies, families.begin(),
                         [](const Family& family) { return &family; });
  for (const std::string& name : CustomFamilies().Names()) {
    families.push_back(&(*CustomFamilies().Find(name))->family);
  }
  return families;
}

}  // namespace hf

absl::Status RegisterModelFamily(ModelFamily family, CallSite site) {
  return At(site, hf::Register(std::move(family)));
}

}  // namespace shardwright
