#include "shardwright/tests/rig/probes.h"

#include <cstring>

#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/cuda/tensor_cores.h"

namespace shardwright::rig {

std::vector<Probe> Probes(Stream& stream, std::byte* memory) {
  constexpr int64_t kHalf = kProbeBytes / 2;
  constexpr int64_t kFloats = kHalf / sizeof(float);
  auto* x = reinterpret_cast<float*>(memory);
  float* y = x + kFloats;
  const auto each = [&](int64_t count, auto body) {
    return cuda::BindEach(stream, count, body);
  };
  const cuda::Bound copy = each(32, [=](int64_t i) { y[i] = x[i]; });
  return {
      {"floats", copy, {128, 128}},
      {"two launches", cuda::InSequence({copy, copy}), {256, 256}},
      {"packs",
       cuda::BindPacks(
           stream, 256,
           [=](int64_t i, int count) {
             const cuda::Floats from(x, DType::kBF16);
             cuda::Floats(y, DType::kF32).Store(i, count, from.Load(i, count));
           }),
       {512, 1024}},
      {"a float of each sector",
       each(32, [=](int64_t i) { y[i] = x[8 * i]; }),
       {1024, 128}},
      {"one float for all",
       each(32, [=](int64_t i) { y[i] = x[0]; }),
       {32, 128}},
      {"a second pass by the same threads",
       each(32,
            [=](int64_t i) {
              y[i] = x[i];
              __syncwarp();
              y[i] += x[i];
            }),
       {384, 256}},
      {"a second pass by others, beyond the cache",
       each(2 * kFloats, [=](int64_t i) { y[i % kFloats] = x[i % kFloats]; }),
       {2 * kHalf, 2 * kHalf}},
      {"the C library",
       each(4,
            [=](int64_t i) {
              std::memcpy(y + (24 * i), x + (24 * i), 96);
              std::memset(y + 1024 + (8 * i), 0, 32);
            }),
       {384, 512}},
      {"asynchronous copies",
       cuda::BindGrid(stream, {.threads = 32, .shared_bytes = 512},
                      [=] {
                        const int64_t i = 4 * cuda::GridIndex();
                        cuda::CopyAsync(cuda::SharedFloats() + i, x + i,
                                        /*present=*/i < 64);
                        cuda::WaitForCopies();
                      }),
       {256, 0}}};
}

}  // namespace shardwright::rig
