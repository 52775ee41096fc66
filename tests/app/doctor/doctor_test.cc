#include "shardwright/app/doctor/doctor.h"

#include <memory>
#include <sstream>
#include <utility>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/status.h"
#include "shardwright/platform/platform.h"

namespace shardwright::testing {
namespace {

// Takes sqrt for rsqrt.
class FaultyKernels : public KernelLibrary {
 public:
  explicit FaultyKernels(std::unique_ptr<KernelLibrary> real)
      : real_(std::move(real)) {}

  absl::StatusOr<Kernel> Bind(const KernelCall& call) override {
    KernelCall changed = call;
    if (call.op == "rsqrt") changed.op = "sqrt";
    return real_->Bind(changed);
  }
  absl::Status Sum(Stream& stream, DType dtype, void* to,
                   std::span<const void* const> from, int64_t count) override {
    return real_->Sum(stream, dtype, to, from, count);
  }

 private:
  std::unique_ptr<KernelLibrary> real_;
};

class FaultyGpu : public Platform {
 public:
  FaultyGpu() : real_(RegisterPlatform(DeviceKind::kCuda, this)) {}
  ~FaultyGpu() override { RegisterPlatform(DeviceKind::kCuda, real_); }

  absl::StatusOr<Machine> Describe(std::optional<int> ranks,
                                   std::optional<int> threads) const override {
    return real_->Describe(ranks, threads);
  }
  absl::StatusOr<std::vector<Backend>> Open(const Target& target,
                                            Seconds timeout) const override {
    SW_ASSIGN_OR_RETURN(std::vector<Backend> ranks,
                        real_->Open(target, timeout));
    ranks[0].kernels =
        std::make_unique<FaultyKernels>(std::move(ranks[0].kernels));
    return ranks;
  }
  std::vector<Finding> Survey() const override { return real_->Survey(); }

 private:
  const Platform* real_;
};

TEST_CASE("of an emulated GPU's kernels, the one that is wrong is named") {
  const FaultyGpu gpu;
  std::ostringstream out;
  const absl::Status status = RunDoctor({.quick = true}, out);
  const std::string text = out.str();
  INFO(text);
  CHECK(absl::IsInternal(status));
  CHECK(absl::StrContains(text, "\nGPU 1 "));
  CHECK(absl::StrContains(
      text, "GPU 0 against the CPU\n  failed     case 0, rsqrt "));
  CHECK(text.find("failed") == text.rfind("failed"));
}

}  // namespace
}  // namespace shardwright::testing
