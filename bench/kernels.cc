// Times each attention kernel, the delta rule, each kernel of the experts and
// each memory-bound op on this machine's GPU, beside what the planner predicts.
// Its table is what the efficiencies in kernels/catalog/ should follow. See
// docs/performance.md.
//
// Usage: kernels [PART_OF_A_NAME]

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/conformance/workloads.h"
#include "shardwright/ir/limits.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/passes/costs.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/platform/platform.h"

namespace shardwright {
namespace {

struct AttentionCase {
  const char* name;
  Shape q;
  int64_t key_heads;
  int sample = 0;  // For packed rows, the mean length of a sample.
  double dropout = 0;
};

std::vector<AttentionCase> AttentionCases() {
  return {{"GPT-2", {32, 1024, 12, 64}, 12},
          {"GPT-2, dropout", {32, 1024, 12, 64}, 12, 0, 0.1},
          {"Qwen2.5-0.5B", {8, 1024, 14, 64}, 2},
          {"Llama-3-8B", {2, 4096, 32, 128}, 8},
          {"Heads of 256", {2, 4096, 16, 256}, 8},
          {"Heads of 512", {2, 4096, 8, 512}, 2},
          {"SmolLM2, packed", {8, 512, 9, 64}, 3, 150},
          {"SmolLM2, packed", {8, 2048, 9, 64}, 3, 500},
          {"Qwen2.5-0.5B, packed", {4, 4096, 14, 64}, 2, 1500},
          {"Llama-3-8B, packed", {8, 1024, 32, 128}, 8, 400},
          {"Llama-3-8B, packed", {2, 4096, 32, 128}, 8, 300},
          {"Llama-3-8B, packed", {2, 4096, 32, 128}, 8, 1500}};
}

struct DeltaRuleCase {
  const char* name;
  Shape q;
  int64_t heads;
};

std::vector<DeltaRuleCase> DeltaRuleCases() {
  return {{"DeltaNet of 16 heads", {8, 1024, 16, 128}, 16},
          {"DeltaNet of 32 heads", {1, 8192, 16, 128}, 32}};
}

struct ExpertsCase {
  const char* name;
  int64_t tokens;
  int64_t experts;
  int64_t per_token;
  int64_t width;
  int64_t hidden;
};

std::vector<ExpertsCase> ExpertsCases() {
  return {{"Experts of Mixtral", 4096, 8, 2, 4096, 14336},
          {"Experts of Qwen3-30B-A3B", 2048, 128, 8, 2048, 768},
          {"Experts of Qwen3-30B-A3B", 16384, 128, 8, 2048, 768}};
}

class Bench {
 public:
  Bench(const Machine& machine, const Backend& backend, Stream& stream)
      : target_(machine.target),
        costs_(ProfileOfCard(machine.card, target_.architecture).profile,
               target_),
        backend_(backend),
        stream_(stream) {}

  absl::Status Attention(const AttentionCase& test) {
    const TensorType q{DType::kBF16, test.q};
    const TensorType k{q.dtype, {q.dim(0), q.dim(1), test.key_heads, q.dim(3)}};
    std::vector<Buffer> operands;
    for (const TensorType& type : {q, k, k}) {
      SW_ASSIGN_OR_RETURN(operands.emplace_back(), Random(type));
    }
    SW_ASSIGN_OR_RETURN(const Buffer dout, Random(q));
    if (test.sample > 0) {
      SW_ASSIGN_OR_RETURN(operands.emplace_back(), Positions(q, test.sample));
    }
    if (test.dropout > 0) {
      SW_ASSIGN_OR_RETURN(operands.emplace_back(),
                          Upload({DType::kI32, {4}}, std::vector{1, 2, 3, 4}));
    }
    const std::string title = absl::StrCat(
        test.name, " ", ToString(q),
        test.sample > 0 ? absl::StrCat(", samples of ", test.sample) : "");
    for (const std::string kernel : {"cudnn", "flash", ""}) {
      if (kernel == "cudnn" && test.dropout > 0) continue;
      const Attributes attributes = {{"causal", true},
                                     {"scale", 0.1},
                                     {"packed", test.sample > 0},
                                     {"dropout", test.dropout},
                                     {"kernel", kernel}};
      SW_ASSIGN_OR_RETURN(const std::vector<Buffer> saved,
                          Time(title, "attention", operands, attributes));
      std::vector<Buffer> more = operands;
      more.insert(more.begin() + 3, {saved[0], saved[1], dout});
      SW_RETURN_IF_ERROR(
          Time(title, "attention_grad", more, attributes).status());
    }
    memory_.clear();
    return absl::OkStatus();
  }

