// The kernels of attention, and the layout of their workspaces.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_H_
#define SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_H_

#include <cstdint>
#include <string_view>

#include "shardwright/kernels/catalog/attention_workspace.h"
#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright::catalog {

// The CUDA kernels. The attribute `kernel` asks for one of the first two. On
// the CPU, `flash` asks for products in bf16, where the processor has them.
inline constexpr std::string_view kFlash = "flash";
inline constexpr std::string_view kCudnn = "cudnn";
inline constexpr std::string_view kAttentionFp32 = "attention_fp32";

// The kernel that the attribute `kernel` asks for if it can take the call, and
// otherwise the next of those above that can. `s` needs no outputs.
KernelChoice ChooseAttention(const Signature& s, bool backward,
                             const Target& target);

// Whether `kernel` takes an attention and its gradient on the target, and is
// faster there than the kernel that they have now.
bool IsFasterAttention(std::string_view kernel, const Signature& s,
                       const Target& target);

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_H_
