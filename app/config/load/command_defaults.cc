#include "shardwright/app/config/load/command_defaults.h"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/app/config/schema.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/name.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::config {
namespace {

constexpr const char* kDefaultsPlace = "the defaults with no config file";

bool LoadsWeights(const Config::Model& model) {
  std::error_code error;
  return model.from.starts_with(hub::kScheme) ||
         std::filesystem::is_directory(model.from, error);
}

std::string NameModel(const Config::Model& model) {
  std::filesystem::path path = model.from;
  if (const std::optional<hub::Name> name = hub::Name::Parse(model.from)) {
    return std::filesystem::path(name->repository).filename();
  }
  // Every run or model has a file or a folder of these names.
  while (path.filename() == hf::kConfigFile || path.filename() == "model" ||
         path.filename() == "adapter" || path.filename() == "checkpoints") {
    path = path.parent_path();
  }
  if (path.parent_path().filename() == "checkpoints") {
    return absl::StrCat(path.parent_path().parent_path().filename().native(),
                        "-", path.filename().native());
  }
  return path.has_filename() ? path.filename() : "model";
}

// A glob is named by the last of its parts that begins with plain text.
std::string NameData(std::filesystem::path path) {
  for (; path.has_filename(); path = path.parent_path()) {
    std::string name = path.filename();
    name.erase(std::min(name.size(), name.find_first_of(".*?[")));
    name.erase(name.find_last_not_of("-_") + 1);
    if (!name.empty()) return name;
  }
  return "data";
}

}  // namespace

absl::Status ApplyCommandDefaults(const CommandLineKeys& on_command_line,
                                  Config& config) {
  const auto is_given = [&](std::string_view key) {
    return on_command_line.contains(key) || config.origins.contains(key);
  };
  const auto set = [&](const char* key, const char* value,
                       std::initializer_list<std::string_view> unless) {
    if (is_given(key) || std::ranges::any_of(unless, is_given)) {
      return absl::OkStatus();
    }
    // As with an imported value, there is no warning if it has no effect.
    config.origins[key] = {.place = kDefaultsPlace, .imported = true};
    return FindKey(key)->read({.kind = Node::Kind::kScalar,
                               .text = value,
                               .source = std::make_shared<Source>()},
                              config);
  };
  SW_RETURN_IF_ERROR(set("epochs", "1", {"steps"}));
  if (!LoadsWeights(config.model)) return absl::OkStatus();
  SW_RETURN_IF_ERROR(set("optimizer.lr", "2e-5", {}));
  // A schedule that is named is taken as it is described.
  SW_RETURN_IF_ERROR(set("schedule.warmup_ratio", "0.03",
                         {"schedule.type", "schedule.warmup_steps"}));
  return set("schedule.type", "linear", {});
}

bool HasOpenRate(const Config& config) {
  const auto origin = config.origins.find("optimizer.lr");
  return origin == config.origins.end() ||
         origin->second.place == kDefaultsPlace;
}

void SuitRate(Config::ObjectiveType objective, Config& config) {
  // Adapters learn best at about ten times the rate of a whole model.
  const bool adapts = config.lora.rank > 0;
  if (objective == Config::ObjectiveType::kDpo) {
    config.engine.optimizer.lr = adapts ? 1e-5 : 1e-6;
    config.origins["optimizer.lr"] = {.place = kDefaultsPlace,
                                      .imported = true};
  } else if (adapts && config.origins.contains("optimizer.lr")) {
    config.engine.optimizer.lr = 2e-4;
  }
}

std::string DescribeCommandDefaults(const Config& config) {
  std::vector<std::string> settings;
  for (const auto& [key, origin] : config.origins) {
    if (origin.place != kDefaultsPlace) continue;
    settings.push_back(absl::StrCat(key, "=", FindKey(key)->write(config)));
  }
  if (config.path.empty() && !config.origins.contains("output.dir")) {
    settings.push_back("output.dir=" + config.output.dir);
  }
  if (settings.empty()) return "";
  return (config.path.empty() ? "With no config file, this run takes "
                              : "For DPO, this run takes ") +
         absl::StrJoin(settings, " ");
}

std::string NameRun(const Config& config) {
  std::string model = NameModel(config.model);
  if (config.data.train.empty()) return model;
  return absl::StrCat(model, "-", NameData(config.data.train.front().files));
}

}  // namespace shardwright::config
