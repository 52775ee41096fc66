#ifndef SHARDWRIGHT_KERNELS_CPU_LIBRARY_H_
#define SHARDWRIGHT_KERNELS_CPU_LIBRARY_H_

#include <memory>

#include "shardwright/runtime/kernel.h"

namespace shardwright::cpu {

// The kernels for the streams of a CpuDevice. On one kind of processor, a
// result's bits depend on the operands and the stream's thread count alone.
std::unique_ptr<KernelLibrary> MakeKernelLibrary();

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_LIBRARY_H_
