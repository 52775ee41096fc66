#ifndef SHARDWRIGHT_MODELS_FAMILY_CONFIG_FIELD_H_
#define SHARDWRIGHT_MODELS_FAMILY_CONFIG_FIELD_H_

#include <string>

namespace shardwright::hf {

// One field of a config.json, given outside the file.
struct ConfigField {
  std::string name;
  std::string json;    // Its value, as JSON text.
  std::string origin;  // Opens an error about it, such as "run.yaml:4".
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_FAMILY_CONFIG_FIELD_H_
