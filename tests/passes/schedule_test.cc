// The passes that group and move collectives, and the simulator.

#include "shardwright/passes/schedule/schedule.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "catch2/catch_approx.hpp"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/schedule/transfers.h"
#include "shardwright/passes/shard/shard.h"
#include "shardwright/planner/baselines/passes.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/planner/simulator.h"
#include "shardwright/tests/passes/check_rewrite.h"

namespace shardwright {
namespace {

using testing::Must;

// Two ranks on which every kernel takes 1 s, and a collective 1 s for each
// `bytes_per_second` of its whole tensors.
PassContext Timed(double bytes_per_second, TransferPolicy transfers) {
  const MachineProfile machine{.processors = 2,
                               .fp32_flops = 1e30,
                               .memory_rate = 1e30,
                               .launch_seconds = 1,
                               .inside_node = {0, bytes_per_second}};
  PassContext context{.target = {.ranks = 2}, .costs = {machine, {.ranks = 2}}};
  context.decisions.transfers() = transfers;
  return context;
}

constexpr int64_t kAmple = 1 << 20;

// The buckets that a pass makes of gathers of so many pairs of floats.
std::string Buckets(const Pass& pass, const PassContext& context,
                    const std::vector<int>& sizes) {
  std::string text;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    absl::StrAppendFormat(&text,
                          "%%s%1$d = state {name=\"w%1$d\"} : f32[%2$d]\n"
                          "%%g%1$d = all_gather %%s%1$d : f32[%3$d]\n",
                          i, sizes[i], 2 * sizes[i]);
  }
  Graph graph = Must(ParseGraph(text));
  Must(pass.run(graph, context));
  std::string buckets;
  for (const Collective& gather : FindGathers(graph)) {
    Shape members;
    for (const ValueId shard : graph.nodes()[gather.position].inputs) {
      members.push_back(graph.type(shard).elements());
    }
    buckets += ToString(members);
  }
  return buckets;
}

TEST_CASE("buckets follow XLA's rule, and a cap of 0 makes none") {
  CHECK(Buckets(BucketCollectives(), Timed(1, {.gather_bucket = 800}),
                {60, 40, 1, 30, 150, 60, 150, 10, 250, 10}) ==
        "[60,40][1,30,150][60][150][10][250][10]");
  CHECK(Buckets(BucketCollectives(), Timed(1, {.reduce_bucket = 800}),
                {1, 1}) == "[1][1]");
}

TEST_CASE(
    "a bucket of reductions waits for its last, and its readers wait for it") {
  const std::string start = R"(
    %sum = state {name="s"} : f32[2]
    %g1 = input {name="g"} : f32[4]
  )";
  CheckRewrite(BucketCollectives(), Timed(1, {.reduce_bucket = 32}), start + R"(
    %s1 = reduce_scatter %g1 : f32[2] @{stream=reduce}
    %new = accumulate %sum, %s1 @{stream=reduce}
    %g2 = exp %g1
    %s2 = reduce_scatter %g2 : f32[2] @{stream=reduce}
    %g3 = exp %g2
  )",
               start + R"(
    %g2 = exp %g1
    %s1, %s2 = reduce_scatter %g1, %g2 : f32[2], f32[2] @{stream=reduce}
    %new = accumulate %sum, %s1 @{stream=reduce}
    %g3 = exp %g2
  )");
}

// Six seconds of computation, with the gather of %w ahead of the given step.
std::string GatherBefore(int step) {
  std::string text = "%w = state {name=\"w\"} : f32[1]\n%x0 = fill : f32[2]\n";
  for (int i = 1; i <= 6; ++i) {
    if (i == step) text += "%W = all_gather %w : f32[2] @{stream=gather}\n";
    absl::StrAppend(&text, "%x", i, i < 6 ? " = exp %x" : " = mul %W, %x",
                    i - 1, "\n");
  }
  return text;
}

TEST_CASE("a gather starts early enough to meet its reader, and no earlier") {
  // With the margin, they are planned as 0.625 s and as 2.5 s.
  CheckRewrite(PrefetchGathers(), Timed(16, {.gather_window = kAmple}),
               GatherBefore(6), GatherBefore(5));
  CheckRewrite(PrefetchGathers(), Timed(4, {.gather_window = kAmple}),
               GatherBefore(6), GatherBefore(3));
  CheckUnchanged(PrefetchGathers(), Timed(4, {}), GatherBefore(6));
}

std::string State() {
  return R"(
    %a = state {name="a"} : f32[1] @{module="first"}
    %b = state {name="b"} : f32[1] @{module="second"}
    %c = state {name="c"} : f32[1] @{module="second"}
  )";
}

