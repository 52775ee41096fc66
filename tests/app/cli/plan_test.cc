// `shardwright plan` and `shardwright calibrate`, and how well a plan's memory
// holds for a real run.

#include <cstdint>
#include <string>

#include "absl/strings/match.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/app/config/profile.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

using absl::StrContains;
using nlohmann::json;

constexpr int64_t kMiB = 1 << 20;

class Planner : public User {
 protected:
  json Plan(Strings arguments) const {
    arguments.insert(arguments.begin(), {"plan", "run.yaml", "--json"});
    const Outcome outcome = Shardwright(arguments);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return json::parse(outcome.out);
  }

  json PlanOfRun() const {
    return json::parse(folder_.Read("out/summary.json")).at("plan");
  }
};

TEST_CASE_METHOD(Planner, "a plan is the one that training follows") {
  const Strings settings = {"ranks=2", "batch.micro=1", "throttle.link=50MB/s"};
  json plan = Plan(settings);
  CHECK(folder_.List() == Strings{"run.yaml", "text.txt"});
  int64_t parts = 0;
  for (const json& bytes : plan.at("memory")) parts += bytes.get<int64_t>();
  CHECK(plan.at("device_bytes") == parts);
  const double traffic = plan.at("gathered_bytes").get<double>() +
                         plan.at("reduced_bytes").get<double>();
  CHECK(plan.at("link_seconds") >= traffic / 50e6);

  CheckEnded(Train(settings), 0);
  json followed = PlanOfRun();
  CHECK(plan.erase("pass_seconds") == 1);
  CHECK(followed.erase("pass_seconds") == 1);
  CHECK(followed == plan);
}

TEST_CASE_METHOD(Planner, "traffic is counted in the type that it travels in") {
  const Outcome outcome =
      Shardwright({"plan", "run.yaml", "ranks=2", "sharding.stage=1",
                   "precision={compute: bf16, reduce: bf16}"});
  const std::string rest =
      outcome.out.substr(outcome.out.find("gradients reduced"));
  CHECK(StrContains(rest, "1.0 times the model"));
}

TEST_CASE_METHOD(Planner,
                 "auto offloads a head that only the backward pass reads") {
  const Strings untied = {"model.config.vocab_size=50000", "ranks=2",
                          "batch.micro=1"};
  const json pinned =
      Plan(untied + Strings{"offload={optimizer: host, parameters: host}"});
  CHECK(Plan(untied).at("min_device_bytes") <= pinned.at("min_device_bytes"));
}

TEST_CASE_METHOD(Planner, "a plan reads no weights and no data") {
  folder_.Write("m/config.json", R"({"vocab_size": 10, "hidden_size": 4,
      "intermediate_size": 6, "num_hidden_layers": 1, "num_attention_heads": 2})");
  folder_.Write("m/model.safetensors", "cut");
  folder_.Write("m/tokenizer.json", "\xff\xfe");
  for (const char* from : {"model.from=m", "model.from=m/config.json"}) {
    for (const char* data : {"data.train=null", "data.train=no.txt"}) {
      CHECK(Plan({from, data, "model.config=null", "output.dir=text.txt/x"})
                .at("parameters") ==
            (2 * 10 * 4) + (4 * 4 * 4) + (3 * 4 * 6) + (3 * 4));
    }
  }
  const Outcome text = Shardwright({"plan", "run.yaml", "throttle.link=1GB/s"});
  CheckEnded(text, 0, {"throttle.link has no effect"});
  CHECK(text.out.starts_with("Plan for 6.32K parameters: 1 CPU rank, fp32"));
}

TEST_CASE_METHOD(Planner, "a plan names and prices each attention kernel") {
  const std::string card = GENERATE("a100", "h100", "b200", "rtx4090");
  const bool packed = GENERATE(true, false);
  CAPTURE(card, packed);
  // Two layers of Qwen2.5-0.5B on JSONL, or of GPT-2 with its dropout.
  folder_.Write("run.yaml", packed ? R"(model:
  config: {model_type: qwen2, vocab_size: 4096, hidden_size: 896, intermediate_size: 4864,
           num_hidden_layers: 2, num_attention_heads: 14, num_key_value_heads: 2}
data: {train: chats.jsonl, sequence_length: 4096}
)"
                                   : R"(model:
  config: {model_type: gpt2, vocab_size: 4096, n_layer: 2}
data: {sequence_length: 1024}
)");
  double seconds = 0;
  const auto check = [&](const std::string& disabled, const char* expected) {
    const json plan =
        Plan({"machine=" + card, "ranks=1", "batch={global: 8, micro: 8}",
              "compile.disable=[" + disabled + "]"});
    int kinds = 0;
    for (const json& kernel : plan.at("kernels")) {
      if (!kernel.at("op").get<std::string>().starts_with("attention"))
        continue;
      ++kinds;
      CHECK(kernel.at("kernel") == expected);
      CHECK(kernel.at("tensor_cores") ==
            (kernel.at("kernel") != "attention_fp32"));
      CHECK(kernel.at("seconds") > 0);
    }
    CHECK(kinds == 2);
    CHECK(plan.at("step_seconds") > seconds);
    seconds = plan.at("step_seconds");
  };
  if (packed && (card == "h100" || card == "b200")) check("", "cudnn");
  check(seconds > 0 ? "cudnn_attention" : "", "flash");
  check("cudnn_attention, flash_attention", "attention_fp32");
}

