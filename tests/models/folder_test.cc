#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/models/hf/export.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/models/registry.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;
using testing::CheckRefused;
using testing::Must;
using testing::Scratch;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

constexpr std::string_view kConfig = R"({
  "model_type": "llama", "vocab_size": 5, "hidden_size": 4,
  "intermediate_size": 3, "num_hidden_layers": 1, "num_attention_heads": 2})";
constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
constexpr std::string_view kHead = "lm_head.weight";

// Small integers, which every type holds: the name's length plus the index.
absl::Status Values(std::string_view name, int64_t offset,
                    std::span<float> values) {
  for (float& value : values) {
    value = static_cast<float>(std::ssize(name) + offset++);
  }
  return absl::OkStatus();
}

io::TensorSource Constant(float value) {
  return [value](std::string_view, int64_t, std::span<float> values) {
    std::ranges::fill(values, value);
    return absl::OkStatus();
  };
}

Floats Read(const ModelSource& source, std::string_view name) {
  Floats values(2);
  Must(source.weights(name, 1, values));
  return values;
}

// A folder with the config of an untied model, and no weights yet.
struct Folder {
  Folder() {
    dir.Write("config.json", kConfig);
    tensors = Fresh().config.Tensors();
  }

  ModelSource Fresh() const { return Must(OpenModel({dir / "config.json"})); }

  absl::StatusOr<ModelSource> Open(bool tied = false) const {
    return OpenModel(
        {dir.path(), {{"tie_word_embeddings", tied ? "true" : "false"}}});
  }

  void Save(std::string_view file = "model.safetensors",
            const io::TensorSource& values = Values) const {
    Must(io::WriteSafetensors(dir / file, tensors, DType::kF16, values));
  }

  void Drop(std::string_view name) {
    std::erase_if(tensors, [&](const auto& spec) { return spec.name == name; });
  }

  void Index(std::string_view entries) const {
    dir.Write("model.safetensors.index.json",
              absl::StrCat(R"({"weight_map": {)", entries, "}}"));
  }

  Scratch dir;
  std::vector<io::TensorSpec> tensors;
};

TEST_CASE_METHOD(Folder, "a config alone gives fresh weights") {
  dir.Write("tokens.bin", "x");
  CheckRefused(Open().status(), {"has no weights", "config.json"});
  Save();
  const ModelSource fresh = Fresh();
  CHECK_FALSE(fresh.weights);
  CHECK(fresh.weight_type == DType::kF32);
  CHECK_FALSE(HasTokenizer(fresh.companions));
  const ModelSource loaded = Must(Open());
  CHECK(loaded.weight_type == DType::kF16);
  CHECK(Read(loaded, kHead) == Floats{15, 16});
}

TEST_CASE_METHOD(Folder, "weights that we cannot read are never passed over") {
  for (const char* name :
       {"pytorch_model.bin", "pytorch_model.bin.index.json",
        "consolidated.00.pth", "q4.gguf", "model-00001-of-00002.safetensors"}) {
    const std::string path = dir.Write(name, "x");
    CheckRefused(Open().status(), {name});
    fs::remove(path);
  }
  fs::create_symlink(dir / "gone", dir / "model.safetensors");
  CheckRefused(Open().status(), {"model.safetensors: No such file"});
}

TEST_CASE_METHOD(Folder, "a path that is no model is refused") {
  CheckRefused(OpenModel({}).status(), {"model.from", "model.config"});
  CheckRefused(OpenModel({dir / "org/name"}).status(), {"org/name: No such"});
  Save();
  CheckRefused(OpenModel({dir / "model.safetensors"}).status(), {"the folder"});
  fs::remove(dir / "config.json");
  CheckRefused(Open().status(), {"config.json: No such file"});
}

TEST_CASE_METHOD(Folder, "an index may list a causal mask that is no float") {
  Save("a.safetensors");
  const std::string header =
      R"({"h.0.attn.bias": {"dtype": "BOOL", "shape": [1], "data_offsets": [0, 1]}})";
  dir.Write(
      "b.safetensors",
      testing::Bytes(std::vector<uint64_t>{header.size()}) + header + "\1");
  std::string entries = R"("h.0.attn.bias": "b.safetensors")";
  for (const io::TensorSpec& tensor : tensors)
    absl::StrAppend(&entries, ", \"", tensor.name, R"(": "a.safetensors")");
  Index(entries);
  CHECK(Read(Must(Open()), kHead) == Floats{15, 16});
}

TEST_CASE("a registered family's tensors keep their names") {
  class Biased : public nn::LanguageModel {
   public:
    Biased(int64_t vocabulary, int64_t length, nn::Row row)
        : LanguageModel(length, row), table_(this, "table", vocabulary, 2) {}

   protected:
    Decoded Decode(Tensor tokens, Tensor /*positions*/) const override {
      return {attention_(table_(tokens))};
    }
    Tensor Head(Tensor states) const override { return table_.Project(states); }

   private:
    nn::Embedding table_;
    nn::Linear attention_{this, "h.attn", 2, 2};
  };
  Must(RegisterModelFamily(
      {"biased", [](ModelFields& fields, int64_t length, nn::Row row) {
         return std::make_unique<Biased>(fields.Size("vocab_size", 5), length,
                                         row);
       }}));
  const Scratch dir;
  dir.Write("config.json", R"({"model_type": "biased"})");
  Must(io::WriteSafetensors(
      dir / "model.safetensors",
      std::vector<io::TensorSpec>{{"table.weight", {5, 2}},
                                  {"h.attn.weight", {2, 2}},
                                  {"h.attn.bias", {2}}},
      DType::kF32, Values));
  Floats bias(2);
  Must(Must(OpenModel({dir.path()})).weights("h.attn.bias", 0, bias));
  CHECK(bias == Floats{11, 12});
}

