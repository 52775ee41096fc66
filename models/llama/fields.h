// Readers for the fields that Llama and the families derived from it share.

#ifndef SHARDWRIGHT_MODELS_LLAMA_FIELDS_H_
#define SHARDWRIGHT_MODELS_LLAMA_FIELDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/models/family/model_fields.h"
#include "shardwright/models/family/rotary_fields.h"
#include "shardwright/models/family/tensor_names.h"
#include "shardwright/models/llama/llama.h"

namespace shardwright {

// What a family's config means where it does not give these fields. The values
// here are Llama's.
struct LlamaDefaults {
  int64_t vocab_size = 32000;
  int64_t hidden_size = 4096;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 32;
  int64_t num_attention_heads = 32;
  std::optional<int64_t> num_key_value_heads;  // Else num_attention_heads.
  std::optional<int64_t> head_dim;  // Else hidden_size / num_attention_heads.
  double rms_norm_eps = 1e-6;
  bool tie_word_embeddings = false;
  std::optional<int64_t> pad_token_id;
  RotaryDefaults rotary;
};

// Reads the fields of LlamaDefaults but the rotary ones, and also
// initializer_range and attention_dropout.
nn::LlamaConfig ReadDecoderFields(ModelFields& fields,
                                  const LlamaDefaults& defaults);

// Reads those, the rotary fields, and hidden_act, which must be SiLU.
nn::LlamaConfig ReadLlamaFields(ModelFields& fields,
                                const LlamaDefaults& defaults = {});

// The layers for which layer_types has full_attention, if that field is given.
// It must have `other` for the rest.
std::optional<std::vector<int64_t>> ReadFullAttentionLayers(
    ModelFields& fields, int64_t layers,
    const std::string& other = "sliding_attention");

// Reads those layers into `config`. Without layer_types they are every
// `period`-th one.
void ReadLayerPattern(ModelFields& fields, int64_t period,
                      nn::LlamaConfig& config,
                      const std::string& other = "sliding_attention");

// Does that, and reads sliding_window, which the other layers have.
void ReadAlternatingWindows(ModelFields& fields, int64_t period,
                            int64_t default_window, nn::LlamaConfig& config);

// Reads a cap for SoftCap, which null turns off.
std::optional<double> ReadSoftCap(ModelFields& fields, const std::string& name,
                                  std::optional<double> absent = std::nullopt);

// Reads use_sliding_window and sliding_window, and gives the window if there is
// one.
std::optional<int64_t> ReadSwitchedWindow(ModelFields& fields);

// Reads those into `config`, and which layers have the window, from layer_types
// or else max_window_layers.
void ReadWindowedLayers(ModelFields& fields, nn::LlamaConfig& config);

// Gives router_aux_loss_coef if output_router_logits is true, and otherwise 0.
double ReadBalancingCoefficient(ModelFields& fields);

// Accepts a field that other programs act on, and transformers does not.
void AcceptUnusedField(ModelFields& fields, const std::string& name);

// The forms in which transformers has stored the tensors of an nn::Decoder.
TensorNames LlamaTensorNames();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_LLAMA_FIELDS_H_
