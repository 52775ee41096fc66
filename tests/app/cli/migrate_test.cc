// fp16 and imported configs, through the real program.

#include <string>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

using absl::StrContains;

TEST_CASE_METHOD(User, "an imported run and its native.yaml train alike") {
  folder_.Write("ds.json", R"({
    "fp16": {"enabled": true, "initial_scale_power": 8},
    "gradient_accumulation_steps": 2, "communication_data_type": "fp16",
    "scheduler": {"type": "WarmupDecayLR", "params": {"warmup_num_steps": 2}},
    "zero_optimization": {"stage": 2, "cpu_offload": true, "overlap_comm": true}})");
  const Strings run = {"deepspeed=ds.json", "ranks=2"};
  CheckEnded(Train(run), 0,
             {"applied    fp16.enabled: precision.compute=fp16",
              "no effect  zero_optimization.overlap_comm", "native.yaml"});
  CHECK(Metric("lr") == nlohmann::json{0, 0, 0.01, 0.01});
  CHECK(Metric("loss_scale") == nlohmann::json{256, 256, 256, 256});
  CHECK(StrContains(Train(run).out, "already finished"));

  const Outcome native =
      Shardwright({"train", "out/native.yaml", "output.dir=native"});
  CheckEnded(native, 0);
  CHECK(!StrContains(native.err, "no effect"));
  CHECK(folder_.Read("native/model/model.safetensors") ==
        folder_.Read("out/model/model.safetensors"));

  CheckEnded(Train({"output.overwrite=true"}), 0);
  CHECK(folder_.List("out") == Strings{"checkpoints", "config.yaml",
                                       "metrics.jsonl", "model", "summary.json",
                                       "tensorboard"});
}

TEST_CASE_METHOD(User, "a resumed run says that it keeps its loss scale") {
  CheckEnded(Train({"precision.compute=fp16", "precision.loss_scale.initial=64",
                    "stop_after=2"}),
             0);
  CheckEnded(
      Train({"precision.compute=fp16", "precision.loss_scale.initial=8"}), 0,
      {"no effect, as the scale goes on from 64"});
}

TEST_CASE_METHOD(User, "an imported stage that is clearly slower gets a note") {
  folder_.Write(
      "ds.json",
      "zero_optimization: {stage: 3}\ngradient_accumulation_steps: 2");
  const std::string note = "sharding.stage=auto is predicted to be";
  const Strings slow = {"plan", "run.yaml", "deepspeed=ds.json", "ranks=2",
                        "throttle.link=1MB/s"};
  CheckEnded(Shardwright(slow), 0, {note, "as fast as stage 3"});
  folder_.Write("ds.json", "zero_optimization: {stage: 1}");
  const Outcome alone = Shardwright({"plan", "run.yaml", "deepspeed=ds.json"});
  CheckEnded(alone, 0, {"sharding.stage=1"});
  CHECK(!StrContains(alone.err, note));
}

TEST_CASE_METHOD(User, "M6: a collapsed loss scale ends the run with a clue") {
  CheckEnded(Train({"precision.compute=fp16", "steps=30", "optimizer.lr=1000"}),
             1,
             {"step 19 overflowed at the least loss scale",
              "the first tensor to overflow is the f16[", "model.layers.0"});
  CHECK(Metric("skipped").size() == 19);
}

TEST_CASE_METHOD(User, "skips at a falling scale do not count against bf16") {
  CheckEnded(Train({"precision={compute: fp16, loss_scale: {initial: 1e18}}",
                    "steps=14", "stop_after=12"}),
             0);
  CHECK(Metric("skipped").back() == true);
  CheckEnded(Train({"precision.compute=bf16", "steps=14"}), 0, {"Resuming"});
  CHECK(Metric("skipped").back() == false);
}

TEST_CASE_METHOD(User,
                 "a run that ends while its scale falls has not diverged") {
  CheckEnded(
      Train({"precision.compute=fp16", "precision.loss_scale.initial=1e12"}), 0,
      {"warning: every step overflowed"});
}

}  // namespace
}  // namespace shardwright::testing
