// The kernels of matmuls and grouped matmuls.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_
#define SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_

#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::catalog {

KernelChoice ChooseMatmul(const Signature& s, const Target& target);
KernelChoice ChooseGroupedMatmul(const Signature& s, const Target& target);

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_PRODUCTS_H_
