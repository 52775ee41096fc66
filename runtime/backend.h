#ifndef SHARDWRIGHT_RUNTIME_BACKEND_H_
#define SHARDWRIGHT_RUNTIME_BACKEND_H_

#include <memory>

#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// What one rank runs on.
struct Backend {
  std::unique_ptr<Device> device;
  std::unique_ptr<KernelLibrary> kernels;
  std::unique_ptr<Communicator> communicator;
  // The kernels of the device's host streams, and how many threads they may
  // compute on.
  std::unique_ptr<KernelLibrary> host_kernels;
  int host_threads = 1;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_BACKEND_H_
