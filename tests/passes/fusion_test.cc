// Each fusion pass by itself: text in, text out.

#include "shardwright/passes/fusion/fusion.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/passes/check_rewrite.h"

namespace shardwright {
namespace {

PassContext OnCuda() { return {.target = {.device = DeviceKind::kCuda}}; }

TEST_CASE("attention reads the slices of one projection where they lie") {
  const std::string all = R"(%all = input {name="all"} : f32[2,3,32])";
  const auto sliced = [&](const std::string& order) {
    return all + R"(
      %a = slice %all {axis=2, start=0, size=16}
      %b = slice %all {axis=2, start=16, size=8}
      %c = slice %all {axis=2, start=24, size=8}
      %q = view %a : f32[2,3,4,4]
      %k = view %b : f32[2,3,2,4]
      %v = view %c : f32[2,3,2,4]
      %y, %lse = attention )" +
           order + " {scale=0.5}\n";
  };
  CheckRewrite(JoinAttentionHeads(), {}, sliced("%q, %k, %v"), all + R"(
    %heads = view %all : f32[2,3,8,4]
    %y, %lse = attention %heads, %heads, %heads {scale=0.5, joined_heads=4}
  )");
  CheckUnchanged(JoinAttentionHeads(), {}, sliced("%q, %v, %k"));
  CheckUnchanged(JoinAttentionHeads(), {},
                 sliced("%q, %k, %v") + "%e = exp %k");
}

TEST_CASE("16-bit attention gets the fastest kernel that takes it") {
  const auto attend = [](const std::string& type,
                         const std::string& more = "") {
    return R"(%x = input {name="x"} : )" + type +
           "\n%y, %lse = attention %x, %x, %x {scale=0.5" + more + "}";
  };
  const std::string flash = R"(, kernel="flash")";
  const std::string cudnn = R"(, kernel="cudnn")";
  CheckRewrite(FlashAttention(), OnCuda(), attend("f16[1,5,2,12]"),
               attend("f16[1,5,2,12]", flash));
  CheckRewrite(CudnnAttention(), OnCuda(), attend("bf16[1,5,2,8]", flash),
               attend("bf16[1,5,2,8]", cudnn));
  CheckUnchanged(FlashAttention(), OnCuda(), attend("bf16[1,5,2,8]", cudnn));
  CheckUnchanged(CudnnAttention(), OnCuda(), attend("bf16[1,5,2,12]", flash));
  CheckUnchanged(CudnnAttention(), OnCuda(),
                 attend("bf16[1,5,2,8]", flash + ", softcap=50"));
  CheckRewrite(FlashAttention(), OnCuda(), attend("bf16[1,5,2,512]"),
               attend("bf16[1,5,2,512]", flash));
  CheckRewrite(FlashAttention(), {}, attend("bf16[1,5,2,8]"),
               attend("bf16[1,5,2,8]", flash));
  CheckUnchanged(CudnnAttention(), {}, attend("bf16[1,5,2,8]", flash));
  for (const Pass& pass : {FlashAttention(), CudnnAttention()}) {
    CheckUnchanged(pass, {}, attend("f16[1,5,2,8]"));
    CheckUnchanged(pass, {}, attend("f32[1,5,2,8]"));
    CheckUnchanged(pass, OnCuda(), attend("f32[1,5,2,8]"));
  }
}

const std::string kOperands = R"(
  %x = input {name="x"} : f32[4,4]
  %w = parameter {name="w", block="a"} : f32[4,4]
  %b = parameter {name="b", block="a"} : f32[4]
)";
const std::string kProduct = kOperands + "%p = matmul %x, %w : f32[4,4]\n";

TEST_CASE("a row that is added to a product becomes its bias") {
  CheckRewrite(FuseBiases(), {}, kProduct + "%y = add %b, %p",
               kOperands + "%y = matmul %x, %w, %b {bias=true} : f32[4,4]");
  CheckUnchanged(FuseBiases(), {}, kProduct + "%y = add %p, %b\n%e = exp %p");
  CheckUnchanged(FuseBiases(), {}, kProduct + R"(
    %column = view %b : f32[4,1]
    %y = add %p, %column
  )");
}