TEST_CASE_METHOD(Planner,
                 "experts are on tensor cores on every built-in card") {
  folder_.Write("run.yaml", GENERATE(R"(model:
  config: {model_type: mixtral, vocab_size: 4096, hidden_size: 1024, intermediate_size: 2048,
           num_hidden_layers: 1, num_attention_heads: 8, num_key_value_heads: 8}
)",
                                     R"(model:
  config: {model_type: qwen3_moe, vocab_size: 4096, hidden_size: 1024, moe_intermediate_size: 768,
           num_hidden_layers: 1, num_attention_heads: 8, num_key_value_heads: 8, head_dim: 128,
           num_experts: 32, num_experts_per_tok: 4}
)"));
  for (const std::string& card : GpuProfileNames()) {
    CAPTURE(card);
    const Outcome outcome = Shardwright(
        {"plan", "run.yaml", "--json", "machine=" + card, "ranks=1",
         "data.sequence_length=1024", "batch={global: 2, micro: 1}"});
    CheckEnded(outcome, 0);
    CHECK_FALSE(StrContains(outcome.err + outcome.out, "slow path"));
    const json kernels = json::parse(outcome.out).at("kernels");
    int kinds = 0;
    for (const json& kernel : kernels) {
      if (!kernel.at("op").get<std::string>().starts_with("matmul_grouped"))
        continue;
      ++kinds;
      CHECK(kernel.at("kernel") ==
            (card == "h100" || card == "h200" ? "cutlass" : "grouped_mma"));
      CHECK(kernel.at("tensor_cores") == true);
      CHECK(kernel.at("seconds") > 0);
    }
    CHECK(kinds == 3);
  }
}

TEST_CASE_METHOD(Planner,
                 "a plan warns when much of a step is on a slow path") {
  folder_.Write("run.yaml", R"(model:
  config: {vocab_size: 4096, hidden_size: 1024, intermediate_size: 2048,
           num_hidden_layers: 1, num_attention_heads: 8, num_key_value_heads: 8}
data: {sequence_length: 1024}
machine: h100
ranks: 1
)");
  const Outcome slow =
      Shardwright({"plan", "run.yaml",
                   "compile.disable=[cudnn_attention, flash_attention]"});
  CheckEnded(slow, 0, {"warning: ", "on a slow path", "attention_grad"});
  CHECK(StrContains(slow.out, "attention_fp32, a slow path"));
  const Outcome fast = Shardwright({"plan", "run.yaml"});
  CheckEnded(fast, 0);
  CHECK_FALSE(StrContains(fast.err + fast.out, "slow path"));
}

