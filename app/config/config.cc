#include "shardwright/app/config/config.h"

#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/schema.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace {

using config::Key;

using config::Schema;

// Returns the setting, such as "sharding.stage=3", and any remark.
std::string DescribeApplied(const Config::ImportedKey& imported,
                            const Config& config) {
  if (imported.setting == "deepspeed") return imported.reason;
  return absl::StrCat(imported.setting, "=",
                      config::FindKey(imported.setting)->write(config),
                      imported.reason.empty() ? "" : ", ", imported.reason);
}

}  // namespace

absl::Status WithKeyOrigin(const Config& config, const absl::Status& status) {
  const std::string_view message = status.message();
  for (const std::string_view word :
       absl::StrSplit(message, absl::ByAnyChar(" :=,;'()"))) {
    // Past the first word, "steps" or "device" is only English.
    if (word.data() != message.data() && !absl::StrContains(word, '.')) {
      continue;
    }
    if (config::FindKey(word) == nullptr) continue;
    const auto origin = config.origins.find(word);
    if (origin == config.origins.end()) break;
    return WithContext(status, origin->second.place);
  }
  return status;
}

std::vector<std::string> Warnings(const Config& config) {
  std::vector<std::string> warnings;
  for (const Key& key : Schema()) {
    const auto origin = config.origins.find(key.name);
    if (!config::IsSetDirectly(key, config)) continue;
    if (const auto reason = key.WhyUnused(config)) {
      warnings.push_back(absl::StrCat(origin->second.place, ": ", key.name,
                                      " has no effect, as ", *reason));
    }
  }
  return warnings;
}

std::vector<std::string> DescribeImports(const Config& config) {
  std::vector<std::string> lines;
  std::string_view file;
  for (const Config::ImportedKey& imported : config.imported_keys) {
    if (std::exchange(file, imported.file) != imported.file)
      lines.push_back(imported.file + ":");
    const std::optional<std::string_view> reason =
        imported.setting.empty()
            ? std::string_view(imported.reason)
            : config::FindKey(imported.setting)->WhyUnused(config);
    lines.push_back(
        reason ? absl::StrCat("  no effect  ", imported.key, ": ", *reason)
               : absl::StrCat("  applied    ", imported.key, ": ",
                              DescribeApplied(imported, config)));
  }
  return lines;
}

std::string ToYaml(const Config& config) {
  config::DocumentWriter writer;
  for (const Key& key : Schema()) {
    if (!config::IsUnusedDefault(key, config))
      writer.Add(key.name, key.write(config));
  }
  return writer.text();
}

std::string ToNativeYaml(const Config& config) {
  const Config defaults;
  Config anywhere = config;  // The file may run on other ranks.
  if (!config.origins.contains("ranks")) anywhere.engine.ranks.reset();
  if (!config.origins.contains("output.dir")) anywhere.output.dir.clear();
  config::DocumentWriter writer;
  for (const Key& key : Schema()) {
    const std::string value = key.write(anywhere);
    const auto origin = config.origins.find(key.name);
    const bool has_origin = origin != config.origins.end();
    if (has_origin && origin->second.on_command_line && key.is_per_command)
      continue;
    const bool is_set = value != (has_origin ? "null" : key.write(defaults));
    if (is_set && !config::IsUnusedDefault(key, anywhere))
      writer.Add(key.name, value);
  }
  return writer.text();
}

std::map<std::string, std::string> Settings(const Config& config) {
  std::map<std::string, std::string> settings;
  for (const Key& key : Schema()) {
    settings.emplace(key.name, key.write(config));
  }
  return settings;
}

}  // namespace shardwright
