// Seeded property and mutation tests of the readers of users' files. CI also
// runs them under AddressSanitizer, which stops at a stray access or a huge
// allocation. Whatever the input, a reader accepts it or blames it.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/import/hjson.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/base/status.h"
#include "shardwright/data/files/token_file.h"
#include "shardwright/engine/schema/values.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/io/torch_file.h"
#include "shardwright/ir/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/models/hf/adapter_config.h"
#include "shardwright/models/hf/config.h"
#include "shardwright/models/hf/file_tensor.h"
#include "shardwright/tests/io/testing.h"
#include "tests/readers/mutator.h"

namespace shardwright::testing {
namespace {

using nlohmann::json;

// `read` must accept `whole`, and some of its mutants but not all.
void CheckMutants(const std::string& whole,
                  const std::function<absl::Status(const std::string&)>& read,
                  int mutants = 1500) {
  Must(read(whole));
  Mutator mutator(1);
  int accepted = 0;
  for (int i = 0; i < mutants; ++i) {
    const std::string mutant = mutator.Mutate(whole);
    INFO(absl::CEscape(mutant));
    const absl::Status status = read(mutant);
    INFO(status);
    REQUIRE((status.ok() || absl::IsInvalidArgument(status)));
    REQUIRE(status.message().size() < 2000);
    accepted += status.ok() ? 1 : 0;
  }
  CHECK(accepted > 0);
  CHECK(accepted < mutants);
}

// What loads must be written so that it loads as the same.
absl::Status LoadAndReload(const Scratch& folder, const std::string& yaml) {
  SW_ASSIGN_OR_RETURN(const Config config,
                      LoadConfig(folder.Write("run.yaml", yaml), {}));
  const Config again =
      Must(LoadConfig(folder.Write("again.yaml", ToYaml(config)), {}));
  REQUIRE(config::FirstDifference(config, again) == std::nullopt);
  DescribeImports(config);
  return absl::OkStatus();
}

constexpr const char* kRun = "model.from: m\ndata.train: a\ndevice: cpu\n";

TEST_CASE("a damaged config") {
  const Scratch folder;
  CheckMutants(
      R"(x-base: &base {lr: 1e-4, betas: [0.9, 0.95]}
model: {config: {hidden_size: 64, rope: {theta: 1e4}}, freeze: ['*1']}
data: {train: [a, "b c"], validation: 0.05}
optimizer:
  <<: *base
  type: AdamW  # A comment.
batch.global: 1_000
precision: {compute: fp16, loss_scale: {initial: 8, window: 2}}
memory: {device: 512 MiB}
throttle: {link: 200MB/s}
)",
      [&](const std::string& text) { return LoadAndReload(folder, text); });
}

TEST_CASE("a damaged DeepSpeed config") {
  const Scratch folder;
  CheckMutants(R"({ // A comment.
  "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 4,
  "fp16": {"enabled": 1, "initial_scale_power": 16, "loss_scale": 0},
  optimizer: {type: 'Adam', params: {lr: 1e-3, betas: [0.9, 0.99], torch_adam: 1}}
  "scheduler": {"type": "WarmupCosineLR", "params": {"cos_min_ratio": 0.1}},
  "compile": {"deepcompile": 0, "passes": ["z1"]}, "amp": {"enabled": 0},
  "zero_optimization": {"stage": 2, "reduce_bucket_size": 5e8, "offload_optimizer": {"ratio": 1}},
})",
               [&](const std::string& text) {
                 folder.Write("ds.json", text);
                 return LoadAndReload(
                     folder,
                     absl::StrCat(kRun, "ranks: 2\ndeepspeed: ds.json"));
               });
}

TEST_CASE("a damaged accelerate config") {
  const Scratch folder;
  CheckMutants(R"(distributed_type: DEEPSPEED
num_processes: 2
deepspeed_config: {zero_stage: 3, gradient_accumulation_steps: 2, zero3_save_16bit_model: 1}
fsdp_config: {fsdp_sharding_strategy: 1}
parallelism_config: 0
)",
               [&](const std::string& text) {
                 folder.Write("acc.yaml", text);
                 return LoadAndReload(
                     folder, absl::StrCat(kRun, "accelerate: acc.yaml"));
               });
}

