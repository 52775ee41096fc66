#include "shardwright/nn/llama.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/experts.h"

namespace shardwright::nn {
namespace {

Init WeightInit(const LlamaConfig& c) {
  return Init::Normal(static_cast<float>(c.initializer_range));
}

// What the layers of one forward pass share.
struct Pass {
  Tensor rotary;
  Tensor positions;
  std::vector<MixtureOfExperts::Routing>* routings;  // Null if none are wanted.
};

std::optional<int64_t> WindowOf(int64_t layer, const LlamaConfig& c) {
  if (std::ranges::count(c.full_attention_layers, layer) > 0) return {};
  return c.sliding_window;
}

// YaRN's factor on both queries and keys is its square on their products.
std::optional<double> ScoreScale(const LlamaConfig& c) {
  const auto* yarn = std::get_if<YarnScaling>(&c.rope_scaling);
  if (yarn == nullptr) return std::nullopt;
  return yarn->attention_factor * yarn->attention_factor /
         std::sqrt(static_cast<double>(c.head_dim));
}

class SelfAttention : public Module {
 public:
  SelfAttention(Module* parent, int64_t layer, const LlamaConfig& c)
      : SelfAttention(parent, layer, c, c.num_attention_heads * c.head_dim,
                      c.num_key_value_heads * c.head_dim,
                      {c.attention_bias || c.qkv_bias, WeightInit(c)}) {}

  // [batch, length, width] -> the same
  Tensor operator()(Tensor x, const Pass& pass) const {
    const Scope scope = Enter(x);
    const Shape heads = {x.dim(0), x.dim(1), -1, head_size_};
    const auto rotated = [&](const Linear& project,
                             const std::optional<RmsNorm>& norm) {
      const Tensor y = Reshape(project(x), heads);
      return Rope(norm ? (*norm)(y) : y, pass.rotary);
    };
    const Tensor q = rotated(q_, q_norm_);
    const Tensor k = rotated(k_, k_norm_);
    const Tensor v = Reshape(v_(x), heads);
    const Tensor mixed = Attention(q, k, v,
                                   {.causal = true,
                                    .scale = scale_,
                                    .window = window_,
                                    .positions = pass.positions,
                                    .dropout = dropout_});
    return o_(Reshape(mixed, {x.dim(0), x.dim(1), -1}));
  }

 private:
  SelfAttention(Module* parent, int64_t layer, const LlamaConfig& c,
                int64_t q_width, int64_t kv_width, const LinearOptions& options)
      : Module(parent, "self_attn"),
        head_size_(c.head_dim),
        scale_(ScoreScale(c)),
        window_(WindowOf(layer, c)),
        dropout_(c.attention_dropout),
        q_(this, "q_proj", c.hidden_size, q_width, options),
        k_(this, "k_proj", c.hidden_size, kv_width, options),
        v_(this, "v_proj", c.hidden_size, kv_width, options),
        o_(this, "o_proj", q_width, c.hidden_size,
           {c.attention_bias, WeightInit(c)}) {
    if (c.qk_norm) {
      q_norm_.emplace(this, "q_norm", c.head_dim, c.rms_norm_eps);
      k_norm_.emplace(this, "k_norm", c.head_dim, c.rms_norm_eps);
    }
  }

  int64_t head_size_;
  std::optional<double> scale_;
  std::optional<int64_t> window_;
  double dropout_;
  Linear q_, k_, v_, o_;
  std::optional<RmsNorm> q_norm_, k_norm_;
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

using Mlp = std::variant<SwiGlu, MixtureOfExperts>;

Mlp MakeMlp(Module* parent, const LlamaConfig& c) {
  if (c.num_local_experts == 0) {
    return Mlp(std::in_place_type<SwiGlu>, parent, c.hidden_size,
               c.intermediate_size, LinearOptions{c.mlp_bias, WeightInit(c)});
  }
  return Mlp(std::in_place_type<MixtureOfExperts>, parent, "block_sparse_moe",
             c.hidden_size, c.intermediate_size,
             ExpertsOptions{c.num_local_experts, c.num_experts_per_tok,
                            WeightInit(c)});
}

class Block : public Module {
 public:
  Block(Module* parent, int64_t index, const LlamaConfig& c)
      : Module(parent, absl::StrCat("layers.", index)),
        attention_(this, index, c),
        mlp_(MakeMlp(this, c)),
        attention_norm_(this, "input_layernorm", c.hidden_size, c.rms_norm_eps),
        mlp_norm_(this, "post_attention_layernorm", c.hidden_size,
                  c.rms_norm_eps) {
    MarkAsBlock();
  }

  Tensor operator()(Tensor x, const Pass& pass) const {
    const Scope scope = Enter(x);
    x = x + attention_(attention_norm_(x), pass);
    const Tensor normed = mlp_norm_(x);
    if (const auto* dense = std::get_if<SwiGlu>(&mlp_))
      return x + (*dense)(normed);
    return x + std::get<MixtureOfExperts>(mlp_)(normed, pass.routings);
  }

 private:
  SelfAttention attention_;
  Mlp mlp_;
  RmsNorm attention_norm_, mlp_norm_;
};

}  // namespace

class Llama::Decoder : public Module {
 public:
  Decoder(Module* parent, const LlamaConfig& c, int64_t length)
      : Module(parent, "model"),
        frequencies_(RotaryFrequencies(c.head_dim, c.rope_theta, c.rope_scaling,
                                       length)),
        balancing_(c.router_aux_loss_coef),
        embedding_(this, "embed_tokens", c.vocab_size, c.hidden_size,
                   {WeightInit(c), c.pad_token_id}),
        blocks_(MakeStack<Block>(this, c.num_hidden_layers, c)),
        norm_(this, "norm", c.hidden_size, c.rms_norm_eps) {}

  Decoded operator()(Tensor tokens, Tensor positions) const {
    const Scope scope = Enter(tokens);
    std::vector<MixtureOfExperts::Routing> routings;
    const Pass pass{RotaryTable(PositionsOf(tokens, positions), frequencies_),
                    positions, balancing_ == 0 ? nullptr : &routings};
    Tensor x = embedding_(tokens);
    for (const Block& block : blocks_) x = block(x, pass);
    Decoded decoded{norm_(x)};
    if (!routings.empty()) {
      decoded.penalty = BalancingLoss(routings, positions) * balancing_;
    }
    return decoded;
  }

  const Embedding& embedding() const { return embedding_; }

 private:
  std::vector<double> frequencies_;
  double balancing_;
  Embedding embedding_;
  std::deque<Block> blocks_;
  RmsNorm norm_;
};

Llama::Llama(const LlamaConfig& config, int64_t length, Row row)
    : LanguageModel(length, row),
      decoder_(std::make_unique<Decoder>(this, config, length)) {
  if (!config.tie_word_embeddings) {
    head_.emplace(this, "lm_head", config.hidden_size, config.vocab_size,
                  LinearOptions{.bias = false, .init = WeightInit(config)});
  }
}

Llama::~Llama() = default;

Llama::Decoded Llama::Decode(Tensor tokens, Tensor positions) const {
  return (*decoder_)(tokens, positions);
}

Tensor Llama::Head(Tensor states) const {
  return head_ ? (*head_)(states) : decoder_->embedding().Project(states);
}

}  // namespace shardwright::nn
