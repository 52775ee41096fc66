#include <memory>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/platform/platform.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/jitter.h"

namespace shardwright::testing {
namespace {

// While it lives, the CPU's streams stall at random.
class Stalling : public Platform {
 public:
  explicit Stalling(uint32_t seed)
      : seed_(seed), cpu_(RegisterPlatform(DeviceKind::kCpu, this)) {}
  ~Stalling() override { RegisterPlatform(DeviceKind::kCpu, cpu_); }

  absl::StatusOr<Machine> Describe(std::optional<int> ranks,
                                   std::optional<int> threads) const override {
    return cpu_->Describe(ranks, threads);
  }

  // CPU kernels and communicators work with any CPU device's streams.
  absl::StatusOr<std::vector<Backend>> Open(const Target& target,
                                            Seconds timeout) const override {
    std::vector<Backend> backends = Must(cpu_->Open(target, timeout));
    uint32_t seed = seed_ * kMaxRanks;
    for (Backend& backend : backends) {
      backend.device = std::make_unique<JitterDevice>(target.threads, seed++);
    }
    return backends;
  }

 private:
  uint32_t seed_;
  const Platform* cpu_;
};

TEST_CASE("G13: stalls and poisoned memory leave the bits of a serial run") {
  const nn::Llama model(TinyLlama(), kTinyLength);
  // Four micro-steps, then two.
  const std::vector batches = {TinyBatch(12, 1), TinyBatch(5, 2)};
  uint32_t seed = 0;
  for (const DType compute : {DType::kF32, DType::kBF16}) {
    for (int stage = 0; stage <= 3; ++stage) {
      EngineOptions options = Sgd(0.01, 12, {3, stage});
      options.optimizer.type = nn::OptimizerType::kAdamW;
      options.optimizer.clip_norm = 1;
      options.precision.compute = compute;
      options.threads = 2;
      options.offload = EngineOptions::Offload::None();
      // This model would fit in one bucket, and leave little to overlap.
      options.sharding.gather_bucket = options.sharding.reduce_bucket = 1000;
      options.compile.serial = true;
      const Outcome serial = Train(model, options, batches);
      REQUIRE_FALSE(serial.steps.back().skipped);

      options.compile.serial = false;
      // Poisoning adds accesses, and so waits, which could hide a missing one.
      for (const bool poison : {false, true}) {
        CAPTURE(compute, stage, poison);
        options.compile.poison = poison;
        if (poison) options.throttle.link = 1e9;
        const Stalling stalling(++seed);
        CheckSameBits(Train(model, options, batches), serial);
      }
    }
  }
}

TEST_CASE("G13: nor do they change a bit of what is offloaded") {
  using enum Tier;
  const nn::Llama model(TinyLlama(), kTinyLength);
  const std::vector batches = {TinyBatch(8, 1), TinyBatch(3, 2)};
  const Scratch disk;
  uint32_t seed = 0;
  for (const Layout layout : {Layout{1, 0, 2}, {2, 3}}) {
    EngineOptions options = Sgd(0.01, 8, layout);
    options.optimizer.type = nn::OptimizerType::kAdamW;
    options.optimizer.clip_norm = 1;
    options.precision.compute = DType::kBF16;
    options.memory.disk.path = disk.path();
    options.offload = EngineOptions::Offload::None();
    const Outcome plain = Train(model, options, batches);
    for (const EngineOptions::Offload& offload :
         {EngineOptions::Offload{kHost, kHost, kHost, kDevice, kHost},
          {kHost, kDisk, kHost, kHost},
          {kDisk, kHost, kHost, kHost},
          {kDisk, kDisk, kDevice, kDevice}}) {
      for (const bool poison : {false, true}) {
        CAPTURE(seed);
        options.offload = offload;
        options.compile.poison = poison;
        options.throttle.host = options.throttle.disk =
            poison ? std::optional(1e9) : std::nullopt;
        const Stalling stalling(++seed);
        CheckSameBits(Train(model, options, batches), plain);
      }
    }
  }
}

}  // namespace
}  // namespace shardwright::testing
