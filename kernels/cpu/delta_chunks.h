// One chunk of the gated delta rule, as products of fp32 tiles. Both passes are
// built from it, and the CUDA kernels have the same steps.
//
// With a row for each of the chunk's tokens, and the state S before it:
//
//   D = the decay from token j to token i, or 0 if i is the earlier
//   T = the inverse of I + the part of beta * D * K K^T below its diagonal
//   U = T (beta * (V - from_start * K S)), which the tokens write to the state
//   O = from_start * Q S + (D * Q K^T) U
//   S becomes whole * S + (to_end * K)^T U
//
// from_start is the decay from the state to a token, to_end that from a token
// to the chunk's end, and `whole` that across the chunk. The first token of a
// sample has a decay of 0, and that is all that packing takes.

#ifndef SHARDWRIGHT_KERNELS_CPU_DELTA_CHUNKS_H_
#define SHARDWRIGHT_KERNELS_CPU_DELTA_CHUNKS_H_

#include <array>
#include <cstdint>

#include "shardwright/kernels/catalog/delta_rule_workspace.h"
#include "shardwright/kernels/cpu/attention_tiles.h"
#include "shardwright/kernels/cpu/simd/floats.h"
#include "shardwright/kernels/sequences.h"

namespace shardwright::cpu::delta {

using Tile = TileLoops::Tile;
using Scratch = AttentionTiles;
using PerToken = std::array<float, catalog::CpuDeltaLayout::kLongestChunk>;

// Some tokens of one row of the batch.
struct Span {
  int64_t row = 0;
  int64_t start = 0;
  int64_t count = 0;
};

// A tensor [batch, length, heads, size], or [batch, length, heads].
class Heads {
 public:
  explicit Heads(const Buffer& buffer);

  int64_t count() const { return heads_; }
  Rows RowsOf(const Span& span, int64_t head) const;
  // A new tile of `rows` rows, padded with zeros.
  Tile Load(const Span& span, int64_t head, int64_t rows,
            Scratch& scratch) const;
  void Store(const Span& span, int64_t head, Tile from) const;

 private:
  Floats data_;
  int64_t length_;
  int64_t heads_;
  int64_t size_;
};

// The operands that both passes have.
struct Operands {
  explicit Operands(const KernelCall& call);

  Span ChunkAt(int64_t row, int64_t index) const;

  Sequences sequences;
  catalog::CpuDeltaLayout layout;
  Heads q, k, v, log_decay, beta;
};

// What the heads that share a key head have in common.
struct Keys {
  Keys(const Operands& operands, const Span& span, int64_t key_head,
       Scratch& scratch);

  // Loads q, and makes qk.
  void AddQueries(const Operands& operands, Scratch& scratch);

  Span span;
  int64_t key_head;
  Tile k, k_transposed, kk;
  Tile q, qk;
};

// One head's factors. Padding neither decays nor writes.
struct Gates {
  Gates(const Operands& operands, const Span& span, int64_t head,
        Scratch& scratch);

  // A new tile of D * x, element by element.
  Tile Decayed(Tile x, Scratch& scratch) const;

  int64_t head;
  PerToken beta = {};
  PerToken from_start = {};
  // -beta * from_start, by which a token's key reads the state.
  PerToken erase = {};
  Tile decays;  // D.
  const float* to_end;
  float whole = 1;
};

// What one head writes during one chunk.
struct Writes {
  Tile inverse;  // T.
  Tile values;   // U.
};

// Fills the tiles of `writes`.
void SolveWrites(const Operands& operands, const Keys& keys, const Gates& gates,
                 Tile state, const Writes& writes, Scratch scratch);

// after = whole * before + (factors * keys)^T values. The two may be the same.
void UpdateState(Tile before, float whole, Tile keys, const float* factors,
                 Tile values, Tile after, Scratch scratch);

// c = a x b, or c += a x b, for a lower triangular `a` or its transpose. The
// product's depth is not read.
void MultiplyTriangle(Tile a, Tile b, Tile c, TileLoops::Product product);

}  // namespace shardwright::cpu::delta

#endif  // SHARDWRIGHT_KERNELS_CPU_DELTA_CHUNKS_H_
