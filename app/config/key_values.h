// The kinds of value that only one or a few keys have.

#ifndef SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_
#define SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// Spellings of two tiers.
inline constexpr const char* kNoOffload = "none|false|no|off";
inline constexpr const char* kHost = "host|cpu";

// The fields of a config.json. models/hf checks their names and values.
Codec<std::vector<hf::ConfigField>> ModelFields();
Codec<Config::Validation> FilesOrFraction();
Codec<std::string> BytesOrPath();
// As it was typed, in any case and with any spaces.
Codec<std::string> Text();
Codec<double> RealThat(bool (*holds)(double), std::string_view expected);
Codec<std::array<double, 2>> Betas();
Codec<MachineProfile> NamedProfile();
Codec<std::optional<Tier>> StateTier();
// As in DeepSpeed, 0 asks for a dynamic one.
Codec<std::optional<double>> FixedScale();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_