std::string ThreeLayers() {
  return State() + R"(
    %A = all_gather %a : f32[2] @{stream=gather}
    %x = exp %A
    %B = all_gather %b : f32[2] @{stream=gather}
    %y = mul %x, %B
    %C = all_gather %c : f32[2] @{stream=gather}
    %z = mul %y, %C
  )";
}

std::string OneAhead() {
  return State() + R"(
    %A = all_gather %a : f32[2] @{stream=gather}
    %B = all_gather %b : f32[2] @{stream=gather}
    %x = exp %A
    %C = all_gather %c : f32[2] @{stream=gather}
    %y = mul %x, %B
    %z = mul %y, %C
  )";
}

TEST_CASE("on a slow link the window holds gathers back") {
  Graph graph = Must(ParseGraph(ThreeLayers()));
  Must(PrefetchGathers().run(graph, Timed(0.001, {.gather_window = 1})));
  std::string order;
  for (const Node& node : graph.nodes()) {
    if (!node.Is("state")) absl::StrAppend(&order, node.op->name, " ");
  }
  CHECK(order == "all_gather all_gather exp all_gather mul mul ");
}

TEST_CASE("a micro-step's first gather starts in the micro-step before") {
  CheckRewrite(PrefetchGathers(), Timed(16, {.gather_window = kAmple}), R"(
    %w = state {name="w"} : f32[1]
    %W1 = all_gather %w : f32[2] @{stream=gather}
    %x1 = exp %W1
    %y1 = exp %x1
    middle:
    %W2 = all_gather %w : f32[2] @{stream=gather}
    %x2 = exp %W2
    %y2 = exp %x2
    last:
    %W3 = all_gather %w : f32[2] @{stream=gather}
    %x3 = exp %W3
  )",
               R"(
    %w = state {name="w"} : f32[1]
    %W1 = all_gather %w : f32[2] @{stream=gather}
    %x1 = exp %W1
    %W2 = all_gather %w : f32[2] @{stream=gather}
    %y1 = exp %x1
    middle:
    %x2 = exp %W2
    %W3 = all_gather %w : f32[2] @{stream=gather}
    %y2 = exp %x2
    %either = carry %W2, %W3
    last:
    %x3 = exp %either
  )");
}

TEST_CASE("a reduction's buffer is held until it ends, or the window is full") {
  const auto text = [](std::string_view early, std::string_view late,
                       std::string_view end) {
    return absl::StrCat(R"(
      %g1 = fill : f32[2]
      %s1 = reduce_scatter %g1 : f32[1] @{stream=reduce}
      %g2 = fill : f32[2]
      )",
                        early, R"(
      %s2 = reduce_scatter %g2 : f32[1] @{stream=reduce}
      )",
                        late, R"(
      %g3 = fill : f32[2]
      )",
                        end);
  };
  const std::string before = text("", "", "");
  CheckRewrite(OverlapReductions(), Timed(16, {.reduce_window = kAmple}),
               before, text("done %g1", "", "done %g2"));
  CheckRewrite(OverlapReductions(), Timed(1, {.reduce_window = kAmple}), before,
               text("", "", "done %g1, %g2"));
  CheckRewrite(OverlapReductions(), Timed(1, {.reduce_window = 1}), before,
               text("", "done %g1", "done %g2"));
}

constexpr std::string_view kThreeMicroSteps = R"(
  %x1 = fill : f32[2]
  %g1 = exp %x1 @{phase=backward}
  %s1 = reduce_scatter %g1 : f32[1] @{stream=reduce}
  middle:
  %x2 = fill : f32[2]
  %g2 = exp %x2 @{phase=backward}
  %s2 = reduce_scatter %g2 : f32[1] @{stream=reduce}
  %t2 = accumulate %s1, %s2 @{stream=reduce}
  last:
  %x3 = fill : f32[2]
  %g3 = exp %x3 @{phase=backward}
)";

TEST_CASE("a micro-step does not wait for the reductions of the one before") {
  CheckRewrite(OverlapReductions(), Timed(16, {.reduce_window = kAmple}),
               kThreeMicroSteps, R"(
    %x1 = fill : f32[2]
    %g1 = exp %x1 @{phase=backward}
    %s1 = reduce_scatter %g1 : f32[1] @{stream=reduce}
    %spare = reserve : f32[1]
    middle:
    %x2 = fill : f32[2]
    done %g1, %spare
    %g2 = exp %x2 @{phase=backward}
    %s2 = reduce_scatter %g2 : f32[1] @{stream=reduce}
    %t2 = accumulate %s1, %s2 @{stream=reduce}
    %g = carry %g1, %g2
    %s = carry %spare, %s2
    last:
    %x3 = fill : f32[2]
    done %g, %s
    %g3 = exp %x3 @{phase=backward}
  )");
}

