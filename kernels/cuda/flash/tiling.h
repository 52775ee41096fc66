// The tile sizes of flash attention.
//
// A block owns some rows of one head, queries or keys, and keeps them in shared
// memory. It streams the other kind past them a tile at a time, and loads each
// tile while it works on the one before.
//
// The widest heads are split: several warps have the same rows, and each has
// its own part of their columns. Shared memory then has room for only one
// streamed tile, and a multiprocessor's other block works while that is loaded.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLASH_TILING_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLASH_TILING_H_

namespace shardwright::cuda::flash {

inline constexpr int kWarps = 4;
inline constexpr int kThreads = 32 * kWarps;
// The rows of one tensor-core product.
inline constexpr int kStripRows = 16;

// The bytes from one row of a tile to the next. The 16 spare bytes put the same
// column of eight neighbouring rows in different banks.
constexpr int PitchOf(int width) { return (2 * width) + 16; }

constexpr int BuffersOf(int splits) { return splits == 1 ? 2 : 1; }

struct Tiling {
  int width;          // Heads are padded with zeros to this many elements.
  int strips;         // Of the rows that a warp owns.
  int streamed_rows;  // In a streamed tile.
  int owned_tiles;    // The tensors of which the block owns rows.
  // The blocks that fit in a multiprocessor's registers, which the compiler is
  // held to.
  int resident_blocks;
  int splits = 1;  // The warps that share each row.

  constexpr int warp_rows() const { return strips * kStripRows; }
  constexpr int owned_rows() const { return kWarps / splits * warp_rows(); }
  // Two tensors are streamed.
  constexpr int tile_bytes() const {
    return ((owned_tiles * owned_rows()) +
            (2 * BuffersOf(splits) * streamed_rows)) *
           PitchOf(width);
  }
  // Behind the tiles, the warps of a split head exchange their parts of each
  // owned tile's products.
  constexpr int exchange_floats() const {
    return splits == 1 ? 0 : kWarps * warp_rows() * streamed_rows;
  }
  constexpr int shared_bytes() const {
    return tile_bytes() + (4 * owned_tiles * exchange_floats());
  }
};

// Wider heads get fewer rows, so that the sums stay in registers and a block
// fits the 99 KiB of shared memory that every supported GPU has.
constexpr Tiling ForwardTiling(int width) {
  if (width == 64) return {width, 2, 64, 1, 2};
  if (width == 128) return {width, 2, 32, 1, 2};
  if (width == 256) return {width, 1, 32, 1, 2};
  return {width, 1, 16, 1, 2, 2};
}

constexpr Tiling BackwardTiling(int width) {
  if (width == 64) return {width, 1, 64, 2, 2};
  if (width == 128) return {width, 1, 32, 2, 2};
  if (width == 256) return {width, 1, 16, 2, 2};
  return {width, 1, 16, 2, 2, kWarps};
}

}  // namespace shardwright::cuda::flash

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLASH_TILING_H_
