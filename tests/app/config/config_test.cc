// What the keys mean, and how a wrong one is refused.

#include "shardwright/app/config/config.h"

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/config/schema.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;
using Strings = std::vector<std::string>;

// A caller in its own folder, with a config in configs/run.yaml.
class Caller {
 protected:
  Caller() { setenv("BUILD_WORKING_DIRECTORY", root_.c_str(), 1); }
  ~Caller() { unsetenv("BUILD_WORKING_DIRECTORY"); }

  // `text` begins on line 3.
  absl::StatusOr<Config> Load(const std::string& text,
                              const Strings& overrides = {}) const {
    scratch_.Write("configs/run.yaml",
                   "model.from: ./llama\ndata.train: a.txt\n" + text);
    return LoadConfig("configs/run.yaml", overrides);
  }

  testing::Scratch scratch_;
  std::string root_ = std::filesystem::canonical(scratch_.path());
};

// Keys of each section and each kind of value, none at its default.
constexpr const char* kEverything = R"(
model:
  config: {hidden_size: 64, rms_norm_eps: 1e-5, rope_parameters: {rope_theta: 500.0}}
data: {validation: 0.25, tokenizer: bytes, sequence_length: 17, shuffle: false}
batch: {global: 12, micro: 3}
steps: 7
seed: 18446744073709551615
optimizer:
  lr: 0.1234567890123
  betas: [0.8, 0.99]
  eps: 1e-6
  weight_decay: 0.2
  decay_vectors: true
  clip_norm: 0
schedule: {type: linear, warmup_steps: 2, min_lr: 1e-4}
precision: {compute: bf16}
device: cpu
ranks: 4
threads: 5
memory: {device: 3GiB, host: 5GB, disk: {path: ../configs/nvme, size: 1TB}}
sharding: {stage: 2, gather_bucket: 0, reduce_bucket: 2MiB}
recompute: full
offload: {optimizer: disk, parameters: host, activations: none, update: device}
machine: H100
throttle: {link: 200MB/s, host: 3GB/s, disk: 40MB/s}
compile: {pipeline: mine, disable: [a, b], dump: 'ir "é" \ #1', serial: true, poison: true}
evaluate: {every: 6}
output: {dir: out, export: fp16, overwrite: true}
)";

