#ifndef SHARDWRIGHT_TESTS_CONFORMANCE_CPU_BACKEND_H_
#define SHARDWRIGHT_TESTS_CONFORMANCE_CPU_BACKEND_H_

#include <memory>

#include "shardwright/conformance/interpreter.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::conformance {

// Owns what a Backend on the CPU refers to.
class CpuBackend {
 public:
  explicit CpuBackend(int threads) : device_(threads), stream_(threads) {}

  Backend get() {
    return {&stream_, &device_, kernels_.get(), {.threads = stream_.threads()}};
  }

 private:
  cpu::CpuDevice device_;
  std::unique_ptr<KernelLibrary> kernels_ = cpu::MakeKernelLibrary();
  cpu::CpuStream stream_;
};

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_TESTS_CONFORMANCE_CPU_BACKEND_H_
