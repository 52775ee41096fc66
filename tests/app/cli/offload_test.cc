// Offloading, as a user of the command line meets it.

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/tests/app/cli/user.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;
using absl::StrContains;
using nlohmann::json;

constexpr int64_t kGiB = int64_t{1} << 30;
constexpr const char* kDisk = "memory.disk.path=nvme";
constexpr const char* kToDisk =
    "offload={optimizer: disk, parameters: disk, activations: host}";
constexpr const char* kToHost =
    "offload={optimizer: host, parameters: host, activations: host}";

// A user with an empty folder, nvme/.
class Offloader : public User {
 protected:
  Offloader() { fs::create_directory(folder_ / "nvme"); }

  // All that a run computed: its metrics without their times, and its weights.
  std::string Results(const std::string& dir) const {
    return Metrics(dir).dump() + folder_.Read(dir + "/model/model.safetensors");
  }

  // Paths to the files in nvme/ that a child of this test has open.
  std::vector<fs::path> ScratchFiles(int child) const {
    const std::string folder = fs::canonical(folder_ / "nvme") / "";
    std::vector<fs::path> files;
    for (const auto& entry :
         fs::directory_iterator(absl::StrCat("/proc/", child, "/fd"))) {
      std::error_code closed;
      if (fs::read_symlink(entry, closed).string().starts_with(folder)) {
        files.push_back(entry);
      }
    }
    return files;
  }
};

TEST_CASE_METHOD(
    Offloader,
    "offloading everything changes no bit, and moves what was planned") {
  const Strings layout = GENERATE(
      Strings{"ranks=1", "precision.compute=fp32", "sharding.stage=0"},
      Strings{"ranks=2", "precision.compute=bf16", "sharding.stage=3"});
  const Strings base = layout + Strings{"batch.micro=1", "data.validation=0.1",
                                        "model.config.num_hidden_layers=3",
                                        "output.export=fp32"};
  const Outcome plain = Train(base + Strings{"output.dir=plain"});
  CheckEnded(plain, 0);
  CHECK(!StrContains(plain.err, "Offloading"));

  for (const Strings& offload :
       {Strings{kToHost, "offload.update=device"},
        Strings{kToHost, "offload.update=host"}, Strings{kToDisk, kDisk}}) {
    CAPTURE(layout, offload);
    const bool on_disk = offload.back() == kDisk;
    CheckEnded(Train(base + offload + Strings{"output.overwrite=true"}), 0,
               {"Offloading weights, optimizer state", "activations of ",
                on_disk ? " on disk per rank\n" : " on the host per rank\n"});
    CHECK((Results("out") == Results("plain")));
    CHECK(folder_.List("nvme").empty());

    const json summary = json::parse(folder_.Read("out/summary.json"));
    const json& plan = summary.at("plan");
    for (const char* name : {"uploaded_bytes", "downloaded_bytes", "read_bytes",
                             "written_bytes"}) {
      CAPTURE(name);
      CHECK(summary.at("measured").at(name) == plan.at(name));
      CHECK((plan.at(name) > 0) == (on_disk || StrContains(name, "loaded")));
    }
    for (const auto& [total, parts] : {std::pair("device_bytes", "memory"),
                                       {"host_bytes", "host_memory"},
                                       {"disk_bytes", "disk_memory"}}) {
      CAPTURE(parts);
      int64_t sum = 0;
      for (const json& bytes : plan.at(parts)) {
        CHECK(bytes >= 0);
        sum += bytes.get<int64_t>();
      }
      CHECK(plan.at(total) == sum);
    }
  }
}

TEST_CASE_METHOD(Offloader, "config.yaml repeats a run that offloads") {
  const Strings settings = {kToDisk, kDisk,
                            "throttle={host: 1GB/s, disk: 500MB/s}"};
  CheckEnded(Train(settings), 0);
  const Outcome again = Shardwright(
      {"train", folder_ / "out/config.yaml", "output.dir=" + (folder_ / "b")},
      {.folder = "/"});
  CheckEnded(again, 0, {" on disk per rank"});
  CHECK(!StrContains(again.err, "warning"));
  CHECK((Results("b") == Results("out")));
  CHECK(StrContains(Train(settings).out, "already finished"));
}