json RandomJson(Mutator& random, int depth) {
  const std::vector<std::string> words = {
      "", "a b", "é\"\\/\n", "#x", "// y", "true", "1", "{,:]", "😀"};
  const size_t kind = depth == 0 ? 5 : random.Below(depth < 4 ? 6 : 4);
  if (kind == 0) return words[random.Below(words.size())];
  if (kind == 1) return static_cast<int64_t>(random.Below(2000)) - 1000;
  if (kind == 2) return (static_cast<double>(random.Below(1000)) + 0.5) / 4096;
  if (kind == 3) return json::array({nullptr, true, false})[random.Below(3)];
  json parent = kind == 4 ? json::array() : json::object();
  for (size_t i = random.Below(5); i > 0; --i) {
    (kind == 4 ? parent[parent.size()]
               : parent[absl::StrCat("k", words[i], i)]) =
        RandomJson(random, depth + 1);
  }
  return parent;
}

TEST_CASE("any JSON reads as itself, as Hjson and as YAML") {
  Mutator random(2);
  for (int i = 0; i < 500; ++i) {
    const json value = RandomJson(random, 0);
    const std::string text = value.dump((i % 3) - 1);
    INFO(text);
    for (const auto parse : {config::ParseHjson, config::ParseDocument}) {
      REQUIRE(json::parse(Must(config::ToJson(Must(parse(text, {"file"}))))) ==
              value);
    }
  }
}

TEST_CASE("a size is its number times its unit, or is refused") {
  const auto read = [](const std::string& text) {
    return config::Size().read(
        {.kind = config::Node::Kind::kScalar, .text = text});
  };
  const std::vector<std::pair<std::string, int64_t>> units = {
      {"", 1},           {" B", 1},        {"kb", 1000},
      {" KiB", 1 << 10}, {"MiB", 1 << 20}, {" GB", 1'000'000'000},
      {"gib", 1 << 30}};
  Mutator random(3);
  for (int i = 0; i < 1000; ++i) {
    const auto count = static_cast<int64_t>(random.Below(1'000'000));
    const auto& [unit, bytes] = units[random.Below(units.size())];
    REQUIRE(Must(read(absl::StrCat(count, unit))) == count * bytes);
  }
  CheckMutants("1_024.5 MiB", [&](const std::string& text) {
    const absl::StatusOr<int64_t> size = read(text);
    REQUIRE(size.value_or(0) >= 0);
    return size.status();
  });
}

TEST_CASE("damaged text IR") {
  CheckMutants(
      R"(
    %x = input {name="x"} : f32[4,8]
    %w = parameter {name="w", block="b"} : f32[8]
    %y, %s = norm %x, %w {epsilon=1e-06} : f32[4,8], f32[4,2] @{module="ln"}
    %v = view %y {offset=8} : f32[2,4]
    %t = transpose %v {permutation=[1,0]}
    %m = matmul %v, %t : f32[2,2]
    %r = sum %m {axis=1}
    %f = view %r : f32[2]
    update:
    %g = all_gather %f : f32[4] @{stream=gather}
    report %g {name="y"}
  )",
      [](const std::string& text) -> absl::Status {
        SW_ASSIGN_OR_RETURN(const Graph graph, ParseGraph(text));
        VerifyGraph(graph).IgnoreError();
        REQUIRE(ToText(Must(ParseGraph(ToText(graph)))) == ToText(graph));
        return absl::OkStatus();
      });
}

TEST_CASE("a damaged safetensors file") {
  const Scratch folder;
  const auto read = [&](const std::string& bytes) -> absl::Status {
    SW_ASSIGN_OR_RETURN(
        const io::StoredTensors tensors,
        io::OpenSafetensors(folder.Write("m.safetensors", bytes)));
    for (const auto& [name, tensor] : tensors) {
      REQUIRE(Elements(tensor.shape) <= std::ssize(bytes));
      std::vector<float> values(Elements(tensor.shape));
      Must(tensor.Read(0, values));
    }
    return absl::OkStatus();
  };
  const auto file = [](const std::string& header) {
    return Bytes(std::vector<uint64_t>{header.size()}) + header +
           std::string(32, 'x');
  };
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"b":{"dtype":"F16","shape":[4],"data_offsets":[24,32]}})";
  CheckMutants(file(header), read);
  CheckMutants(header,
               [&](const std::string& text) { return read(file(text)); });
}

// These files are larger than the others, so they have fewer mutants.
constexpr int kFewerMutants = 400;

std::string Published(const std::string& name) {
  const io::InputFile file =
      Must(io::InputFile::Open("tests/models/hf/published/" + name));
  return Must(file.ReadUpTo(0, file.size()));
}

