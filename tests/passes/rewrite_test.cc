// Each pass by itself: text in, text out.

#include "shardwright/passes/rewrite/rewrite.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/op.h"
#include "shardwright/ir/text.h"
#include "shardwright/nn/optimizers.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/shard/shard.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/passes/check_rewrite.h"

namespace shardwright {
namespace {

using testing::Must;

PassContext Bf16() { return {.compute = DType::kBF16}; }

// Two ranks, with one decision for the parameters "a" and "b".
PassContext TwoRanks(Decision decision) {
  PassContext context{.target = {.ranks = 2}};
  context.decisions.Set("a", decision);
  context.decisions.Set("b", decision);
  return context;
}

PassContext WithSgd(PassContext context) {
  static const auto sgd = nn::MakeOptimizer({.type = nn::OptimizerType::kSgd});
  context.optimizer = sgd.get();
  return context;
}

TEST_CASE("a matmul writes its gradient in the type that it travels in") {
  PassContext context =
      TwoRanks({true, Residency::kBlock, Reduction::kEveryMicroStep});
  context.reduce = DType::kBF16;
  CheckRewrite(ReduceGradients(), context, R"(
    %x = input {name="x"} : bf16[2,2]
    %g = matmul %x, %x : f32[2,2]
    gradient %g {name="a"}
  )",
               R"(
    %x = input {name="x"} : bf16[2,2]
    %g = matmul %x, %x : bf16[2,2]
    %flat = view %g : bf16[4]
    %shard = reduce_scatter %flat : bf16[2] @{stream=reduce}
    %wide = cast %shard : f32[2] @{stream=reduce}
    gradient %wide {name="a"}
  )");
}

TEST_CASE("matmuls narrow, weights adapt, and sensitive ops stay wide") {
  CheckRewrite(MixPrecision(), Bf16(), R"(
    %x = input {name="x"} : f32[2,2]
    %w = parameter {name="w"} : f32[2,2]
    %y = matmul %x, %w : f32[2,2]
    %z = add %y, %w
    %p = softmax %z
    %q = mul %p, %z
  )",
               R"(
    %x = input {name="x"} : f32[2,2]
    %w = parameter {name="w"} : f32[2,2]
    %x16 = cast %x : bf16[2,2]
    %w16 = cast %w : bf16[2,2]
    %y = matmul %x16, %w16 : bf16[2,2]
    %w16_again = cast %w : bf16[2,2]
    %z = add %y, %w16_again
    %z32 = cast %z : f32[2,2]
    %p = softmax %z32
    %q = mul %p, %z32
  )");
}

TEST_CASE("a rotary table is never narrowed") {
  CheckUnchanged(MixPrecision(), Bf16(), R"(
    %x = input {name="x"} : bf16[3,1,2]
    %positions = iota {axis=0} : i32[3]
    %table = rotary_table %positions {frequencies=[1]}
    %y = rope %x, %table
  )");
}

TEST_CASE("a norm with a constant for its weight stays narrow") {
  CheckRewrite(MixPrecision(), Bf16(), R"(
    %x = input {name="x"} : f32[2,2]
    %y = matmul %x, %x : f32[2,2]
    %w = fill {value=0.5} : f32[2]
    %z, %statistics = norm %y, %w {epsilon=1}
  )",
               R"(
    %x = input {name="x"} : f32[2,2]
    %x16 = cast %x : bf16[2,2]
    %y = matmul %x16, %x16 : bf16[2,2]
    %w = fill {value=0.5} : f32[2]
    %w16 = cast %w : bf16[2]
    %z, %statistics = norm %y, %w16 {epsilon=1}
  )");
}

TEST_CASE("only trainable parameters that reach the loss get a gradient") {
  CheckRewrite(Autograd(), WithSgd({}), R"(
    %a = parameter {name="a"} : f32[]
    %frozen = parameter {name="frozen", trainable=false} : f32[]
    %unused = parameter {name="unused"} : f32[]
    %y = add %a, %frozen
    report %y {name="loss"}
  )",
               R"(
    %a = parameter {name="a"} : f32[]
    %frozen = parameter {name="frozen", trainable=false} : f32[]
    %unused = parameter {name="unused"} : f32[]
    %y = add %a, %frozen
    report %y {name="loss"}
    %one = fill {value=1} : f32[] @{phase=backward}
    gradient %one {name="a"} @{phase=backward}
  )");
}

TEST_CASE("a weight gradient is never rounded to 16 bits") {
  CheckRewrite(FoldCasts(), {}, R"(
    %x = input {name="x"} : bf16[2,2]
    %dw = matmul %x, %x : bf16[2,2] @{phase=backward}
    %flat = view %dw : bf16[4]
    %wide = cast %flat : f32[4]
    %narrow = cast %wide : bf16[4] @{phase=backward}
    %again = cast %narrow : f32[4]
    gradient %again {name="w"}
  )",
               R"(
    %x = input {name="x"} : bf16[2,2]
    %dw = matmul %x, %x : f32[2,2] @{phase=backward}
    %flat = view %dw : f32[4]
    gradient %flat {name="w"}
  )");
}