void CheckEverything(const Config& c, const std::string& folder) {
  CHECK(c.model.from == folder + "/llama");
  REQUIRE(c.model.config.size() == 3);
  CHECK(c.model.config[0].name == "hidden_size");
  CHECK(c.model.config[0].json == "64");
  CHECK(c.model.config[1].json == "1.0e-05");
  CHECK(c.model.config[2].json == R"({"rope_theta": 500.0})");
  CHECK(c.data.train == std::vector<Config::DataSource>{{folder + "/a.txt"}});
  CHECK(c.data.validation.fraction == 0.25);
  CHECK(c.data.tokenizer == Config::kBytes);
  CHECK(c.data.sequence_length == 17);
  CHECK(!c.data.shuffle);
  CHECK(c.evaluate_every == 6);
  CHECK(c.output.dir == folder + "/out");
  CHECK(c.output.export_type == Config::Export::kF16);
  CHECK(c.output.overwrite);
  const EngineOptions& e = c.engine;
  CHECK(e.batch.global == 12);
  CHECK(e.batch.micro == 3);
  CHECK(e.steps == 7);
  CHECK(e.seed == UINT64_MAX);
  CHECK(e.optimizer.lr == 0.1234567890123);
  CHECK(e.optimizer.betas == std::array{0.8, 0.99});
  CHECK(e.optimizer.eps == 1e-6);
  CHECK(e.optimizer.weight_decay == 0.2);
  CHECK(e.optimizer.decay_vectors);
  CHECK(e.optimizer.clip_norm == 0);
  CHECK(e.schedule.type == nn::ScheduleType::kLinear);
  CHECK(e.schedule.warmup_steps == 2);
  CHECK(e.schedule.min_lr == 1e-4);
  CHECK(e.precision.compute == DType::kBF16);
  CHECK(e.device == DeviceKind::kCpu);
  CHECK(e.ranks == 4);
  CHECK(e.threads == 5);
  CHECK(e.memory.device == 3'221'225'472);
  CHECK(e.memory.host == 5'000'000'000);
  CHECK(e.memory.disk.path == folder + "/nvme");
  CHECK(e.memory.disk.size == 1'000'000'000'000);
  CHECK(e.sharding.stage == 2);
  CHECK(e.sharding.gather_bucket == 0);
  CHECK(e.sharding.reduce_bucket == 2'097'152);
  CHECK(e.recompute == EngineOptions::Recompute::kFull);
  CHECK(e.offload.optimizer == Tier::kDisk);
  CHECK(e.offload.parameters == Tier::kHost);
  CHECK(e.offload.activations == Tier::kDevice);
  CHECK(e.offload.update == Tier::kDevice);
  CHECK(e.machine == H100Profile());
  CHECK(e.throttle.link == 2e8);
  CHECK(e.throttle.host == 3e9);
  CHECK(e.throttle.disk == 4e7);
  CHECK(e.compile.pipeline == "mine");
  CHECK(e.compile.disable == Strings{"a", "b"});
  CHECK(e.compile.dump == folder + R"(/ir "é" \ #1)");
  CHECK(e.compile.serial);
  CHECK(e.compile.poison);
}

TEST_CASE_METHOD(Caller, "keys arrive, and survive being written") {
  const Config config = Must(Load(kEverything));
  CheckEverything(config, root_ + "/configs");
  CHECK(Warnings(config).empty());

  const std::string copy = scratch_.Write("far/copy.yaml", ToYaml(config));
  CheckEverything(Must(LoadConfig(copy, {})), root_ + "/configs");
}

TEST_CASE_METHOD(Caller, "a prompt keeps its # lines and no-break spaces") {
  CHECK(
      Must(
          Load(
              "sample:\n  prompt: |\n    Say hi.\n    ### Response:\n    Hi\n"))
          .sample.prompt == "Say hi.\n### Response:\nHi");

  const Config config = Must(Load("", {"sample.prompt=Il dit:\u00a0oui"}));
  const std::string copy = scratch_.Write("copy.yaml", ToYaml(config));
  CHECK(Must(LoadConfig(copy, {})).sample.prompt == "Il dit:\u00a0oui");
}

TEST_CASE_METHOD(Caller, "absent keys have their documented defaults") {
  CHECK(ToYaml(Must(Load("", {"model.from=/m", "data.train=/t"}))) ==
        R"(model:
  from: "/m"
  config: {}
  freeze: []
  add_tokens: []
  quantize: none
  adapter: null
lora:
  rank: 0
objective:
  type: auto
  beta: 0.1
data:
  train: ["/t"]
  validation: []
  columns: {}
  chat_template: auto
  train_on: assistant
  tokenizer: auto
  append_eos: auto
  sequence_length: auto
  shuffle: true
batch:
  global: 8
  micro: auto
steps: 100
epochs: null
stop_after: null
seed: 0
optimizer:
  type: adamw
  lr: 3.0e-04
  betas: [0.9, 0.95]
  eps: 1.0e-08
  momentum: 0.0
  weight_decay: 0.0
  decay_vectors: false
  clip_norm: 1.0
schedule:
  type: constant
  warmup_steps: 0
  warmup_ratio: null
  min_lr: 0.0
precision:
  compute: auto
  matmul: auto
  reduce: fp32
  moments: fp32
  master: fp32
device: auto
ranks: auto
threads: auto
timeout: 600.0
memory:
  device: auto
  host: auto
  disk:
    path: null
parallel:
  replicate: auto
  tensor: auto
  context: auto
  expert: auto
sharding:
  stage: auto
  gather_bucket: auto
  reduce_bucket: auto
recompute: auto
offload:
  optimizer: auto
  gradients: auto
  parameters: auto
  activations: auto
  update: auto
compile:
  pipeline: "default"
  disable: []
  dump: null
  serial: false
  poison: false
  cuda_graphs: true
machine: auto
throttle:
  link: null
  network: null
  ranks_per_node: null
  host: null
  disk: null
evaluate:
  every: 0
  patience: null
checkpoint:
  every: auto
  minutes: auto
  keep: 2
  best: false
output:
  dir: ")" + root_ +
            R"(/runs/run"
  export: auto
  overwrite: false
sample:
  prompt: null
trace:
  steps: []
deepspeed: null
accelerate: null
)");
}

TEST_CASE_METHOD(Caller, "entries of data.train have weights, all or none") {
  const Config c = Must(
      Load("", {"data.train=[{files: /a, weight: 3}, {weight: 0.5, files: /b}]",
                "data.columns.prompt=the question"}));
  CHECK(c.data.train ==
        std::vector<Config::DataSource>{{"/a", 3}, {"/b", 0.5}});
  CHECK(c.data.columns.at("prompt") == "the question");
  CHECK(Settings(c).at("data.train") ==
        R"([{files: "/a", weight: 3.0}, {files: "/b", weight: 0.5}])");
  const auto refused = [&](const std::string& value, std::string_view cause) {
    CheckRefused(Load("", {"data.train=" + value}).status(),
                 {"data.train", cause});
  };
  refused("[{files: /a, weight: 3}, /b]", "no weight for /b");
  refused("[{files: /a, weight: 0}]", "whose weight is '0'");
  refused("[{file: /a}]", "only files, weight and columns");
  refused("[{weight: 1}]", "no files");
}

TEST_CASE_METHOD(Caller, "overrides merge into the file, and the last wins") {
  const Config c = Must(
      Load(kEverything,
           {"steps=8", "steps=9", "optimizer={lr: 0.5}", "ranks=auto",
            "compile.disable=[]", "schedule=null", "data.validation=[v, /w]",
            "model.config.hidden_size=32", "model.config.mlp_bias=True"}));
  CHECK(c.engine.steps == 9);
  CHECK(c.engine.optimizer.lr == 0.5);
  CHECK(c.engine.optimizer.eps == 1e-6);
  CHECK(!c.engine.ranks);
  CHECK(c.engine.compile.disable.empty());
  CHECK(c.engine.schedule.warmup_steps == 0);
  CHECK(c.data.validation.files == Strings{root_ + "/v", "/w"});
  CHECK(!c.data.validation.fraction);
  REQUIRE(c.model.config.size() == 4);
  CHECK(c.model.config[0].json == "32");
  CHECK(c.model.config[0].origin == "argument 'model.config.hidden_size=32'");
  CHECK(c.model.config[1].origin == "configs/run.yaml:5");
  CHECK(c.model.config[3].json == "true");

  for (const char* bad : {"steps", "output.dir=", "=3"}) {
    CheckRefused(Load("", {bad}).status(), {bad, "expected key=value"});
  }
  CheckRefused(Load("optimizer: sgd", {"optimizer.lr=1"}).status(),
               {"'optimizer'", "run.yaml:3"});
}

TEST_CASE_METHOD(Caller, "a path is relative to where it was written") {
  setenv("HOME", "/home/me", 1);
  const Config c = Must(Load("data.validation: [../v, ./w, ~/x, l/../y, ~z]",
                             {"data.train=*.txt", "output.dir=a #1: b/"}));
  CHECK(c.data.validation.files ==
        Strings{root_ + "/v", root_ + "/configs/w", "/home/me/x",
                root_ + "/configs/l/../y", root_ + "/configs/~z"});
  CHECK(c.data.train == std::vector<Config::DataSource>{{root_ + "/*.txt"}});
  CHECK(c.output.dir == root_ + "/a #1: b");
}

TEST_CASE_METHOD(Caller, "an error has the line, the key and the fix") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"optimizer: {clip_nrom: 1}",
       "unknown key 'optimizer.clip_nrom'; did you mean 'clip_norm'?"},
      {"optimiser: {lr: 1}", "did you mean 'optimizer'?"},
      {"lr: 1", "did you mean 'optimizer.lr'?"},
      {"batch: {schedule: {}}", "did you mean 'schedule', not indented?"},
      {"batch: {optimizer: {}}", "did you mean 'optimizer', not indented?"},
      {"memory: {path: d}", "did you mean 'memory.disk.path'?"},
      {"batch: {size: 1}", "the keys here are global, micro"},
      {"batch: 4", "must be a section with keys such as batch.global"},
      {"steps: many", "steps is 'many', and must be a whole number"},
      {"steps: 2.5", "must be a whole number"},
      {"steps: [1]", "steps is a list of 1"},
      {"steps:\nseed: 1", "steps is empty"},
      {"steps: 0", "steps is 0, and must be at least 1"},
      {"steps: 1e30", "must be at most 9223372036854775807"},
      {"seed: -1", "seed is '-1', and must be at least 0"},
      {"ranks: 4294967298", "ranks is '4294967298', and must be at most"},
      {"sharding: {stage: 4}", "sharding.stage is 4, and must be at most 3"},
      {"optimizer: {lr: nan}", "optimizer.lr is 'nan', and must be a number"},
      {"optimizer: {betas: [0.9, 1]}", "optimizer.betas is 1"},
      {"optimizer: {betas: 0.9}", "two numbers"},
      {"schedule: {min_lr: 1}", "is above optimizer.lr"},
      {"schedule: {type: step}", "must be constant, linear, cosine, "},
      {"memory: {device: 80G}", "such as 512MiB or 80GB"},
      {"memory: {device: 0.9}", "such as 512MiB or 80GB"},
      {"memory: {device: 1e30GB}", "a size from 0"},
      {"sharding: {gather_bucket: -1}", "a size from 0"},
      {"recompute: some", "must be none or full"},
      {"memory: {host: 0}", "memory.host is 0, and must be at least 1"},
      {"memory: {disk: {size: 0}}", "memory.disk.size is 0"},
      {"memory: {disk: /nvme}", "keys such as memory.disk.path"},
      {"memory: {disk: {paht: /nvme}}", "did you mean 'path'?"},
      {"offload: {optimizer: true}", "must be none, host or disk"},
      {"offload: {optimizer: disk}", "memory.disk.path is not set"},
      {"offload: {parameters: nvme}", "memory.disk.path is not set"},
      {"offload: {activations: disk}", "must be none or host"},
      {"offload: {update: disk}", "must be device or host"},
      {"throttle: {host: 0}", "throttle.host is 0"},
      {"throttle: {disk: 6Gb/s}", "not bits"},
      {"throttle: {link: fast}", "such as 200MB/s"},
      {"throttle: {link: 400Gb/s}", "not bits"},
      {"throttle: {link: 100Mbps}", "not bits"},
      {"throttle: {link: 0}", "must be at least 1 B/s"},
      {"machine: v100",
       "must be auto, a100, h100, h200, b200, l40s, rtx4090, rtx5090 or a "
       "profile"},
      {"machine: {processors: 8}", "machine is a map"},
      {"data: {shuffle: maybe}", "must be true or false"},
      {"data: {validation: 5}", "a fraction below 1"},
      {"data: {validation: [a, null]}", "has an empty item"},
      {"data: {sequence_length: 0}", "must be at least 1"},
      {"model: {config: config.json}", "goes in model.from"},
      {"output: {dir: {a: b}}", "is a map, and must be a path"},
  };
  for (const auto& [text, message] : cases) {
    CheckRefused(Load(text).status(), {"configs/run.yaml:3: ", message});
  }
  CheckRefused(Load("steps: 5", {"steps=0"}).status(),
               {"argument 'steps=0': steps is 0"});
  CheckRefused(Load("", {"model=null"}).status(), {"model.from"});
  CheckRefused(Load("", {"data.train=[]"}).status(), {"data.train"});
}

