// The passes that fuse the ops of a mixture of experts: text in, text out.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/tests/passes/check_rewrite.h"

namespace shardwright {
namespace {

PassContext OnCard(int architecture) {
  return {
      .target = {.device = DeviceKind::kCuda, .architecture = architecture}};
}

// Three tokens that each choose two of four experts.
const std::string kRouted = R"(
  %x = input {name="x"} : bf16[3,8]
  %slots = input {name="slots"} : i32[3,2]
  %shares = input {name="shares"} : f32[3,2]
  %offsets = input {name="offsets"} : i32[5]
  %w = input {name="w"} : bf16[4,8,8]
  %dy = input {name="dy"} : bf16[6,8]
  %ones = fill {value=1.0} : f32[3,2]
)";

std::string InFloat32(const std::string& text) {
  return absl::StrReplaceAll(text, {{"bf16", "f32"}});
}

TEST_CASE("grouped matmuls gather the rows that only they read") {
  const std::string products = R"(
    %y = matmul_grouped %rows, %offsets, %w {transpose_b=true}
    %dw = matmul_grouped_grad %dy, %rows, %offsets {group=-1} : f32[4,8,8]
  )";
  const std::string plain =
      kRouted + "%rows = dispatch %x, %slots, %ones" + products;
  CheckRewrite(FuseRouting(), OnCard(80), plain, kRouted + R"(
    %from = slot_tokens %slots
    %y = matmul_grouped %x, %from, %offsets, %w {transpose_b=true, gathered=true}
    %dw = matmul_grouped_grad %dy, %x, %from, %offsets {group=-1, gathered=true} : f32[4,8,8]
  )");
  CheckUnchanged(FuseRouting(), {}, plain);
  for (const std::string& text :
       {InFloat32(plain), plain + "%e = exp %rows",
        plain + "%e = matmul_grouped_grad %rows, %dy, %offsets {group=0} : "
                "f32[8,8]",
        absl::StrCat(kRouted, "%rows = dispatch %x, %slots, %shares", products),
        absl::StrReplaceAll(plain, {{"value=1.0", "value=2.0"}})}) {
    CheckUnchanged(FuseRouting(), OnCard(80), text);
  }
}

TEST_CASE("on Hopper, CUTLASS gets bf16 experts with enough rows") {
  const auto product = [](const char* type, int rows, int width,
                          const char* kernel = "") {
    return absl::StrFormat(R"(
      %%x = input {name="x"} : %1$s[%2$d,%3$d]
      %%offsets = input {name="offsets"} : i32[3]
      %%w = input {name="w"} : %1$s[2,%3$d,8]
      %%y = matmul_grouped %%x, %%offsets, %%w {kernel="%4$s"}
    )",
                           type, rows, width, kernel);
  };
  CheckRewrite(CutlassExperts(), OnCard(90), product("bf16", 128, 8),
               product("bf16", 128, 8, "cutlass"));
  for (const int architecture : {80, 89, 100, 120}) {
    CheckUnchanged(CutlassExperts(), OnCard(architecture),
                   product("bf16", 128, 8));
  }
  for (const std::string& text :
       {product("f16", 128, 8), product("bf16", 127, 8),
        product("bf16", 128, 12)}) {
    CheckUnchanged(CutlassExperts(), OnCard(90), text);
  }
}

TEST_CASE("rows that CUTLASS reads are not gathered") {
  CheckUnchanged(FuseRouting(), OnCard(90), kRouted + R"(
    %rows = dispatch %x, %slots, %ones
    %y = matmul_grouped %rows, %offsets, %w {kernel="cutlass"}
  )");
}

TEST_CASE("a grouped matmul adds itself to a matrix that is there before it") {
  const std::string sum = kRouted + R"(
    %a = matmul_grouped %dy, %offsets, %w
    %b = matmul_grouped %dy, %offsets, %w
    %sum = add %a, %b
  )";
  CheckRewrite(FuseRouting(), OnCard(80), sum, kRouted + R"(
    %a = matmul_grouped %dy, %offsets, %w
    %sum = matmul_grouped %a, %dy, %offsets, %w {addend=true}
  )");
  CheckUnchanged(FuseRouting(), OnCard(80), sum + "%e = exp %b");
  CheckUnchanged(FuseRouting(), OnCard(80), InFloat32(sum));
}

TEST_CASE("the two gradients of a combine become one op") {
  const std::string dots = kRouted + "%dots = slot_dot %x, %slots, %dy\n";
  CheckRewrite(FuseRouting(), OnCard(80), dots + R"(
    %rows = dispatch %x, %slots, %shares
    %e = exp %dots
  )",
               kRouted + R"(
    %rows, %dots = combine_grad %dy, %slots, %shares, %x
    %e = exp %dots
  )");
  CheckUnchanged(FuseRouting(), OnCard(80),
                 dots + "%rows = dispatch %x, %slots, %dots");
}

TEST_CASE("the gradients of neighbouring experts become one node") {
  const auto gradient = [](int group, const char* type = "f32") {
    return absl::StrCat(
        "%g", group, " = matmul_grouped_grad %dy, %dy, %offsets {group=", group,
        "} : ", type, "[8,8]\n");
  };
  const std::string all = kRouted + gradient(0) + gradient(2) + gradient(3);
  CheckRewrite(MergeExpertGradients(), OnCard(80), all + "%e = exp %g3",
               kRouted + gradient(0) + R"(
    %g2, %g3 = matmul_grouped_grad %dy, %dy, %offsets {group=2} : f32[8,8], f32[8,8]
    %e = exp %g3
  )");
  CheckUnchanged(MergeExpertGradients(), {}, all);
  for (const std::string& second :
       {gradient(1, "bf16"), "%e = exp %g0\n" + gradient(1),
        "%v = view %g0 : f32[64]\n" + gradient(1)}) {
    CheckUnchanged(MergeExpertGradients(), OnCard(80),
                   absl::StrCat(kRouted, gradient(0), second));
  }
}

TEST_CASE("merged gradients keep their accumulators, and look through views") {
  const std::string totals = kRouted + R"(
    %c = fill : f32[8,8]
    %d = fill : f32[8,8]
    %flat = input {name="flat"} : bf16[48]
    %a = view %flat : bf16[6,8]
  )";
  CheckRewrite(MergeExpertGradients(), OnCard(80), totals + R"(
    %e = matmul_grouped_grad_add %c, %a, %dy, %offsets {group=1}
    %b = view %flat : bf16[6,8]
    %f = matmul_grouped_grad_add %d, %b, %dy, %offsets {group=2}
  )",
               totals + R"(
    %b = view %flat : bf16[6,8]
    %e, %f = matmul_grouped_grad_add %c, %d, %a, %dy, %offsets {group=1}
  )");
  CheckUnchanged(MergeExpertGradients(), OnCard(80), totals + R"(
    %e = matmul_grouped_grad_add %c, %a, %dy, %offsets {group=1}
    %f = matmul_grouped_grad_add %d, %dy, %dy, %offsets {group=2}
  )");
}

}  // namespace
}  // namespace shardwright