TEST_CASE("an op adds its result to a tensor that is there before it") {
  CheckRewrite(FuseAdditions(), {}, kOperands + R"(
    %p = matmul %x, %w, %b {bias=true} : f32[4,4]
    %y = add %x, %p
    %q = matmul %x, %w : f32[4,4]
    %z = add %q, %y
  )",
               kOperands + R"(
    %y = matmul %x, %x, %w, %b {addend=true, bias=true} : f32[4,4]
    %z = matmul %y, %x, %w {addend=true} : f32[4,4]
  )");
  CheckUnchanged(FuseAdditions(), {},
                 kProduct + "%e = exp %x\n%y = add %p, %e");
  CheckUnchanged(FuseAdditions(), {}, kProduct + "%y = add %p, %p");
}

TEST_CASE("projections of one input merge within a block") {
  const auto weights = [](const std::string& block) {
    return R"(
      %x = input {name="x"} : bf16[4,4]
      %w = parameter {name="w", block="a"} : f32[4,4]
      %u = parameter {name="u", block=")" +
           block + R"("} : f32[4,2]
      %w16 = cast %w : bf16[4,4]
    )";
  };
  const std::string apart = R"(
    %p = matmul %x, %w16 : bf16[4,4]
    %e = silu %p
    %u16 = cast %u : bf16[4,2]
    %q = matmul %x, %u16 : bf16[4,2]
  )";
  CheckRewrite(MergeMatmuls(), {}, weights("a") + apart, weights("a") + R"(
    %u16 = cast %u : bf16[4,2]
    %p, %q = matmul %x, %w16, %u16 : bf16[4,4], bf16[4,2]
    %e = silu %p
  )");
  CheckUnchanged(MergeMatmuls(), {}, weights("b") + apart);
}

TEST_CASE(
    "a head and its gradients run chunk by chunk, ahead of what reads the "
    "loss") {
  const std::string operands = R"(
    %x = input {name="x"} : f32[12,2]
    %t = input {name="t"} : i32[12]
    %w = parameter {name="w"} : f32[5,2]
  )";
  const std::string back = " @{phase=backward}\n";
  const std::string seed = "%dloss = fill {value=1.0} : f32[12]" + back;
  const auto lines = [&](std::initializer_list<const char*> each) {
    std::string text;
    for (const char* line : each) text += line + back;
    return text;
  };
  const char* const adding =
      "%dw = matmul %dw0, %d1, %x1 {transpose_a=true, addend=true} : f32[5,2]";
  CheckRewrite(
      ChunkLoss(8), {},
      operands + R"(
        %logits = matmul %x, %w {transpose_b=true} : f32[12,5]
        %loss, %lse = cross_entropy %logits, %t
        report %loss {name="loss"}
      )" + seed +
          lines({"%d = cross_entropy_grad %logits, %t, %lse, %dloss",
                 "%dw = matmul %d, %x {transpose_a=true} : f32[5,2]",
                 R"(gradient %dw {name="w"})"}),
      operands + seed +
          lines({"%x0 = view %x : f32[8,2]",
                 "%logits0 = matmul %x0, %w {transpose_b=true} : f32[8,5]",
                 "%t0 = view %t : i32[8]", "%dloss0 = view %dloss : f32[8]",
                 "%d0, %loss0 = cross_entropy_both %logits0, %t0, %dloss0",
                 "%dw0 = matmul %d0, %x0 {transpose_a=true} : f32[5,2]",
                 "%x1 = view %x {offset=16} : f32[4,2]",
                 "%logits1 = matmul %x1, %w {transpose_b=true} : f32[4,5]",
                 "%t1 = view %t {offset=8} : i32[4]",
                 "%dloss1 = view %dloss {offset=8} : f32[4]",
                 "%d1, %loss1 = cross_entropy_both %logits1, %t1, %dloss1",
                 adding, "%loss = concat %loss0, %loss1 {axis=0}",
                 R"(report %loss {name="loss"})",
                 R"(gradient %dw {name="w"})"}));
}