  absl::Status DeltaRule(const DeltaRuleCase& test) {
    const TensorType q{DType::kBF16, test.q};
    const TensorType v{q.dtype, {q.dim(0), q.dim(1), test.heads, q.dim(3)}};
    const Shape gates = {q.dim(0), q.dim(1), test.heads};
    std::vector<Buffer> operands;
    // Longer keys would make the state overflow.
    for (const TensorType& type : {q, q, v}) {
      SW_ASSIGN_OR_RETURN(operands.emplace_back(), Random(type, 0.08F));
    }
    SW_ASSIGN_OR_RETURN(operands.emplace_back(),
                        Upload({DType::kF32, gates}, std::vector(4096, -0.1F)));
    SW_ASSIGN_OR_RETURN(
        operands.emplace_back(),
        Upload({q.dtype, gates}, std::vector(4096, Narrow(q.dtype, 0.5F))));
    const std::string title = absl::StrCat(test.name, " ", ToString(q));
    SW_RETURN_IF_ERROR(Time(title, "delta_rule", operands, {}).status());
    SW_ASSIGN_OR_RETURN(operands.emplace_back(), Random(v));
    SW_RETURN_IF_ERROR(Time(title, "delta_rule_grad", operands, {}).status());
    memory_.clear();
    return absl::OkStatus();
  }

  // The routing of tokens that choose their experts at random, and the products
  // of the gate projection.
  absl::Status Experts(const ExpertsCase& test) {
    const std::string title =
        absl::StrCat(test.name, ", ", test.tokens, " tokens");
    const auto time = [&](const char* op, const std::vector<Buffer>& operands,
                          const Attributes& attributes = {},
                          const Types& declared = {}) {
      return Time(title, op, operands, attributes, declared);
    };
    const TensorType choices{DType::kI32, {test.tokens, test.per_token}};
    std::vector<int32_t> chosen(choices.elements());
    for (int32_t& id : chosen)
      id = static_cast<int32_t>(random_() % test.experts);
    SW_ASSIGN_OR_RETURN(const Buffer ids, Upload(choices, chosen));
    SW_ASSIGN_OR_RETURN(
        const Buffer shares,
        Upload({DType::kF32, choices.shape}, std::vector(chosen.size(), 1.0F)));
    SW_ASSIGN_OR_RETURN(const Buffer x,
                        Random({DType::kBF16, {test.tokens, test.width}}));
    SW_ASSIGN_OR_RETURN(const auto sorted, time("sort_by_group", {ids},
                                                {{"groups", test.experts}}));
    const Buffer& slots = sorted[0];
    const Buffer& offsets = sorted[1];
    SW_ASSIGN_OR_RETURN(const auto sources, time("slot_tokens", {slots}));
    SW_ASSIGN_OR_RETURN(const auto rows, time("dispatch", {x, slots, shares}));
    SW_RETURN_IF_ERROR(time("combine", {rows[0], slots, shares}).status());
    SW_RETURN_IF_ERROR(
        time("combine_grad", {rows[0], slots, shares, x}).status());

    const Shape stack = {test.experts, test.hidden, test.width};
    SW_ASSIGN_OR_RETURN(const Buffer w, Random({DType::kBF16, stack}));
    SW_ASSIGN_OR_RETURN(
        const Buffer dy,
        Random({DType::kBF16, {choices.elements(), test.hidden}}));
    const Types dw = {{DType::kF32, stack}};
    SW_RETURN_IF_ERROR(time("matmul_grouped", {x, sources[0], offsets, w},
                            {{"transpose_b", true}, {"gathered", true}})
                           .status());
    SW_RETURN_IF_ERROR(time("matmul_grouped_grad", {dy, x, sources[0], offsets},
                            {{"group", kAllGroups}, {"gathered", true}}, dw)
                           .status());
    for (const std::string kernel : {"", "cutlass"}) {
      if (kernel == "cutlass" && target_.architecture != 90) continue;
      SW_RETURN_IF_ERROR(time("matmul_grouped", {rows[0], offsets, w},
                              {{"transpose_b", true}, {"kernel", kernel}})
                             .status());
      SW_RETURN_IF_ERROR(
          time("matmul_grouped", {dy, offsets, w}, {{"kernel", kernel}})
              .status());
      SW_RETURN_IF_ERROR(time("matmul_grouped_grad", {dy, rows[0], offsets},
                              {{"group", kAllGroups}, {"kernel", kernel}}, dw)
                             .status());
    }
    memory_.clear();
    return absl::OkStatus();
  }

