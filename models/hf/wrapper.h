// The names that a text model's tensors and layers have inside a multimodal
// wrapper.

#ifndef SHARDWRIGHT_MODELS_HF_WRAPPER_H_
#define SHARDWRIGHT_MODELS_HF_WRAPPER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "shardwright/io/safetensors.h"

namespace shardwright::hf {

// How a wrapper spells "model.norm.weight" and "lm_head.weight".
enum class WrapperLayout : uint8_t {
  // "model.language_model.norm.weight" and "lm_head.weight", as the modules of
  // transformers 5 are named.
  kModules,
  // "language_model.model.norm.weight" and "language_model.lm_head.weight", as
  // Gemma 3 and Mistral 3 are published.
  kLlava,
};

// The layout of the files that have these tensors beside their text model's.
WrapperLayout LayoutOf(std::span<const io::EncodedTensor> others);

std::string WrappedName(std::string_view name,
                        WrapperLayout layout = WrapperLayout::kModules);

// Undoes WrappedName in either layout. It is empty for the name of a tensor or
// a layer that is no part of the text model.
std::optional<std::string> UnwrappedName(std::string_view name);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_WRAPPER_H_
