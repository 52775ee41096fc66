// PEFT folders and adapters' checkpoints, through every command.

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

class Adapting : public User {
 protected:
  using Json = nlohmann::json;

  static std::string Parity(const std::string& name) {
    return std::filesystem::absolute("tests/parity/fixture/" + name);
  }

  // Copies a model to base/ and PEFT's adapter for it to first/, and writes a
  // config for PEFT's steps that names neither. Returns PEFT's record.
  Json Prepare(const std::string& model, const std::string& optimizer) const {
    const std::string adapters = "adapters/" + model + "/";
    for (const auto& [from, to] : {std::pair{model + "/model", "base"},
                                   std::pair{adapters + "first", "first"}}) {
      std::filesystem::create_directory(folder_ / to);
      for (const auto& file :
           std::filesystem::directory_iterator(Parity(from))) {
        folder_.Write((to / file.path().filename()).native(),
                      Must(io::ReadText(file.path(), io::kMaxJsonBytes)));
      }
    }
    SetOptions({{"base_model_name_or_path", "base"}});
    Json record =
        Must(io::ReadJsonObject(Parity(adapters + optimizer + ".json")));
    Json config = {{"data",
                    {{"train", Parity(record.at("data"))},
                     {"sequence_length", record.at("sequence_length")},
                     {"shuffle", false}}},
                   {"batch", {{"global", record.at("batch")}}},
                   {"steps", 5},
                   {"optimizer", {{"type", optimizer}}},
                   {"schedule", {{"warmup_steps", record.at("warmup_steps")}}},
                   {"device", "cpu"},
                   {"threads", 1},
                   {"output", {{"dir", "out"}}}};
    for (const char* key : {"lr", "weight_decay", "clip_norm"})
      config["optimizer"][key] = record.at(key);
    if (optimizer == "adamw") config["optimizer"]["betas"] = record.at("betas");
    folder_.Write("run.yaml", config.dump());
    return record;
  }

  Json Options(const std::string& folder) const {
    return Json::parse(folder_.Read(folder + "/adapter_config.json"));
  }

  void SetOptions(const Json& changes) const {
    Json options = Options("first");
    options.update(changes);
    folder_.Write("first/adapter_config.json", options.dump());
  }

  double Loss(const Strings& settings) const {
    return Result(Strings{"eval", "run.yaml"} + settings).at("loss");
  }

  Json Continuation(const std::string& model) const {
    return Result({"sample", model, "--prompt=1, 2", "--max-tokens=8",
                   "--device=cpu"})
        .at("completion_ids");
  }

  std::string Matrices(const std::string& folder) const {
    return folder_.Read(folder + "/adapter_model.safetensors");
  }
};

TEST_CASE_METHOD(Adapting, "a run goes on from PEFT's adapter as PEFT does") {
  std::string model = "untied";
  SECTION("Llama") {}
  SECTION("GPT-2, whose weights are transposed") { model = "gpt2"; }
  SECTION("some layers of Mixtral") { model = "mixtral"; }
  const Json losses =
      Prepare(model, model == "untied" ? "adamw" : "sgd").at("loss");
  const auto near = [](double loss) {
    return Catch::Approx(loss).epsilon(1e-5);
  };

  CheckEnded(Train({"model.adapter=first", "stop_after=2", "ranks=2"}), 0);
  CheckEnded(Train({"model.from=base", "model.adapter=first"}), 0,
             {"Resuming after step 2"});
  const Json ours = Metric("loss");
  REQUIRE(ours.size() == losses.size());
  for (size_t i = 0; i < ours.size(); ++i) CHECK(ours[i] == near(losses[i]));
  CHECK_FALSE(std::filesystem::exists(folder_ / "out/model"));
  for (const auto& [name, tensor] : Must(io::OpenSafetensors(
           folder_ / "out/checkpoints/step-5/rank-00000.safetensors"))) {
    CHECK(absl::StrContains(name, ".lora_"));
  }

  CheckEnded(Shardwright({"export", "first", "merged", "--merge"}), 0);
  CheckEnded(Train({"model.from=merged", "steps=1", "output.dir=whole"}), 0);
  CHECK(Metric("loss", "whole")[0] == near(losses[0]));

  CheckEnded(Shardwright({"export", "out", "again"}), 0);
  CHECK(Matrices("again") == Matrices("out/adapter"));
  CHECK(Options("again") == Options("out/adapter"));
  CheckEnded(Shardwright({"export", "out", "tuned", "--merge"}), 0);
  const double tuned = Loss({"model.from=tuned"});
  CHECK(tuned != near(Loss({"model.from=merged"})));
  CHECK(Loss({"model.from=out"}) == near(tuned));
  CHECK(Loss({"model.from=out/checkpoints/step-5"}) == near(tuned));
  CHECK(Continuation("out/adapter") == Continuation("tuned"));
}

