#include "shardwright/nn/attention.h"

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {

SelfAttention::SelfAttention(Module* parent, std::string_view name,
                             int64_t width, const SelfAttentionOptions& options)
    : Module(parent, name), options_(options) {
  constexpr std::array kNames = {"q_proj", "k_proj", "v_proj"};
  const LinearOptions inward = {options.qkv_bias, options.init};
  int64_t all = 0;
  for (const Part part : {kQueries, kKeys, kValues}) {
    all += WidthOf(part);
    if (options.joined || WidthOf(part) == 0) continue;
    projections_[part].emplace(this, kNames[part], width, WidthOf(part),
                               inward);
  }
  if (options.joined) qkv_.emplace(this, "qkv_proj", width, all, inward);
  o_.emplace(this, "o_proj", options.heads * options.head_size, width,
             LinearOptions{options.output_bias, options.init});
  if (options.qk_norm) {
    const auto size = [&](int64_t heads) {
      return (options.qk_norm_spans_heads ? heads : 1) * options.head_size;
    };
    q_norm_.emplace(this, "q_norm", size(options.heads), *options.qk_norm);
    if (!options.borrows_kv)
      k_norm_.emplace(this, "k_norm", size(options.kv_heads), *options.qk_norm);
  }
  if (options.sinks) {
    sinks_.emplace(this, "sinks", Shape{options.heads},
                   options.init.value_or(Init::Constant(0)));
  }
}

Tensor SelfAttention::operator()(Operand x, Tensor rotary_table,
                                 Tensor positions, KeysAndValues* kv) const {
  const Scope scope = Enter(x);
  if (options_.borrows_kv && (kv == nullptr || !kv->keys.valid())) {
    return Fail(x, "attention",
                "needs the keys and values of an earlier layer");
  }
  const int64_t size = options_.head_size;
  const Tensor joined = qkv_ ? (*qkv_)(x) : Tensor();
  Tensor q = Project(kQueries, x, joined);
  Tensor gate;
  if (options_.output_gate) {
    const Tensor both = Reshape(q, {x.dim(0), x.dim(1), -1, 2 * size});
    q = Slice(both, -1, 0, size);
    gate = Slice(both, -1, size, size);
  }
  q = NormAndRotate(x.With(q), q_norm_, rotary_table);
  const KeysAndValues seen =
      options_.borrows_kv ? *kv : MakeKeysAndValues(x, joined, rotary_table);
  if (kv != nullptr) *kv = seen;

  AttentionOptions options = {.causal = true,
                              .scale = options_.scale,
                              .window = options_.window,
                              .positions = positions,
                              .dropout = options_.dropout};
  options.softcap = options_.softcap;
  if (sinks_) options.sinks = sinks_->In(x);
  Tensor mixed = Attention(x.With(q), seen.keys, seen.values, options);
  if (options_.output_gate) mixed = mixed * Sigmoid(gate);
  return (*o_)(Reshape(mixed, {x.dim(0), x.dim(1), -1}));
}

int64_t SelfAttention::WidthOf(Part part) const {
  if (part == kQueries)
    return (options_.output_gate ? 2 : 1) * options_.heads * options_.head_size;
  if (options_.borrows_kv || (part == kValues && options_.keys_are_values))
    return 0;
  return options_.kv_heads * options_.head_size;
}

Tensor SelfAttention::Project(Part part, const Operand& x,
                              Tensor joined) const {
  if (!qkv_) return (*projections_[part])(x);
  const int64_t start = (part > kQueries ? WidthOf(kQueries) : 0) +
                        (part > kKeys ? WidthOf(kKeys) : 0);
  return Slice(joined, -1, start, WidthOf(part));
}

Tensor SelfAttention::SplitHeads(const Operand& x) const {
  return Reshape(x, {x.dim(0), x.dim(1), -1, options_.head_size});
}

Tensor SelfAttention::NormAndRotate(const Operand& x,
                                    const std::optional<RmsNorm>& norm,
                                    Tensor rotary_table) const {
  Tensor y = options_.qk_norm_spans_heads ? Reshape(x, {x.dim(0), x.dim(1), -1})
                                          : SplitHeads(x);
  if (norm) y = (*norm)(y);
  y = SplitHeads(x.With(y));
  const bool rotates = rotary_table.valid() || rotary_table.expired();
  return rotates ? Rope(x.With(y), rotary_table) : y;
}

KeysAndValues SelfAttention::MakeKeysAndValues(const Operand& x, Tensor joined,
                                               Tensor rotary_table) const {
  const Tensor projected = Project(kKeys, x, joined);
  const Tensor keys = NormAndRotate(x.With(projected), k_norm_, rotary_table);
  const Tensor values = SplitHeads(
      options_.keys_are_values ? projected : Project(kValues, x, joined));
  if (!options_.v_norm_epsilon) return {keys, values};
  return {keys, shardwright::RmsNorm(values, /*scale=*/1.0,
                                     *options_.v_norm_epsilon)};
}

}  // namespace shardwright::nn