TEST_CASE("GPT-2's vocabulary is padded for cuBLASLt") {
  const std::string operands = R"(
    %x = input {name="x"} : bf16[8,768]
    %t = input {name="t"} : i32[8]
    %w = input {name="w"} : bf16[50257,768]
  )";
  const std::string plain = operands + R"(
    %logits = matmul %x, %w {transpose_b=true} : bf16[8,50257]
    %loss, %lse = cross_entropy %logits, %t
  )";
  CheckRewrite(ChunkLoss(), OnCuda(), plain, operands + R"(
    %padded = copy %w : bf16[50304,768]
    %logits = matmul %x, %padded {transpose_b=true} : bf16[8,50304]
    %loss, %lse = cross_entropy %logits, %t {classes=50257}
  )");
  CheckUnchanged(ChunkLoss(), {}, plain);
}

TEST_CASE("a head that stays on the device is padded once a step") {
  const std::string first = R"(
    %w = state {name="w", slot="working"} : bf16[134]
    %x = input {name="x"} : bf16[4,2]
    %w1 = view %w : bf16[67,2]
    %p1 = copy %w1 : bf16[128,2]
    %y1 = matmul %x, %p1 {transpose_b=true} : bf16[4,128]
    last:
    %w2 = view %w : bf16[67,2]
  )";
  const std::string twice = first + R"(
    %p2 = copy %w2 : bf16[128,2]
    %y2 = matmul %x, %p2 {transpose_b=true} : bf16[4,128]
  )";
  PassContext context = OnCuda();
  context.decisions.Set("w", {});
  CheckRewrite(KeepPaddedWeights(), context, twice,
               first + "%y2 = matmul %x, %p1 {transpose_b=true} : bf16[4,128]");
  context.decisions.Set("w", {.placement = {.weight = Tier::kHost}});
  CheckUnchanged(KeepPaddedWeights(), context, twice);
}

TEST_CASE("on CUDA, a gate and its up projection are joined") {
  const auto operands = [](const std::string& hidden) {
    return absl::StrReplaceAll(R"(
      %x = input {name="x"} : f32[2,4]
      %g = parameter {name="g", block="b"} : f32[N,4]
      %u = parameter {name="u", block="b"} : f32[N,4]
    )",
                               {{"N", hidden}});
  };
  const std::string apart = R"(
    %gate = matmul %x, %g {transpose_b=true} : f32[2,8]
    %up = matmul %x, %u {transpose_b=true} : f32[2,8]
    %a = gelu %gate
    %y = mul %up, %a
  )";
  CheckRewrite(JoinProjections(), OnCuda(), operands("8") + apart,
               operands("8") + R"(
    %both = joined_matmul %x, %g, %u
    %y = gate %both {activation="gelu"}
  )");
  CheckUnchanged(JoinProjections(), {}, operands("8") + apart);
  CheckUnchanged(JoinProjections(), OnCuda(),
                 operands("8") + apart + "%other = exp %up");
  // The second half of a row would not begin on 16 bytes.
  CheckUnchanged(JoinProjections(), OnCuda(),
                 operands("6") + absl::StrReplaceAll(apart, {{"2,8", "2,6"}}));
}

TEST_CASE("q, k and v are not joined where that would lose cuDNN") {
  const auto is_joined = [](const std::string& length,
                            const std::string& more) {
    Graph graph =
        testing::Must(ParseGraph(absl::StrReplaceAll(R"(
      %x = input {name="x"} : bf16[N,8]
      %at = input {name="at"} : i32[1,N]
      %pq = parameter {name="q", block="b"} : f32[32,8]
      %pk = parameter {name="k", block="b"} : f32[16,8]
      %pv = parameter {name="v", block="b"} : f32[16,8]
      %wq = cast %pq : bf16[32,8]
      %wk = cast %pk : bf16[16,8]
      %wv = cast %pv : bf16[16,8]
      %yq = matmul %x, %wq {transpose_b=true} : bf16[N,32]
      %yk = matmul %x, %wk {transpose_b=true} : bf16[N,16]
      %yv = matmul %x, %wv {transpose_b=true} : bf16[N,16]
      %q = view %yq : bf16[1,N,2,16]
      %k = view %yk : bf16[1,N,1,16]
      %v = view %yv : bf16[1,N,1,16]
      %out, %lse = attention %q, %k, %v)" + more + "causal=true, scale=0.25}",
                                                     {{"N", length}})));
    PassContext context = OnCuda();
    context.target.architecture = 90;
    return testing::Must(JoinProjections().run(graph, context));
  };
  CHECK(is_joined("4096", " {"));
  CHECK(is_joined("2048", ", %at {packed=true, "));
  CHECK(!is_joined("4096", ", %at {packed=true, "));
}

