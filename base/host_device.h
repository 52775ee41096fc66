#ifndef SHARDWRIGHT_BASE_HOST_DEVICE_H_
#define SHARDWRIGHT_BASE_HOST_DEVICE_H_

// Marks a function that CUDA kernels call too.
#ifdef __CUDACC__
#define SW_HOST_DEVICE __host__ __device__
#else
#define SW_HOST_DEVICE
#endif

#endif  // SHARDWRIGHT_BASE_HOST_DEVICE_H_
