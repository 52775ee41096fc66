#include "shardwright/kernels/cpu/attention_tiles.h"

#include <algorithm>

namespace shardwright::cpu {
namespace {

static_assert(TileLoops::kPadding == avx512::kLanes);

avx512::Words WordsOf(TileLoops::Tile tile) {
  return {tile.data, tile.columns};
}

}  // namespace

TileLoops::Tile AttentionTiles::Take(int64_t rows, int64_t columns) {
  const Tile tile{next_, Padded(rows), Padded(columns)};
  next_ += tile.rows * tile.columns;
  return tile;
}

TileLoops::Tile AttentionTiles::Zeros(int64_t rows, int64_t columns) {
  const Tile tile = Take(rows, columns);
  std::fill(tile.data, next_, 0.0F);
  return tile;
}

TileLoops::Tile AttentionTiles::Transpose(Tile from) {
  const Tile tile = Take(from.columns, from.rows);
  TileLoops::Get().transpose(from, tile);
  return tile;
}

TileLoops::Tile AttentionTiles::Across(const Source& source) {
  const auto [rows, count, size] = source;
  const Tile tile = Take(count, pairs_ ? CeilDiv(size, 2) : size);
  if (pairs_) {
    avx512::PackAcross(rows, count, size, WordsOf(tile));
    std::fill(WordsOf(tile)[count], next_, 0.0F);
  } else {
    TileLoops::Get().pack(rows, count, size, tile);
  }
  return tile;
}

TileLoops::Tile AttentionTiles::Down(const Source& source, Tile across) {
  if (!pairs_) return across.data != nullptr ? across : Across(source);
  const Tile tile = Take(CeilDiv(source.count, 2), source.size);
  avx512::PackDown(source.rows, source.count, source.size, WordsOf(tile));
  return tile;
}

TileLoops::Tile AttentionTiles::Down(Tile result) {
  if (!pairs_) return result;
  const Tile tile = Take(result.rows / 2, result.columns);
  avx512::RoundDown(WordsOf(result), result.rows, result.columns,
                    WordsOf(tile));
  return tile;
}

TileLoops::Tile AttentionTiles::DownInPlace(Tile result) const {
  return AttentionTiles(result.data, pairs_).Down(result);
}

TileLoops::Tile AttentionTiles::AcrossInPlace(Tile result) const {
  if (pairs_) {
    avx512::RoundAcross(WordsOf(result), result.rows, result.columns,
                        WordsOf(result));
  }
  return result;
}

void AttentionTiles::Multiply(Tile a, Tile b, Tile c,
                              TileLoops::Product product,
                              const avx512::Upcoming& upcoming) const {
  if (!pairs_) {
    TileLoops::Get().multiply(a, b, c, product);
    return;
  }
  avx512::Multiply({.pairs = true,
                    .m = c.rows,
                    .n = c.columns,
                    .depth = CeilDiv(product.depth, 2),
                    .a = WordsOf(a),
                    .transpose_a = product.transpose_a,
                    .b = WordsOf(b),
                    .c = WordsOf(c),
                    .scale = product.scale,
                    .accumulate = product.accumulate,
                    .upcoming_a = upcoming});
}

TileLoops::Tile AttentionTiles::Multiply(Tile a, Tile b,
                                         TileLoops::Product product,
                                         const avx512::Upcoming& upcoming) {
  const Tile tile = Take(a.rows, b.columns);
  Multiply(a, b, tile, product, upcoming);
  return tile;
}

}  // namespace shardwright::cpu
