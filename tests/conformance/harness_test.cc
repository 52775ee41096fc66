// The table is complete, and the harness catches faulty kernels.

#include "shardwright/conformance/harness.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/matchers/catch_matchers_string.hpp"
#include "shardwright/ir/op.h"
#include "shardwright/tests/conformance/cpu_backend.h"

namespace shardwright::conformance {
namespace {

using Catch::Matchers::ContainsSubstring;

// Changes each call before the real library binds it.
class Tampering : public KernelLibrary {
 public:
  using Tamper = std::function<void(KernelCall&)>;

  Tampering(KernelLibrary& real, Tamper tamper)
      : real_(real), tamper_(std::move(tamper)) {}

  absl::StatusOr<Kernel> Bind(const KernelCall& call) override {
    KernelCall changed = call;
    tamper_(changed);
    return real_.Bind(changed);
  }

  absl::Status Sum(Stream& stream, DType dtype, void* to,
                   std::span<const void* const> from, int64_t count) override {
    const std::vector<const void*> reversed(from.rbegin(), from.rend());
    return real_.Sum(stream, dtype, to, reversed, count);
  }

 private:
  KernelLibrary& real_;
  Tamper tamper_;
};

const Entry& Find(std::string_view name) {
  return *std::ranges::find(OpTable(), name, &Entry::name);
}

std::string Complaint(
    Tampering::Tamper tamper,
    const std::function<absl::Status(const Backend&)>& check) {
  CpuBackend cpu(1);
  Backend backend = cpu.get();
  Tampering kernels(*backend.kernels, std::move(tamper));
  backend.kernels = &kernels;
  return check(backend).ToString();
}

std::string ForwardComplaint(const std::string& op, Tampering::Tamper tamper) {
  return Complaint(std::move(tamper), [&](const Backend& backend) {
    return CheckForward(backend, Find(op), Sizes::kSmall);
  });
}

void Resize(KernelCall& call, int64_t by) {
  for (Buffer* buffer : {&call.inputs[0], &call.outputs[0]}) {
    buffer->type.shape = {std::max<int64_t>(1, buffer->type.elements() + by)};
  }
}

TEST_CASE("each op with a kernel or a gradient has an entry") {
  for (const OpDef& op : AllOps()) {
    // These need several ranks, and tests/mesh/ checks their gradients.
    if (op.kind == OpKind::kCollective || op.name == "own_part") continue;
    if (op.kind != OpKind::kKernel && !op.gradient) continue;
    INFO(op.name);
    REQUIRE(std::ranges::count(OpTable(), op.name, &Entry::name) > 0);
    CHECK(std::ranges::any_of(Find(op.name).cases, [&](const Case& test) {
      return !test.large && (test.smooth || !op.gradient);
    }));
  }
}

TEST_CASE("the harness catches a kernel that") {
  SECTION("writes one element too many") {
    CHECK_THAT(ForwardComplaint("exp", [](KernelCall& c) { Resize(c, 1); }),
               ContainsSubstring("wrote outside"));
  }
  SECTION("writes one too few") {
    CHECK_THAT(ForwardComplaint("exp", [](KernelCall& c) { Resize(c, -1); }),
               ContainsSubstring("element 110 of f32[3,37] is -nan"));
  }
  SECTION("writes over its input") {
    CHECK_THAT(
        ForwardComplaint("exp", [](KernelCall& c) { c.outputs = c.inputs; }),
        ContainsSubstring("changed input 0"));
  }
  SECTION("overruns its workspace") {
    const auto shift = [](KernelCall& c) {
      c.workspace = {c.workspace.data() + c.workspace.size(),
                     c.workspace.size()};
    };
    CHECK_THAT(ForwardComplaint("sum_squares", shift),
               ContainsSubstring("wrote outside"));
  }
  SECTION("is wrong only in place") {
    const auto tamper = [](KernelCall& c) {
      if (c.outputs[0].data == c.inputs[1].data) c.op = "sub";
    };
    CHECK_THAT(ForwardComplaint("add", tamper),
               ContainsSubstring("over input 1"));
  }
  SECTION("is wrong only when misaligned") {
    const auto tamper = [](KernelCall& c) {
      if (reinterpret_cast<uintptr_t>(c.inputs[0].data) % 16 != 0) c.op = "sub";
    };
    CHECK_THAT(ForwardComplaint("add", tamper),
               ContainsSubstring("misaligned"));
  }
}

TEST_CASE("the harness tells GELU from its approximation") {
  const auto approximate = [](KernelCall& c) {
    c.op.replace(0, 4, "gelu_tanh");
  };
  const Entry& gelu = Find("gelu");
  CpuBackend right(1);
  CHECK_THAT(ForwardComplaint("gelu", approximate),
             ContainsSubstring("output 0"));
  CHECK_THAT(
      Complaint(approximate,
                [&](const Backend& b) { return CheckGradient(b, gelu); }),
      ContainsSubstring("the gradient of input 0"));
  CHECK_THAT(Complaint(approximate,
                       [&](const Backend& b) {
                         return CheckAgreement(b, right.get(), gelu,
                                               Sizes::kSmall);
                       }),
             ContainsSubstring("output 0"));
}

TEST_CASE("the harness catches a sum in the wrong order") {
  CHECK_THAT(
      Complaint({},
                [](const Backend& b) { return CheckSum(b, Sizes::kSmall); }),
      ContainsSubstring("the sum of 4"));
}

}  // namespace
}  // namespace shardwright::conformance
