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

// "sharding.stage=3", and any remark.
std::string Outcome(const Config::Fate& fate, const Config& config) {
  if (fate.setting == "deepspeed") return fate.reason;
  return absl::StrCat(fate.setting, "=",
                      config::FindKey(fate.setting)->write(config),
                      fate.reason.empty() ? "" : ", ", fate.reason);
}

}  // namespace

absl::Status Locate(const Config& config, const absl::Status& status) {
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
  for (const Config::Fate& fate : config.fates) {
    if (std::exchange(file, fate.file) != fate.file)
      lines.push_back(fate.file + ":");
    const std::optional<std::string_view> reason =
        fate.setting.empty() ? std::string_view(fate.reason)
                             : config::FindKey(fate.setting)->WhyUnused(config);
    lines.push_back(reason
                        ? absl::StrCat("  no effect  ", fate.key, ": ", *reason)
                        : absl::StrCat("  applied    ", fate.key, ": ",
                                       Outcome(fate, config)));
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
    if (has_origin && origin->second.typed && key.is_per_command) continue;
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
