#include "shardwright/tests/app/cli/user.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "catch2/catch_test_macros.hpp"
#include "nlohmann/json.hpp"

namespace shardwright::testing {
namespace {

using nlohmann::json;

json ParseLines(std::string_view text) {
  json lines = json::array();
  for (const std::string_view line :
       absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    lines.push_back(json::parse(line));
  }
  return lines;
}

// Whether planning reports its progress depends on the machine's speed.
std::string WithoutHeartbeats(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return line.starts_with("Planning") && line.ends_with(" s so far");
  });
  return absl::StrJoin(lines, "\n");
}

}  // namespace

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void CheckEnded(const Outcome& outcome, int status, const Strings& parts) {
  INFO(outcome.err);
  CHECK(outcome.status == status);
  for (const std::string& part : parts) {
    CAPTURE(part);
    CHECK(absl::StrContains(outcome.err, part));
  }
}

User::User() {
  std::string text;
  for (int i = 0; i < 40; ++i) text += "the quick brown fox jumps. ";
  folder_.Write("text.txt", text);
  folder_.Write("run.yaml", R"(model:
  config: {vocab_size: 128, hidden_size: 16, intermediate_size: 24,
           num_hidden_layers: 1, num_attention_heads: 2}
data:
  train: text.txt
  sequence_length: 8
batch: {global: 4}
steps: 4
optimizer: {lr: 0.01}
device: cpu
threads: 1
output: {dir: out}
)");
}

Outcome User::Shardwright(const Strings& arguments, Launch launch) const {
  if (launch.folder == ".") launch.folder = folder_.path();
  Outcome outcome = RunProgram("shardwright", arguments, launch);
  outcome.err = WithoutHeartbeats(outcome.err);
  return outcome;
}

Outcome User::Train(const Strings& overrides, const Launch& launch) const {
  return Shardwright(Strings{"train", "run.yaml"} + overrides, launch);
}

json User::Result(Strings arguments) const {
  arguments.emplace_back("--json");
  const Outcome outcome = Shardwright(arguments);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return json::parse(outcome.out);
}

json User::Metrics(const std::string& dir) const {
  json lines = ParseLines(folder_.Read(dir + "/metrics.jsonl"));
  for (json& line : lines) line.erase("seconds");
  return lines;
}

json User::Metric(const char* name, const std::string& dir) const {
  json values = json::array();
  for (const json& line : ParseLines(folder_.Read(dir + "/metrics.jsonl"))) {
    values.push_back(line.value(name, json("absent")));
  }
  return values;
}

std::string User::TokenFile(const std::vector<uint16_t>& tokens) {
  std::vector<int32_t> header = {20240520, 1,
                                 static_cast<int32_t>(tokens.size())};
  header.resize(256);
  return Bytes(header) + Bytes(tokens);
}

void User::SetLastWeight(std::string_view file, float value) const {
  std::string bytes = folder_.Read(file);
  bytes.resize(bytes.size() - sizeof(float));
  folder_.Write(file, bytes + Bytes(std::vector{value}));
}

}  // namespace shardwright::testing