TEST_CASE_METHOD(Caller, "a rate is read as people write it") {
  for (const char* rate :
       {"1.5GB/s", "1500 mb/s", "1.5GB", "1.5e9", "1.5e9B/s"}) {
    CAPTURE(rate);
    CHECK(Must(Load(std::string("throttle.link: ") + rate))
              .engine.throttle.link == 1.5e9);
  }
  CHECK(Must(Load("throttle.link: 2KiB/s")).engine.throttle.link == 2048);
  CHECK(!Must(Load("throttle.link: none")).engine.throttle.link);
}

TEST_CASE_METHOD(Caller, "a tier is read as other tools spell it") {
  const auto offload = [&](const std::string& text) {
    return Must(Load("memory.disk.path: d\noffload: " + text)).engine.offload;
  };
  CHECK(offload("{optimizer: CPU}").optimizer == Tier::kHost);
  CHECK(offload("{optimizer: NVMe}").optimizer == Tier::kDisk);
  CHECK(offload("{parameters: False}").parameters == Tier::kDevice);
  CHECK(offload("{parameters: None}").parameters == Tier::kDevice);
  CHECK(offload("{activations: cpu}").activations == Tier::kHost);
  CHECK(offload("{activations: off}").activations == Tier::kDevice);
  CHECK(offload("{update: cpu}").update == Tier::kHost);
  CHECK(offload("{update: gpu}").update == Tier::kDevice);
}

