// The kinds of value that only one or a few keys have.

#ifndef SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_
#define SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_

#include <string>
#include <string_view>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// The fields of a config.json. models/hf checks their names and values.
Codec<std::vector<hf::ConfigField>> ModelFields();
Codec<Config::Validation> FilesOrFraction();
Codec<std::string> BytesOrPath();
// An absolute path, or a name on the hub that begins with hub::kScheme.
Codec<std::string> PathOrHubName();
// Text is kept as it was typed, with its case and its spaces.
Codec<std::string> Text();
Codec<double> RealThat(bool (*holds)(double), std::string_view expected);

Codec<MachineProfile> NamedProfile();
// The settings in such a file become those of the other keys, so its path is
// never written.
Codec<std::string> ImportedFile();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_KEY_VALUES_H_
