#include "shardwright/train/cli/plan_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/base/text.h"

namespace shardwright::cli {
namespace {

using Json = nlohmann::ordered_json;
using Block = PlanSummary::Block;
using Memory = PlanSummary::Memory;

struct Category {
  const char* key;
  const char* label;
  int64_t Memory::* bytes;
};

constexpr auto kCategories = std::to_array<Category>({
    {"masters", "master weights", &Memory::masters},
    {"optimizer", "optimizer state", &Memory::optimizer},
    {"working_copies", "working copies", &Memory::working_copies},
    {"gathered_weights", "gathered weights", &Memory::gathered_weights},
    {"gradients", "gradients", &Memory::gradients},
    {"activations", "activations", &Memory::activations},
    {"temporaries", "temporaries", &Memory::temporaries},
    {"gaps", "gaps between buffers", &Memory::gaps},
    {"reserved", "driver's reserve", &Memory::reserved},
});

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double ExposedSeconds(const PlanSummary& plan) {
  return std::max(0.0, plan.step_seconds - plan.compute_seconds);
}

const char* PrecisionOf(const EngineOptions& options) {
  return options.precision.compute == DType::kBF16 ? "bf16" : "fp32";
}

std::string Plural(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Three digits of a value below 1000, and all whole digits of a larger one.
std::string Digits(double value) {
  const int decimals = (value < 99.95 ? 1 : 0) + (value < 9.995 ? 1 : 0);
  return absl::StrFormat("%.*f", decimals, value);
}

// "640", "52.4K", "8.03B".
std::string FormatCount(double count) {
  for (const auto& [unit, scale] :
       {std::pair("T", 1e12), {"B", 1e9}, {"M", 1e6}, {"K", 1e3}}) {
    if (count >= 0.9995 * scale) return Digits(count / scale) + unit;
  }
  return absl::StrFormat("%.0f", count);
}

// Only an exact share is "all" or "none".
std::string FormatShare(int64_t part, int64_t whole) {
  if (part == 0) return "none";
  if (part == whole) return "all";
  const double percent = 100 * Ratio(part, whole);
  if (percent < 1) return "<1%";
  return percent > 99 ? ">99%" : absl::StrFormat("%.0f%%", percent);
}

std::string Row(std::string_view label, std::string_view value,
                std::string_view remark = "") {
  return absl::StrFormat("  %-24s%10s%s%s\n", label, value,
                         remark.empty() ? "" : "  ", remark);
}

std::string MemorySection(const PlanSummary& plan) {
  constexpr double kBarWidth = 40;  // For all of device_bytes.
  const int64_t budget = plan.options.memory.device.value_or(plan.device_bytes);
  std::string text = "Memory per rank\n";
  text += Row("device", FormatBytes(plan.device_bytes),
              absl::StrFormat("%.0f%% of the budget of %s",
                              100 * Ratio(plan.device_bytes, budget),
                              FormatBytes(budget)));
  for (const Category& category : kCategories) {
    const int64_t bytes = plan.memory.*category.bytes;
    if (bytes <= 0) continue;
    const std::string bar(
        std::lround(kBarWidth * Ratio(bytes, plan.device_bytes)), '#');
    text += Row(absl::StrCat("  ", category.label), FormatBytes(bytes), bar);
  }
  return absl::StrCat(
      text, Row("host", FormatBytes(plan.host_bytes)),
      Row("disk", FormatBytes(plan.disk_bytes)),
      Row("least device budget", FormatBytes(plan.min_device_bytes),
          absl::StrCat("memory.device=", plan.min_device_bytes)));
}

std::string TrafficSection(const PlanSummary& plan) {
  const auto row = [&](std::string_view label, int64_t bytes, DType dtype) {
    const double models = Ratio(bytes, plan.parameters * SizeOf(dtype));
    return Row(
        label, FormatBytes(bytes),
        bytes == 0 ? "" : absl::StrFormat("%.1f times the model", models));
  };
  return absl::StrCat(
      "Traffic per step\n",
      row("weights gathered", plan.gathered_bytes,
          plan.options.precision.compute.value_or(DType::kF32)),
      row("gradients reduced", plan.reduced_bytes, DType::kF32));
}

bool Alike(const Block& a, const Block& b) {
  return std::tie(a.parameters, a.sharded, a.gathered_once, a.reduced_once,
                  a.recompute) == std::tie(b.parameters, b.sharded,
                                           b.gathered_once, b.reduced_once,
                                           b.recompute);
}

// "model.layers.3 to 17".
std::string NameOfRun(std::span<const Block> run) {
  std::string first =
      run.front().name.empty() ? "(outside blocks)" : run.front().name;
  if (run.size() == 1) return first;
  std::string_view last = run.back().name;
  const size_t stem = first.rfind('.') + 1;
  if (last.starts_with(first.substr(0, stem))) last.remove_prefix(stem);
  return absl::StrCat(first, " to ", last);
}

std::string DecisionSection(std::span<const Block> blocks) {
  constexpr std::string_view kLayout = "%-28s%8s%9s%15s%14s%11s\n";
  std::string text =
      absl::StrFormat(kLayout, "Decisions by layer", "size", "sharded",
                      "gathered once", "reduced once", "recompute");
  while (!blocks.empty()) {
    const Block& block = blocks.front();
    const size_t count =
        std::ranges::find_if(blocks,
                             [&](const Block& b) { return !Alike(block, b); }) -
        blocks.begin();
    const auto share = [&](int64_t part) {
      return FormatShare(part, block.parameters);
    };
    absl::StrAppendFormat(&text, kLayout, "  " + NameOfRun(blocks.first(count)),
                          FormatCount(static_cast<double>(block.parameters)),
                          share(block.sharded), share(block.gathered_once),
                          share(block.reduced_once), block.recompute);
    blocks = blocks.subspan(count);
  }
  return text;
}

std::string TimeSection(const PlanSummary& plan, int64_t sequence_length) {
  const auto row = [&](std::string_view label, double seconds) {
    return Row(label, FormatSeconds(seconds),
               absl::StrFormat("%.0f%% of the step",
                               100 * seconds / plan.step_seconds));
  };
  const auto tokens =
      static_cast<double>(plan.options.batch.global * sequence_length);
  return absl::StrCat(
      "Predicted time\n",
      Row("step", FormatSeconds(plan.step_seconds),
          FormatCount(tokens / plan.step_seconds) + " tokens/s"),
      row("  compute", plan.compute_seconds),
      row("  exposed communication", ExposedSeconds(plan)),
      row("link busy", plan.link_seconds));
}

}  // namespace

std::string PlanToText(const PlanSummary& plan, int64_t sequence_length) {
  const std::string heading = absl::StrFormat(
      "Plan for %s parameters: %s\nMachine %s, pipeline %s, %s a sample\n",
      FormatCount(static_cast<double>(plan.parameters)), DescribeLayout(plan),
      plan.machine, plan.options.compile.pipeline,
      Plural(sequence_length, "token"));
  return absl::StrCat(heading, "\n", MemorySection(plan), "\n",
                      TrafficSection(plan), "\n", DecisionSection(plan.blocks),
                      "\n", TimeSection(plan, sequence_length));
}

Json PlanToJson(const PlanSummary& plan) {
  const EngineOptions& options = plan.options;
  Json json = {{"parameters", plan.parameters},
               {"device_bytes", plan.device_bytes},
               {"host_bytes", plan.host_bytes},
               {"disk_bytes", plan.disk_bytes},
               {"min_device_bytes", plan.min_device_bytes},
               {"budget_bytes", options.memory.device.value_or(0)},
               {"gathered_bytes", plan.gathered_bytes},
               {"reduced_bytes", plan.reduced_bytes},
               {"step_seconds", plan.step_seconds},
               {"compute_seconds", plan.compute_seconds},
               {"exposed_seconds", ExposedSeconds(plan)},
               {"link_seconds", plan.link_seconds},
               {"machine", plan.machine},
               {"device", options.device == DeviceKind::kCuda ? "cuda" : "cpu"},
               {"ranks", options.ranks.value_or(1)},
               {"precision", PrecisionOf(options)},
               {"pipeline", options.compile.pipeline},
               {"micro_batch", options.batch.micro.value_or(1)},
               {"micro_steps", plan.micro_steps}};
  for (const Category& category : kCategories) {
    json["memory"][category.key] = plan.memory.*category.bytes;
  }
  for (const Block& block : plan.blocks) {
    json["blocks"].push_back({{"name", block.name},
                              {"parameters", block.parameters},
                              {"sharded", block.sharded},
                              {"gathered_once", block.gathered_once},
                              {"reduced_once", block.reduced_once},
                              {"recompute", block.recompute}});
  }
  for (const auto& [pass, seconds] : plan.pass_seconds) {
    json["pass_seconds"][pass] = seconds;
  }
  return json;
}

std::string JsonText(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace) +
         "\n";
}

std::string DescribeLayout(const PlanSummary& plan) {
  const EngineOptions& options = plan.options;
  return absl::StrCat(
      Plural(options.ranks.value_or(1),
             options.device == DeviceKind::kCuda ? "CUDA rank" : "CPU rank"),
      ", ", PrecisionOf(options), ", ", Plural(plan.micro_steps, "micro-step"),
      " of ", Plural(options.batch.micro.value_or(1), "sample"));
}

std::string FormatSeconds(double seconds) {
  if (seconds >= 0.9995) return Digits(seconds) + " s";
  if (seconds >= 0.9995e-3) return Digits(seconds * 1e3) + " ms";
  return absl::StrFormat("%.0f us", seconds * 1e6);
}

}  // namespace shardwright::cli
