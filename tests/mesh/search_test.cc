#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/order_verifier.h"
#include "shardwright/passes/costs.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using enum MeshAxis;

nn::LlamaConfig Wide() {
  return {.vocab_size = 512,
          .hidden_size = 256,
          .intermediate_size = 1024,
          .num_hidden_layers = 2,
          .num_attention_heads = 8,
          .num_key_value_heads = 4,
          .head_dim = 32};
}

EngineOptions Free(int ranks, int64_t global_batch) {
  return {.batch = {global_batch},
          .device = DeviceKind::kCpu,
          .ranks = ranks,
          .threads = 1,
          .machine = GenericCpuProfile(ranks, int64_t{64} << 30)};
}

TEST_CASE("groups are the ranks that differ along their axes") {
  const Mesh mesh{24, {.replicate = 2, .context = 2, .tensor = 3}};
  // Rank 22 is in replica 1, shard 1, context 1 and tensor 1.
  std::vector<int> members;
  for (int index = 0; index < mesh.Size({kShard, kTensor}); ++index)
    members.push_back(mesh.Member({kShard, kTensor}, 22, index));
  CHECK(members == std::vector{15, 16, 17, 21, 22, 23});
  CHECK(mesh.IndexIn({kShard, kTensor}, 22) == 4);
  CHECK(Name(mesh.Canonical({kExpert, kTensor, kShard})) == "shard+tensor");
  CHECK(Name(mesh.Canonical({kReplicate, kShard, kContext, kTensor})) ==
        "world");
}

TEST_CASE("collectives that overlapping groups order differently are refused") {
  const auto sum_along = [](RankGroup group) {
    const Slot slot{{DType::kF32, {4}}};
    return Instruction{
        FindOp("all_reduce"), {{kGroupAttribute, Name(group)}}, {slot}, {slot}};
  };
  const Program rows_first{{sum_along({kTensor}), sum_along({kShard})}};
  const Program columns_first{{sum_along({kShard}), sum_along({kTensor})}};
  const Mesh mesh{4, {.tensor = 2}};
  CHECK(VerifyCollectiveOrder(mesh, [&](int) -> const Program& {
          return rows_first;
        }).ok());
  // Each group sees one collective, and the four ranks wait in a circle.
  const absl::Status status =
      VerifyCollectiveOrder(mesh, [&](int rank) -> const Program& {
        return rank == 0 || rank == 3 ? rows_first : columns_first;
      });
  CHECK(status.message().find("rank 0 would wait for ever") !=
        std::string::npos);
}

TEST_CASE("a collective is priced by its group's place on the two links") {
  const CostModel costs(
      H100Profile(),
      {.device = DeviceKind::kCuda, .ranks = 64, .degrees = {.tensor = 8}});
  constexpr int64_t kBytes = 400'000'000;  // 1 ms at either rate.
  const auto time = [&](CollectiveKind kind, RankGroup group) {
    return costs.TimeOf(kind, group, kBytes);
  };
  using enum CollectiveKind;
  CHECK(time(kAllGather, {kTensor}).inside == Catch::Approx(1e-3));
  CHECK(time(kAllGather, {kTensor}).between == 0);
  // Eight rings leave each node at once, and each carries 7/8 of its tensor.
  CHECK(time(kAllGather, {kShard}).inside == 0);
  CHECK(time(kAllGather, {kShard}).between == Catch::Approx(7e-3));
  CHECK(time(kAllReduce, {kShard}).between == Catch::Approx(14e-3));
  CHECK(time(kAllGather, RankGroup::World()).between ==
        Catch::Approx(63e-3 / 64));
  CHECK(time(kAllToAll, RankGroup::World()).between == Catch::Approx(7e-3));
  CHECK(time(kAllGather, RankGroup::World()).latency >
        4 * time(kAllGather, {kTensor}).latency);
}

TEST_CASE("degrees that do not divide are refused, with those that would") {
  const auto refusal = [](int ranks, const PinnedDegrees& parallel,
                          int64_t experts = 0) {
    nn::LlamaConfig config = Wide();
    config.num_local_experts = experts;
    EngineOptions options = Free(ranks, 8);
    options.parallel = parallel;
    return Engine::Plan(nn::Llama(config, 8), options).status();
  };
  CheckRefused(refusal(4, {.tensor = 3}),
               {"parallel.tensor is 3", "the 4 ranks", "1, 2, 4 or auto"});
  CheckRefused(refusal(6, {.tensor = 3}),
               {"the 8 attention heads", "1, 2 or auto"});
  CheckRefused(
      refusal(16, {.context = 4, .tensor = 4}),
      {"parallel.context is 4", "2 of the 8 attention heads", "1, 2 or"});
  CheckRefused(refusal(4, {.expert = 4}, 6), {"the 6 experts", "1, 2 or auto"});
  CheckRefused(refusal(4, {.expert = 2}), {"no experts"});
  CheckRefused(refusal(8, {.replicate = 8, .tensor = 2}),
               {"parallel.replicate", "4 of the 8 ranks"});
}