TEST_CASE("weight gradients merge only as far as the plan treats them alike") {
  const std::string operands = R"(
    %dy = input {name="dy"} : bf16[2,24]
    %x = input {name="x"} : bf16[2,8]
  )";
  const std::string narrow =
      "%v = joined_weight_grad %dy, %x {first=16} : bf16[8,8]";
  CheckRewrite(MergeWeightGradients(), OnCuda(), operands + R"(
    %q = joined_weight_grad %dy, %x : f32[8,8]
    %k = joined_weight_grad %dy, %x {first=8} : f32[8,8]
  )" + narrow,
               operands + R"(
    %q, %k = joined_weight_grad %dy, %x : f32[8,8], f32[8,8]
  )" + narrow);
  // The one between them is frozen.
  CheckUnchanged(MergeWeightGradients(), OnCuda(), operands + R"(
    %q = joined_weight_grad %dy, %x : bf16[8,8]
  )" + narrow);
}

TEST_CASE("backward makes SwiGLU's gate again, and needs one kernel") {
  const std::string forward = R"(
    %gate = input {name="gate"} : f32[6]
    %up = input {name="up"} : f32[6]
    %s = silu %gate
    %y = mul %s, %up
    report %y {name="y"}
  )";
  const std::string dy =
      R"(%dy = input {name="dy"} : f32[6] @{phase=backward})";
  const std::string results = R"(
    report %dup {name="dup"} @{phase=backward}
    report %dgate {name="dgate"} @{phase=backward}
  )";
  const auto backward = [&](const std::string& again,
                            const std::string& gated) {
    return dy + "\n%ds = mul %dy, %up @{phase=backward}\n" + again +
           "%dup = mul %dy, " + gated + " @{phase=backward}\n" +
           "%dgate = silu_grad %ds, %gate @{phase=backward}" + results;
  };
  const std::string repeated =
      forward + backward("%again = silu %gate @{phase=backward}\n", "%again");
  CheckRewrite(RecomputeElementwise(), {}, forward + backward("", "%s"),
               repeated);
  CheckRewrite(FuseElementwise(), {}, repeated,
               R"(
    %gate = input {name="gate"} : f32[6]
    %up = input {name="up"} : f32[6]
    %y = chain %gate, %up {steps="silu f32 0; mul f32 2 1", repeats=[1, 1], results=[3]} : f32[6]
    report %y {name="y"}
  )" + dy + R"(
    %dgate, %dup = chain %dy, %up, %gate {steps="mul f32 0 1; silu f32 2; mul f32 0 4; silu_grad f32 3 2", repeats=[1, 1, 1], results=[6, 5]} : f32[6], f32[6] @{phase=backward})" +
                   results);
}

TEST_CASE("an elementwise op moves up to the one that feeds it alone") {
  const std::string first = kOperands + "%e = exp %x\n";
  const std::string product = "%p = matmul %x, %w : f32[4,4]\n";
  const std::string rest = "%s = silu %e\n%y = mul %s, %x\n";
  CheckRewrite(HoistElementwise(), {}, first + product + rest,
               first + rest + product);
  CheckUnchanged(HoistElementwise(), {}, first + product + "%y = mul %e, %p");
  CheckUnchanged(HoistElementwise(), {},
                 first + "%p = matmul %e, %w : f32[4,4]\n" + rest);
}

