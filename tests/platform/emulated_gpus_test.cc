// The rig checks every call and address. Its times say nothing about a GPU.

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/engine/run_setup.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/platform/calibrate/calibrate.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright {
namespace {

using testing::Must;

TEST_CASE("GPUs are calibrated, and their link if there are two") {
  const int gpus = GENERATE(1, 2);
  rig::Configure({.gpus = gpus, .gpu_bytes = int64_t{8} << 30});
  const RunSetup here = Must(Resolve({}, /*to_run=*/true));
  const auto [profile, notes] =
      Must(Calibrate(here.machine, here.profile, "", Workload{4, 16, 2 << 20}));
  Must(CheckProfile(profile));
  CHECK(profile.device == DeviceKind::kCuda);
  CHECK(profile.processors == gpus);
  CHECK(profile.device_bytes == int64_t{8} << 30);
  CHECK(profile.bf16_flops != H100Profile().bf16_flops);
  CHECK(profile.host_memory_rate != H100Profile().host_memory_rate);
  CHECK(profile.disk_rate == H100Profile().disk_rate);
  CHECK(notes.at("disk_rate").starts_with("Not measured: assumed"));
  CHECK((profile.inside_node == H100Profile().inside_node) == (gpus == 1));
  CHECK(notes.contains("inside_node.rate") == (gpus == 1));
}

}  // namespace
}  // namespace shardwright
