// The PTX instructions that our kernels on tensor cores are built on. Every GPU
// from sm_80 on has them. A compiler other than nvcc sees only their
// declarations.
//
// The fragment layouts are those of the PTX manual, "Warp Level Matrix
// Multiply-Accumulate Instructions". In them, lane l of a warp has the row
// l / 4 of an 8 x 8 matrix, and in that row the columns 2 * (l % 4) and the
// next.

#ifndef SHARDWRIGHT_KERNELS_CUDA_TENSOR_CORES_H_
#define SHARDWRIGHT_KERNELS_CUDA_TENSOR_CORES_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "shardwright/ir/dtype.h"

namespace shardwright::cuda {

// A lane's part of four 8 x 8 matrices of 16-bit floats: two elements of each.
struct Fragment {
  uint32_t pair[4];
};

// A lane's part of a 16 x 8 matrix of sums: two elements of the upper 8 x 8
// half, then two of the lower.
struct Sums {
  float at[4];
};

// cp.async: starts to copy 16 bytes to shared memory, or to write zeros there
// if they are not `present`. Both addresses are multiples of 16.
__device__ void CopyAsync(void* shared, const void* global, bool present);

// cp.async.wait_all: waits for this thread's copies. Other threads see them
// only after a barrier.
__device__ void WaitForCopies();

// cp.async.commit_group: makes a batch of the copies that this thread has
// started since the last batch.
__device__ void CommitCopies();

// cp.async.wait_group: waits for all but this thread's latest `Pending`
// batches.
template <int Pending>
__device__ void WaitForBatches();

// ldmatrix.x4: lanes 8i to 8i + 7 give the shared addresses of the rows of
// matrix i. The second form transposes each matrix.
__device__ Fragment LoadMatrices(const void* row);
__device__ Fragment LoadTransposed(const void* row);

// mma.sync.m16n8k16: sums += a x b. The matrices of `a` are its upper left,
// lower left, upper right and lower right quarters. `b_upper` and `b_lower` are
// the transposes of the two halves of b.
__device__ void MultiplyAdd(DType dtype, Sums& sums, const Fragment& a,
                            uint32_t b_upper, uint32_t b_lower);

// cvt.rn: rounds two floats into one register.
__device__ uint32_t RoundPair(DType dtype, float low, float high);

// ex2.approx: 2 to the power of x, within 2 units of the last place.
__device__ float Exp2(float x);

// rcp.approx: 1 / x, within 1 unit of the last place.
__device__ float Reciprocal(float x);

// The inverse of RoundPair.
__device__ float2 WidenPair(DType dtype, uint32_t pair);

#ifdef __CUDACC__

__forceinline__ __device__ uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__forceinline__ __device__ void CopyAsync(void* shared, const void* global,
                                          bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(SharedAddress(shared)), "l"(global),
                 "r"(present ? 16 : 0));
}

__forceinline__ __device__ void WaitForCopies() {
  asm volatile("cp.async.wait_all;" : : : "memory");
}

__forceinline__ __device__ void CommitCopies() {
  asm volatile("cp.async.commit_group;");
}

template <int Pending>
__device__ void WaitForBatches() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

__forceinline__ __device__ Fragment LoadMatrices(const void* row) {
  Fragment f;
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(f.pair[0]), "=r"(f.pair[1]), "=r"(f.pair[2]), "=r"(f.pair[3])
      : "r"(SharedAddress(row)));
  return f;
}

__forceinline__ __device__ Fragment LoadTransposed(const void* row) {
  Fragment f;
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(f.pair[0]), "=r"(f.pair[1]), "=r"(f.pair[2]), "=r"(f.pair[3])
      : "r"(SharedAddress(row)));
  return f;
}

__forceinline__ __device__ void MultiplyAdd(DType dtype, Sums& sums,
                                            const Fragment& a, uint32_t b_upper,
                                            uint32_t b_lower) {
#define SW_MMA(type)                                                           \
  asm volatile(                                                                \
      "mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                    \
      "{%0, %1, %2, %3};"                                                      \
      : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3]) \
      : "r"(a.pair[0]), "r"(a.pair[1]), "r"(a.pair[2]), "r"(a.pair[3]),        \
        "r"(b_upper), "r"(b_lower))
  if (dtype == DType::kF16) {
    SW_MMA("f16");
  } else {
    SW_MMA("bf16");
  }
#undef SW_MMA
}

__forceinline__ __device__ uint32_t RoundPair(DType dtype, float low,
                                              float high) {
  uint32_t pair;
  if (dtype == DType::kF16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

__forceinline__ __device__ float Exp2(float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__forceinline__ __device__ float Reciprocal(float x) {
  float y;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

__forceinline__ __device__ float2 WidenPair(DType dtype, uint32_t pair) {
  if (dtype != DType::kF16)
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000U)};
  float2 wide;
  asm("{.reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; "
      "cvt.f32.f16 %1, high;}"
      : "=f"(wide.x), "=f"(wide.y)
      : "r"(pair));
  return wide;
}

#endif  // __CUDACC__

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_TENSOR_CORES_H_