TEST_CASE_METHOD(Caller, "only training needs data") {
  CheckRefused(Load("", {"data=null"}).status(), {"there is no data"});
  Must(LoadConfigWithoutData("configs/run.yaml", Strings{"data=null"}));
  CheckRefused(
      LoadConfigWithoutData("configs/run.yaml", Strings{"model=null"}).status(),
      {"there is no model"});
}

TEST_CASE_METHOD(Caller, "the loss scale is a number or a section") {
  const auto scale = [&](const std::string& text,
                         const Strings& overrides = {}) {
    return Must(Load("precision:\n  loss_scale: " + text, overrides))
        .engine.precision.loss_scale;
  };
  CHECK(scale("128").fixed == 128);
  CHECK(!scale("0").fixed);
  CHECK(!scale("dynamic").fixed);
  CHECK(scale("{window: 5}").window == 5);
  CHECK(scale("{window: 5}", {"precision.loss_scale=8"}).fixed == 8);
  CheckRefused(Load("precision.loss_scale: -1").status(),
               {"run.yaml:3", "2^-64"});
  CheckRefused(Load("precision.loss_scale: {initial: 2, min: 4}").status(),
               {"is below"});
  CheckRefused(Load("precision.loss_scale.window: 0").status(), {"at least 1"});
}