TEST_CASE("a chain takes casts, constants, rows and columns") {
  const std::string operands = R"(
    %x = input {name="x"} : bf16[2,3,4]
    %column = input {name="column"} : f32[3,1]
    %apart = input {name="apart"} : f32[2,1,4]
  )";
  CheckRewrite(FuseElementwise(), {}, operands + R"(
    %wide = cast %x : f32[2,3,4]
    %half = affine %wide {scale=0.5}
    %y = mul %half, %column
    %z = add %y, %apart
  )",
               operands + R"(
    %y = chain %x, %column {steps="cast f32 0; affine f32 2 0.5 0; mul f32 3 1", repeats=[1, 4], results=[4]} : f32[2,3,4]
    %z = add %y, %apart
  )");
}

TEST_CASE(
    "a chain reaches neither past a reader of its own nor into a weight's "
    "cast") {
  CheckUnchanged(FuseElementwise(), {}, kOperands + R"(
    %e = exp %x
    %total = sum %e {axis=1}
    %y = div %e, %total
  )");
  CheckUnchanged(FuseElementwise(), {}, kOperands + R"(
    %w16 = cast %w : bf16[4,4]
    %y = relu %w16
  )");
}

TEST_CASE("a malformed chain is refused") {
  for (const char* attributes :
       {R"(steps="sum f32 0", repeats=[1], results=[1])",
        R"(steps="exp f32 1", repeats=[1], results=[1])",
        R"(steps="exp i32 0", repeats=[1], results=[1])",
        R"(steps="exp bf16 0", repeats=[1], results=[1])",
        R"(steps="affine f32 0 2", repeats=[1], results=[1])",
        R"(steps="exp f32 0", repeats=[2], results=[1])",
        R"(steps="exp f32 0", repeats=[1, 1], results=[2])",
        R"(steps="exp f32 0; log f32 1", repeats=[1], results=[1])"}) {
    CAPTURE(attributes);
    const auto graph =
        ParseGraph(kOperands + "%y = chain %x {" + attributes + "} : f32[4,4]");
    CHECK(graph.status().message().find("chain") != std::string::npos);
  }
}

TEST_CASE("a matmul applies an activation whose operand is needed anyway") {
  CheckRewrite(FuseActivations(), {},
               kProduct + "%y = gelu %p\n%d = gelu_grad %x, %p", kOperands + R"(
    %p, %y = matmul %x, %w {activation="gelu"} : f32[4,4], f32[4,4]
    %d = gelu_grad %x, %p
  )");
  CheckUnchanged(FuseActivations(), {}, kProduct + "%y = gelu %p");
}

TEST_CASE("a norm makes the sum that it is the first to read") {
  const std::string sum = kOperands + "%sum = add %x, %w\n";
  const std::string norm = "%y, %stats = norm %sum, %b {epsilon=0.1}\n";
  CheckRewrite(FuseNorms(), {}, sum + norm + "%e = exp %sum", kOperands + R"(
    %sum, %y, %stats = add_norm %x, %w, %b {epsilon=0.1}
    %e = exp %sum
  )");
  CheckUnchanged(FuseNorms(), {}, sum + "%e = exp %sum\n" + norm);
}

TEST_CASE("on CUDA, a norm's gradient takes over the sums of its rows") {
  const std::string operands = kOperands + R"(
    %stats = input {name="stats"} : f32[4,2]
  )";
  const std::string dweight = "%dw = norm_weight_grad %w, %x, %stats\n";
  const std::string dx = "%dx = norm_grad %w, %x, %stats, %b\n";
  const std::string all = operands + "%db = sum %w {axis=0}\n" + dweight + R"(
    %dx = norm_grad_plus %x, %w, %x, %stats, %b {center=true}
    %next = sum %dx {axis=0}
    %across = sum %dx {axis=1}
    %e = sub %db, %next
  )";
  CheckRewrite(FuseSums(), OnCuda(), all, operands + R"(
    %dx, %dw, %db, %next = norm_grad_sums %x, %w, %x, %stats, %b {center=true, addend=true, sum_dy=true, sum_dx=true}
    %across = sum %dx {axis=1}
    %first = view %db : f32[1,4]
    %second = view %next : f32[1,4]
    %e = sub %first, %second
  )");
  CheckRewrite(FuseSums(), OnCuda(), operands + dweight + dx,
               operands + "%dx, %dw = norm_grad_sums %w, %x, %stats, %b");
  CheckUnchanged(FuseSums(), {}, all);
  CheckUnchanged(FuseSums(), OnCuda(),
                 operands + dweight + "%early = exp %dw\n" + dx);
  CheckUnchanged(FuseSums(), OnCuda(),
                 operands + "%dw = norm_weight_grad %w, %w, %stats\n" + dx);
}

