// How a plan is written out.

#include "shardwright/app/report/plan_report.h"

#include <cstdint>

#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/layer_report.h"
#include "shardwright/app/report/plan_json.h"

namespace shardwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMiB = 1 << 20;

TEST_CASE("a plan's text folds runs of alike layers") {
  PlanSummary plan{
      .options = {.batch = {16, 2}, .ranks = 2, .memory = {8 * kMiB}},
      .machine = "cpu",
      .parameters = 262'144,
      .micro_steps = 4,
      .device_bytes = 4 * kMiB,
      .host_bytes = 512,
      .min_device_bytes = 2 * kMiB,
      .memory = {.masters = kMiB, .activations = 3 * kMiB},
      .gathered_bytes = kMiB,
      .reduced_bytes = 5 * kMiB / 2,
      .step_seconds = 0.2,
      .compute_seconds = 0.15,
      .link_seconds = 0.08,
      .blocks = {{"embed", 62'144, 62'143, 62'144, 1, "none"},
                 {"layers.0", 50'000, 50'000, 0, 25'000, "full"},
                 {"layers.1", 50'000, 50'000, 0, 25'000, "full"},
                 {"layers.2", 50'000, 50'000, 0, 25'000, "full"},
                 {"layers.3", 50'000, 50'000, 0, 25'000, "cheap"}}};
  CHECK(
      report::PlanToText(plan, 100) ==
      R"(Plan for 262K parameters: 2 CPU ranks, fp32, 4 micro-steps of 2 samples
Machine cpu, pipeline default, 100 tokens a sample

Memory per rank
  device                     4.0 MiB  50% of the budget of 8.0 MiB
    master weights           1.0 MiB  ##########
    activations              3.0 MiB  ##############################
  host                         512 B
  disk                           0 B
  least device budget        2.0 MiB  memory.device=2097152

Traffic per step
  weights gathered           1.0 MiB  1.0 times the model
  gradients reduced          2.5 MiB  2.5 times the model

Decisions by layer              size  sharded  gathered once  reduced once  recompute
  embed                        62.1K     >99%            all           <1%       none
  layers.0 to 2                50.0K      all           none           50%       full
  layers.3                     50.0K      all           none           50%      cheap

Predicted time
  step                        200 ms  8.00K tokens/s
    compute                   150 ms  75% of the step
    exposed communication    50.0 ms  25% of the step
  link busy                  80.0 ms  40% of the step
)");
}

PlanSummary OffloadingPlan() {
  const auto layer = [](const char* name) {
    return PlanSummary::Block{.name = name,
                              .parameters = 1000,
                              .gathered_once = 1000,
                              .reduced_once = 1000,
                              .recompute = "none",
                              .weights = {.device = 1000},
                              .optimizer = {.disk = 1000},
                              .gradients = {.device = 1000}};
  };
  PlanSummary plan{
      .options = {.batch = {2, 2}, .ranks = 1, .memory = {8 * kMiB}},
      .machine = "cpu",
      .parameters = 4000,
      .micro_steps = 1,
      .device_bytes = 4 * kMiB,
      .host_bytes = 10 * kMiB,
      .disk_bytes = 20 * kMiB,
      .min_device_bytes = 2 * kMiB,
      .memory = {.activations = 3 * kMiB, .staging = kMiB},
      .host_memory = {.working_copies = 8 * kMiB, .staging = 2 * kMiB},
      .disk_memory = {.masters = 5 * kMiB, .optimizer = 15 * kMiB},
      .budget = {8 * kMiB, 40 * kMiB, -1},
      .moved = {1 * kMiB, 2 * kMiB, 3 * kMiB, 4 * kMiB},
      .step_seconds = 0.2,
      .compute_seconds = 0.15,
      .host_link_seconds = 0.02,
      .disk_seconds = 0.1,
      .blocks = {layer("layers.0"), layer("layers.1"), layer("layers.2"),
                 layer("layers.3")}};
  plan.blocks[0].offloads_activations = true;
  plan.blocks[3].weights = {.host = 1000};
  plan.blocks[3].optimizer = {200, 300, 500};
  plan.blocks[3].updated_on_host = 300;
  return plan;
}

TEST_CASE("a plan shows Muon's rounds and their traffic") {
  PlanSummary plan = OffloadingPlan();
  plan.exchanged_bytes = 2 * kMiB;
  plan.muon = {.matrices = 7,
               .parameters = 3000,
               .rounds = 4,
               .seconds = 0.05,
               .balance = 0.875};
  const std::string text = report::PlanToText(plan, 100);
  CHECK(text.find("  all-to-all                 2.0 MiB\n") !=
        std::string::npos);
  CHECK(text.find(R"(Muon
  matrices                         7  3.00K parameters
  rounds                           4  88% balanced over the ranks
  Newton-Schulz              50.0 ms  25% of the predicted step
)") != std::string::npos);
  const Json json = report::PlanToJson(plan);
  CHECK(json.at("exchanged_bytes") == 2 * kMiB);
  CHECK(json.at("muon").at("balance") == 0.875);
}

TEST_CASE("a plan's text shows each tier that it offloads to") {
  CHECK(
      report::PlanToText(OffloadingPlan(), 100) ==
      R"(Plan for 4.00K parameters: 1 CPU rank, fp32, 1 micro-step of 2 samples
Machine cpu, pipeline default, 100 tokens a sample

Memory per rank
  device                     4.0 MiB  50% of the budget of 8.0 MiB
    activations              3.0 MiB  ##############################
    staging                  1.0 MiB  ##########
  host                      10.0 MiB  25% of the budget of 40.0 MiB
    working copies           8.0 MiB  ################################
    staging                  2.0 MiB  ########
  disk                      20.0 MiB
    master weights           5.0 MiB  ##########
    optimizer state         15.0 MiB  ##############################
  least device budget        2.0 MiB  memory.device=2097152

Traffic per step
  weights gathered               0 B
  gradients reduced              0 B
  host to device             1.0 MiB
  device to host             2.0 MiB
  read from disk             3.0 MiB
  written to disk            4.0 MiB

Decisions by layer              size  sharded  gathered once  reduced once  recompute
  layers.0 to 3                1.00K     none            all           all       none

Placement by layer                weights    optimizer    gradients  activations       update
  layers.0 to 2                    device         disk       device   67% device       device
                                                                        33% host
  layers.3                           host   20% device       device       device   70% device
                                              30% host                               30% host
                                              50% disk

Predicted time
  step                        200 ms  1.00K tokens/s
    compute                   150 ms  75% of the step
    waiting                  50.0 ms  25% of the step
  link busy                     0 us  0% of the step
  host link busy             20.0 ms  10% of the step
  disk busy                   100 ms  50% of the step
)");
}

TEST_CASE("what is offloaded is told in a line") {
  CHECK(report::DescribeOffload(OffloadingPlan().blocks) ==
        "25% of weights, 95% of optimizer state, activations of 1 layer, 8% of "
        "the update");
}

TEST_CASE("a plan in slices says so") {
  PlanSummary plan = OffloadingPlan();
  plan.slices = 8;
  CHECK(report::PlanToText(plan, 100).find("in 8 slices of the sequence") !=
        std::string::npos);
  CHECK(report::PlanToJson(plan).at("slices") == 8);
}

TEST_CASE("a plan's JSON has every tier") {
  const Json json = report::PlanToJson(OffloadingPlan());
  CHECK(json.at("memory").at("staging") == kMiB);
  CHECK(json.at("host_memory").at("working_copies") == 8 * kMiB);
  CHECK(json.at("disk_memory").at("optimizer") == 15 * kMiB);
  CHECK(json.at("host_budget_bytes") == 40 * kMiB);
  CHECK(json.at("disk_budget_bytes").is_null());
  CHECK(json.at("uploaded_bytes") == 1 * kMiB);
  CHECK(json.at("downloaded_bytes") == 2 * kMiB);
  CHECK(json.at("read_bytes") == 3 * kMiB);
  CHECK(json.at("written_bytes") == 4 * kMiB);
  CHECK(json.at("host_link_seconds") == 0.02);
  CHECK(json.at("disk_seconds") == 0.1);
  CHECK(json.at("blocks").at(3) == Json::parse(R"({
      "name": "layers.3", "parameters": 1000, "sharded": 0,
      "gathered_once": 1000, "reduced_once": 1000, "recompute": "none",
      "weights": {"device": 0, "host": 1000, "disk": 0},
      "optimizer": {"device": 200, "host": 300, "disk": 500},
      "gradients": {"device": 1000, "host": 0, "disk": 0},
      "updated_on_host": 300, "offloads_activations": false})"));
}

}  // namespace
}  // namespace shardwright
