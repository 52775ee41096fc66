// Names on the hub and checkpoints as models, and commands with no config file.

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_approx.hpp"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/io/input.h"
#include "shardwright/tests/app/cli/user.h"
#include "shardwright/tests/hub/local_hub.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrContains;
using nlohmann::json;

constexpr const char* kName = "model.from=org/tiny";
constexpr const char* kTemplate = "additional_chat_templates/tools.jinja";

std::string OldRun(const std::string& name) {
  return fs::absolute("tests/app/cli/fixture/data-version-1") / name;
}

// The hub has the model in base/model, which has a tokenizer.
class HubUser : public User {
 protected:
  HubUser() {
    CheckEnded(Shardwright({"export", OldRun("out"), "base/model"}), 0);
    for (const std::string& name : folder_.List("base/model")) {
      files_[name] = folder_.Read("base/model/" + name);
    }
    files_[kTemplate] = "{{ messages }}";
    files_["pytorch_model.bin"] = files_["README.md"] = "unwanted";
    commit_ = hub_.Commit(files_);
    fs::copy(OldRun("part-1.txt"), folder_ / "words.txt");
    folder_.Write("run.yaml", R"({data: {train: words.txt, sequence_length: 4},
        steps: 4, batch: {global: 2}, device: cpu, threads: 1,
        output: {dir: out}})");
  }

  Outcome Online(const Strings& arguments) const {
    return Shardwright(arguments, online_);
  }
  bool Stores(const std::string& text, const std::string& dir = "out") const {
    return StrContains(folder_.Read(dir + "/config.yaml"), text);
  }
  json Loss(const std::string& from) const {
    return Result({"eval", "run.yaml", "model.from=" + from})["loss"];
  }

  LocalHub hub_;
  LocalHub::Files files_;
  std::string commit_;
  Launch online_{.environment = hub_.Environment(folder_ / "home")};
};

TEST_CASE_METHOD(HubUser, "a name trains as its folder does") {
  online_.environment["HF_TOKEN"] = "hf_secret";
  CheckEnded(Online({"plan", "run.yaml", kName}), 0);
  CHECK(hub_.TakeDownloads() == Strings{"config.json"});

  const Outcome outcome = Train({kName}, online_);
  CheckEnded(outcome, 0, {"Downloading org/tiny/model.safetensors"});
  CHECK(hub_.TakeDownloads() == Strings{kTemplate, "tokenizer.json",
                                        "tokenizer_config.json",
                                        "model.safetensors"});
  CheckEnded(Train({"model.from=base/model", "output.dir=local"}), 0);
  CHECK(Metrics() == Metrics("local"));
  CHECK(folder_.Read(absl::StrCat("out/model/", kTemplate)) ==
        "{{ messages }}");

  CHECK(!StrContains(outcome.out + outcome.err, "hf_secret"));
  for (const auto& entry : fs::recursive_directory_iterator(folder_.path())) {
    if (!entry.is_regular_file()) continue;
    const fs::path name = entry.path().lexically_relative(folder_.path());
    CHECK(!StrContains(folder_.Read(name.native()), "hf_secret"));
  }

  online_.environment["HF_HUB_OFFLINE"] = "1";
  const Outcome sampled =
      Online({"sample", "org/tiny", "--prompt=the", "--tokenizer", "org/tiny"});
  CheckEnded(sampled, 0);
  CHECK(sampled.out ==
        Shardwright({"sample", "base/model", "--prompt=the"}).out);
  CHECK(hub_.hub().TakeRequests().empty());
}

TEST_CASE_METHOD(HubUser, "one failed request does not strand a partial copy") {
  CheckEnded(Online({"plan", "run.yaml", kName}), 0);
  std::atomic<int> requests = 0;
  hub_.SetFault([&](const Request& /*request*/, Reply& reply) {
    if (requests++ == 0) reply = {.status = 503};
  });
  CheckEnded(Train({kName}, online_), 0,
             {"Downloading org/tiny/model.safetensors"});
  hub_.SetFault(nullptr);
}

TEST_CASE_METHOD(HubUser, "a preview needs no weights, and leaves no folder") {
  const Outcome outcome =
      Online({"preview", kName, "data.train=words.txt",
              "data.sequence_length=4", "--count=2", "--json"});
  CheckEnded(outcome, 0);
  CHECK(std::ranges::count(outcome.out, '\n') == 2);
  CHECK(outcome.out == Shardwright({"preview", "run.yaml", "--count=2",
                                    "--json", "model.from=" + OldRun("out")})
                           .out);
  CHECK(hub_.cdn().TakeRequests().empty());
  CHECK(!fs::exists(folder_ / "runs"));
  CHECK(!fs::exists(folder_ / "out"));
}

