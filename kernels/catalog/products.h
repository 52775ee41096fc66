// The kernels of matmuls and grouped matmuls.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_
#define SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_

#include <string_view>

#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::catalog {

KernelChoice ChooseMatmul(const Signature& s, const Target& target);

// The CUDA kernels of a grouped matmul: CUTLASS's, ours on tensor cores for
// 16-bit factors, and ours for fp32. The attribute `kernel` asks for the first.
inline constexpr std::string_view kCutlass = "cutlass";
inline constexpr std::string_view kGroupedMma = "grouped_mma";
inline constexpr std::string_view kGroupedFp32 = "grouped_fp32";

KernelChoice ChooseGroupedMatmul(const Signature& s, const Target& target);

// Whether CUTLASS takes a grouped matmul, and is expected to be the fastest.
bool IsCutlassFaster(const Signature& s, const Target& target);

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_
