#ifndef SHARDWRIGHT_TESTS_OPS_CPU_BACKEND_H_
#define SHARDWRIGHT_TESTS_OPS_CPU_BACKEND_H_

#include <memory>

#include "shardwright/kernels/cpu/library.h"
#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/tests/ops/interpreter.h"

namespace shardwright::op_tests {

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

}  // namespace shardwright::op_tests

#endif  // SHARDWRIGHT_TESTS_OPS_CPU_BACKEND_H_
