// Files as PyTorch, transformers and PEFT write them. make_published.py made
// those in published/, and the results that they are compared with.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/io/json.h"
#include "shardwright/io/pickle.h"
#include "shardwright/io/torch_file.h"
#include "shardwright/models/hf/export.h"
#include "shardwright/models/hf/file_tensor.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/models/hf/weights.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hf {
namespace {

using testing::CheckRefused;
using testing::Must;
using testing::Scratch;

std::string Published(const std::string& name) {
  return "tests/models/hf/published/" + name;
}

std::string ContentOf(const std::string& path) {
  const io::InputFile file = Must(io::InputFile::Open(path));
  return Must(file.ReadUpTo(0, file.size()));
}

std::string BytesOf(const io::EncodedTensor& tensor) {
  std::string bytes;
  Must(tensor.AppendTo([&](std::string_view piece) {
    bytes += piece;
    return absl::OkStatus();
  }));
  return bytes;
}

void Save(const std::string& path, const Carried& tensors) {
  Must(io::WriteFile(path, [&](const io::Append& append) {
    return io::AppendSafetensors(tensors, append);
  }));
}

TEST_CASE("torch.save's views are read, whole and in any part") {
  const std::string file = GENERATE("zip.bin", "protocol4.bin", "legacy.bin");
  const io::RawTensors tensors = Must(io::OpenTorchFile(Published(file)));
  const io::RawTensors dense =
      Must(io::OpenRawSafetensors(Published("views.safetensors")));
  REQUIRE(tensors.size() == dense.size());
  for (const auto& [name, expected] : dense) {
    CAPTURE(file, name);
    const io::RawTensor& tensor = tensors.at(name);
    REQUIRE(tensor.shape == expected.shape);
    REQUIRE(tensor.type.name == expected.type.name);
    const std::string whole = BytesOf(io::Unchanged(name, expected));
    const int64_t size = tensor.type.bytes;
    for (int64_t end = 1; end <= Elements(tensor.shape); ++end) {
      for (int64_t begin = 0; begin < end; ++begin) {
        std::string part((end - begin) * size, '?');
        Must(tensor.Read(begin, std::as_writable_bytes(std::span(part))));
        REQUIRE(part == whole.substr(begin * size, part.size()));
      }
    }
  }
}

TEST_CASE("a transposed tensor is read across gaps of any size") {
  const Scratch dir;
  const int64_t columns = GENERATE(7, 5000);
  constexpr int64_t kRows = 40;
  Must(io::WriteSafetensors(
      dir / "f", std::vector<io::TensorSpec>{{"w", {kRows, columns}}},
      DType::kF32, [](std::string_view, int64_t at, std::span<float> values) {
        for (float& value : values) value = static_cast<float>(at++);
        return absl::OkStatus();
      }));
  const io::RawTensor turned =
      Must(io::OpenRawSafetensors(dir / "f")).at("w").Transposed();
  for (const int64_t count : {int64_t{50}, (kRows * columns) - 3}) {
    std::vector<float> values(count);
    Must(turned.Read(3, std::as_writable_bytes(std::span(values))));
    std::vector<float> expected;
    for (int64_t i = 3; i < count + 3; ++i) {
      const int64_t place = (i % kRows * columns) + (i / kRows);
      expected.push_back(static_cast<float>(place));
    }
    CHECK((values == expected));
  }
}

TEST_CASE("a pickle of anything but tensors is refused") {
  CheckRefused(io::OpenTorchFile(Published("module.bin")).status(),
               {"module.bin", "global \"torch.nn.modules.linear.Linear\""});
  CheckRefused(io::OpenTorchFile(Published("nested.bin")).status(),
               {"entry \"state_dict\"", "no tensor"});

  const Scratch dir;
  const auto refused = [&](const std::string& bytes, std::string_view cause) {
    CheckRefused(io::OpenTorchFile(dir.Write("f", bytes)).status(),
                 {dir / "f", cause});
  };
  // These are the three instructions that import a name.
  refused("\x80\2cbuiltins\nprint\n)R.", "\"builtins.print\"");
  refused("\x80\4\x8C\4math\x8C\3cos\x93)R.", "\"math.cos\"");
  refused("\x80\2(ibuiltins\nprint\n.", "\"builtins.print\"");
  refused("\x80\2ctorch\nload\n)R.", "\"torch.load\"");
  refused("\x80\2K\1.", "torch.save did not write");
  refused("<html>", "torch.save did not write");

  const std::string zip = ContentOf(Published("zip.bin"));
  refused(zip.substr(0, zip.size() / 2), "truncated");
  refused(absl::StrReplaceAll(zip, {{"data.pkl", "data.txt"}}), "no data.pkl");
  refused(absl::StrReplaceAll(zip, {{"data/0", "data/x"}}), "does not fit");
  // The matrix of 3 by 4 becomes one of 4 by 4.
  refused(absl::StrReplaceAll(zip, {{"K\3K\4\x86", "K\4K\4\x86"}}),
          "\"matrix\" of shape [4,4] does not fit");
  std::string deflated = zip;
  deflated[zip.find("PK\1\2") + 10] = 8;
  refused(deflated, "compressed");
  const std::string legacy = ContentOf(Published("legacy.bin"));
  refused(legacy.substr(0, legacy.size() - 1), "truncated");
  std::string big_endian = legacy;
  big_endian[legacy.find('\x88', legacy.find("little_endian"))] = '\x89';
  refused(big_endian, "big-endian");
}

TEST_CASE("a small pickle cannot ask for much memory") {
  // It makes a tuple of 10,000 values, and then refers to it again and again.
  std::string bytes = "(" + std::string(10'000, 'N') + "tq\1";
  for (int i = 0; i < 1000; ++i) bytes += "h\1Q";
  bytes += ".";
  io::ByteReader reader(bytes);
  CheckRefused(
      io::ReadPickle(reader, [](std::string_view) { return absl::OkStatus(); })
          .status(),
      {"too many values"});
}

constexpr Quantization kFp8Blocks = {Quantization::Method::kFp8, 2, 4};
constexpr Quantization kMxfp4 = {Quantization::Method::kMxfp4};

TEST_CASE("quantized tensors widen to the values of transformers") {
  const std::string method = GENERATE("fp8", "mxfp4");
  const FileTensors tensors = Must(Dequantize(
      Must(io::OpenRawSafetensors(Published(method + ".safetensors"))),
      method == "fp8" ? kFp8Blocks : kMxfp4));
  const io::StoredTensors wide =
      Must(io::OpenSafetensors(Published(method + "-wide.safetensors")));
  REQUIRE(tensors.size() == wide.size());
  for (const auto& [name, expected] : wide) {
    const FileTensor& tensor = tensors.at(name);
    REQUIRE(tensor.shape() == expected.shape);
    CHECK(tensor.stored.type.name == "BF16");
    const int64_t elements = Elements(expected.shape);
    for (int64_t offset = 0; offset < elements; ++offset) {
      for (const int64_t most : {int64_t{1}, int64_t{7}, elements}) {
        CAPTURE(name, offset, most);
        std::vector<float> ours(std::min(most, elements - offset));
        std::vector<float> theirs(ours.size());
        Must(tensor.read(offset, ours));
        Must(expected.Read(offset, theirs));
        REQUIRE(ours == theirs);
      }
    }
  }
}

TEST_CASE("a quantized tensor needs scales that fit it") {
  io::RawTensors fp8 =
      Must(io::OpenRawSafetensors(Published("fp8.safetensors")));
  CheckRefused(Must(Dequantize(fp8)).at("experts").CheckFloats(),
               {"\"F8_E4M3\"", "quantization_config"});
  CheckRefused(Dequantize(fp8, {Quantization::Method::kFp8}).status(),
               {"blocks.weight", "F32[2,2]", "128 by 128"});
  fp8.erase("experts_scale_inv");
  CheckRefused(Dequantize(fp8, kFp8Blocks).status(), {"\"experts_scale_inv\""});

  io::RawTensors mxfp4 =
      Must(io::OpenRawSafetensors(Published("mxfp4.safetensors")));
  mxfp4.at("up_scales").shape = {3, 2, 2};
  CheckRefused(Dequantize(mxfp4, kMxfp4).status(), {"U8[3,2,2]", "MXFP4 has"});
}

// A copy of the Gemma 3 wrapper, which a test may change and then save.
struct WrappedFolder {
  WrappedFolder() {
    for (const auto& [name, tensor] : Must(OpenWeights(Published("gemma3"))))
      tensors.push_back(io::Unchanged(name, tensor));
  }

  absl::StatusOr<ModelSource> Open(
      const std::vector<ConfigField>& overrides = {}) const {
    dir.Write("in/config.json", config.dump());
    Save(dir / "in/model.safetensors", tensors);
    return OpenModel({dir / "in", overrides});
  }

  // Returns the export's config.
  io::Json Export(const ModelSource& source) const {
    Must(ExportModel(source, source.weights, {dir / "out"}));
    return Must(io::ReadJsonObject(dir / "out/config.json"));
  }

  // Adds a tensor of fp8.safetensors under another name.
  void Add(const std::string& name, const std::string& from) {
    tensors.push_back(io::Unchanged(
        name,
        Must(io::OpenRawSafetensors(Published("fp8.safetensors"))).at(from)));
  }

  Scratch dir;
  io::Json config = Must(io::ReadJsonObject(Published("gemma3/config.json")));
  Carried tensors;
};

TEST_CASE_METHOD(WrappedFolder, "a wrapper's export has all its tensors") {
  Add("mtp.codes", "ragged.weight");
  dir.Write("in/preprocessor_config.json", "sizes");
  ModelSource source = Must(Open());
  DropTokenizer(source.companions);
  const io::Json out = Export(source);
  CHECK(dir.Read("out/model.safetensors").size() ==
        dir.Read("in/model.safetensors").size());
  const io::RawTensors exported = Must(OpenWeights(dir / "out"));
  for (const io::EncodedTensor& tensor : tensors) {
    CAPTURE(tensor.name);
    const io::RawTensor& found = exported.at(tensor.name);
    CHECK(found.type.name == tensor.type.name);
    CHECK(found.shape == tensor.shape);
    CHECK(found.start % found.type.bytes == 0);
    CHECK(BytesOf(io::Unchanged("", found)) == BytesOf(tensor));
  }
  for (const char* field :
       {"model_type", "architectures", "vision_config", "image_token_index"}) {
    CHECK(out.at(field) == config.at(field));
  }
  CHECK(dir.Read("out/preprocessor_config.json") == "sizes");
  CHECK(Must(OpenModel({dir / "out"})).config.Fields() ==
        source.config.Fields());
}

TEST_CASE_METHOD(WrappedFolder, "a scratch copy outlasts the model's files") {
  ModelSource source = Must(Open());
  const std::string last = BytesOf(source.carried.back());
  Must(CopyToScratch(source.carried));
  std::filesystem::remove_all(dir / "in");
  CHECK(BytesOf(source.carried.back()) == last);
}

TEST_CASE_METHOD(WrappedFolder, "an export is not quantized anywhere") {
  config["quantization_config"] = {{"quant_method", "fp8"},
                                   {"weight_block_size", {2, 4}}};
  const std::string text =
      "language_model.model.layers.0.self_attn.k_proj.weight";
  std::erase_if(tensors, [&](const auto& t) { return t.name == text; });
  for (const std::string& name : {text, std::string("mtp.weight")}) {
    Add(name, "blocks.weight");
    Add(name + "_scale_inv", "blocks.weight_scale_inv");
  }
  CHECK_FALSE(Export(Must(Open())).contains("quantization_config"));
  const io::StoredTensors out =
      Must(io::OpenSafetensors(dir / "out/model.safetensors"));
  CHECK(out.size() == tensors.size() - 2);
  const auto values = [](const io::StoredTensor& tensor) {
    std::vector<float> all(Elements(tensor.shape));
    Must(tensor.Read(0, all));
    return all;
  };
  std::vector<float> expected =
      values(Must(io::OpenSafetensors(Published("fp8-wide.safetensors")))
                 .at("blocks.weight"));
  CHECK(values(out.at(text)) == expected);
  for (float& x : expected) x = Widen(DType::kBF16, Narrow(DType::kBF16, x));
  CHECK(values(out.at("mtp.weight")) == expected);

  config["quantization_config"]["weight_block_size"] = {0, 4};
  CheckRefused(Open().status(), {"weight_block_size is [0,4]"});
  config["quantization_config"]["quant_method"] = "awq";
  CheckRefused(Open().status(), {"quant_method is \"awq\""});
}

TEST_CASE_METHOD(WrappedFolder, "a wrapper's fields are its text model's") {
  config["eos_token_id"] = {1, 7};
  ModelSource source = Must(Open(
      {{"rms_norm_eps", "0.5"}, {"text_config", R"({"sliding_window": 3})"}}));
  CHECK(StopTokens(source) == std::vector<int64_t>{1, 7});
  AdoptEndToken(9, /*replaced=*/false, source);
  const io::Json out = Export(source);
  CHECK(out.at("eos_token_id") == io::Json{1, 7, 9});
  CHECK(out.at("text_config").at("rms_norm_eps") == 0.5);
  CHECK(out.at("text_config").at("sliding_window") == 3);

  // Fresh weights have no vision tower to go with.
  const io::Json fresh = io::Json::parse(
      Must(OpenModel({dir / "in/config.json"})).config.ToJson(DType::kF32));
  CHECK(fresh.at("architectures") == io::Json::array({"Gemma3ForCausalLM"}));
  CHECK(fresh.at("hidden_size") == 8);

  CheckRefused(Open({{"hiden_size", "4"}}).status(), {"'hidden_size'?"});
  Add("language_model.model.extra", "blocks.weight_scale_inv");
  CheckRefused(Open().status(), {"language_model.model.extra\" has no place"});
  config["text_config"]["hidden_size"] = "wide";
  CheckRefused(Open().status(), {"config.json: text_config.hidden_size is"});
  config["text_config"]["model_type"] = "mystery";
  CheckRefused(Open().status(), {"text_config.model_type is \"mystery\"",
                                 "mistral3", "RegisterModelFamily"});
  config.erase("text_config");
  CheckRefused(Open().status(), {"text_config is null"});
}

TEST_CASE_METHOD(WrappedFolder, "a wrapper's files say whether it is tied") {
  CHECK_FALSE(Must(OpenModel({Published("mistral3")})).config.is_tied());
  CHECK_FALSE(Must(ReadModelConfig({Published("mistral3")})).is_tied());
  CheckRefused(
      OpenModel({Published("mistral3"), {{"tie_word_embeddings", "true"}}})
          .status(),
      {"lm_head.weight differs"});

  config["text_config"]["tie_word_embeddings"] = false;
  config.erase("tie_word_embeddings");
  CHECK(Export(Must(Open())).at("tie_word_embeddings") == true);
  config["tie_word_embeddings"] = false;
  CheckRefused(Open().status(), {"lack tensor \"lm_head.weight\""});
  config["tie_word_embeddings"] = true;
  io::EncodedTensor head = tensors.front();
  REQUIRE(head.name == "language_model.model.embed_tokens.weight");
  head.name = "language_model.lm_head.weight";
  tensors.push_back(head);
  CHECK(Must(Open()).config.is_tied());
}

TEST_CASE("experts load one by one into a fused parameter") {
  const Scratch dir;
  dir.Write("config.json",
            R"({"model_type": "qwen3_5_moe_text", "vocab_size": 4,
      "hidden_size": 8, "num_hidden_layers": 1, "num_experts": 2,
      "num_experts_per_tok": 1, "moe_intermediate_size": 3,
      "shared_expert_intermediate_size": 3, "linear_num_key_heads": 1,
      "linear_num_value_heads": 1})");
  const std::string experts = "model.layers.0.mlp.experts.";
  std::vector<io::TensorSpec> tensors =
      Must(ReadModelConfig({dir / "config.json"})).Tensors();
  REQUIRE(std::erase_if(tensors, [&](const io::TensorSpec& tensor) {
            return tensor.name == experts + "gate_up_proj";
          }) == 1);
  for (const char* end : {"0.gate_proj.weight", "0.up_proj.weight",
                          "1.gate_proj.weight", "1.up_proj.weight"}) {
    tensors.push_back({experts + end, {3, 8}});
  }
  tensors.push_back({"mtp.layers.0.mlp.experts.gate_up_proj", {2, 6, 8}});
  float next = 0;
  Must(io::WriteSafetensors(
      dir / "model.safetensors", tensors, DType::kF32,
      [&](std::string_view name, int64_t, std::span<float> values) {
        const bool counts =
            name.starts_with(experts) && name.ends_with("weight");
        for (float& value : values) value = counts ? next++ : 0;
        return absl::OkStatus();
      }));
  const ModelSource source = Must(OpenModel({dir.path()}));
  std::vector<float> fused(95);
  Must(source.weights(experts + "gate_up_proj", 1, fused));
  for (size_t i = 0; i < fused.size(); ++i)
    REQUIRE(fused[i] == static_cast<float>(i + 1));
  REQUIRE(source.carried.size() == 1);
  CHECK(source.carried[0].shape == Shape{2, 6, 8});
}

TEST_CASE("an adapter that has trained the vision tower is refused") {
  const Scratch dir;
  dir.Write(kAdapterConfig,
            ContentOf(Published("gemma3-adapter/adapter_config.json")));
  Carried tensors;
  for (const auto& [name, tensor] : Must(io::OpenRawSafetensors(
           Published("gemma3-adapter/adapter_model.safetensors")))) {
    tensors.push_back(io::Unchanged(
        absl::StrReplaceAll(name, {{"language_model.layers.0.self_attn.v_proj",
                                    "vision_tower.head"}}),
        tensor));
  }
  Save(dir / kAdapterWeights, tensors);
  CheckRefused(OpenAdapter(dir.path()).status(),
               {"vision_tower.head.lora_B", "outside the text model"});
}

}  // namespace
}  // namespace shardwright::hf
