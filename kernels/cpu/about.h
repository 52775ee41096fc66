#ifndef SHARDWRIGHT_KERNELS_CPU_ABOUT_H_
#define SHARDWRIGHT_KERNELS_CPU_ABOUT_H_

#include <string>

namespace shardwright::cpu {

// Of the vector loops on this processor, such as "AVX2".
std::string InstructionSet();

// Of the oneDNN that is loaded, such as "3.13.4".
std::string MatmulLibraryVersion();

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_ABOUT_H_