TEST_CASE("a baseline's micro-step waits for its reductions") {
  CheckRewrite(AlternateReduceBuckets(), Timed(1, {}), kThreeMicroSteps, R"(
    %x1 = fill : f32[2]
    %g1 = exp %x1 @{phase=backward}
    %s1 = reduce_scatter %g1 : f32[1] @{stream=reduce}
    done %g1
    await %s1
    middle:
    %x2 = fill : f32[2]
    %g2 = exp %x2 @{phase=backward}
    %s2 = reduce_scatter %g2 : f32[1] @{stream=reduce}
    %t2 = accumulate %s1, %s2 @{stream=reduce}
    done %g2, %s2
    await %t2
    last:
    %x3 = fill : f32[2]
    %g3 = exp %x3 @{phase=backward}
  )");
}

TEST_CASE("eager gathers by module, and at least one module ahead") {
  CheckRewrite(GatherByModule(), Timed(1, {.gather_window = 1}), ThreeLayers(),
               State() + R"(
    %A = all_gather %a : f32[2] @{stream=gather}
    %x = exp %A
    %B, %C = all_gather %b, %c : f32[2], f32[2] @{stream=gather}
    %y = mul %x, %B
    %z = mul %y, %C
  )");
  CheckRewrite(GatherByModule(), Timed(1, {}), ThreeLayers(), State() + R"(
    %A, %B, %C = all_gather %a, %b, %c : f32[2], f32[2], f32[2] @{stream=gather}
    await %A
    %x = exp %A
    %y = mul %x, %B
    %z = mul %y, %C
  )");
  CheckRewrite(PrefetchInOrder(), Timed(1, {.gather_window = 1}), ThreeLayers(),
               OneAhead());
}

TEST_CASE(
    "deepcompile fuses a gather that adds under a fifth, and prefetches into "
    "free memory") {
  CHECK(Buckets(FuseGathers(), Timed(1, {}), {100, 19, 100, 21, 1}) ==
        "[100,19][100][21,1]");
  // The state takes 768 bytes, and each other tensor 8.
  CheckUnchanged(PrefetchIntoFreeMemory(), Timed(1, {.arena_limit = 768}),
                 ThreeLayers());
  Graph graph = Must(ParseGraph(ThreeLayers()));
  Must(PrefetchIntoFreeMemory().run(graph, Timed(1, {.arena_limit = kAmple})));
  CHECK(graph.nodes()[FindGathers(graph).back().position + 1].Is("exp"));
}

Simulation Simulated(std::string_view text, const PassContext& context,
                     int64_t micro_steps) {
  const Graph graph = Must(ParseGraph(text));
  return Simulate(Must(CompileStep(graph, Pipeline({}), context)).program,
                  context.costs, micro_steps);
}

TEST_CASE(
    "the simulator overlaps streams, and gives gathers and reductions one "
    "link") {
  // Each collective takes 2 s. The gather ends at 2, and the reduction, which
  // is ready at 1, at 4.
  const Simulation both = Simulated(R"(
    %w = state {name="w"} : f32[1]
    %W = all_gather %w : f32[2] @{stream=gather}
    %g = fill : f32[2]
    %s = reduce_scatter %g : f32[1] @{stream=reduce}
    %y = softmax %W
    %z = mul %y, %s
    done %g, %W
  )",
                                    Timed(4, {}), 1);
  CHECK(both.step_seconds == Catch::Approx(5));
  CHECK(both.compute_seconds == Catch::Approx(3));
  CHECK(both.link_seconds == Catch::Approx(4));

  const std::string loop =
      "%a = fill : f32[1]\nmiddle:\n%b = fill : f32[1]\n"
      "%c = exp %b\nlast:\n%d = fill : f32[1]";
  CHECK(Simulated(loop, Timed(4, {}), 1002).step_seconds ==
        Catch::Approx(2002));
}

TEST_CASE("costs follow the profile") {
  const CostModel node(H100Profile(),
                       {.device = DeviceKind::kCuda, .ranks = 8});
  CHECK(node.GatherSeconds(RankGroup::World(), 400'000'000) ==
        Catch::Approx(1.023e-3));
  const TensorType square{DType::kBF16, {8192, 8192}};
  CHECK(
      node.Seconds(*FindOp("matmul"),
                   {{square, square}, {square}, MatmulForm().ToAttributes()}) ==
      Catch::Approx(3e-6 + (1099.51e9 / 790e12) + (402.65e6 / 3e12))
          .epsilon(1e-4));
  const TensorType big{DType::kF32, {100'000'000}};
  const Signature in_place{{big}, {big}};
  CHECK(node.Seconds(*FindOp("all_reduce"), in_place) ==
        Catch::Approx(2.023e-3));
  CHECK(CostModel(H100Profile(), {.device = DeviceKind::kCuda, .ranks = 32},
                  {.link = 200e6})
            .Seconds(*FindOp("all_reduce"), in_place) ==
        Catch::Approx(4.00006));
}

}  // namespace

}  // namespace shardwright