TEST_CASE("on CUDA, GELU's gradient takes over the sum of its rows") {
  const std::string gradient = kOperands + "%d = gelu_tanh_grad %w, %x\n";
  CheckRewrite(FuseSums(), OnCuda(), gradient + "%s = sum %d {axis=0}",
               kOperands + "%d, %s = gelu_grad_sum %w, %x {tanh=true}");
  CheckUnchanged(FuseSums(), OnCuda(), gradient + "%s = sum %d {axis=1}");
}

TEST_CASE("on CUDA, q and k rotate together where both can") {
  const std::string operands = R"(
    %q = input {name="q"} : bf16[3,4,8]
    %k = input {name="k"} : bf16[3,2,8]
    %t = input {name="t"} : f32[3,8]
  )";
  const std::string first = operands + "%a = rope %k, %t\n";
  CheckRewrite(FuseRotations(), OnCuda(),
               first + "%e = exp %a\n%b = rope %q, %t",
               operands + "%b, %a = rope_pair %q, %k, %t\n%e = exp %a");
  CheckRewrite(FuseRotations(), OnCuda(),
               first + "%e = exp %q\n%b = rope %e, %t",
               operands + "%e = exp %q\n%b, %a = rope_pair %e, %k, %t");
  CheckUnchanged(FuseRotations(), {}, first + "%b = rope %q, %t");
  CheckUnchanged(FuseRotations(), OnCuda(), first + "%b = rope %a, %t");
  CheckUnchanged(FuseRotations(), OnCuda(),
                 first + "%b = rope %q, %t {inverse=true}");
}

TEST_CASE("a product that is only accumulated needs no buffer") {
  const std::string operands = R"(
    %sum = state {name="s"} : f32[2,2]
    %x = input {name="x"} : bf16[3,2]
  )";
  const std::string apart = operands + R"(
    %g = matmul %x, %x {transpose_a=true} : f32[2,2]
    %new = accumulate %sum, %g
  )";
  CheckRewrite(FuseAccumulation(), {}, apart,
               operands +
                   "%new = matmul %sum, %x, %x {transpose_a=true, addend=true, "
                   "in_place=true} : f32[2,2]");
  CheckUnchanged(FuseAccumulation(), {}, apart + "%also = exp %g");
}

TEST_CASE("each part of a tied gradient goes straight into the accumulator") {
  const std::string operands = R"(
    %sum = state {name="s"} : f32[2,2]
    %x = input {name="x"} : bf16[3,2]
    %ids = input {name="ids"} : i32[3]
  )";
  CheckRewrite(FuseAccumulation(), {}, operands + R"(
    %a = matmul %x, %x {transpose_a=true} : f32[2,2]
    %b = matmul %a, %x, %x {transpose_a=true, addend=true} : f32[2,2]
    %c = embedding_grad_plus %b, %x, %ids {rows=2}
    %new = accumulate %sum, %c
  )",
               operands + R"(
    %a = matmul %sum, %x, %x {transpose_a=true, addend=true, in_place=true} : f32[2,2]
    %b = matmul %a, %x, %x {transpose_a=true, addend=true, in_place=true} : f32[2,2]
    %c = embedding_grad_add %b, %x, %ids {rows=2}
  )");
}

TEST_CASE("the update writes the working copy itself") {
  const std::string operands = R"(
    %w = state {name="w"} : f32[4]
    %copy = state {name="w", slot="working"} : bf16[4]
    %g = input {name="g"} : f32[4]
    %one = fill {value=1.0} : f32[]
  )";
  CheckRewrite(FuseUpdate(), {.compute = DType::kBF16}, operands + R"(
    %new = sgd %w, %g, %one, %one, %one
    %fresh = cast_into %copy, %new
  )",
               operands +
                   "%new, %fresh = sgd %w, %copy, %g, %one, %one, %one "
                   "{narrow_copy=true}");
}

}  // namespace
}  // namespace shardwright
