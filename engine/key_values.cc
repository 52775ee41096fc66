#include "shardwright/engine/key_values.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/engine/schema/ranges.h"
#include "shardwright/nn/custom_optimizer.h"

namespace shardwright::config {

Codec<std::array<double, 2>> Betas() {
  using Pair = std::array<double, 2>;
  return {[](const Node& node) -> absl::StatusOr<Pair> {
            if (node.kind != Node::Kind::kList || node.children.size() != 2) {
              return Mismatch(node,
                              "two numbers with decimal points, such as "
                              "[0.9, 0.95]");
            }
            SW_ASSIGN_OR_RETURN(const auto betas, ListOf(Real()).read(node));
            return Pair{betas[0], betas[1]};
          },
          [](const Pair& betas) {
            return ListOf(Real()).write({betas[0], betas[1]});
          }};
}

Codec<std::optional<Tier>> StateTier() {
  return OrAuto(Choice<Tier>({{kNoOffload, Tier::kDevice},
                              {kHost, Tier::kHost},
                              {"disk|nvme|ssd", Tier::kDisk}}));
}

Codec<std::optional<double>> FixedScale() {
  return {[](const Node& node) -> absl::StatusOr<std::optional<double>> {
            if (MatchSpelling(node, {"auto|dynamic"})) return std::nullopt;
            SW_ASSIGN_OR_RETURN(const auto scale, OrNull(Real()).read(node));
            return scale == 0 ? std::nullopt : scale;
          },
          OrNull(Real()).write};
}

Codec<nn::OptimizerOptions> OptimizerName() {
  return {.write = [](const nn::OptimizerOptions& optimizer) {
    return std::string(optimizer.name());
  }};
}

absl::Status ReadOptimizerName(const Node& node, EngineOptions& options) {
  std::vector<std::string> names(nn::kOptimizerNames.begin(),
                                 nn::kOptimizerNames.end());
  std::ranges::copy(nn::RegisteredOptimizers(), std::back_inserter(names));
  const std::optional<size_t> index = MatchSpelling(node, names);
  if (!index) return Mismatch(node, ListSpellings(names));
  nn::OptimizerOptions& optimizer = options.optimizer;
  optimizer.custom = nn::FindOptimizer(names[*index]);
  optimizer.type = optimizer.custom ? nn::OptimizerOptions().type
                                    : static_cast<nn::OptimizerType>(*index);
  return absl::OkStatus();
}

absl::Status ValidOptimizer(std::string_view name,
                            const nn::OptimizerOptions& optimizer) {
  if (!optimizer.custom) return absl::OkStatus();
  SW_RETURN_IF_ERROR(nn::CheckOptimizer(*optimizer.custom));
  if (optimizer.type == nn::OptimizerOptions().type) return absl::OkStatus();
  return Invalid(name, " and optimizer.custom are both set");
}

absl::Status ValidBetas(std::string_view name,
                        const std::array<double, 2>& betas) {
  for (const double beta : betas) {
    SW_RETURN_IF_ERROR(Fraction(absl::StrCat("a value of ", name), beta));
  }
  return absl::OkStatus();
}

absl::Status ValidFloatType(std::string_view name, std::optional<DType> type) {
  if (!type || IsFloat(*type)) return absl::OkStatus();
  return Invalid(name, " must be fp32, bf16 or fp16");
}

absl::Status ValidStateType(std::string_view name, DType type) {
  if (type == DType::kF32 || type == DType::kBF16) return absl::OkStatus();
  return Invalid(name, " is ", TraitsOf(type).config_name,
                 ", and must be fp32 or bf16, which have the range for it");
}

absl::Status ValidLossScale(std::string_view name,
                            std::optional<double> scale) {
  constexpr double kMax = nn::LossScale::kMax;
  if (!scale || (*scale >= 1 / kMax && *scale <= kMax)) return absl::OkStatus();
  return Invalid(name, " is ", *scale, ", and must be from 2^-64 to 2^64");
}

absl::Status ValidTimeout(std::string_view name, double seconds) {
  constexpr double kLongest = 1e8;  // Clocks count in 64-bit nanoseconds.
  if (seconds > 0 && seconds <= kLongest) return absl::OkStatus();
  return Invalid(name, " is ", seconds, ", and must be above 0 and at most ",
                 kLongest, " seconds");
}

std::function<absl::Status(std::string_view name, std::optional<Tier> tier)>
NotDisk(std::string_view expected) {
  return [expected](std::string_view name,
                    std::optional<Tier> tier) -> absl::Status {
    if (tier != Tier::kDisk) return absl::OkStatus();
    return Invalid(name, " is disk, and must be ", expected);
  };
}

absl::Status NonZeroInFp32(std::string_view name, const double& eps,
                           const EngineOptions& options) {
  if (!options.optimizer.Reads("eps") ||
      eps >= std::numeric_limits<float>::min()) {
    return absl::OkStatus();
  }
  return Invalid(name, " is ", eps,
                 ", which is 0 in fp32 and would make the weights NaN "
                 "wherever a gradient is 0");
}

absl::Status AtMostPeakRate(std::string_view name, const double& rate,
                            const EngineOptions& options) {
  const double peak = options.optimizer.lr;
  if (rate <= peak) return absl::OkStatus();
  return Invalid(name, " (", rate, ") is above optimizer.lr (", peak, ")");
}

absl::Status AtMostInitialScale(std::string_view name, const double& scale,
                                const EngineOptions& options) {
  const double initial = options.precision.loss_scale.initial;
  if (scale <= initial) return absl::OkStatus();
  return Invalid("precision.loss_scale.initial (", initial, ") is below ", name,
                 " (", scale, ")");
}

absl::Status NarrowIfFp8(std::string_view name,
                         const EngineOptions::Matmul& matmul,
                         const EngineOptions& options) {
  if (matmul != EngineOptions::Matmul::kFp8 ||
      options.precision.compute != DType::kF32) {
    return absl::OkStatus();
  }
  return Invalid(name,
                 " is fp8, which needs 16-bit activations, and "
                 "precision.compute is fp32; set precision.compute=bf16");
}

absl::Status PathIfDisk(std::string_view name, const std::optional<Tier>& tier,
                        const EngineOptions& options) {
  if (tier != Tier::kDisk || !options.memory.disk.path.empty()) {
    return absl::OkStatus();
  }
  return Invalid(name,
                 " is disk, and memory.disk.path is not set; set it to a "
                 "folder on a fast local disk");
}

}  // namespace shardwright::config