TEST_CASE_METHOD(Planner, "70B parameters are planned for 32 H100s") {
  folder_.Write("run.yaml", R"(model:
  config: {vocab_size: 128256, hidden_size: 8192, intermediate_size: 28672,
           num_hidden_layers: 80, num_attention_heads: 64, num_key_value_heads: 8}
data: {sequence_length: 1024}
batch: {global: 128, micro: 1}
machine: h100
ranks: 32
)");
  const json plan = Plan({});
  constexpr int64_t kParameters = 70'553'706'496;
  CHECK(plan.at("parameters") == kParameters);
  CHECK(plan.at("micro_steps") == 4);
  CHECK(plan.at("budget_bytes") == 80'000'000'000);
  CHECK(plan.at("device_bytes") <= 80'000'000'000);
  CHECK(plan.at("min_device_bytes") <= plan.at("device_bytes"));
  // A master and two moments, all fp32. They fit, so they stay.
  CHECK(plan.at("uploaded_bytes") == 0);
  CHECK(plan.at("device_bytes") > 12 * kParameters / 32);
  CHECK(plan.at("disk_bytes") == 0);
  // No step beats its layers' products at the card's peak.
  CHECK(plan.at("compute_seconds") > 6 * 68e9 * 4 * 1024 / 790e12);
  CHECK(plan.at("step_seconds") >= plan.at("compute_seconds"));
}

TEST_CASE_METHOD(Planner,
                 "a run's peak memory is its plan and a small allowance") {
  // Code, libraries and stacks, as docs/inspecting.md states.
  constexpr int64_t kAllowance = 64 * kMiB;
  Strings settings = {
      "model.config={hidden_size: 512, intermediate_size: 1408}",
      "model.config={num_hidden_layers: 4, num_attention_heads: 8}",
      "ranks=2",
      "batch.micro=1",
      "steps=2",
      "data.validation=0.02"};
  [[maybe_unused]] int64_t for_layers = 0;
  SECTION("with ample memory") {}
  SECTION("with 100 layers, whose planning takes much memory") {
    for_layers = 100 * kMiB / 2;
    settings[0] = "model.config={hidden_size: 112, intermediate_size: 256}";
    settings[1] =
        "model.config={num_hidden_layers: 100, num_attention_heads: 2}";
    settings.emplace_back("batch={global: 2}");
  }
  SECTION("with the least") {
    settings.push_back("memory.device=" +
                       Plan(settings).at("min_device_bytes").dump());
  }
  const Outcome outcome = Train(settings);
  CheckEnded(outcome, 0);
  const json plan = PlanOfRun();
  const int64_t planned = 2 * (plan.at("device_bytes").get<int64_t>() +
                               plan.at("host_bytes").get<int64_t>());
  CHECK(planned > 3 * kAllowance);
  CHECK(outcome.peak_resident_bytes > planned / 10 * 9);
  // A sanitizer's shadow memory is in no plan.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  CHECK(outcome.peak_resident_bytes <= planned + kAllowance + for_layers);
#endif
}

TEST_CASE_METHOD(Planner,
                 "a layer that stays whole is blamed on its own width") {
  const auto plan = [&](const std::string& type) {
    return Shardwright({"plan", "run.yaml", "ranks=2", "parallel.tensor=2",
                        "model.config.model_type=" + type,
                        "model.config.intermediate_size=23",
                        "model.config={pad_token_id: 0, eos_token_id: 1}"});
  };
  CheckEnded(plan("olmo2"), 0,
             {"q_proj whole: norm in model.layers.*.self_attn.q_norm needs",
              "gate_proj whole: 2 does not divide its width of 23"});
  CheckEnded(plan("phi3"), 0,
             {"gate_up_proj whole: 2 does not divide its width of 23"});
}

TEST_CASE_METHOD(Planner,
                 "a refusal counts a mesh's communicators as reserve") {
  // The driver's 2 GiB, and 512 MiB each for tensor's one and shard's two.
  CheckEnded(
      Shardwright({"plan", "run.yaml", "device=cuda", "machine=h100", "ranks=4",
                   "parallel.tensor=2", "memory.device=3GiB"}),
      2, {"reserved for the driver 3.5 GiB"});
}

TEST_CASE_METHOD(Planner, "the default CPU profile knows its bf16 rate") {
  const auto seconds = [&](const std::string& type, const char* limit) {
    const Outcome outcome = Shardwright(
        {"plan", "run.yaml", "--json", "model.config.hidden_size=1024",
         "model.config.num_attention_heads=16",
         "model.config.intermediate_size=1024", "data.sequence_length=1024",
         "batch.micro=1", "precision.compute=" + type},
        {.environment = {{"ONEDNN_MAX_CPU_ISA", limit}}});
    CheckEnded(outcome, 0);
    return json::parse(outcome.out).at("step_seconds").get<double>();
  };
  // 16 bits always save a little time in memory.
  const auto gains = [&](const std::string& type, const char* limit) {
    return seconds(type, limit) < 0.6 * seconds("fp32", limit);
  };
  CHECK(gains("bf16", "ALL") == (__builtin_cpu_supports("avx512bf16") != 0));
  CHECK(!gains("bf16", "AVX512_CORE"));
  CHECK(!gains("fp16", "ALL"));
}

TEST_CASE_METHOD(Planner, "calibrate writes a profile that plans and trains") {
  const MachineProfile guess = GenericCpuProfile(1, 1);
  folder_.Write("here.yaml", ToYaml(guess));
  CheckEnded(
      Shardwright(
          {"calibrate", "--device=cpu", "--output=here.yaml", "--disk=."},
          {.folder = "/",
           .environment = {{"BUILD_WORKING_DIRECTORY", folder_.path()}}}),
      0);
  CHECK(folder_.List() == Strings{"here.yaml", "run.yaml", "text.txt"});

  const MachineProfile profile = Must(LoadProfile(folder_ / "here.yaml"));
  CHECK(profile.device == DeviceKind::kCpu);
  CHECK((profile.fp32_flops != guess.fp32_flops ||
         profile.memory_rate != guess.memory_rate));
  CHECK(profile.host_memory_rate ==
        Catch::Approx(profile.memory_rate * profile.processors).epsilon(0.02));
  CHECK(profile.inside_node != guess.inside_node);
  CHECK(profile.between_nodes == guess.between_nodes);
  CHECK(StrContains(folder_.Read("here.yaml"), "# Not measured"));
  CHECK(!StrContains(folder_.Read("here.yaml"), "no --disk"));

  const json plan = Plan({"machine=here.yaml"});
  CHECK(plan.at("budget_bytes") == Plan({}).at("budget_bytes"));
  CheckEnded(Train({"machine=here.yaml"}), 0);
  CHECK(PlanOfRun().at("step_seconds") == plan.at("step_seconds"));
}

}  // namespace
}  // namespace shardwright::testing