TEST_CASE_METHOD(Caller, "a setting that has no effect is reported") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"optimizer: {type: sgd, betas: [0.9, 0.95]}", "optimizer.betas"},
      {"optimizer: {type: sgd, eps: 1}", "optimizer.eps"},
      {"optimizer: {type: lion, eps: 1}", "optimizer.eps"},
      {"optimizer: {type: adagrad, betas: [0, 0]}", "optimizer.betas"},
      {"optimizer: {momentum: 0.9}", "optimizer.momentum"},
      {"optimizer: {type: muon, momentum: 0.9}", "optimizer.momentum"},
      {"optimizer.muon.momentum: 0.9", "optimizer.muon.momentum"},
      {"schedule: {warmup_type: linear}", "schedule.warmup_type"},
      {"schedule: {total_steps: 5}", "schedule.total_steps"},
      {"precision: {compute: bf16, loss_scale: 8}",
       "precision.loss_scale.fixed"},
      {"precision.reduce: bf16\nranks: 1", "precision.reduce"},
      {"precision.moments: bf16\noptimizer.type: sgd", "precision.moments"},
      {"optimizer: {decay_vectors: true}", "optimizer.decay_vectors"},
      {"schedule: {min_lr: 1e-5}", "schedule.min_lr"},
      {"schedule: {type: cosine, warmup_steps: 100}", "schedule.type"},
      {"evaluate: {every: 5}", "evaluate.every"},
      {"threads: 2\ndevice: cuda", "threads"},
      {"compile.cuda_graphs: false\ndevice: cpu", "compile.cuda_graphs"},
      {"sharding: {stage: 0, gather_bucket: 0}", "sharding.gather_bucket"},
      {"sharding: {reduce_bucket: 0}\nranks: 1", "sharding.reduce_bucket"},
      {"throttle: {link: 1GB/s}\nranks: 1", "throttle.link"},
  };
  for (const auto& [text, key] : cases) {
    const Strings warnings = Warnings(Must(Load(text)));
    REQUIRE(warnings.size() == 1);
    CHECK(absl::StrContains(warnings[0], "yaml:3: " + key + " has no effect"));
  }

  const Config quiet = Must(Load("optimizer.type: sgd\nthreads: auto",
                                 {"device=cuda", "schedule.min_lr=0"}));
  CHECK(Warnings(quiet).empty());
  const std::string copy = scratch_.Write("copy.yaml", ToYaml(quiet));
  CHECK(Warnings(Must(LoadConfig(copy, {}))).empty());
}