TEST_CASE_METHOD(HubUser, "a run keeps its commit when the branch moves") {
  CheckEnded(Train({kName, "output.dir=unbroken"}, online_), 0);
  CheckEnded(Train({kName, "stop_after=2"}, online_), 0);
  CHECK(Stores("hf://org/tiny@" + commit_));
  CHECK(!Stores(folder_ / "home"));
  SetLastWeight("base/model/model.safetensors", 0.5F);
  files_["model.safetensors"] = folder_.Read("base/model/model.safetensors");
  const std::string later = hub_.Commit(files_);

  fs::remove_all(folder_ / "home");
  CheckEnded(Train({kName}, online_), 0, {commit_, "Resuming after step 2"});
  CHECK(Metrics() == Metrics("unbroken"));
  CHECK(StrContains(Train({kName}, online_).out, "already finished"));
  CheckEnded(Train({absl::StrCat(kName, "@", later)}, online_), 2,
             {"differs in 'model.from'"});

  CheckEnded(Online({"train", "out/config.yaml", "output.dir=again"}), 0);
  CHECK(Metrics("again") == Metrics("unbroken"));
  CheckEnded(Train({kName, "output.dir=new"}, online_), 0);
  CHECK(Stores(later, "new"));
}

TEST_CASE_METHOD(HubUser, "an index says which weights are downloaded") {
  files_["part.safetensors"] = files_.extract("model.safetensors").mapped();
  const auto evaluate = [&](const std::string& file) {
    files_["model.safetensors.index.json"] =
        json{{"weight_map", {{"model.norm.weight", file}}}}.dump();
    hub_.Commit(files_);
    return Online({"eval", "run.yaml", kName, "--json"});
  };
  CHECK(json::parse(evaluate("part.safetensors").out)["loss"] ==
        Loss("base/model"));
  CheckEnded(evaluate("../../../part.safetensors"), 2, {"not a file inside"});
  CheckEnded(evaluate("other.safetensors"), 2, {"has no other.safetensors"});
  CHECK(!fs::exists(folder_ / "out"));
}

TEST_CASE_METHOD(HubUser, "pickled weights come if there are no others") {
  const fs::path model = fs::absolute("tests/models/hf/published/mistral3");
  files_ = {{"preprocessor_config.json", "{}"}};
  for (const fs::path& path : fs::directory_iterator(model)) {
    const io::InputFile file = Must(io::InputFile::Open(path));
    files_[path.filename()] = Must(file.ReadUpTo(0, file.size()));
  }
  hub_.Commit(files_);
  const Strings data = {
      "data.train=" + (model.parent_path() / "tokens.jsonl").native(),
      "data.sequence_length=8"};
  CheckEnded(Train(data + Strings{kName}, online_), 0,
             {"Downloading org/tiny/pytorch_model-00002-of-00002.bin"});
  CHECK(folder_.List("out/model") == Strings{"config.json", "model.safetensors",
                                             "preprocessor_config.json"});
  CheckEnded(
      Train(data + Strings{"model.from=" + model.native(), "output.dir=local"}),
      0);
  CHECK(Metrics() == Metrics("local"));
}

TEST_CASE_METHOD(HubUser, "a model that cannot train costs no weights") {
  SECTION("with no weights that can be read") {
    files_.erase("model.safetensors");
    files_["model.gguf"] = files_.extract("pytorch_model.bin").mapped();
    hub_.Commit(files_);
    CheckEnded(Train({kName}, online_), 2, {"no other weights can be read"});
  }
  SECTION("of an unknown family") {
    files_["config.json"] = R"({"model_type": "mystery"})";
    hub_.Commit(files_);
    CheckEnded(Train({kName}, online_), 2, {"mystery"});
  }
  CHECK(hub_.cdn().TakeRequests().empty());
}

TEST_CASE_METHOD(HubUser, "a mistyped path gets both readings") {
  CheckEnded(Train({"model.from=bsae/model"}, online_), 2,
             {"has no such model", "/bsae/model: No such file"});
  hub_.hub().TakeRequests();
  fs::create_directory(folder_ / "org");
  CheckEnded(Train({kName}, online_), 2, {"/org/tiny: No such file", "hf://"});
  CHECK(hub_.hub().TakeRequests().empty());
  CheckEnded(Train({"model.from=hf://org/tiny"}, online_), 0);
}

TEST_CASE_METHOD(HubUser, "a signal ends a download that has stalled") {
  hub_.SetFault([](const Request& request, Reply& reply) {
    if (reply.status != 200 || !request.path.ends_with(".safetensors")) return;
    reply.cut = 100;
    reply.stalls = true;
  });
  Launch stopped = online_;
  stopped.signal = SIGINT;
  stopped.signal_after = "model.safetensors";
  CheckEnded(Train({kName}, stopped), 128 + SIGINT);
  CHECK(!fs::exists(folder_ / "out"));
  hub_.SetFault(nullptr);
  CheckEnded(Train({kName}, online_), 0);
}