TEST_CASE_METHOD(
    Offloader,
    "a tier that cannot serve is refused, and nothing is destroyed") {
  CheckEnded(Train(), 0);
  const Strings files = folder_.List("out");
  const std::string results = Results("out");
  const std::string text = folder_.Read("text.txt");
  folder_.Write("nvme/mine.txt", "keep");

  const auto check = [&](const std::string& setting, const std::string& cause) {
    const Outcome outcome =
        Train({kToDisk, kDisk, setting, "output.overwrite=true"});
    CheckEnded(outcome, 2, {"error: argument '" + setting + "': ", cause});
    CHECK(std::ranges::count(outcome.err, '\n') == 1);
  };
  check("memory.disk.path=nowhere", "nowhere");
  check("memory.disk.path=text.txt", "text.txt");
  // Even root can make no file here.
  check("memory.disk.path=/proc", "/proc");
  check("memory.disk.size=4KiB", "needs");
  check("memory.host=1KiB", "needs");
  CheckEnded(Train({kToDisk, "output.overwrite=true"}), 2,
             {"memory.disk.path is not set"});

  CHECK(folder_.List() == Strings{"nvme", "out", "run.yaml", "text.txt"});
  CHECK(folder_.List("nvme") == Strings{"mine.txt"});
  CHECK(folder_.List("out") == files);
  CHECK((Results("out") == results));
  CHECK(folder_.Read("text.txt") == text);
}

TEST_CASE_METHOD(Offloader, "a scratch file that is cut short ends the run") {
  const auto cut = [&](int child) {
    const std::vector<fs::path> files = ScratchFiles(child);
    CHECK(!files.empty());
    if (!files.empty()) fs::resize_file(files.back(), 0);
  };
  // Few enough steps that a run which fails to notice does end.
  CheckEnded(Train({kToDisk, kDisk, "ranks=2", "steps=20000"},
                   {.signal_after = "step 1/", .before_signal = cut}),
             1, {"error: ", fs::canonical(folder_ / "nvme")});
  CHECK(folder_.List("out") ==
        Strings{"config.yaml", "metrics.jsonl", "tensorboard"});
}

TEST_CASE_METHOD(Offloader, "scratch files go with a run that is killed") {
  const auto look = [&](int child) { CHECK(!ScratchFiles(child).empty()); };
  CheckEnded(Train({kToDisk, kDisk, "steps=1e9"}, {.signal = SIGKILL,
                                                   .signal_after = "step 1/",
                                                   .before_signal = look}),
             -SIGKILL);
  CHECK(folder_.List("nvme").empty());
}

TEST_CASE_METHOD(Offloader, "a budget above the machine's is warned of") {
  const Strings settings = {
      kDisk, "memory={device: 8000TiB, host: 8000TiB, disk: {size: 8000TiB}}"};
  const Strings warnings = {"memory.device is ", "memory.host is ",
                            "memory.disk.size is ", "the machine allows only"};
  CheckEnded(Shardwright(Strings{"plan", "run.yaml"} + settings), 0, warnings);
  CheckEnded(Train(settings), 0, warnings);
  CHECK(StrContains(Train(settings).out, "already finished"));
}

// Llama-3-8B, on one H100.
class LargeModel : public User {
 protected:
  static constexpr int64_t kParameters = 8'030'261'248;

  LargeModel() {
    folder_.Write("run.yaml", R"(
model:
  config: {vocab_size: 128256, hidden_size: 4096, intermediate_size: 14336,
           num_hidden_layers: 32, num_attention_heads: 32, num_key_value_heads: 8}
data: {sequence_length: 2048}
batch: {global: 8, micro: 1}
machine: h100
ranks: 1
)");
  }
};

TEST_CASE_METHOD(LargeModel, "P6: state that would fill the host is refused") {
  const Outcome outcome = Shardwright(
      {"plan", "run.yaml", "offload.optimizer=host", "memory.host=64GiB"});
  CheckEnded(outcome, 2,
             {"argument 'memory.host=64GiB': memory.host is 64.0 GiB"});
  INFO(outcome.err);
  const Strings words = absl::StrSplit(outcome.err, absl::ByAnyChar(" ("));
  const auto unit = std::ranges::find_if(
      words, [](const std::string& word) { return word.starts_with("bytes"); });
  REQUIRE(unit != words.end());
  int64_t needed = 0;
  REQUIRE(absl::SimpleAtoi(unit[-1], &needed));
  // A master and two moments, all fp32.
  CHECK(needed >= 12 * kParameters);
  CHECK(needed < 128 * kGiB);
  CheckEnded(Shardwright({"plan", "run.yaml", "offload.optimizer=host",
                          absl::StrCat("memory.host=", needed)}),
             0);
}

TEST_CASE_METHOD(LargeModel, "8B parameters fit one H100 and its host") {
  const Outcome outcome = Shardwright({"plan", "run.yaml", "--json"});
  CheckEnded(outcome, 0);
  const json plan = json::parse(outcome.out);
  CHECK(plan.at("parameters") == kParameters);
  CHECK(plan.at("device_bytes") <= 80'000'000'000);
  CHECK(plan.at("host_bytes") > (12 * kParameters) - 80'000'000'000);
  CHECK(plan.at("host_bytes") <= plan.at("host_budget_bytes"));
  CHECK(plan.at("disk_bytes") == 0);

  const std::string text = Shardwright({"plan", "run.yaml"}).out;
  CHECK(StrContains(text, "Placement by layer"));
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    CHECK(line.size() <= 100);
  }
}

}  // namespace
}  // namespace shardwright::testing