TEST_CASE("the search splits a sample that has no other to run beside") {
  const nn::Llama model(Wide(), 512);
  EngineOptions options = Free(4, 1);
  const PlanSummary plan = Must(Engine::Plan(model, options));
  CHECK(plan.order.mesh().ranks_per_batch() == 4);
  REQUIRE_FALSE(plan.next_best.empty());
  CHECK(std::ranges::is_sorted(plan.next_best, {},
                               &PlanSummary::Layout::step_seconds));
  CHECK(plan.next_best.front().mesh != plan.order.mesh());

  options.sharding.stage = 3;
  const PlanSummary flat = Must(Engine::Plan(model, options));
  CHECK(flat.order.mesh().is_flat());
  CHECK(flat.step_seconds > 2 * plan.step_seconds);
  CHECK(flat.min_device_bytes > plan.min_device_bytes);
}

TEST_CASE("over a slow network the search keeps the shards inside a node") {
  const nn::Llama model(Wide(), 128);
  EngineOptions options = Free(4, 32);
  options.batch.micro = 1;
  options.offload = EngineOptions::Offload::None();
  options.throttle = {.link = 400e6, .network = 40e6, .ranks_per_node = 2};
  options.memory.device = 28'000'000;
  const PlanSummary chosen = Must(Engine::Plan(model, options));
  CHECK_FALSE(chosen.order.mesh().is_flat());
  for (const Degrees& degrees : {Degrees(),
                                 {.replicate = 2},
                                 {.tensor = 2},
                                 {.replicate = 2, .tensor = 2},
                                 {.context = 2},
                                 {.tensor = 4}}) {
    options.parallel = PinnedDegrees::All(degrees);
    const absl::StatusOr<PlanSummary> pinned = Engine::Plan(model, options);
    CAPTURE(ToString(Mesh{4, degrees}));
    if (degrees == Degrees())
      CHECK(Must(pinned).step_seconds > 1.5 * chosen.step_seconds);
    if (pinned.ok()) CHECK(chosen.step_seconds <= 1.05 * pinned->step_seconds);
  }
}

TEST_CASE("one mesh's time cuts no faster mesh's search short") {
  const nn::Llama model(Wide(), 128);
  EngineOptions options = Free(4, 16);
  options.offload = EngineOptions::Offload::None();
  options.memory.device = 28'000'000;
  // Over these rates, one axis goes from losing clearly to being searched first
  // and losing narrowly, and then to winning.
  const double network = GENERATE(100e6, 150e6, 170e6, 300e6);
  options.throttle = {.link = 4e9, .network = network, .ranks_per_node = 2};
  const PlanSummary chosen = Must(Engine::Plan(model, options));
  // On the CPU, one axis is preferred by 5%.
  const double margin = chosen.order.mesh().is_flat() ? 1.05 : 1.005;
  // A pinned mesh is searched by itself, with nothing to cut it short.
  for (const Degrees& degrees :
       {Degrees(), {.tensor = 2}, {.context = 2, .tensor = 2}}) {
    CAPTURE(network, ToString(Mesh{4, degrees}));
    options.parallel = PinnedDegrees::All(degrees);
    CHECK(chosen.step_seconds <=
          margin * Must(Engine::Plan(model, options)).step_seconds);
  }
}

TEST_CASE("a resumed run keeps its mesh") {
  const nn::Llama model(Wide(), 64);
  EngineOptions options = Free(4, 8);
  options.earlier = {.ranks = 4, .degrees = {.replicate = 2, .context = 2}};
  CHECK(Must(Engine::Plan(model, options)).order.degrees ==
        options.earlier->degrees);
}

TEST_CASE("a budget that only the expert axis meets is met") {
  nn::LlamaConfig config = Wide();
  config.num_hidden_layers = 1;
  config.num_local_experts = 8;
  const nn::Llama model(config, 8);
  EngineOptions options = Free(4, 4);
  options.parallel = PinnedDegrees::All({.expert = 4});
  options.memory.device = Must(Engine::Plan(model, options)).min_device_bytes;
  options.parallel = {};
  CHECK(Must(Engine::Plan(model, options)).order.degrees.expert == 4);
}

TEST_CASE("the plan says what stays whole, and why") {
  nn::LlamaConfig config = Wide();
  EngineOptions options = Free(2, 2);
  options.parallel = PinnedDegrees::All({.tensor = 2});
  const auto notes = [&] {
    return absl::StrJoin(
        Must(Engine::Plan(nn::Llama(config, 8), options)).notes, "\n");
  };
  CHECK(notes().empty());
  config.vocab_size = 511;
  config.intermediate_size = 1023;
  CHECK(notes() ==
        "parallel.tensor leaves the weight of matmul in "
        "model.layers.*.mlp.gate_proj whole: 2 does not divide its width of "
        "1023\n"
        "parallel.tensor leaves the weight of matmul in "
        "model.layers.*.mlp.up_proj whole: 2 does not divide its width of "
        "1023\n"
        "parallel.tensor leaves the weight of matmul in "
        "model.layers.*.mlp.down_proj whole: 2 does not divide its width of "
        "1023\n"
        "parallel.tensor leaves the weight of matmul in lm_head whole: 2 does "
        "not divide its width of 511");
}

}  // namespace
}  // namespace shardwright::testing