TEST_CASE_METHOD(Adapting, "a new adapter's folder says all that it needs") {
  Prepare("mixtral", "sgd");
  const Strings run = {"model.from=base", "lora={rank: 2, dropout: 0.1}",
                       "model.config.rms_norm_eps=0.1", "sample.prompt=1, 2",
                       "data.validation=0.2"};
  const Outcome outcome = Train(run);
  CheckEnded(outcome, 0, {"leaves the experts and their routers"});
  CHECK(absl::StrContains(outcome.out, "Sample:\n1, 2"));
  const Json options = Options("out/adapter");
  CHECK(options.at("target_modules") ==
        Json{"q_proj", "k_proj", "v_proj", "o_proj"});
  CHECK(options.at("lora_alpha") == 2);
  CHECK(options.at("lora_dropout") == 0.1);
  CHECK(std::filesystem::equivalent(
      options.at("base_model_name_or_path").get<std::string>(),
      folder_ / "base"));
  CHECK(Loss({"model.from=out/adapter", "data.validation=0.2"}) ==
        Catch::Approx(Metric("validation_loss").back()).epsilon(1e-6));
  CHECK(absl::StrContains(Train(run).out, "already finished"));
  CHECK(absl::StrContains(Shardwright({"train", "out/config.yaml"}).out,
                          "already finished"));
}

TEST_CASE_METHOD(Adapting, "an adapter's drawn base is drawn again") {
  const Strings run = {"lora.rank=2", "precision.compute=bf16"};
  CheckEnded(Train(run + Strings{"output.dir=straight"}), 0);
  CheckEnded(Train(run + Strings{"stop_after=2"}), 0);
  CheckEnded(Train(run + Strings{"seed=5"}), 2, {"its base has changed"});
  CheckEnded(Train(), 2, {"which trained an adapter"});
  CheckEnded(Train(run), 0);
  CHECK(Matrices("out/adapter") == Matrices("straight/adapter"));
  CHECK(Loss(run + Strings{"model.from=out"}) < Loss(run));
}

TEST_CASE_METHOD(Adapting, "an adapter stays with the 4-bit base that it had") {
  Prepare("gpt2", "sgd");
  const Strings run = {"model.from=first", "model.quantize=nf4",
                       "data.validation=0.2"};
  CheckEnded(Train(run + Strings{"output.dir=straight"}), 0);
  CheckEnded(Train(run + Strings{"stop_after=2"}), 0);
  CheckEnded(Train(run), 0, {"Resuming"});
  CHECK(Matrices("out/adapter") == Matrices("straight/adapter"));

  CheckEnded(Shardwright({"export", "out", "merged", "--merge"}), 0);
  const auto validated =
      Catch::Approx(Metric("validation_loss").back()).epsilon(1e-5);
  CHECK(Loss({"model.from=out", "data.validation=0.2"}) == validated);
  CHECK(Loss({"model.from=merged", "data.validation=0.2"}) == validated);
  CHECK(Loss({"model.from=out", "data.validation=0.2",
              "model.quantize=none"}) != validated);
}

TEST_CASE_METHOD(Adapting, "a changed base is refused") {
  Prepare("gpt2", "sgd");
  const Strings run = {"model.from=base", "lora.rank=2"};
  CheckEnded(Train(run + Strings{"stop_after=1"}), 0);
  SetLastWeight("base/model.safetensors", 3);
  CheckEnded(Train(run), 2, {"its base has changed", "model.from"});

  std::filesystem::rename(folder_ / "base", folder_ / "moved");
  const Strings merge = {"export", "out", "merged", "--merge"};
  CheckEnded(Shardwright({"export", "out", "peft"}), 0);
  CheckEnded(Shardwright(merge), 2, {"No such file", "--base"});
  CheckEnded(Shardwright(merge + Strings{"--base=moved"}), 0);
}

TEST_CASE_METHOD(Adapting, "an adapter outlasts the run that made its base") {
  Prepare("gpt2", "sgd");
  const Strings whole = {"model.from=base", "output.dir=whole",
                         "checkpoint.keep=1"};
  CheckEnded(Train(whole + Strings{"steps=1"}), 0);
  Strings run = {"model.from=whole", "lora.rank=2"};
  SECTION("on its model") {}
  SECTION("on its checkpoint") { run[0] += "/checkpoints/step-1"; }
  SECTION("through a link") {
    std::filesystem::create_directory_symlink("whole/model", folder_ / "link");
    run[0] = "model.from=link";
  }
  SECTION("that a PEFT folder names") {
    SetOptions({{"base_model_name_or_path", "whole/model"}});
    run = {"model.from=first"};
  }
  CheckEnded(Train(run + Strings{"output.dir=straight"}), 0, {"Keeping"});
  CheckEnded(Train(run + Strings{"stop_after=2"}), 0);
  const double loss = Loss({"model.from=straight"});

  CheckEnded(Train(whole + Strings{"steps=3"}), 0);
  REQUIRE_FALSE(std::filesystem::exists(folder_ / "whole/checkpoints/step-1"));
  CHECK(Loss({"model.from=straight"}) == loss);
  CheckEnded(Train(run), 0, {"Resuming after step 2"});
  CHECK(Matrices("out/adapter") == Matrices("straight/adapter"));
  CHECK(absl::StrContains(Train(run).out, "already finished"));

  std::filesystem::remove_all(folder_ / "whole");
  std::filesystem::rename(folder_ / "out", folder_ / "moved");
  CheckEnded(Shardwright({"export", "moved", "merged", "--merge"}), 0);
  CHECK(Loss({"model.from=merged"}) == Catch::Approx(loss).epsilon(1e-5));
  CheckEnded(Train({"model.from=moved", "steps=1", "output.dir=further"}), 0);
  std::filesystem::remove_all(folder_ / "moved");
  CheckEnded(Shardwright({"eval", "run.yaml", "model.from=further"}), 0);
}

