// What holds for every built-in family, and what the manual says of them.

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/engine/engine.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/config.h"
#include "shardwright/models/registry.h"
#include "shardwright/nn/lora.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/parity/parity.h"

namespace shardwright::parity {
namespace {

using testing::Must;

std::set<std::string> BuiltInTypes() {
  std::set<std::string> types;
  for (const ModelFamily* family : ModelFamilies())
    types.insert(family->model_type);
  return types;
}

TEST_CASE("a published model has transformers' count, all on tensor cores") {
  const io::Json published =
      Must(io::ReadJsonObject("tests/parity/fixture/published.json"));
  std::set<std::string> types;
  for (const auto& model : published.items()) {
    CAPTURE(model.key());
    const testing::Scratch folder;
    const hf::ModelConfig config = Must(hf::ModelConfig::Read(
        folder.Write("config.json", model.value().at("config").dump()), {}));
    types.insert(config.family().model_type);
    // All is pinned, so that there is little to search.
    EngineOptions options{.batch = {.global = 16, .micro = 1},
                          .ranks = 16,
                          .recompute = EngineOptions::Recompute::kFull,
                          .machine = FindGpuProfile("h200")};
    options.precision.compute = DType::kBF16;
    options.sharding.stage = 3;
    const PlanSummary plan =
        Must(Engine::Plan(*config.Build(1024, nn::Row::kPacked), options));
    CHECK(plan.parameters == model.value().at("parameters").get<int64_t>());
    CHECK_FALSE(plan.kernels.empty());
    for (const PlanSummary::KernelTime& time : plan.kernels) {
      CAPTURE(time.op, time.kernel);
      CHECK(time.tensor_cores);
      CHECK(time.seconds > 0);
    }
  }
  CHECK(types == BuiltInTypes());
}

using TableRow = std::map<std::string, std::string>;  // By heading.

// The first table of docs/models.md, by model_type, without its backquotes.
std::map<std::string, TableRow> ReadFamilyTable() {
  std::ifstream manual("docs/models.md");
  std::vector<std::string> headings;
  std::map<std::string, TableRow> rows;
  for (std::string line; std::getline(manual, line);) {
    if (!line.starts_with('|') && !headings.empty()) break;
    if (!line.starts_with("| ")) continue;
    std::erase(line, '`');
    std::vector<std::string> cells = absl::StrSplit(line, '|');
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
    if (headings.empty()) {
      headings = cells;
      continue;
    }
    REQUIRE(cells.size() == headings.size());
    for (size_t i = 0; i < cells.size(); ++i)
      rows[cells[1]][headings[i]] = cells[i];
  }
  return rows;
}

// Every fixture of kFamilies trains packed at each stage, offloaded and in 16
// bits, and generates with a cache, in tests of their own.
TEST_CASE("the manual's table has each family, with what it supports") {
  const std::map<std::string, TableRow> table = ReadFamilyTable();
  std::map<std::string, bool> has_experts;  // By model_type.
  for (const Case& test : kFamilies) {
    CAPTURE(test.model);
    const hf::ModelConfig config = Must(hf::ModelConfig::Read(
        absl::StrCat("tests/parity/fixture/", test.model, "/model/config.json"),
        {}));
    const auto model = config.Build(8, nn::Row::kPacked);
    has_experts[config.family().model_type] |= nn::HasExperts(*model);
    Must(nn::AddLora(*model, {.rank = 1}));
  }
  CHECK(table.size() == ModelFamilies().size());
  for (const ModelFamily* family : ModelFamilies()) {
    const std::string& type = family->model_type;
    CAPTURE(type);
    REQUIRE(table.contains(type));
    REQUIRE(has_experts.contains(type));
    const TableRow& row = table.at(type);
    const auto& wrapper = family->tensors.wrapper;
    CHECK(row.at("Wrapper") == (wrapper ? wrapper->model_type : ""));
    CHECK(row.at("Adapters") == (has_experts[type] ? "not on experts" : "yes"));
    for (const char* heading : {"Packing", "Cache", "Tensor cores"})
      CHECK(row.at(heading) == "yes");
  }
}

}  // namespace
}  // namespace shardwright::parity
