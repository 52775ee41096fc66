#include "shardwright/nn/decoder.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {

class Decoder::Body : public Module {
 public:
  Body(Module* parent, const DecoderConfig& c, int64_t length)
      : Module(parent, "model"),
        embedding_scale_(c.embedding_scale),
        balancing_(c.balancing_coefficient),
        embedding_(this, "embed_tokens", c.vocab_size, c.width,
                   {c.init, c.padding_id}),
        layers_(MakeLayers(this, c)),
        norm_(this, "norm", c.width, c.final_norm) {
    for (const DecoderConfig::Layer& layer : c.layers) {
      std::vector<double> own =
          RotaryFrequencies(layer.attention.head_size, layer.rotary.theta,
                            layer.rotary.scaling, length);
      const auto same = std::ranges::find(frequencies_, own);
      table_of_layer_.push_back(same - frequencies_.begin());
      if (same == frequencies_.end()) frequencies_.push_back(std::move(own));
    }
  }

  Decoded operator()(Tensor tokens, Tensor positions) const {
    const Scope scope = Enter(tokens);
    const Tensor places = PositionsOf(tokens, positions);
    std::vector<Tensor> tables;
    tables.reserve(frequencies_.size());
    for (const std::vector<double>& frequencies : frequencies_) {
      tables.push_back(RotaryTable(places, frequencies));
    }
    Tensor x = embedding_(tokens);
    if (embedding_scale_ != 1) x = x * embedding_scale_;
    std::vector<MixtureOfExperts::Routing> routings;
    for (size_t i = 0; i < layers_.size(); ++i) {
      x = layers_[i](x, tables[table_of_layer_[i]], positions,
                     balancing_ == 0 ? nullptr : &routings);
    }
    Decoded decoded{norm_(x)};
    if (!routings.empty()) {
      decoded.penalty = BalancingLoss(routings, positions) * balancing_;
    }
    return decoded;
  }

  const Embedding& embedding() const { return embedding_; }

 private:
  static std::deque<DecoderLayer> MakeLayers(Module* parent,
                                             const DecoderConfig& c) {
    std::deque<DecoderLayer> layers;
    for (const DecoderConfig::Layer& layer : c.layers) {
      layers.emplace_back(parent, absl::StrCat("layers.", layers.size()),
                          c.width, layer);
    }
    return layers;
  }

  double embedding_scale_;
  double balancing_;
  Embedding embedding_;
  std::deque<DecoderLayer> layers_;
  RmsNorm norm_;
  // Layers with the same frequencies share one rotary table.
  std::vector<std::vector<double>> frequencies_;
  std::vector<size_t> table_of_layer_;
};

Decoder::Decoder(const DecoderConfig& config, int64_t length, Row row)
    : LanguageModel(length, row),
      body_(std::make_unique<Body>(this, config, length)) {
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
  return head_ ? (*head_)(states) : body_->embedding().Project(states);
}

}  // namespace shardwright::nn