  // Prints a table of its own. The tensors are several times an L2 cache, and
  // the first row, a plain copy, shows what the memory can do.
  absl::Status MemoryBound(std::string_view wanted) {
    constexpr int64_t kElements = int64_t{1} << 26;
    std::vector<conformance::Workload> workloads =
        conformance::MemoryBoundWorkloads(kElements);
    std::erase_if(workloads, [&](const conformance::Workload& workload) {
      return !absl::StrContains("Memory: " + workload.op, wanted);
    });
    if (workloads.empty()) return absl::OkStatus();
    std::cout << "\n| Case | Microseconds | Predicted | GB/s | Of a copy's |\n"
                 "|---|--:|--:|--:|--:|\n";
    SW_ASSIGN_OR_RETURN(const Buffer both,
                        Random({DType::kBF16, {4, kElements}}));
    const int64_t half = both.type.bytes() / 2;
    SW_ASSIGN_OR_RETURN(const double copy_seconds, MedianSeconds([&] {
                          return stream_.Copy(
                              both.data, both.As<std::byte>() + half, half);
                        }));
    const auto print = [&](const std::string& title, int64_t bytes,
                           double seconds, double predicted) {
      const double rate = static_cast<double>(bytes) / seconds;
      std::cout << absl::StrFormat("| %s | %.0f | %.0f | %.0f | %.0f%% |\n",
                                   title, seconds * 1e6, predicted * 1e6,
                                   rate / 1e9,
                                   100 * rate * copy_seconds /
                                       static_cast<double>(2 * half))
                << std::flush;
    };
    print("A copy", 2 * half, copy_seconds, costs_.MemorySeconds(2 * half));
    for (const conformance::Workload& workload : workloads) {
      SW_ASSIGN_OR_RETURN(
          const conformance::PlacedWorkload placed,
          conformance::Place(workload, target_, *backend_.device, stream_));
      SW_ASSIGN_OR_RETURN(const Kernel kernel,
                          backend_.kernels->Bind(placed.call));
      SW_ASSIGN_OR_RETURN(const double seconds, MedianSeconds(kernel));
      print(placed.title, placed.least_bytes, seconds,
            costs_.Seconds(*FindOp(workload.op), placed.signature));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Buffer> Allocate(const TensorType& type) {
    SW_ASSIGN_OR_RETURN(
        memory_.emplace_back(),
        backend_.device->Allocate(type.bytes(), MemoryKind::kDevice));
    return Buffer{type, memory_.back().get()};
  }

  // `values` repeats to fill the tensor.
  template <typename T>
  absl::StatusOr<Buffer> Upload(const TensorType& type,
                                const std::vector<T>& values) {
    SW_ASSIGN_OR_RETURN(Buffer buffer, Allocate(type));
    for (int64_t done = 0; done < type.elements(); done += std::ssize(values)) {
      const int64_t count =
          std::min(std::ssize(values), type.elements() - done);
      SW_RETURN_IF_ERROR(stream_.Copy(buffer.As<T>() + done, values.data(),
                                      count * sizeof(T)));
    }
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    return buffer;
  }

  // Zeros would draw less power, and so run at a higher clock.
  absl::StatusOr<Buffer> Random(const TensorType& type, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<uint16_t> bits(100'003);
    for (uint16_t& value : bits) value = Narrow(type.dtype, normal(random_));
    return Upload(type, bits);
  }

  absl::StatusOr<Buffer> Positions(const TensorType& q, int mean) {
    std::uniform_int_distribution<int> length(mean / 4, mean * 7 / 4);
    std::vector<int32_t> positions;
    for (int64_t i = 0, left = 0; i < q.dim(0) * q.dim(1); ++i, --left) {
      const bool begins = left == 0 || i % q.dim(1) == 0;
      if (begins) left = length(random_);
      positions.push_back(begins ? 0 : positions.back() + 1);
    }
    return Upload({DType::kI32, {q.dim(0), q.dim(1)}}, positions);
  }

  // Prints a row of the table, and gives the op's results.
  absl::StatusOr<std::vector<Buffer>> Time(const std::string& title,
                                           const char* name,
                                           const std::vector<Buffer>& operands,
                                           const Attributes& attributes,
                                           const Types& declared = {}) {
    const OpDef& op = *FindOp(name);
    Signature signature{.outputs = declared, .attributes = attributes};
    for (const Buffer& operand : operands)
      signature.inputs.push_back(operand.type);
    SW_RETURN_IF_ERROR(InferTypes(op, signature));
    const catalog::KernelChoice choice =
        catalog::ChooseKernel(op, signature, target_);
    KernelCall call{.op = name,
                    .attributes = signature.attributes,
                    .inputs = operands,
                    .stream = &stream_};
    for (const TensorType& type : signature.outputs) {
      SW_ASSIGN_OR_RETURN(call.outputs.emplace_back(), Allocate(type));
    }
    SW_ASSIGN_OR_RETURN(
        const Memory workspace,
        backend_.device->Allocate(choice.workspace_bytes, MemoryKind::kDevice));
    call.workspace = {workspace.get(),
                      workspace.get() + choice.workspace_bytes};
    SW_ASSIGN_OR_RETURN(const Kernel kernel, backend_.kernels->Bind(call));
    SW_ASSIGN_OR_RETURN(const double seconds, MedianSeconds(kernel));
    const auto is_set = [&](const char* flag) {
      return attributes.Find(flag) != nullptr && attributes.Bool(flag);
    };
    // The op counts a packed row as one sample, so that has no true rate.
    const bool has_rate = op.family != OpFamily::kOther && !is_set("packed");
    const double rate =
        static_cast<double>(CostOf(op, signature).flops) / seconds;
    std::cout << absl::StrFormat(
                     "| %s | %s%s%s | %s | %.0f | %.0f | %s |\n", title, name,
                     is_set("transpose_b") ? ", transposed" : "",
                     is_set("gathered") ? ", gathered" : "", choice.name,
                     seconds * 1e6, costs_.Seconds(op, signature) * 1e6,
                     has_rate ? absl::StrFormat("%.0f", rate / 1e12) : "")
              << std::flush;
    return call.outputs;
  }

  // Replays a graph of several launches, as a step does.
  absl::StatusOr<double> MedianSeconds(const Kernel& kernel) {
    constexpr int kLaunches = 10;
    SW_ASSIGN_OR_RETURN(const Stream::Launch replay, stream_.Capture([&] {
      absl::Status status;
      for (int i = 0; i < kLaunches; ++i) status.Update(kernel());
      return status;
    }));
    std::vector<double> times(5);
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      SW_RETURN_IF_ERROR(replay());
      SW_RETURN_IF_ERROR(stream_.Synchronize());
      time = Seconds(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[times.size() / 2] / kLaunches;
  }

  Target target_;
  CostModel costs_;
  const Backend& backend_;
  Stream& stream_;
  std::mt19937 random_{1};
  std::vector<Memory> memory_;
};

absl::Status Run(std::string_view wanted) {
  SW_ASSIGN_OR_RETURN(const Platform* platform,
                      RequirePlatform(DeviceKind::kCuda));
  SW_ASSIGN_OR_RETURN(const Machine machine, platform->Describe(1, {}));
  SW_ASSIGN_OR_RETURN(const std::vector<Backend> ranks,
                      platform->Open(machine.target, Seconds(60)));
  SW_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream,
                      ranks[0].device->CreateStream(StreamKind::kCompute));
  std::cout << machine.card
            << "\n\n| Case | Op | Kernel | Microseconds | Predicted | TFLOP/s "
               "|\n|---|---|---|--:|--:|--:|\n";
  Bench bench(machine, ranks[0], *stream);
  for (const AttentionCase& test : AttentionCases()) {
    if (!absl::StrContains(test.name, wanted)) continue;
    SW_RETURN_IF_ERROR(bench.Attention(test));
  }
  for (const DeltaRuleCase& test : DeltaRuleCases()) {
    if (!absl::StrContains(test.name, wanted)) continue;
    SW_RETURN_IF_ERROR(bench.DeltaRule(test));
  }
  for (const ExpertsCase& test : ExpertsCases()) {
    if (!absl::StrContains(test.name, wanted)) continue;
    SW_RETURN_IF_ERROR(bench.Experts(test));
  }
  return bench.MemoryBound(wanted);
}

}  // namespace
}  // namespace shardwright

int main(int argc, char** argv) {
  const absl::Status status = shardwright::Run(argc > 1 ? argv[1] : "");
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
