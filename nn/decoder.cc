#include "shardwright/nn/decoder.h"

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {

class Decoder::Body : public Module {
 public:
  Body(Module* parent, const DecoderConfig& c)
      : Module(parent, "model"),
        embedding_scale_(c.embedding_scale),
        balancing_(c.balancing_coefficient),
        embedding_(this, "embed_tokens", c.vocab_size, c.width,
                   {c.init, c.padding_id}) {
    if (c.per_layer_inputs) {
      per_layer_.emplace(this, c.width, std::ssize(c.layers),
                         *c.per_layer_inputs);
    }
    for (const DecoderConfig::Layer& layer : c.layers) AddLayer(c, layer);
    norm_.emplace(this, "norm", c.width, c.final_norm);
  }

  Decoded operator()(Tensor tokens, Tensor positions) const {
    const Scope scope = Enter(tokens);
    const Tensor places = PositionsOf(tokens, positions);
    std::vector<Tensor> tables;
    tables.reserve(rotations_.size());
    for (const auto& [rotary, head_size] : rotations_) {
      tables.push_back(
          RotaryTableOf(rotary, head_size, places, positions.valid()));
    }
    Tensor x = embedding_(tokens);
    if (embedding_scale_ != 1) x = x * embedding_scale_;
    const Tensor inputs = per_layer_ ? (*per_layer_)(tokens, x) : Tensor();
    std::vector<MixtureOfExperts::Routing> routings;
    std::map<int64_t, KeysAndValues> kv;  // By the layer that made them.
    for (int64_t i = 0; i < std::ssize(layers_); ++i) {
      const Tensor input =
          per_layer_ ? Reshape(Slice(inputs, 2, i, 1), {x.dim(0), x.dim(1), -1})
                     : Tensor();
      x = layers_[i](x, tables[links_[i].table], positions,
                     balancing_ == 0 ? nullptr : &routings,
                     &kv[links_[i].kv_layer], input);
    }
    Decoded decoded{(*norm_)(x)};
    if (!routings.empty()) {
      decoded.penalty = BalancingLoss(routings, positions) * balancing_;
    }
    return decoded;
  }

  const Embedding& embedding() const { return embedding_; }

 private:
  // What a layer shares with others.
  struct Links {
    int64_t table;  // An index into rotations_.
    int64_t kv_layer;
  };

  void AddLayer(const DecoderConfig& c, DecoderConfig::Layer layer) {
    const int64_t index = std::ssize(layers_);
    const std::pair rotation(layer.rotary, layer.attention.head_size);
    const auto same = std::ranges::find(rotations_, rotation);
    links_.push_back(
        {same - rotations_.begin(), layer.kv_layer.value_or(index)});
    if (same == rotations_.end()) rotations_.push_back(rotation);
    layer.attention.borrows_kv = layer.kv_layer.has_value();
    layers_.emplace_back(this, absl::StrCat("layers.", index), c.width, layer,
                         c.per_layer_inputs);
  }

  double embedding_scale_;
  double balancing_;
  Embedding embedding_;
  std::optional<PerLayerEmbedding> per_layer_;
  std::deque<DecoderLayer> layers_;
  std::optional<RmsNorm> norm_;
  // Layers with the same rotary settings and head size share one table.
  std::vector<std::pair<Rotary, int64_t>> rotations_;
  std::vector<Links> links_;  // By layer.
};

Decoder::Decoder(const DecoderConfig& config, int64_t length, Row row)
    : LanguageModel(length, row),
      body_(std::make_unique<Body>(this, config)),
      logit_cap_(config.logit_cap) {
  if (!config.tied) {
    head_.emplace(this, "lm_head", config.width, config.vocab_size,
                  LinearOptions{.bias = false, .init = config.init});
  }
}

Decoder::~Decoder() = default;

Decoder::Decoded Decoder::Decode(Tensor tokens, Tensor positions) const {
  return (*body_)(tokens, positions);
}

Tensor Decoder::Head(Tensor states) const {
  const Tensor logits =
      head_ ? (*head_)(states) : body_->embedding().Project(states);
  return logit_cap_ ? SoftCap(logits, *logit_cap_) : logits;
}

}  // namespace shardwright::nn
