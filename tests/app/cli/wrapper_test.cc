// A text model inside a multimodal wrapper, through every command.

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <string>
#include <thread>

#include "absl/strings/match.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

// The Gemma 3 wrapper is in base/.
class WrapperUser : public User {
 protected:
  using Tensors = std::map<std::string, std::string>;

  WrapperUser() {
    for (const auto& file :
         std::filesystem::directory_iterator(Published("gemma3"))) {
      const io::InputFile input = Must(io::InputFile::Open(file.path()));
      folder_.Write("base/" + file.path().filename().native(),
                    Must(input.ReadUpTo(0, input.size())));
    }
    folder_.Write("base/processor_config.json", "{}");
    const nlohmann::json config = {
        {"model", {{"from", "base"}}},
        {"data",
         {{"train", Published("tokens.jsonl")}, {"sequence_length", 8}}},
        {"batch", {{"global", 2}}},
        {"steps", 4},
        {"optimizer", {{"lr", 0.01}}},
        {"device", "cpu"},
        {"threads", 1},
        {"output", {{"dir", "out"}}}};
    folder_.Write("run.yaml", config.dump());
    vision_ = Read("base/model.safetensors", false);
  }

  static std::string Published(const std::string& name) {
    return std::filesystem::absolute("tests/models/hf/published/" + name);
  }

  static Catch::Approx LossInTransformers(const std::string& model) {
    const double loss =
        Must(io::ReadJsonObject(Published("losses.json"))).at(model);
    return Catch::Approx(loss).epsilon(1e-5);
  }

  double Loss(const Strings& settings) const {
    return Result(Strings{"eval", "run.yaml"} + settings).at("loss");
  }

  // The bytes of each tensor in a file that is, or is not, the text model's.
  Tensors Read(const std::string& file, bool of_text) const {
    const std::string bytes = folder_.Read(file);
    Tensors tensors;
    for (const auto& [name, tensor] :
         Must(io::OpenRawSafetensors(folder_ / file))) {
      if (absl::StrContains(name, "language_model.") != of_text) continue;
      tensors[name] = bytes.substr(tensor.start,
                                   Elements(tensor.shape) * tensor.type.bytes);
    }
    return tensors;
  }

  void CheckWhole(const std::string& model) const {
    CAPTURE(model);
    CHECK((Read(model + "/model.safetensors", false) == vision_));
    CHECK(folder_.Read(model + "/processor_config.json") == "{}");
    CHECK(nlohmann::json::parse(folder_.Read(model + "/config.json"))
              .at("architectures")
              .at(0) == "Gemma3ForConditionalGeneration");
  }

  Tensors vision_;
};

TEST_CASE_METHOD(WrapperUser, "a wrapper's loss is that of transformers") {
  CHECK(Loss({}) == LossInTransformers("gemma3"));
  CHECK(Loss({"model.from=" + Published("mistral3")}) ==
        LossInTransformers("mistral3"));
  CHECK(Loss({"model.adapter=" + Published("gemma3-adapter")}) ==
        LossInTransformers("gemma3-adapter"));
}

TEST_CASE_METHOD(WrapperUser, "a wrapper's run outlasts its source") {
  CheckEnded(Train({"stop_after=2", "ranks=2"}), 0, {"Carrying 34 other"});
  const std::string weights = folder_.Read("base/model.safetensors");
  // The last tensor of the file is the vision tower's.
  SetLastWeight("base/model.safetensors", 5);
  CheckEnded(Train(), 2, {"model.from.checksum.carried was"});
  folder_.Write("base/model.safetensors", weights);

  // The source goes away in the middle of a run, which a signal then ends.
  const auto remove_source = [&](int /*process*/) {
    std::filesystem::rename(folder_ / "base", folder_ / "gone");
    const auto has_stepped = [&] {
      return std::ranges::count(folder_.Read("out/metrics.jsonl"), '\n') > 2;
    };
    for (int i = 0; i < 3000 && !has_stepped(); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  };
  const Launch launch{.signal = SIGTERM,
                      .signal_after = "Resuming after step 2",
                      .before_signal = remove_source};
  CHECK(absl::StrContains(
      Train({"steps=1e9", "checkpoint.every=1e6"}, launch).err,
      "The same command resumes"));
  CheckEnded(Shardwright({"export", "out", "exported"}), 0);
  CheckWhole("exported");

  CheckEnded(Train({"model.from=out", "output.dir=next"}), 0);
  CheckWhole("next/model");
  CHECK(Loss({"model.from=next/model"}) < Loss({"model.from=gone"}));
}

TEST_CASE_METHOD(WrapperUser, "an adapter has the wrapper's names") {
  const std::string layer = "model.language_model.layers.0.self_attn.q_proj";
  CheckEnded(Train({"lora={rank: 2, targets: [q_proj]}"}), 0);
  CheckEnded(Shardwright({"export", "out", "again"}), 0);
  for (const std::string folder : {"out/adapter", "again"}) {
    CHECK(nlohmann::json::parse(folder_.Read(folder + "/adapter_config.json"))
              .at("target_modules") == nlohmann::json::array({layer}));
    CHECK(Read(folder + "/adapter_model.safetensors", true)
              .contains("base_model.model." + layer + ".lora_B.weight"));
  }
  CHECK_FALSE(std::filesystem::exists(
      folder_ / "out/checkpoints/step-4/carried.safetensors"));

  CheckEnded(Shardwright({"export", "out", "merged", "--merge"}), 0);
  CheckWhole("merged");
  const double tuned = Loss({"model.from=merged"});
  CHECK(tuned != LossInTransformers("gemma3"));
  CHECK(Loss({"model.from=again"}) == Catch::Approx(tuned).epsilon(1e-5));
}

}  // namespace
}  // namespace shardwright::testing