TEST_CASE("a rounding that the model asked for stays") {
  CheckUnchanged(FoldCasts(), {}, R"(
    %x = input {name="x"} : f32[4]
    %narrow = cast %x : bf16[4]
    %wide = cast %narrow : f32[4]
  )");
}

TEST_CASE("dead nodes go, and state and its updates stay") {
  CheckRewrite(RemoveDeadCode(), {}, R"(
    %w = state {name="w"} : f32[4]
    %x = input {name="x"} : f32[4]
    %unread = input {name="y"} : f32[4]
    %dead = mul %x, %unread
    %new = accumulate %w, %x
  )",
               R"(
    %w = state {name="w"} : f32[4]
    %x = input {name="x"} : f32[4]
    %new = accumulate %w, %x
  )");
}

constexpr std::string_view kBlockAndHead = R"(
  %a = parameter {name="a", block="A"} : f32[2,2]
  %b = parameter {name="b", block="B"} : f32[2,2]
  %x = input {name="x"} : f32[2,2]
  %h = matmul %x, %a : f32[2,2]
  %s = silu %h
  %y = matmul %s, %a : f32[2,2]
  %z = mul %y, %b
  %dy = mul %z, %y @{phase=backward}
)";

TEST_CASE(
    "cheap recomputation repeats no matmul, and full keeps only the block's "
    "ends") {
  const std::string start(kBlockAndHead);
  const std::string before = start + R"(
    %da = matmul %s, %dy : f32[2,2] @{phase=backward}
    %dh = silu_grad %dy, %h @{phase=backward}
  )";
  PassContext context;
  CheckUnchanged(Recompute(), context, before);
  context.decisions.SetRecomputation("B", Recomputation::kFull);
  CheckUnchanged(Recompute(), context, before);

  context.decisions.SetRecomputation("A", Recomputation::kCheap);
  CheckRewrite(Recompute(), context, before, start + R"(
    %s2 = silu %h @{phase=recompute}
    %da = matmul %s2, %dy : f32[2,2] @{phase=backward}
    %dh = silu_grad %dy, %h @{phase=backward}
  )");
  context.decisions.SetRecomputation("A", Recomputation::kFull);
  CheckRewrite(Recompute(), context, before, start + R"(
    %h2 = matmul %x, %a : f32[2,2] @{phase=recompute}
    %s2 = silu %h2 @{phase=recompute}
    %da = matmul %s2, %dy : f32[2,2] @{phase=backward}
    %dh = silu_grad %dy, %h2 @{phase=backward}
  )");
}

TEST_CASE("any number of micro-steps takes three copies at most") {
  CheckRewrite(Unroll(), {.micro_steps = 1000}, R"(
    %w = parameter {name="w"} : f32[]
    report %w {name="y"}
  )",
               R"(
    %w = parameter {name="w"} : f32[]
    report %w {name="y"}
    middle:
    report %w {name="y"}
    last:
    report %w {name="y"}
  )");
}

constexpr std::string_view kTwoBlocks = R"(
  %a = parameter {name="a", block="A"} : f32[3]
  %b = parameter {name="b", block="B"} : f32[2]
  %y1 = exp %a
  %y2 = exp %b
  %y3 = log %b
  %y4 = log %a
  last:
  %y5 = exp %a
)";

TEST_CASE("a weight that lasts one block is gathered again after another") {
  CheckRewrite(ShardWeights(), TwoRanks({true, Residency::kBlock}), kTwoBlocks,
               R"(
    %a = state {name="a", shape=[3], block="A"} : f32[2]
    %b = state {name="b", shape=[2], block="B"} : f32[1]
    %a1 = all_gather %a : f32[4] @{stream=gather}
    %v1 = view %a1 : f32[3]
    %y1 = exp %v1
    %b1 = all_gather %b : f32[2] @{stream=gather}
    %v2 = view %b1 : f32[2]
    %y2 = exp %v2
    %v3 = view %b1 : f32[2]
    %y3 = log %v3
    %a2 = all_gather %a : f32[4] @{stream=gather}
    %v4 = view %a2 : f32[3]
    %y4 = log %v4
    last:
    %a3 = all_gather %a : f32[4] @{stream=gather}
    %v5 = view %a3 : f32[3]
    %y5 = exp %v5
  )");
}

TEST_CASE("a longer residency takes fewer gathers") {
  const auto gathers = [](Decision decision) {
    Graph graph = Must(ParseGraph(kTwoBlocks));
    Must(ShardWeights().run(graph, TwoRanks(decision)));
    return std::ranges::count(graph.nodes(), FindOp("all_gather"), &Node::op);
  };
  CHECK(gathers({true, Residency::kMicroStep}) == 3);
  CHECK(gathers({true, Residency::kStep}) == 2);
  CHECK(gathers({false}) == 0);
}

