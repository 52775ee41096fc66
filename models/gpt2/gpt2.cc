#include "shardwright/models/gpt2/gpt2.h"

#include <cmath>
#include <deque>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

Init WeightInit(const Gpt2Config& c) {
  return Init::Normal(static_cast<float>(c.initializer_range));
}

LinearOptions Inward(const Gpt2Config& c) {
  return {.init = WeightInit(c), .transposed = true};
}

// Two of these a layer add to the residual stream, so they start smaller.
LinearOptions Outward(const Gpt2Config& c) {
  const double deviation =
      c.initializer_range / std::sqrt(2 * static_cast<double>(c.n_layer));
  return {.init = Init::Normal(static_cast<float>(deviation)),
          .transposed = true};
}

double ScoreScale(const Gpt2Config& c, int64_t layer) {
  const int64_t head_size = c.n_embd / c.n_head;
  const double scale =
      c.scale_attn_weights ? 1 / std::sqrt(static_cast<double>(head_size)) : 1;
  return c.scale_attn_by_inverse_layer_idx
             ? scale / static_cast<double>(layer + 1)
             : scale;
}

class Gpt2Attention : public Module {
 public:
  Gpt2Attention(Module* parent, int64_t layer, const Gpt2Config& c)
      : Module(parent, "attn"),
        heads_(c.n_head),
        scale_(ScoreScale(c, layer)),
        dropout_(c.attn_pdrop),
        qkv_(this, "c_attn", c.n_embd, 3 * c.n_embd, Inward(c)),
        out_(this, "c_proj", c.n_embd, c.n_embd, Outward(c)) {}

  // [batch, length, width] -> the same
  Tensor operator()(Tensor x, Tensor positions) const {
    const Scope scope = Enter(x);
    const Tensor qkv = Reshape(qkv_(x), {x.dim(0), x.dim(1), 3 * heads_, -1});
    const Tensor q = Slice(qkv, 2, 0, heads_);
    const Tensor k = Slice(qkv, 2, heads_, heads_);
    const Tensor v = Slice(qkv, 2, 2 * heads_, heads_);
    const Tensor mixed = Attention(q, k, v,
                                   {.causal = true,
                                    .scale = scale_,
                                    .positions = positions,
                                    .dropout = dropout_});
    return out_(Reshape(mixed, x.shape()));
  }

 private:
  int64_t heads_;
  double scale_;
  double dropout_;
  Linear qkv_, out_;
};

class Gpt2Mlp : public Module {
 public:
  Gpt2Mlp(Module* parent, const Gpt2Config& c)
      : Module(parent, "mlp"),
        activation_(c.activation_function),
        up_(this, "c_fc", c.n_embd, c.n_inner, Inward(c)),
        down_(this, "c_proj", c.n_inner, c.n_embd, Outward(c)) {}

  Tensor operator()(Tensor x) const {
    using enum Gpt2Config::Activation;
    const Scope scope = Enter(x);
    x = up_(x);
    if (activation_ == kRelu) return down_(Relu(x));
    return down_(activation_ == kGelu ? Gelu(x) : GeluTanh(x));
  }

 private:
  Gpt2Config::Activation activation_;
  Linear up_, down_;
};

class Gpt2Block : public Module {
 public:
  Gpt2Block(Module* parent, int64_t index, const Gpt2Config& c)
      : Module(parent, absl::StrCat("h.", index)),
        dropout_(c.resid_pdrop),
        attention_norm_(this, "ln_1", c.n_embd, c.layer_norm_epsilon),
        attention_(this, index, c),
        mlp_norm_(this, "ln_2", c.n_embd, c.layer_norm_epsilon),
        mlp_(this, c) {
    MarkAsBlock();
  }

  Tensor operator()(Tensor x, Tensor positions) const {
    const Scope scope = Enter(x);
    x = x + Dropout(attention_(attention_norm_(x), positions), dropout_);
    return x + Dropout(mlp_(mlp_norm_(x)), dropout_);
  }

 private:
  double dropout_;
  LayerNorm attention_norm_;
  Gpt2Attention attention_;
  LayerNorm mlp_norm_;
  Gpt2Mlp mlp_;
};

}  // namespace

class Gpt2::Decoder : public Module {
 public:
  Decoder(Module* parent, const Gpt2Config& c)
      : Module(parent, "transformer"),
        dropout_(c.embd_pdrop),
        tokens_(this, "wte", c.vocab_size, c.n_embd, {WeightInit(c)}),
        positions_(this, "wpe", c.n_positions, c.n_embd, {WeightInit(c)}),
        blocks_(MakeStack<Gpt2Block>(this, c.n_layer, c)),
        norm_(this, "ln_f", c.n_embd, c.layer_norm_epsilon) {}

  Tensor operator()(Tensor tokens, Tensor positions) const {
    const Scope scope = Enter(tokens);
    Tensor x = tokens_(tokens);
    x = Dropout(x + positions_(PositionsOf(tokens, positions)), dropout_);
    for (const Gpt2Block& block : blocks_) x = block(x, positions);
    return norm_(x);
  }

  const Embedding& embedding() const { return tokens_; }

 private:
  double dropout_;
  Embedding tokens_, positions_;
  std::deque<Gpt2Block> blocks_;
  LayerNorm norm_;
};

Gpt2::Gpt2(const Gpt2Config& config, int64_t length, Row row)
    : LanguageModel(length, row),
      decoder_(std::make_unique<Decoder>(this, config)) {
  if (!config.tie_word_embeddings) {
    head_.emplace(this, "lm_head", config.n_embd, config.vocab_size,
                  LinearOptions{.bias = false, .init = WeightInit(config)});
  }
}

Gpt2::~Gpt2() = default;

Gpt2::Decoded Gpt2::Decode(Tensor tokens, Tensor positions) const {
  return {(*decoder_)(tokens, positions)};
}

Tensor Gpt2::Head(Tensor states) const {
  return head_ ? (*head_)(states) : decoder_->embedding().Project(states);
}

}  // namespace shardwright::nn