TEST_CASE_METHOD(Adapting, "an adapter does not lose its base") {
  Prepare("gpt2", "sgd");
  CheckEnded(Train({"model.from=base", "stop_after=1"}), 0);
  const Strings over = {"lora.rank=2", "output.overwrite=true"};
  CheckEnded(Train(over + Strings{"model.from=out"}), 0);
  REQUIRE_FALSE(std::filesystem::exists(folder_ / "out/checkpoints/step-1"));
  const double loss = Loss({"model.from=out"});
  CheckEnded(Shardwright({"export", "out", "peft"}), 0);
  CheckEnded(Train(over + Strings{"model.from=base"}), 0);
  CHECK(Loss({"model.from=peft"}) == loss);
  CheckEnded(Shardwright({"export", "first", "base", "--merge", "--overwrite"}),
             2, {"is the adapter's base"});
}

TEST_CASE_METHOD(Adapting, "a run merges to the adapter that it evaluates") {
  Prepare("gpt2", "sgd");
  CheckEnded(Train({"model.from=first"}), 0);
  const double unedited = Loss({"model.from=out"});
  Json options = Options("out/adapter");
  options["lora_alpha"] = 50;
  folder_.Write("out/adapter/adapter_config.json", options.dump());
  CheckEnded(Shardwright({"export", "out", "merged", "--merge"}), 0);
  const auto edited = Catch::Approx(Loss({"model.from=out"})).epsilon(1e-5);
  CHECK(unedited != edited);
  CHECK(Loss({"model.from=merged"}) == edited);
}

TEST_CASE_METHOD(Adapting, "a stopped run's adapter gets an adapter's rate") {
  const Json record = Prepare("gpt2", "sgd");
  CheckEnded(Train({"model.from=first", "stop_after=1"}), 0);
  CheckEnded(Shardwright({"train", "model.from=out", "steps=1", "device=cpu",
                          "data.train=" + Parity(record.at("data")),
                          "data.sequence_length=8", "output.dir=further"}),
             0, {"optimizer.lr=2.0e-04"});
}

TEST_CASE_METHOD(Adapting, "what an adapter cannot do is refused by name") {
  Prepare("untied", "adamw");
  const Json original = Options("first");
  for (const Json& option : std::vector<Json>{{{"use_dora", true}},
                                              {{"rank_pattern", {{"up", 2}}}},
                                              {{"modules_to_save", {"norm"}}},
                                              {{"bias", "all"}},
                                              {{"init_lora_weights", "pissa"}},
                                              {{"peft_type", "IA3"}},
                                              {{"next_year", 1}}}) {
    SetOptions(option);
    CheckEnded(Train({"model.from=first"}), 2, {option.begin().key()});
    folder_.Write("first/adapter_config.json", original.dump());
  }
  for (const auto& [settings, cause] :
       std::vector<std::pair<Strings, std::string>>{
           {{"model.from=first", "lora.rank=4"}, "the adapter has 3"},
           {{"model.from=first", "lora.targets=[q_proj]"}, "the adapter has ["},
           {{"model.from=first", "model.freeze=*norm*"}, "model.freeze cannot"},
           {{"model.from=base", "model.adapter=base"}, "not an adapter's"},
           {{"model.from=base", "lora={rank: 2, targets: [query]}"},
            "'query', which matches no linear layer"},
           {{"model.from=base", "lora.rank=2", "model.add_tokens=[x]"},
            "model.add_tokens cannot"},
           {{"model.from=" + Parity("tied/model"), "model.adapter=first"},
            "is for another model"}}) {
    CheckEnded(Train(settings), 2, {cause});
  }
  CheckEnded(Shardwright({"export", "first", "copy"}), 2, {"add --merge"});
  CheckEnded(Shardwright({"export", "base", "copy", "--merge"}), 2,
             {"is not an adapter"});
  CHECK_FALSE(std::filesystem::exists(folder_ / "out"));
}

}  // namespace
}  // namespace shardwright::testing
