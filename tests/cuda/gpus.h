// The GPUs that a test runs on, real or emulated.

#ifndef SHARDWRIGHT_TESTS_CUDA_GPUS_H_
#define SHARDWRIGHT_TESTS_CUDA_GPUS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/platform/platform.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cuda {

using testing::Must;

inline constexpr Seconds kTimeout(600);

inline absl::StatusOr<Machine> Describe(std::optional<int> ranks = {},
                                        std::optional<int> threads = {}) {
  return FindPlatform(DeviceKind::kCuda)->Describe(ranks, threads);
}

// Whether Describe failed because there is no GPU at all.
inline bool IsAbsence(const absl::Status& status) {
  const auto says = [&](std::string_view text) {
    return status.message().find(text) != std::string_view::npos;
  };
  return says("has no NVIDIA driver") || says("driver sees none");
}

// The number of GPUs. It skips the test where there is none, and fails it on
// any other error.
inline int RequireGpus() {
  const absl::StatusOr<Machine> machine = Describe();
  if (IsAbsence(machine.status())) SKIP(machine.status().message());
  return Must(machine).target.ranks;
}

inline std::vector<Backend> OpenRanks(int ranks) {
  RequireGpus();
  return Must(FindPlatform(DeviceKind::kCuda)
                  ->Open(Must(Describe(ranks)).target, kTimeout));
}

inline std::unique_ptr<Stream> NewStream(
    const Backend& backend, StreamKind kind = StreamKind::kCompute) {
  return Must(backend.device->CreateStream(kind));
}

// Device memory that holds `values`.
template <typename T>
Memory Upload(const Backend& backend, const std::vector<T>& values) {
  const int64_t bytes = std::ssize(values) * sizeof(T);
  Memory memory = Must(backend.device->Allocate(bytes, MemoryKind::kDevice));
  const std::unique_ptr<Stream> stream = NewStream(backend);
  Must(stream->Copy(memory.get(), values.data(), bytes));
  Must(stream->Synchronize());
  return memory;
}

template <typename T>
std::vector<T> Download(Stream& stream, const void* from, int64_t count) {
  std::vector<T> values(count);
  Must(stream.Copy(values.data(), from, count * sizeof(T)));
  Must(stream.Synchronize());
  return values;
}

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_TESTS_CUDA_GPUS_H_