// No tensor may be much larger than its file, or reach outside it.
absl::Status ReadAll(const hf::FileTensors& tensors, int64_t file_bytes) {
  for (const auto& [name, tensor] : tensors) {
    REQUIRE(Elements(tensor.shape()) <= 2 * file_bytes);
    const absl::Status read = tensor.stored.AppendTo(
        [](std::string_view /*bytes*/) { return absl::OkStatus(); });
    // A damaged scale may make a value too large for bf16.
    REQUIRE((read.ok() || absl::IsOutOfRange(read)));
  }
  return absl::OkStatus();
}

TEST_CASE("a damaged file of torch.save") {
  const Scratch folder;
  for (const char* name : {"zip.bin", "protocol4.bin", "legacy.bin"}) {
    CheckMutants(
        Published(name),
        [&](const std::string& bytes) -> absl::Status {
          SW_ASSIGN_OR_RETURN(const io::RawTensors raw,
                              io::OpenTorchFile(folder.Write("m.bin", bytes)));
          return ReadAll(Must(hf::Dequantize(raw)), std::ssize(bytes));
        },
        kFewerMutants);
  }
}

TEST_CASE("a damaged quantized file") {
  using Method = hf::Quantization::Method;
  const Scratch folder;
  for (const Method method : {Method::kFp8, Method::kMxfp4}) {
    CheckMutants(
        Published(method == Method::kFp8 ? "fp8.safetensors"
                                         : "mxfp4.safetensors"),
        [&](const std::string& bytes) -> absl::Status {
          SW_ASSIGN_OR_RETURN(
              const io::RawTensors raw,
              io::OpenRawSafetensors(folder.Write("m.safetensors", bytes)));
          SW_ASSIGN_OR_RETURN(const hf::FileTensors tensors,
                              hf::Dequantize(raw, {method, 2, 4}));
          return ReadAll(tensors, std::ssize(bytes));
        },
        kFewerMutants);
  }
}

TEST_CASE("a damaged wrapper's config") {
  const Scratch folder;
  CheckMutants(
      R"({"model_type": "mistral3", "eos_token_id": [1, 2], "tie_word_embeddings": false,
"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 4]},
"text_config": {"model_type": "mistral", "num_hidden_layers": 1}})",
      [&](const std::string& text) -> absl::Status {
        SW_ASSIGN_OR_RETURN(
            const hf::ModelConfig config,
            hf::ModelConfig::Read(folder.Write("config.json", text), {}));
        const std::string again =
            folder.Write("again.json", config.ToJson(DType::kF32));
        REQUIRE(Must(hf::ModelConfig::Read(again, {})).Fields() ==
                config.Fields());
        return absl::OkStatus();
      });
}

TEST_CASE("a damaged adapter's config") {
  const hf::Companions whole = hf::AdapterConfigFiles(
      {.lora = {4, 6.5, 0.1, std::vector<std::string>{"q_proj", "v_proj"}},
       .base = {
           "org/name", "main", {{"rope_theta", "100.0"}}, "abc", true, 7}});
  for (const auto& file : whole) {
    const Scratch folder;
    for (const auto& [name, content] : whole) folder.Write(name, content);
    CheckMutants(file.second, [&](const std::string& text) -> absl::Status {
      folder.Write(file.first, text);
      SW_ASSIGN_OR_RETURN(const hf::AdapterConfig config,
                          hf::ReadAdapterConfig(folder.path()));
      REQUIRE(config.lora.scale() >= 0);
      REQUIRE(hf::AdapterConfigFiles(config).size() == whole.size());
      return absl::OkStatus();
    });
  }
}

TEST_CASE("a damaged token file") {
  const Scratch folder;
  const std::string whole =
      data::LlmcHeaderFor(20, 2) + Bytes(std::vector<uint16_t>(20, 7));
  const auto read = [&](const std::string& bytes) -> absl::Status {
    SW_ASSIGN_OR_RETURN(const io::InputFile file,
                        io::InputFile::Open(folder.Write("t.bin", bytes)));
    SW_ASSIGN_OR_RETURN(const data::TokenFile tokens,
                        data::TokenFile::OfTokens(file, 100));
    REQUIRE(tokens.size() <= std::ssize(bytes));
    std::vector<int32_t> values(tokens.size());
    return tokens.Read(0, values);
  };
  CheckMutants(whole, read);
  // Only the first three words of the header mean anything.
  CheckMutants(whole.substr(0, 12), [&](std::string words) {
    words.resize(12);
    return read(words + whole.substr(12));
  });
}

}  // namespace
}  // namespace shardwright::testing
