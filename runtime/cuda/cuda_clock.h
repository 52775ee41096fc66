#ifndef SHARDWRIGHT_RUNTIME_CUDA_CUDA_CLOCK_H_
#define SHARDWRIGHT_RUNTIME_CUDA_CUDA_CLOCK_H_

#include <memory>

#include "shardwright/runtime/stream_clock.h"

namespace shardwright::cuda {

// Makes a clock for the CudaStreams of one GPU. Each stamp is an event.
std::unique_ptr<StreamClock> MakeClock();

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_RUNTIME_CUDA_CUDA_CLOCK_H_
