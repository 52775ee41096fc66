// Machine profiles, and the key `machine` that names one.

#include "shardwright/app/config/profile.h"

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;

constexpr const char* kByHand = R"(device: GPU
processors: 4
device_bytes: 24GB
host_bytes: 1TiB
reserved_bytes: 0
fp32_flops: 3e13
bf16_flops: 1.5e14
memory_rate: 0.9TB/s
launch_seconds: 4e-6
inside_node: {latency: 2e-5, rate: 25GB/s}
between_nodes.latency: 0.001
between_nodes.rate: 1_000_000
host_rate: 12GB/s
disk_rate: 500 MB/s
host_memory_rate: 80GB/s
)";

MachineProfile ByHand(const std::string& name) {
  return {.name = name,
          .device = DeviceKind::kCuda,
          .processors = 4,
          .device_bytes = 24'000'000'000,
          .host_bytes = int64_t{1} << 40,
          .fp32_flops = 3e13,
          .bf16_flops = 1.5e14,
          .memory_rate = 9e11,
          .launch_seconds = 4e-6,
          .inside_node = {2e-5, 25e9},
          .between_nodes = {1e-3, 1e6},
          .host_rate = 12e9,
          .disk_rate = 5e8,
          .host_memory_rate = 8e10,
          .architecture = 90};
}

TEST_CASE("a profile is read as it is typed, and survives being written") {
  const Scratch scratch;
  const std::string path = scratch / "p.yaml";
  const std::string windows =
      "\xef\xbb\xbf" + absl::StrReplaceAll(kByHand, {{"\n", "\r\n"}});
  const std::string written =
      ToYaml(ByHand(""), {{"inside_node.rate", "A guess."}});
  for (const std::string& text : {std::string(kByHand), windows, written}) {
    CHECK(Must(LoadProfile(scratch.Write("p.yaml", text))) == ByHand(path));
  }
  CHECK(absl::StrContains(written, "# A guess.\nbetween_nodes:\n"));
}

TEST_CASE("tuned kernels survive being written, and faulty ones are refused") {
  const Scratch scratch;
  MachineProfile tuned = ByHand(scratch / "p.yaml");
  tuned.card = "NVIDIA H100 80GB HBM3";
  tuned.kernels = {
      {"matmul bf16[8,4] bf16[4,2] -> bf16[8,2]", {"cublaslt", "1/6.2", 6e14}},
      {"attention bf16[1,8,2,8] causal", {"flash", "", 2.5e14}}};
  const auto load = [&](const std::string& text) {
    return LoadProfile(scratch.Write("p.yaml", text));
  };
  CHECK(Must(load(ToYaml(tuned))) == tuned);

  for (const auto& [list, message] :
       std::vector<std::pair<std::string, std::string>>{
           {"fast", "p.yaml:2: kernels is 'fast', and must be a list"},
           {"[7]", "at line 2 that lacks call, kernel or flops"},
           {"[{call: a, kernel: b}]", "lacks call, kernel or flops"},
           {"[{call: a, kernel: b, flops: 0}]", "whose flops is '0'"},
           {"[{call: a, kernel: b, flops: 0.5}]",
            "p.yaml:2: kernels gives 'a'"},
           {"[{call: a, kernel: b, rate: 9}]", "the unknown key 'rate'"},
           {"[&a {call: a, kernel: b, flops: 9}, *a]",
            "repeats the call 'a'"}}) {
    CheckRefused(load("base: h100\nkernels: " + list).status(), {message});
  }
  CheckRefused(load(absl::StrReplaceAll(kByHand, {{"GPU", "cpu"}}) +
                    "kernels: [{call: a, kernel: b, flops: 9}]")
                   .status(),
               {"kernels is for GPUs"});
}

TEST_CASE("a profile may leave out host_memory_rate") {
  const Scratch scratch;
  const auto rate = [&](const char* device) {
    const std::string text = absl::StrReplaceAll(
        kByHand, {{"host_memory_rate", "#"}, {"GPU", device}});
    return Must(LoadProfile(scratch.Write("p.yaml", text))).host_memory_rate;
  };
  CHECK(rate("cuda") == H100Profile().host_memory_rate);
  CHECK(rate("cpu") == 4 * 9e11);
}

TEST_CASE("a profile with a base gives only what differs") {
  const Scratch scratch;
  const auto load = [&](const char* text) {
    return LoadProfile(scratch.Write("p.yaml", text));
  };
  MachineProfile expected = *FindGpuProfile("a100");
  expected.name = scratch / "p.yaml";
  expected.device_bytes = 40'000'000'000;
  expected.inside_node.rate = 2e10;
  CHECK(expected.architecture == 80);
  CHECK(Must(load(
            "device_bytes: 40GB\nbase: A100\ninside_node: {rate: 20GB/s}")) ==
        expected);
  CheckRefused(load("base: v100").status(),
               {"p.yaml:1: base is 'v100'", "a100, h100"});
  CheckRefused(load("bas: h100").status(), {"did you mean 'base'"});
  CheckRefused(load("base: h100\ndevice: cpu").status(),
               {"p.yaml:2: device is cpu"});
  CheckRefused(load("base: h100\narchitecture: 9").status(),
               {"p.yaml:2: architecture is 9"});
}

TEST_CASE("a faulty profile is refused with its line and key") {
  const Scratch scratch;
  for (const auto& [from, to, message] :
       std::vector<std::tuple<std::string, std::string, std::string>>{
           {"processors", "procesors",
            "p.yaml:2: unknown key 'procesors'; did you mean 'processors'?"},
           {"{latency", "{latncy",
            "p.yaml:10: unknown key 'inside_node.latncy'; did you mean"},
           {"device: GPU", "steps: 4",
            "a profile has device, architecture, processors, "},
           {"device: GPU", "device: tpu", "p.yaml:1: device is 'tpu'"},
           {"processors: 4", "processors: 0", "p.yaml:2: processors is 0"},
           {"25GB/s", "0", "p.yaml:10: inside_node.rate is 0"},
           {"25GB/s", "200Gb/s", "not bits"},
           {"4e-6", "-1", "p.yaml:9: launch_seconds is -1"},
           {"80GB/s", "0", "p.yaml:15: host_memory_rate is 0"},
           {"3e13", "inf", "p.yaml:6: fp32_flops is 'inf'"},
           {"{latency: 2e-5, rate: 25GB/s}", "3", "a section with latency"},
           {"latency: 2e-5, ", "",
            "p.yaml: the profile lacks inside_node.latency;"},
           {"host_rate", "disk_rate", "p.yaml:14: duplicate key"},
           {kByHand, "[1]", "the profile is a list"}}) {
    const std::string text = absl::StrReplaceAll(kByHand, {{from, to}});
    CheckRefused(LoadProfile(scratch.Write("p.yaml", text)).status(),
                 {message});
  }
}

TEST_CASE("a config names a profile from its own folder") {
  const Scratch scratch;
  const std::string profile =
      std::filesystem::canonical(scratch.Write("machines/p.yaml", kByHand));
  const std::string run = scratch.Write(
      "runs/run.yaml", "model.from: m\nmachine: ../machines/p.yaml");
  const Config config = Must(LoadConfigWithoutData(run, {}));
  CHECK(config.engine.machine == ByHand(profile));
  CHECK(absl::StrContains(ToYaml(config), "\nmachine: \"" + profile + "\"\n"));

  scratch.Write("machines/p.yaml", "device: tpu");
  CheckRefused(LoadConfigWithoutData(run, {}).status(),
               {"run.yaml:2: machine", "p.yaml:1: device"});
}

}  // namespace
}  // namespace shardwright