constexpr std::string_view kTwoGradients = R"(
  %g1 = input {name="g"} : f32[3]
  gradient %g1 {name="a"}
  last:
  %g2 = input {name="g"} : f32[3]
  gradient %g2 {name="a"}
)";

TEST_CASE("reducing every micro-step keeps only a shard of the sum") {
  CheckRewrite(
      ReduceGradients(),
      TwoRanks({.sharded = true, .reduction = Reduction::kEveryMicroStep}),
      kTwoGradients, R"(
    %g1 = input {name="g"} : f32[3]
    %padded1 = copy %g1 : f32[4]
    %s1 = reduce_scatter %padded1 : f32[2] @{stream=reduce}
    last:
    %g2 = input {name="g"} : f32[3]
    %padded2 = copy %g2 : f32[4]
    %s2 = reduce_scatter %padded2 : f32[2] @{stream=reduce}
    %sum = accumulate %s1, %s2 @{stream=reduce}
    gradient %sum {name="a"}
  )");
}

TEST_CASE("a deferred reduction comes once, in the last micro-step") {
  const std::string accumulated = R"(
    %g1 = input {name="g"} : f32[3]
    %own = copy %g1 : f32[3]
    last:
    %g2 = input {name="g"} : f32[3]
    %sum = accumulate %own, %g2
  )";
  CheckRewrite(ReduceGradients(), TwoRanks({.sharded = true}), kTwoGradients,
               accumulated + R"(
    %padded = copy %sum : f32[4]
    %shard = reduce_scatter %padded : f32[2] @{stream=reduce}
    gradient %shard {name="a"}
  )");
  CheckRewrite(ReduceGradients(), TwoRanks({.sharded = false}), kTwoGradients,
               accumulated + R"(
    %all = all_reduce %sum @{stream=reduce}
    gradient %all {name="a"}
  )");
}

TEST_CASE(
    "in a mixed table the norm sums shards over ranks, and replicas once") {
  PassContext context = WithSgd(TwoRanks({.sharded = true}));
  context.decisions.Set("a", {.sharded = false});
  CheckRewrite(ApplyOptimizer(), context, R"(
    %a = state {name="a"} : f32[4]
    %b = state {name="b"} : f32[2]
    %da = input {name="da"} : f32[4]
    %db = input {name="db"} : f32[2]
    gradient %db {name="b"}
    gradient %da {name="a"}
  )",
               R"(
    %a = state {name="a"} : f32[4]
    %b = state {name="b"} : f32[2]
    %da = input {name="da"} : f32[4]
    %db = input {name="db"} : f32[2]
    update:
    %zero = fill : f32[] @{phase=update}
    %local = sum_squares %zero, %db @{phase=update}
    %shards = all_reduce %local @{stream=reduce, phase=update}
    %total = sum_squares %shards, %da @{phase=update}
    %norm = sqrt %total @{phase=update}
    report %norm {name="grad_norm"} @{phase=update}
    %rate = input {name="$rate"} : f32[] @{phase=update}
    %scale = fill {value=1} : f32[] @{phase=update}
    %apply = is_finite %norm @{phase=update}
    %count = input {name="$update_count"} : f32[] @{phase=update}
    %a2 = sgd %a, %da, %rate, %scale, %apply @{phase=update}
    %b2 = sgd %b, %db, %rate, %scale, %apply @{phase=update}
  )");
}

TEST_CASE("a narrowing cast moves ahead of the gather") {
  CheckRewrite(CastBeforeGather(), {}, R"(
    %shard = state {name="w"} : f32[4]
    %full = all_gather %shard : f32[8] @{stream=gather}
    %w = cast %full : bf16[8]
    %y = relu %w
  )",
               R"(
    %shard = state {name="w"} : f32[4]
    %narrow = cast %shard : bf16[4]
    %w = all_gather %narrow : bf16[8] @{stream=gather}
    %y = relu %w
  )");
  CheckUnchanged(CastBeforeGather(), {}, R"(
    %shard = state {name="w"} : f32[4]
    %full = all_gather %shard : f32[8]
    %w = cast %full : bf16[8]
    %also = exp %full
  )");
}

TEST_CASE("a master is cast once a step, by the update") {
  constexpr std::string_view kBefore = R"(
    %w = state {name="w"} : f32[4]
    %first = cast %w : bf16[4]
    %second = cast %w : bf16[4]
    %y = mul %first, %second
    %g = cast %y : f32[4]
    %new = accumulate %w, %g
  )";
  CheckRewrite(KeepWorkingCopies(), Bf16(), kBefore, R"(
    %w = state {name="w"} : f32[4]
    %copy = state {name="w", slot="working"} : bf16[4]
    %y = mul %copy, %copy
    %g = cast %y : f32[4]
    %new = accumulate %w, %g
    %fresh = cast_into %copy, %new
  )");

  const StateLayout without_copies;
  CheckUnchanged(KeepWorkingCopies(),
                 {.compute = DType::kBF16, .state = &without_copies}, kBefore);
}

}  // namespace
}  // namespace shardwright
