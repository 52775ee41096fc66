// The parsers and the checks that only one or a few of the engine's keys have.

#ifndef SHARDWRIGHT_ENGINE_KEY_VALUES_H_
#define SHARDWRIGHT_ENGINE_KEY_VALUES_H_

#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// These are the spellings of two tiers.
inline constexpr const char* kNoOffload = "none|false|no|off";
inline constexpr const char* kHost = "host|cpu";

Codec<std::array<double, 2>> Betas();
Codec<std::optional<Tier>> StateTier();
// As in DeepSpeed, 0 asks for a dynamic scale.
Codec<std::optional<double>> FixedScale();

// optimizer.type names a built-in rule or a registered one. The codec only
// writes, since reading must leave the optimizer's other options alone.
Codec<nn::OptimizerOptions> OptimizerName();
absl::Status ReadOptimizerName(const Node& node, EngineOptions& options);

// These are checks for Row::Range.
absl::Status ValidOptimizer(std::string_view name,
                            const nn::OptimizerOptions& optimizer);
absl::Status ValidBetas(std::string_view name,
                        const std::array<double, 2>& betas);
absl::Status ValidFloatType(std::string_view name, std::optional<DType> type);
absl::Status ValidStateType(std::string_view name, DType type);
absl::Status ValidLossScale(std::string_view name, std::optional<double> scale);
absl::Status ValidTimeout(std::string_view name, double seconds);
// The error says that the tier must be `expected`.
std::function<absl::Status(std::string_view name, std::optional<Tier> tier)>
NotDisk(std::string_view expected);

// These are checks for Row::Requires.
absl::Status NonZeroInFp32(std::string_view name, const double& eps,
                           const EngineOptions& options);
absl::Status AtMostPeakRate(std::string_view name, const double& rate,
                            const EngineOptions& options);
absl::Status AtMostInitialScale(std::string_view name, const double& scale,
                                const EngineOptions& options);
absl::Status NarrowIfFp8(std::string_view name,
                         const EngineOptions::Matmul& matmul,
                         const EngineOptions& options);
absl::Status PathIfDisk(std::string_view name, const std::optional<Tier>& tier,
                        const EngineOptions& options);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_KEY_VALUES_H_