TEST_CASE_METHOD(Folder, "the tensors must be exactly the model's") {
  tensors.push_back({"model.layers.0.self_attn.rotary_emb.inv_freq", {1}});
  Save();
  Must(Open());

  tensors.push_back({"model.layers.0.mlp.up_proj.bias", {3}});
  Save();
  CheckRefused(Open().status(), {"up_proj.bias\" has no place"});

  Drop(kHead);
  Save();
  CheckRefused(Open().status(), {"lack tensor \"lm_head.weight\""});

  tensors.push_back({std::string(kHead), {4, 5}});
  Save();
  CheckRefused(Open().status(),
               {"lm_head.weight\" has shape [4,5]", "calls for [5,4]"});
}

TEST_CASE_METHOD(Folder,
                 "a tied table may have either name, or both if equal") {
  Save();
  CheckRefused(Open(true).status(), {"lm_head.weight differs"});
  Save("model.safetensors", Constant(3));
  CHECK(Read(Must(Open(true)), kEmbedding) == Floats{3, 3});
  Drop(kEmbedding);
  Save();
  CHECK(Read(Must(Open(true)), kEmbedding) == Floats{15, 16});
}

TEST_CASE_METHOD(Folder, "an index is checked against its files") {
  Save("all");
  for (const char* file : {R"("../all")", R"("a/../../all")", R"("/all")",
                           R"("")", R"("all\u0000")", "7"}) {
    Index(absl::StrCat(R"("lm_head.weight": )", file));
    CheckRefused(Open().status(), {"index.json", "not a file inside"});
  }
  Index("");
  CheckRefused(Open().status(), {"weight_map"});
  Index(R"("lm_head.weight": "absent")");
  CheckRefused(Open().status(), {"absent: No such file"});
  Index(R"("other": "all")");
  CheckRefused(Open().status(), {"all: tensor \"other\" is missing"});
  Save("copy");
  Index(R"("lm_head.weight": "all", "model.norm.weight": "copy")");
  CheckRefused(Open().status(), {"is also in"});

  const Scratch blobs;
  fs::rename(dir / "all", blobs / "0a1b");
  fs::create_symlink(blobs / "0a1b", dir / "link");
  Index(R"("lm_head.weight": "link")");
  CHECK(Read(Must(Open()), kHead) == Floats{15, 16});
}

TEST_CASE_METHOD(Folder, "an export is a whole folder") {
  Drop(kHead);
  Save();
  dir.Write("tokenizer.json", "vocabulary");
  dir.Write("generation_config.json", "{}");
  dir.Write("notes.txt", "not the model's");
  const ModelSource source = Must(Open(true));
  CHECK(HasTokenizer(source.companions));
  fs::remove(dir / "tokenizer.json");

  Must(ExportModel(source, Values, {dir / "out", DType::kF16}));
  CHECK(dir.List("out") == Names{"config.json", "generation_config.json",
                                 "model.safetensors", "tokenizer.json"});
  CHECK(dir.Read("out/tokenizer.json") == "vocabulary");
  CHECK(dir.Read("out/model.safetensors") == dir.Read("model.safetensors"));
  CHECK(Must(OpenModel({dir / "out"})).config.is_tied());
}

TEST_CASE_METHOD(Folder, "a large export is split, with an index") {
  // 152 elements in all. The embedding and head, of 20 each, exceed the limit.
  Must(ExportModel(Fresh(), Values, {dir / "out", DType::kBF16, 36}));
  CHECK(dir.List("out").size() == 12);
  CHECK(absl::StrContains(dir.Read("out/model.safetensors.index.json"),
                          "\"total_size\": 304"));
  CHECK(Must(io::OpenSafetensors(dir / "out/model-00010-of-00010.safetensors"))
            .contains(kHead));
  const ModelSource again = Must(OpenModel({dir / "out"}));
  CHECK(again.weight_type == DType::kBF16);
  for (const io::TensorSpec& tensor : tensors) {
    const auto length = static_cast<float>(tensor.name.size());
    CHECK(Read(again, tensor.name) == Floats{length + 1, length + 2});
  }

  // Onto the folder that it reads from, whose shards must not stay behind.
  Must(ExportModel(again, again.weights, {dir / "out"}));
  CHECK(dir.List("out") == Names{"config.json", "model.safetensors"});
  CHECK(Read(Must(OpenModel({dir / "out"})), kHead) == Floats{15, 16});
}

TEST_CASE_METHOD(Folder, "an export that overflows leaves the one before") {
  const ModelSource source = Fresh();
  Must(ExportModel(source, Values, {dir / "out"}));
  const absl::Status status =
      ExportModel(source, Constant(7e4F), {dir / "out", DType::kF16});
  CHECK(absl::IsOutOfRange(status));
  CHECK(absl::StrContains(
      status.message(),
      "model.embed_tokens.weight: the value 70000 is too large for fp16"));
  CHECK(dir.List() == Names{"config.json", "out"});
  CHECK(Read(Must(OpenModel({dir / "out"})), kHead) == Floats{15, 16});
}

}  // namespace
}  // namespace shardwright::hf
