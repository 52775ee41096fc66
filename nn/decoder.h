#ifndef SHARDWRIGHT_NN_DECODER_H_
#define SHARDWRIGHT_NN_DECODER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "shardwright/nn/decoder_layer.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/per_layer_inputs.h"
#include "shardwright/nn/rotary.h"

namespace shardwright::nn {

struct DecoderConfig {
  struct Layer : DecoderLayerOptions {
    Rotary rotary;
    // If given, the layer attends to the keys and values of that earlier one.
    std::optional<int64_t> kv_layer;
  };

  int64_t vocab_size = 0;
  int64_t width = 0;
  std::vector<Layer> layers;
  RmsNormOptions final_norm;
  Init init = Init::Normal(0.02F);  // For the embedding and the head.
  std::optional<int64_t> padding_id;
  double embedding_scale = 1;  // Multiplies the rows that are looked up.
  bool tied = false;           // Whether the embedding is also the head.
  // What each target's loss gains of its sequence's BalancingLoss.
  double balancing_coefficient = 0;
  std::optional<double> logit_cap;  // The head's results go through SoftCap.
  std::optional<PerLayerInputOptions> per_layer_inputs;
};

// A decoder-only transformer whose layers may all differ. Its modules are
// model.embed_tokens, model.layers.N, model.norm and, unless it is tied,
// lm_head.
class Decoder : public LanguageModel {
 public:
  Decoder(const DecoderConfig& config, int64_t length,
          Row row = Row::kSequence);
  ~Decoder() override;

 protected:
  Decoded Decode(Tensor tokens, Tensor positions) const override;
  Tensor Head(Tensor states) const override;

 private:
  class Body;

  std::unique_ptr<Body> body_;
  std::optional<Linear> head_;
  std::optional<double> logit_cap_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_DECODER_H_
