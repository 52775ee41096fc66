#ifndef SHARDWRIGHT_MODELS_GPT2_GPT2_H_
#define SHARDWRIGHT_MODELS_GPT2_GPT2_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "shardwright/nn/language_model.h"
#include "shardwright/nn/layers.h"

namespace shardwright::nn {

// The fields of a Hugging Face config.json, with every size resolved.
struct Gpt2Config {
  enum class Activation : uint8_t { kGeluTanh, kGelu, kRelu };

  int64_t vocab_size = 0;
  int64_t n_positions = 0;
  int64_t n_embd = 0;
  int64_t n_inner = 0;
  int64_t n_layer = 0;
  int64_t n_head = 0;
  Activation activation_function = Activation::kGeluTanh;
  double embd_pdrop = 0.1;
  double attn_pdrop = 0.1;
  double resid_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  double initializer_range = 0.02;
  bool scale_attn_weights = true;
  bool scale_attn_by_inverse_layer_idx = false;
  bool tie_word_embeddings = true;
};

// A GPT-2 with the parameter names and layouts of GPT2LMHeadModel. A tied model
// has no lm_head.weight. `length` must be at most n_positions.
class Gpt2 : public LanguageModel {
 public:
  Gpt2(const Gpt2Config& config, int64_t length, Row row = Row::kSequence);
  ~Gpt2() override;

 protected:
  Decoded Decode(Tensor tokens, Tensor positions) const override;
  Tensor Head(Tensor states) const override;

 private:
  class Decoder;

  std::unique_ptr<Decoder> decoder_;
  std::optional<Linear> head_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_MODELS_GPT2_GPT2_H_
