#include "shardwright/kernels/cpu/delta_chunks.h"

#include <algorithm>
#include <cmath>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/recurrent_loops.h"

namespace shardwright::cpu::delta {

Heads::Heads(const Buffer& buffer)
    : data_(FloatsOf(buffer)),
      length_(buffer.type.dim(1)),
      heads_(buffer.type.dim(2)),
      size_(buffer.type.rank() == 4 ? buffer.type.dim(3) : 1) {}

Rows Heads::RowsOf(const Span& span, int64_t head) const {
  const Rows all{data_, heads_ * size_};
  return all.From((span.row * length_) + span.start, head * size_);
}

Tile Heads::Load(const Span& span, int64_t head, int64_t rows,
                 Scratch& scratch) const {
  const Tile tile = scratch.Take(rows, size_);
  TileLoops::Get().pack(RowsOf(span, head), span.count, size_, tile);
  return tile;
}

void Heads::Store(const Span& span, int64_t head, Tile from) const {
  const Rows rows = RowsOf(span, head);
  const auto convert = ElementLoops::Get().convert;
  for (int64_t i = 0; i < span.count; ++i)
    convert(from.data + (i * from.columns), rows[i], size_);
}

Operands::Operands(const KernelCall& call)
    : sequences(call),
      layout(call.inputs[0].type, call.inputs[2].type),
      q(call.inputs[0]),
      k(call.inputs[1]),
      v(call.inputs[2]),
      log_decay(call.inputs[3]),
      beta(call.inputs[4]) {}

Span Operands::ChunkAt(int64_t row, int64_t index) const {
  const int64_t start = index * layout.chunk;
  return {row, start, std::min(layout.chunk, sequences.length - start)};
}

Keys::Keys(const Operands& operands, const Span& span, int64_t key_head,
           Scratch& scratch)
    : span(span),
      key_head(key_head),
      k(operands.k.Load(span, key_head, operands.layout.chunk, scratch)),
      k_transposed(scratch.Transpose(k)),
      kk(scratch.Multiply(k, k_transposed, {.depth = k.columns}, {})) {}

void Keys::AddQueries(const Operands& operands, Scratch& scratch) {
  q = operands.q.Load(span, key_head, k.rows, scratch);
  qk = scratch.Multiply(q, k_transposed, {.depth = k.columns}, {});
}

Gates::Gates(const Operands& operands, const Span& span, int64_t head,
             Scratch& scratch)
    : head(head),
      decays(scratch.Take(operands.layout.chunk, operands.layout.chunk)),
      to_end(decays.data + ((decays.rows - 1) * decays.columns)) {
  const Rows log_decays = operands.log_decay.RowsOf(span, head);
  const Rows betas = operands.beta.RowsOf(span, head);
  PerToken factors;
  factors.fill(1);
  for (int64_t i = 0; i < span.count; ++i) {
    const bool starts =
        operands.sequences.Earlier(span.row, span.start + i) == 0;
    factors[i] = starts ? 0 : std::exp(log_decays[i].Get(0));
    whole *= factors[i];
    if (whole < RecurrentLoops::kLeastDecay) whole = 0;
    beta[i] = betas[i].Get(0);
    from_start[i] = whole;
    erase[i] = -beta[i] * whole;
  }
  RecurrentLoops::Get().multiply_decays(factors.data(), decays);
}

Tile Gates::Decayed(Tile x, Scratch& scratch) const {
  const Tile tile = scratch.Take(x.rows, x.columns);
  std::copy_n(x.data, x.rows * x.columns, tile.data);
  TileLoops::Get().scale(tile, decays);
  return tile;
}

void SolveWrites(const Operands& operands, const Keys& keys, const Gates& gates,
                 Tile state, const Writes& writes, Scratch scratch) {
  const RecurrentLoops& loops = RecurrentLoops::Get();
  // The decays along any path from j to i multiply to D, so they can be left
  // out of the inversion, which then meets no tiny numbers.
  loops.invert(keys.kk, gates.beta.data(), writes.inverse);
  TileLoops::Get().scale(writes.inverse, gates.decays);

  const Tile errors =
      operands.v.Load(keys.span, gates.head, keys.k.rows, scratch);
  loops.scale_rows(errors, gates.beta.data(), errors, /*accumulate=*/false);
  loops.scale_rows(scratch.Multiply(keys.k, state, {.depth = state.rows}, {}),
                   gates.erase.data(), errors, /*accumulate=*/true);
  MultiplyTriangle(writes.inverse, errors, writes.values, {});
}

void UpdateState(Tile before, float whole, Tile keys, const float* factors,
                 Tile values, Tile after, Scratch scratch) {
  if (whole != 1 || before.data != after.data) {
    ElementLoops::Get().affine(before.data, whole, 0, after.data,
                               after.rows * after.columns);
  }
  const Tile scaled = scratch.Take(keys.rows, keys.columns);
  RecurrentLoops::Get().scale_rows(keys, factors, scaled, /*accumulate=*/false);
  TileLoops::Get().multiply(
      scaled, values, after,
      {.depth = keys.rows, .transpose_a = true, .accumulate = true});
}

void MultiplyTriangle(Tile a, Tile b, Tile c, TileLoops::Product product) {
  constexpr int64_t kBand = TileLoops::kPadding;
  for (int64_t row = 0; row < c.rows; row += kBand) {
    const int64_t first = product.transpose_a ? row : 0;
    product.depth = product.transpose_a ? a.rows - row : row + kBand;
    TileLoops::Get().multiply(
        {a.data + (row * a.columns) + first, kBand, a.columns},
        {b.data + (first * b.columns), product.depth, b.columns},
        {c.data + (row * c.columns), kBand, c.columns}, product);
  }
}

}  // namespace shardwright::cpu::delta
