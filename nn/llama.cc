#include "shardwright/nn/llama.h"

#include <cmath>
#include <deque>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

Init WeightInit(const LlamaConfig& c) {
  return Init::Normal(static_cast<float>(c.initializer_range));
}

// In fp32, as transformers has them: an angle is a position times one of these,
// so a difference in the last bit grows along the sequence.
std::vector<double> RotaryFrequencies(const LlamaConfig& c) {
  std::vector<double> frequencies;
  for (int64_t i = 0; i < c.head_dim; i += 2) {
    const float exponent =
        static_cast<float>(i) / static_cast<float>(c.head_dim);
    frequencies.push_back(1 /
                          std::pow(static_cast<float>(c.rope_theta), exponent));
  }
  return frequencies;
}

class SelfAttention : public Module {
 public:
  SelfAttention(Module* parent, const LlamaConfig& c)
      : SelfAttention(parent, c, c.num_attention_heads * c.head_dim,
                      c.num_key_value_heads * c.head_dim,
                      {c.attention_bias, WeightInit(c)}) {}

  // [batch, length, width] -> the same
  Tensor operator()(Tensor x, Tensor rotary) const {
    const Scope scope = Enter(x);
    const Shape heads = {x.dim(0), x.dim(1), -1, head_size_};
    const Tensor q = Rope(Reshape(q_(x), heads), rotary);
    const Tensor k = Rope(Reshape(k_(x), heads), rotary);
    const Tensor v = Reshape(v_(x), heads);
    const Tensor mixed = Attention(q, k, v, {.causal = true});
    return o_(Reshape(mixed, {x.dim(0), x.dim(1), -1}));
  }

 private:
  SelfAttention(Module* parent, const LlamaConfig& c, int64_t q_width,
                int64_t kv_width, const LinearOptions& options)
      : Module(parent, "self_attn"),
        head_size_(c.head_dim),
        q_(this, "q_proj", c.hidden_size, q_width, options),
        k_(this, "k_proj", c.hidden_size, kv_width, options),
        v_(this, "v_proj", c.hidden_size, kv_width, options),
        o_(this, "o_proj", q_width, c.hidden_size, options) {}

  int64_t head_size_;
  Linear q_, k_, v_, o_;
};

class SwiGlu : public Module {
 public:
  SwiGlu(Module* parent, int64_t width, int64_t hidden,
         const LinearOptions& options)
      : Module(parent, "mlp"),
        gate_(this, "gate_proj", width, hidden, options),
        up_(this, "up_proj", width, hidden, options),
        down_(this, "down_proj", hidden, width, options) {}

  // [..., width] -> the same
  Tensor operator()(Tensor x) const {
    const Scope scope = Enter(x);
    const Tensor gate = Silu(gate_(x));
    return down_(gate * up_(x));
  }

 private:
  Linear gate_, up_, down_;
};

class Block : public Module {
 public:
  Block(Module* parent, int64_t index, const LlamaConfig& c)
      : Module(parent, absl::StrCat("layers.", index)),
        attention_(this, c),
        mlp_(this, c.hidden_size, c.intermediate_size,
             {c.mlp_bias, WeightInit(c)}),
        attention_norm_(this, "input_layernorm", c.hidden_size, c.rms_norm_eps),
        mlp_norm_(this, "post_attention_layernorm", c.hidden_size,
                  c.rms_norm_eps) {
    MarkAsBlock();
  }

  Tensor operator()(Tensor x, Tensor rotary) const {
    const Scope scope = Enter(x);
    x = x + attention_(attention_norm_(x), rotary);
    return x + mlp_(mlp_norm_(x));
  }

 private:
  SelfAttention attention_;
  SwiGlu mlp_;
  RmsNorm attention_norm_, mlp_norm_;
};

std::deque<Block> MakeBlocks(Module* parent, const LlamaConfig& c) {
  std::deque<Block> blocks;
  for (int64_t i = 0; i < c.num_hidden_layers; ++i) {
    blocks.emplace_back(parent, i, c);
  }
  return blocks;
}

}  // namespace

class Llama::Decoder : public Module {
 public:
  Decoder(Module* parent, const LlamaConfig& c)
      : Module(parent, "model"),
        frequencies_(RotaryFrequencies(c)),
        embedding_(this, "embed_tokens", c.vocab_size, c.hidden_size,
                   {WeightInit(c), c.pad_token_id}),
        blocks_(MakeBlocks(this, c)),
        norm_(this, "norm", c.hidden_size, c.rms_norm_eps) {}

  // i32[batch, length] -> [batch, length, width]
  Tensor operator()(Tensor tokens) const {
    const Scope scope = Enter(tokens);
    const Tensor rotary =
        RotaryTable(Iota(tokens, tokens.shape(), 1), frequencies_);
    Tensor x = embedding_(tokens);
    for (const Block& block : blocks_) x = block(x, rotary);
    return norm_(x);
  }

  const Embedding& embedding() const { return embedding_; }

 private:
  std::vector<double> frequencies_;
  Embedding embedding_;
  std::deque<Block> blocks_;
  RmsNorm norm_;
};

Llama::Llama(const LlamaConfig& config, int64_t sequence_length)
    : sequence_length_(sequence_length),
      decoder_(std::make_unique<Decoder>(this, config)) {
  if (!config.tie_word_embeddings) {
    head_.emplace(this, "lm_head", config.hidden_size, config.vocab_size,
                  LinearOptions{.bias = false, .init = WeightInit(config)});
  }
}

Llama::~Llama() = default;

Tensor Llama::Logits(Tensor tokens) const {
  const Tensor hidden = (*decoder_)(tokens);
  return head_ ? (*head_)(hidden) : decoder_->embedding().Project(hidden);
}

Tensor Llama::Loss(Inputs& inputs) const {
  const Tensor tokens = inputs.Integers(kTokens, {sequence_length_});
  const Tensor targets = inputs.Labels(kTargets, {sequence_length_});
  return CrossEntropy(Logits(tokens), targets);
}

}  // namespace shardwright::nn