TEST_CASE_METHOD(HubUser, "a checkpoint is the model that it exports") {
  const std::string step = OldRun("out/checkpoints/step-2");
  const json loss = Loss("base/model");
  for (const std::string& from :
       {step, OldRun("out/checkpoints"), OldRun("out")}) {
    CHECK(Loss(from) == loss);
  }
  CHECK(Result({"sample", step, "--prompt=the"}) ==
        Result({"sample", "base/model", "--prompt=the"}));
  CheckEnded(Shardwright({"plan", "run.yaml", "model.from=" + step}), 0);
  CheckEnded(Train({"model.from=" + step, "model.config.hidden_size=64"}), 2,
             {"and the config calls for"});

  CheckEnded(Train({"model.from=" + step, "ranks=2"}), 0);
  CheckEnded(Train({"model.from=base/model", "ranks=2", "output.dir=local"}),
             0);
  CHECK(Metrics() == Metrics("local"));
  CHECK(folder_.Read("out/model/tokenizer.json") ==
        folder_.Read("local/model/tokenizer.json"));
  CHECK(Loss("out/checkpoints/step-4") == Loss("out/model"));

  const Strings grown = {"model.add_tokens=<new>"};
  CheckEnded(Train(grown + Strings{"model.from=" + step, "output.dir=a"}), 0);
  CheckEnded(Train(grown + Strings{"model.from=base/model", "output.dir=b"}),
             0);
  CHECK(Metrics("a") == Metrics("b"));
  CHECK(json::parse(folder_.Read("a/model/config.json"))["vocab_size"] == 483);

  SetLastWeight("out/checkpoints/step-4/rank-00001.safetensors", 7);
  CheckEnded(Shardwright({"sample", "out/checkpoints", "--prompt=a"}), 2,
             {"step-4 is not a whole checkpoint"});
  CheckEnded(Shardwright({"sample", "out", "--prompt=a"}), 0, {"out/model"});
}

TEST_CASE_METHOD(HubUser,
                 "a run keeps its checkpoint when its source goes on") {
  const Strings source = {"model.from=base/model", "output.dir=source"};
  CheckEnded(Train(source + Strings{"stop_after=1"}), 0);
  CheckEnded(Train({"model.from=source", "stop_after=2"}), 0, {"step-1"});
  CheckEnded(Train(source), 0);
  CheckEnded(Train({"model.from=source"}), 0, {"Resuming after step 2"});
}

TEST_CASE_METHOD(HubUser, "a command with no file fine-tunes for an epoch") {
  // These 81 tokens are 40 samples, so an epoch is 40 steps of one.
  folder_.Write("ids.v2.bin", TokenFile(std::vector<uint16_t>(81, 1)));
  const Strings line = {"train",
                        kName,
                        "data.train=ids.v2.bin",
                        "data.sequence_length=2",
                        "batch.global=1",
                        "device=cpu",
                        "threads=1"};
  CheckEnded(Online(line + Strings{"stop_after=3"}), 0,
             {"epochs=1", "optimizer.lr=2.0e-05", "runs/tiny-ids"});
  CheckEnded(Online(line), 0, {"Resuming after step 3"});
  const json rates = Metric("lr", "runs/tiny-ids");
  REQUIRE(rates.size() == 40);
  CHECK(rates[0].get<double>() == Catch::Approx(1e-5));
  CHECK(rates[1].get<double>() == Catch::Approx(2e-5));
  CHECK(rates[39].get<double>() == Catch::Approx(2e-5 / 38));
  CHECK(StrContains(Online(line).out, "already finished"));
  CheckEnded(Online({"train", "runs/tiny-ids/config.yaml", "output.dir=again"}),
             0);
  CHECK(Metric("lr", "again") == rates);

  CheckEnded(Online(line + Strings{"steps=2", "schedule.type=constant",
                                   "optimizer.lr=0.5", "output.dir=given"}),
             0);
  CHECK(Metric("lr", "given") == json{0.5, 0.5});
  CheckEnded(Online(line + Strings{"model.from=base/model/config.json"}), 0);
  CHECK(Metric("lr", "runs/base-ids")[0].get<double>() == Catch::Approx(3e-4));
  CheckEnded(Train({kName}, online_), 0);
  CHECK(Metric("lr")[0].get<double>() == Catch::Approx(3e-4));
}

TEST_CASE_METHOD(User, "the first argument is a file or a setting") {
  fs::copy(folder_ / "run.yaml", folder_ / "steps=2");
  CheckEnded(Shardwright({"plan", "steps=2"}), 0);
  for (const char* file : {"rnu.yaml", "lr=0.1.yaml", "lr/x=1/config"}) {
    CheckEnded(Shardwright({"plan", file}), 2, {file, "No such file"});
  }
  CheckEnded(Shardwright({"plan", "model.form=x"}), 2, {"did you mean 'from'"});
  CheckEnded(Shardwright({"plan", "steps=3"}), 2, {"error: there is no model"});
  CheckEnded(Shardwright({"eval", "model.from=" + OldRun("out"),
                          "data.train=" + OldRun("part-1.txt"),
                          "data.sequence_length=4", "device=cpu"}),
             0);
  CHECK(!fs::exists(folder_ / "runs"));
}

}  // namespace
}  // namespace shardwright::testing
