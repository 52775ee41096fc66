#include "shardwright/app/report/plan_report.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/layer_report.h"
#include "shardwright/app/report/mesh_report.h"
#include "shardwright/app/report/plan_terms.h"
#include "shardwright/base/text.h"

namespace shardwright::report {
namespace {

std::string Row(std::string_view label, std::string_view value,
                std::string_view remark = "") {
  return absl::StrFormat("  %-24s%10s%s%s\n", label, value,
                         remark.empty() ? "" : "  ", remark);
}

// A tier's total and its parts. A `budget` below 1 is not known.
std::string TierRows(Tier tier, int64_t total, int64_t budget,
                     const PlanSummary::Memory& parts) {
  constexpr double kBarWidth = 40;  // The total's bar has this width.
  std::string text =
      Row(Name(tier), FormatBytes(total),
          budget < 1 ? ""
                     : absl::StrFormat("%.0f%% of the budget of %s",
                                       100 * Ratio(total, budget),
                                       FormatBytes(budget)));
  for (const Category& category : kCategories) {
    const int64_t bytes = parts.*category.bytes;
    if (bytes <= 0) continue;
    const std::string bar(std::lround(kBarWidth * Ratio(bytes, total)), '#');
    text += Row(absl::StrCat("  ", category.label), FormatBytes(bytes), bar);
  }
  return text;
}

std::string MemorySection(const PlanSummary& plan) {
  return absl::StrCat(
      "Memory per rank\n",
      TierRows(Tier::kDevice, plan.device_bytes,
               plan.options.memory.device.value_or(plan.device_bytes),
               plan.memory),
      Offloads(plan.blocks) ? TierRows(Tier::kHost, plan.host_bytes,
                                       plan.budget.host, plan.host_memory)
                            : Row("host", FormatBytes(plan.host_bytes)),
      TierRows(Tier::kDisk, plan.disk_bytes, plan.budget.disk,
               plan.disk_memory),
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
  std::string text = "Traffic per step\n";
  if (plan.order.mesh().is_flat()) {
    absl::StrAppend(&text,
                    row("weights gathered", plan.gathered_bytes,
                        plan.options.precision.compute.value_or(DType::kF32)),
                    row("gradients reduced", plan.reduced_bytes,
                        plan.options.precision.reduce));
    if (plan.exchanged_bytes > 0)
      text += Row("all-to-all", FormatBytes(plan.exchanged_bytes));
  } else {
    for (const auto& [axes, bytes] : plan.axis_bytes)
      text += Row(axes, FormatBytes(bytes));
  }
  for (const auto& [label, bytes] :
       {std::pair("host to device", plan.moved.uploaded_bytes),
        {"device to host", plan.moved.downloaded_bytes},
        {"read from disk", plan.moved.read_bytes},
        {"written to disk", plan.moved.written_bytes}}) {
    if (bytes > 0) text += Row(label, FormatBytes(bytes));
  }
  return text;
}

std::string SlicesLine(const PlanSummary& plan) {
  if (plan.slices == 1) return "";
  return absl::StrCat(
      "  Layers that are recomputed in full run their token-wise parts in ",
      plan.slices, " slices of the sequence.\n");
}

// The result is empty under another optimizer.
std::string MuonSection(const PlanSummary& plan) {
  const PlanSummary::Muon& muon = plan.muon;
  if (muon.matrices == 0) return "";
  return absl::StrCat(
      "Muon\n",
      Row("matrices", absl::StrCat(muon.matrices),
          absl::StrCat(FormatCount(static_cast<double>(muon.parameters)),
                       " parameters")),
      Row("rounds", absl::StrCat(muon.rounds),
          absl::StrFormat("%.0f%% balanced over the ranks",
                          100 * muon.balance)),
      Row("Newton-Schulz", FormatSeconds(muon.seconds),
          absl::StrFormat("%.0f%% of the predicted step",
                          100 * muon.seconds / plan.step_seconds)),
      "\n");
}

// The result is empty for a step with no matmul and no attention.
std::string KernelSection(const PlanSummary& plan) {
  std::string text;
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    text += Row(time.op, FormatSeconds(time.seconds),
                absl::StrFormat(
                    "%3.0f%%  %s%s%s", 100 * time.seconds / plan.step_seconds,
                    time.kernel, time.tensor_cores ? ", on tensor cores" : "",
                    time.slow_path ? ", a slow path" : ""));
  }
  return text.empty() ? text : absl::StrCat("Kernels\n", text, "\n");
}

std::string TimeSection(const PlanSummary& plan, int64_t sequence_length) {
  const auto row = [&](std::string_view label, double seconds) {
    return Row(label, FormatSeconds(seconds),
               absl::StrFormat("%.0f%% of the step",
                               100 * seconds / plan.step_seconds));
  };
  return absl::StrCat(
      "Predicted time\n",
      Row("step", FormatSeconds(plan.step_seconds),
          FormatCount(TokensPerSecond(plan, sequence_length)) + " tokens/s"),
      row("  compute", plan.compute_seconds),
      row(Offloads(plan.blocks) ? "  waiting" : "  exposed communication",
          ExposedSeconds(plan)),
      row("link busy", plan.link_seconds),
      plan.host_link_seconds > 0 ? row("host link busy", plan.host_link_seconds)
                                 : "",
      plan.disk_seconds > 0 ? row("disk busy", plan.disk_seconds) : "");
}

}  // namespace

std::string PlanToText(const PlanSummary& plan, int64_t sequence_length) {
  const std::string heading = absl::StrFormat(
      "Plan for %s parameters: %s\nMachine %s, pipeline %s, %s a sample\n",
      FormatCount(static_cast<double>(plan.parameters)), DescribeLayout(plan),
      plan.machine, plan.options.compile.pipeline,
      Plural(sequence_length, "token"));
  return absl::StrCat(
      heading, "\n", MeshSection(plan), MemorySection(plan), "\n",
      TrafficSection(plan), "\n", DecisionTable(plan.blocks), SlicesLine(plan),
      "\n", Offloads(plan.blocks) ? PlacementTable(plan.blocks) + "\n" : "",
      MuonSection(plan), KernelSection(plan),
      TimeSection(plan, sequence_length));
}

std::string DescribeLayout(const PlanSummary& plan) {
  const EngineOptions& options = plan.options;
  return absl::StrCat(
      Plural(options.ranks.value_or(1),
             options.device == DeviceKind::kCuda ? "CUDA rank" : "CPU rank"),
      plan.order.mesh().is_flat()
          ? ""
          : absl::StrCat(" (", ToString(plan.order.mesh()), ")"),
      ", ", PrecisionOf(options),
      options.precision.matmul == EngineOptions::Matmul::kFp8
          ? " with fp8 matmuls"
          : "",
      ", ", Plural(plan.micro_steps, "micro-step"), " of ",
      Plural(options.batch.micro.value_or(1), "sample"));
}

}  // namespace shardwright::report
