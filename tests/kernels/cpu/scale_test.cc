// What the CPU kernels must do at sizes that the op case table cannot reach.

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/base/bfloat16.h"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/tests/conformance/cpu_backend.h"

namespace shardwright::conformance {
namespace {

constexpr DType kF32 = DType::kF32;
constexpr DType kBF16 = DType::kBF16;

// A bound op whose tensors start as zeros, and take memory only where touched.
class SparseCall {
 public:
  SparseCall(const Backend& backend, const std::string& name,
             Signature signature)
      : call_{.op = name, .stream = backend.stream} {
    const OpDef& op = *FindOp(name);
    REQUIRE(InferTypes(op, signature) == absl::OkStatus());
    call_.attributes = signature.attributes;
    for (const TensorType& type : signature.inputs) {
      call_.inputs.push_back({type, Map(type.bytes()).data()});
    }
    for (const TensorType& type : signature.outputs) {
      call_.outputs.push_back({type, Map(type.bytes()).data()});
    }
    if (const int64_t bytes =
            catalog::ChooseKernel(op, signature, backend.target)
                .workspace_bytes;
        bytes > 0) {
      call_.workspace = Map(bytes);
    }
    kernel_ = backend.kernels->Bind(call_);
  }

  const absl::Status& bound() const { return kernel_.status(); }
  const Buffer& input(int i) const { return call_.inputs[i]; }
  const Buffer& output() const { return call_.outputs[0]; }

  void Run() const {
    REQUIRE(bound() == absl::OkStatus());
    REQUIRE((*kernel_)() == absl::OkStatus());
    REQUIRE(call_.stream->Synchronize() == absl::OkStatus());
  }

 private:
  std::span<std::byte> Map(size_t bytes) {
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(data != MAP_FAILED);
    memory_.emplace_back(static_cast<std::byte*>(data),
                         [=](std::byte* start) { munmap(start, bytes); });
    return {memory_.back().get(), bytes};
  }

  std::vector<Memory> memory_;
  KernelCall call_;
  absl::StatusOr<Kernel> kernel_;
};

TEST_CASE("kernels index past 2^31 elements") {
  constexpr int64_t kRows = 48 * 1024;
  constexpr int64_t kWidth = 50304;
  constexpr int64_t kLast = (kRows * kWidth) - 1;
  static_assert(kLast > INT32_MAX);
  const TensorType huge{kBF16, {kRows, kWidth}};
  const uint16_t seven = FloatToBFloat16(7);
  CpuBackend cpu(2);

  SECTION("embedding") {
    const SparseCall call(cpu.get(), "embedding", {{huge, {DType::kI32, {1}}}});
    call.input(0).As<uint16_t>()[kLast] = seven;
    call.input(1).As<int32_t>()[0] = kRows - 1;
    call.Run();
    CHECK(call.output().As<uint16_t>()[kWidth - 1] == seven);
  }
  SECTION("slice") {
    const SparseCall call(
        cpu.get(), "slice",
        {{huge},
         {},
         {{"axis", int64_t{0}}, {"start", kRows - 2}, {"size", int64_t{2}}}});
    call.input(0).As<uint16_t>()[kLast] = seven;
    call.Run();
    CHECK(call.output().As<uint16_t>()[(2 * kWidth) - 1] == seven);
  }
  SECTION("cross_entropy") {
    const SparseCall call(cpu.get(), "cross_entropy",
                          {{huge, {DType::kI32, {kRows}}}});
    call.input(0).As<uint16_t>()[kLast] = seven;
    // Masked rows are never read.
    std::fill_n(call.input(1).As<int32_t>(), kRows - 1, -1);
    call.Run();
    CHECK(std::abs(call.output().As<float>()[kRows - 1] -
                   std::log(kWidth - 1 + std::exp(7))) < 1e-5);
  }
}

TEST_CASE("the workspace rules suffice for the shapes of real models") {
  CpuBackend cpu(5);
  for (const DType dtype : {kF32, kBF16}) {
    for (const Shape& size :
         {Shape{4096, 14336, 4096}, Shape{4096, 4096, 128256},
          Shape{1, 50304, 768}, Shape{512, 352, 128}}) {
      const int64_t m = size[0];
      const int64_t n = size[1];
      const int64_t k = size[2];
      INFO(Name(dtype) << ToString(size));
      const SparseCall forward(cpu.get(), "matmul",
                               {{{dtype, {m, k}}, {dtype, {n, k}}},
                                {{dtype}},
                                {{"transpose_b", true}}});
      CHECK(forward.bound() == absl::OkStatus());
      const SparseCall backward(
          cpu.get(), "matmul",
          {{{kF32, {n, k}}, {dtype, {m, n}}, {dtype, {m, k}}},
           {{kF32}},
           {{"transpose_a", true}, {"addend", true}, {"in_place", true}}});
      CHECK(backward.bound() == absl::OkStatus());
    }
    // Mixtral's.
    const TensorType rows{dtype, {8192, 4096}};
    const TensorType weight{dtype, {14336, 4096}};
    const TensorType offsets{DType::kI32, {3}};
    for (const bool transposed : {false, true}) {
      const TensorType x{dtype, {8192, weight.dim(transposed ? 1 : 0)}};
      const SparseCall grouped(
          cpu.get(), "matmul_grouped",
          {{x, offsets, weight, weight}, {}, {{"transpose_b", transposed}}});
      CHECK(grouped.bound() == absl::OkStatus());
    }
    const SparseCall grouped_grad(cpu.get(), "matmul_grouped_grad",
                                  {{{dtype, {8192, 14336}}, rows, offsets},
                                   {{kF32}},
                                   {{"group", int64_t{1}}}});
    CHECK(grouped_grad.bound() == absl::OkStatus());

    const TensorType q{dtype, {1, 8192, 32, 128}};
    const TensorType kv{dtype, {1, 8192, 8, 128}};
    const SparseCall attention(cpu.get(), "attention_grad",
                               {{q, kv, kv, q, {kF32, {1, 32, 8192}}, q},
                                {},
                                {{"causal", true}, {"scale", 1.0}}});
    CHECK(attention.bound() == absl::OkStatus());
  }
}

TEST_CASE("matmul starts no threads of its own") {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                         {});
  };
  CpuBackend cpu(2);
  const auto before = threads();
  const TensorType square{kF32, {512, 512}};
  SparseCall(cpu.get(), "matmul", {{square, square}, {square}}).Run();
  CHECK(threads() <= before);
}

}  // namespace
}  // namespace shardwright::conformance