TEST_CASE_METHOD(Caller, "an offload setting that cannot matter is reported") {
  const auto warnings = [&](const std::string& text, const Strings& overrides) {
    std::string lines;
    for (const std::string& warning : Warnings(Must(Load(text, overrides)))) {
      lines += warning + "\n";
    }
    return lines;
  };
  const auto idle = [](const std::string& key, const std::string& reason) {
    return "configs/run.yaml:3: " + key + " has no effect, as " + reason + "\n";
  };
  const std::string path = "memory.disk.path=d";
  const std::string none = "offload={optimizer: none, parameters: none}";
  const std::string unused =
      "neither offload.optimizer nor offload.parameters is disk or auto";

  for (const std::string key : {"memory.disk.size", "throttle.disk"}) {
    const std::string text = key + ": 1GB";
    CHECK(warnings(text, {}) == idle(key, "there is no memory.disk.path"));
    CHECK(warnings(text, {path}).empty());
    CHECK(warnings(text, {path, none}).ends_with(idle(key, unused)));
  }
  CHECK(warnings("memory.disk.path: d", {none, "offload.optimizer=host"}) ==
        idle("memory.disk.path", unused));
  CHECK(warnings("throttle.host: 1GB/s", {none, "offload.activations=none"}) ==
        idle("throttle.host", "every offload is none"));
  CHECK(warnings("offload.update: host", {none}) ==
        idle("offload.update", "offload.optimizer is none"));

  CHECK(warnings("throttle.host: 1GB/s", {none}).empty());
  CHECK(warnings("offload.update: host", {none, path, "offload.optimizer=auto"})
            .empty());
  CHECK(warnings("throttle: {host: none, disk: none}\nmemory.disk.path: none",
                 {none, "offload.activations=none"})
            .empty());
}

TEST_CASE_METHOD(Caller, "a config is the run that resolves its autos") {
  const Config run = Must(Load("ranks: 2\noutput: {overwrite: true, dir: o}"));
  CHECK(!config::FirstDifference(Must(Load("")), run));
  CHECK(config::FirstDifference(Must(Load("ranks: 3")), run) == "ranks");
  CHECK(config::FirstDifference(Must(Load("seed: 1")), run) == "seed");
}

TEST_CASE_METHOD(Caller, "a program with its own model loads the options") {
  scratch_.Write("own.yaml", "steps: 3\noptimizer: {type: sgd, eps: 1}");
  std::ostringstream warnings;
  const EngineOptions options =
      Must(LoadEngineOptions("own.yaml", Strings{"ranks=2"}, warnings));
  CHECK(options.steps == 3);
  CHECK(options.ranks == 2);
  CHECK(options.optimizer.type == nn::OptimizerType::kSgd);
  CHECK(warnings.str() ==
        "warning: own.yaml:2: optimizer.eps has no effect, as optimizer.type "
        "is sgd\n");
  for (const char* text :
       {"model.from=m", "data.train=t", "evaluate.every=1", "output.dir=o"}) {
    CheckRefused(LoadEngineOptions("own.yaml", Strings{text}).status(),
                 {text, "is for `shardwright train`"});
  }
}

}  // namespace
}  // namespace shardwright
