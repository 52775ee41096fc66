#include "shardwright/platform/calibrate/calibrate.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/passes/costs.h"
#include "shardwright/platform/calibrate/disk_rate.h"
#include "shardwright/platform/calibrate/stopwatch.h"
#include "shardwright/platform/host.h"

namespace shardwright {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr Workload kCpuWorkload = {128, 384, 64 * kMiB};
constexpr Workload kCudaWorkload = {2048, 4096, 3072 * kMiB};

// Ops, and how long they took together.
struct Sample {
  std::vector<Probe> probes;
  double seconds = 0;
};

struct Use {
  std::string_view op;
  Signature signature;
};

absl::StatusOr<Sample> Measure(Stopwatch& stopwatch,
                               const std::vector<Use>& uses) {
  Sample sample;
  for (const Use& use : uses) {
    Probe& probe =
        sample.probes.emplace_back(Probe{FindOp(use.op), use.signature});
    SW_RETURN_IF_ERROR(
        WithContext(InferTypes(*probe.op, probe.signature), use.op));
  }
  SW_ASSIGN_OR_RETURN(sample.seconds, stopwatch.TimeKernels(sample.probes));
  return sample;
}

// What is bound by arithmetic in a transformer layer's forward and backward.
std::vector<Use> Products(const Workload& size, DType dtype) {
  const int64_t head = std::min<int64_t>(64, size.width);
  const TensorType q = {dtype, {2, size.tokens / 2, size.width / head, head}};
  const TensorType lse = {DType::kF32, {2, q.dim(2), q.dim(1)}};
  const Attributes causal = {{"causal", true}, {"scale", 0.125}};
  std::vector<Use> uses = {
      {"attention", {{q, q, q}, {}, causal}},
      {"attention_grad", {{q, q, q, q, lse, q}, {}, causal}}};
  const TensorType x = {dtype, {size.tokens, size.width}};
  for (const int64_t outputs : {size.width, 3 * size.width}) {
    const TensorType y = {dtype, {size.tokens, outputs}};
    const TensorType w = {dtype, {outputs, size.width}};
    const TensorType dw = {DType::kF32, w.shape};
    uses.push_back({"matmul", {{x, w}, {y}, {{"transpose_b", true}}}});
    uses.push_back({"matmul", {{y, w}, {x}}});
    uses.push_back(
        {"matmul",
         {{dw, y, x},
          {dw},
          MatmulForm{.transpose_a = true, .addend = true, .in_place = true}
              .ToAttributes()}});
  }
  return uses;
}

// What runs between the products, and is bound by memory.
std::vector<Use> Sweeps(const Workload& size) {
  const TensorType x = {DType::kF32, {size.tokens, 2 * size.width}};
  const TensorType weight = {DType::kF32, {x.dim(1)}};
  const TensorType statistics = {DType::kF32, {size.tokens, 2}};
  return {{"norm", {{x, weight}, {}, {{"epsilon", 1e-6}}}},
          {"norm_grad", {{x, x, statistics, weight}}},
          {"silu", {{x}}},
          {"mul", {{x, x}}},
          {"silu_grad", {{x, x}}},
          {"add", {{x, x}}},
          {"accumulate", {{x, x}}}};
}

// The part of `seconds` that `others` leave. Noise must not make it vanish.
double Remainder(double seconds, double others) {
  return std::max(seconds - others, seconds / 4);
}

// Sets one rate so that the cost model gives the sample its measured time.
void Fit(double MachineProfile::* rate, const Sample& sample,
         const Target& target, MachineProfile& profile) {
  const auto predict = [&](double value) {
    profile.*rate = value;
    const CostModel costs(profile, target);
    double seconds = 0;
    for (const Probe& probe : sample.probes)
      seconds += costs.Seconds(*probe.op, probe.signature);
    return seconds;
  };
  const double others = predict(std::numeric_limits<double>::infinity());
  const double amount = predict(1) - others;
  profile.*rate = amount / Remainder(sample.seconds, others);
}

absl::Status MeasureProcessors(const Platform& platform, const Target& target,
                               const Workload& size, MachineProfile& profile) {
  SW_ASSIGN_OR_RETURN(const auto stopwatch,
                      Stopwatch::Open(platform, target, size.arena_bytes));
  const TensorType tiny = {DType::kF32, {16}};
  SW_ASSIGN_OR_RETURN(const Sample launch,
                      Measure(*stopwatch, {{"add", {{tiny, tiny}}}}));
  SW_ASSIGN_OR_RETURN(const Sample sweeps, Measure(*stopwatch, Sweeps(size)));
  SW_ASSIGN_OR_RETURN(const Sample fp32,
                      Measure(*stopwatch, Products(size, DType::kF32)));
  SW_ASSIGN_OR_RETURN(const Sample bf16,
                      Measure(*stopwatch, Products(size, DType::kBF16)));
  profile.launch_seconds = launch.seconds;
  // Each rate has a small effect on the other's sample, so they are fitted in
  // turns.
  for (int round = 0; round < 3; ++round) {
    Fit(&MachineProfile::memory_rate, sweeps, target, profile);
    Fit(&MachineProfile::fp32_flops, fp32, target, profile);
  }
  Fit(&MachineProfile::bf16_flops, bf16, target, profile);

  const int64_t bytes = size.arena_bytes / 4;
  SW_ASSIGN_OR_RETURN(const double seconds, stopwatch->TimeHostCopy(bytes));
  profile.host_rate = static_cast<double>(bytes) / seconds;
  return absl::OkStatus();
}

// The rate of an AdamW update on a GPU's host, with a share on every core.
absl::StatusOr<double> MeasureHostMemory(const Workload& size) {
  const Target target = {.device = DeviceKind::kCpu,
                         .ranks = ReadHostLimits().cores};
  const int64_t arena_bytes =
      std::min(size.arena_bytes, kCpuWorkload.arena_bytes);
  SW_ASSIGN_OR_RETURN(
      const auto stopwatch,
      Stopwatch::Open(*FindPlatform(target.device), target, arena_bytes));
  // The stopwatch cycles through the arena, so no cache holds the operands.
  const TensorType x = {DType::kF32, {arena_bytes / 256}};
  const TensorType scalar = {DType::kF32, {}};
  const Use adamw = {"adamw",
                     {{x, x, x, x, scalar, scalar, scalar, scalar},
                      {},
                      {{"beta1", 0.9}, {"beta2", 0.95}, {"epsilon", 1e-8}}}};
  SW_ASSIGN_OR_RETURN(const Sample sample, Measure(*stopwatch, {adamw}));
  const Probe& probe = sample.probes.front();
  const int64_t bytes = CostOf(*probe.op, probe.signature).bytes;
  return static_cast<double>(bytes * target.ranks) / sample.seconds;
}

absl::StatusOr<Link> MeasureLink(const Platform& platform, const Target& target,
                                 const Workload& size) {
  SW_ASSIGN_OR_RETURN(const auto stopwatch,
                      Stopwatch::Open(platform, target, size.arena_bytes));
  const int64_t few = int64_t{16} * target.ranks;
  const int64_t many = RoundUp(4 * size.width * size.width, few);
  SW_ASSIGN_OR_RETURN(const double latency, stopwatch->TimeCollective(few));
  SW_ASSIGN_OR_RETURN(const double seconds, stopwatch->TimeCollective(many));
  return Link{latency, static_cast<double>(many * SizeOf(DType::kF32)) /
                           Remainder(seconds, latency)};
}

// Further digits would be noise.
void KeepThreeDigits(MachineProfile& p) {
  for (double* value :
       {&p.fp32_flops, &p.bf16_flops, &p.memory_rate, &p.launch_seconds,
        &p.inside_node.latency, &p.inside_node.rate, &p.host_rate, &p.disk_rate,
        &p.host_memory_rate}) {
    *value = std::strtod(absl::StrFormat("%.2e", *value).c_str(), nullptr);
  }
}

void NoteBuiltIn(const std::string& link, std::string_view reason,
                 Calibration& calibration) {
  for (const char* field : {".latency", ".rate"}) {
    calibration.notes[link + field] =
        absl::StrCat("Not measured: ", reason, ".");
  }
}

absl::Status CalibrateDisk(const std::string& folder,
                           Calibration& calibration) {
  if (folder.empty()) {
    calibration.notes["disk_rate"] =
        "Not measured: assumed, as no --disk was given.";
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const DiskRate disk, MeasureDisk(folder));
  calibration.profile.disk_rate = disk.rate;
  if (!disk.caveat.empty()) calibration.notes["disk_rate"] = disk.caveat;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Calibration> Calibrate(const Machine& machine,
                                      const MachineProfile& built_in,
                                      const std::string& disk_folder,
                                      std::optional<Workload> workload) {
  Target target = machine.target;
  const Platform& platform = *FindPlatform(target.device);
  const bool on_cpu = target.device == DeviceKind::kCpu;
  const Workload size =
      workload.value_or(on_cpu ? kCpuWorkload : kCudaWorkload);
  // A rank on each core.
  if (on_cpu) target.ranks = std::exchange(target.threads, 1);

  Calibration calibration{.profile = built_in};
  MachineProfile& profile = calibration.profile;
  profile.name = "calibrated";
  profile.processors = target.ranks;
  profile.device_bytes = machine.capacity_bytes;
  profile.host_bytes = ReadHostLimits().memory_bytes;
  profile.reserved_bytes = target.reserved_bytes;
  // The disk comes first, so that a wrong folder is refused at once.
  SW_RETURN_IF_ERROR(CalibrateDisk(disk_folder, calibration));
  SW_RETURN_IF_ERROR(MeasureProcessors(platform, target, size, profile));
  if (on_cpu) {
    profile.host_memory_rate = profile.memory_rate * profile.processors;
  } else {
    SW_ASSIGN_OR_RETURN(profile.host_memory_rate, MeasureHostMemory(size));
  }

  if (on_cpu) target.ranks = 2;
  if (target.ranks > 1) {
    SW_ASSIGN_OR_RETURN(profile.inside_node,
                        MeasureLink(platform, target, size));
  } else {
    NoteBuiltIn("inside_node", "a built-in value, as this takes two GPUs",
                calibration);
  }
  NoteBuiltIn("between_nodes", "a built-in value, as this takes two nodes",
              calibration);

  KeepThreeDigits(profile);
  return calibration;
}

}  // namespace shardwright
