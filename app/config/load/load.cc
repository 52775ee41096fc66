#include "shardwright/app/config/load/load.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/import/import.h"
#include "shardwright/app/config/load/command_defaults.h"
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/app/config/schema.h"
#include "shardwright/app/config/tree.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/schema/values.h"
#include "shardwright/hub/name.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;
using config::kAnchorPrefix;
using config::Key;
using config::Node;
using config::Schema;
using config::WithKeyName;

enum class Scope : uint8_t { kEngine, kAll };

// `bazel run` starts a program elsewhere, and says where its caller was.
absl::StatusOr<fs::path> CallerFolder() {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  if (folder == nullptr) folder = ".";
  std::error_code error;
  fs::path result = fs::canonical(folder, error);
  if (error) return Invalid(folder, ": ", error.message());
  return result;
}

// The names directly under `prefix`, which is "" or a section and its dot.
std::vector<std::string> Members(std::string_view prefix) {
  std::vector<std::string> members;
  for (const Key& key : Schema()) {
    std::string_view rest = key.name;
    if (!absl::ConsumePrefix(&rest, prefix)) continue;
    rest = rest.substr(0, rest.find('.'));
    if (members.empty() || members.back() != rest) members.emplace_back(rest);
  }
  return members;
}

std::string Suggestion(const Node& node, const std::string& prefix) {
  if (prefix == "parallel." && (node.key == "pipeline" || node.key == "pp")) {
    return "; Shardwright has no pipeline parallelism, and fits a large model "
           "with parallel.tensor and sharding";
  }
  if (prefix == "parallel." && node.key == "shard")
    return "; the ranks that the other degrees leave over shard";
  std::string near = DidYouMean(node.key, Members(prefix));
  if (!near.empty()) return near;
  // A slip in indentation puts the right name in the wrong place.
  const bool names_section = !Members(node.key + ".").empty();
  for (const Key& key : Schema()) {
    if (names_section && node.kind == Node::Kind::kMap) continue;
    // Far from memory.disk, a `path` or a `size` is something else's.
    const bool deep = std::ranges::count(key.name, '.') > 1;
    if (deep && (prefix.empty() || !key.name.starts_with(prefix))) continue;
    if (key.name == node.key || key.name.ends_with("." + node.key)) {
      return absl::StrCat("; did you mean '", key.name, "'?");
    }
  }
  if (names_section) {
    return absl::StrCat("; did you mean '", node.key, "', not indented?");
  }
  if (node.anchored && prefix.empty()) {
    return absl::StrCat("; if it only holds an anchor, name it '",
                        kAnchorPrefix, node.key, "'");
  }
  const std::vector<std::string> known = Members(prefix);
  if (known.empty()) return "";
  return absl::StrCat("; the keys here are ", absl::StrJoin(known, ", "));
}

// Returns the key that the node called `name` sets, or null if the node is a
// section.
const Key* KeyOf(const Node& node, const std::string& name) {
  if (node.kind == Node::Kind::kScalar) {
    for (const Key& key : Schema()) {
      if (key.stands_for_section &&
          key.name.substr(0, key.name.rfind('.')) == name)
        return &key;
    }
  }
  return config::FindKey(name);
}

// Returns the path that the text of a name on the hub could also mean.
std::string OtherReading(std::string_view text, const fs::path& folder,
                         std::string_view from) {
  if (!from.starts_with(hub::kScheme) || text.starts_with(hub::kScheme)) {
    return "";
  }
  return config::ResolvePath(folder, text);
}

absl::Status ReadSection(const Node& section, const std::string& prefix,
                         Scope scope, Config& config,
                         config::CommandLineKeys& on_command_line) {
  for (const Node& node : section.children) {
    const std::string name = prefix + node.key;
    if (name.starts_with(kAnchorPrefix) && node.source->has_lines) continue;
    if (scope == Scope::kEngine && config::IsTrainerOnly(name)) {
      return Invalid(node.Origin(), ": '", name,
                     "' is for `shardwright train`, and this program has a "
                     "model, data and output of its own; remove it");
    }
    if (const Key* key = KeyOf(node, name)) {
      SW_RETURN_IF_ERROR(WithKeyName(node, name, key->read(node, config)));
      if (name == "model.from") {
        config.model.as_path =
            OtherReading(node.text, node.source->folder, config.model.from);
      }
      if (!node.source->has_lines) on_command_line.insert(key->name);
      if (node.kind != Node::Kind::kNull && !config::Is(node, "auto")) {
        config.origins[std::string(key->name)] = {
            .place = node.Origin(), .on_command_line = !node.source->has_lines};
      }
      continue;
    }
    const std::vector<std::string> members = Members(name + ".");
    if (members.empty()) {
      return Invalid(node.Origin(), ": unknown key '", name, "'",
                     Suggestion(node, prefix));
    }
    if (node.kind != Node::Kind::kMap && node.kind != Node::Kind::kNull) {
      const std::string expected =
          absl::StrCat("a section with keys such as ", name, ".", members[0]);
      return WithKeyName(node, name, config::Mismatch(node, expected));
    }
    SW_RETURN_IF_ERROR(
        ReadSection(node, name + ".", scope, config, on_command_line));
  }
  return absl::OkStatus();
}

// Both `steps` and `epochs` say how long a run is. One on the command line
// replaces the other in the file.
absl::Status ChooseLength(Node& root) {
  const auto find = [&root](std::string_view key) {
    return std::ranges::find_if(root.children, [key](const Node& node) {
      return node.key == key && !config::IsNothing(node);
    });
  };
  const auto steps = find("steps");
  const auto epochs = find("epochs");
  if (steps == root.children.end() || epochs == root.children.end())
    return absl::OkStatus();
  if (steps->source->has_lines == epochs->source->has_lines) {
    return Invalid(epochs->Origin(), ": epochs and steps (", steps->Origin(),
                   ") are both set; remove one");
  }
  root.children.erase(steps->source->has_lines ? steps : epochs);
  return absl::OkStatus();
}

absl::StatusOr<Config> Load(const std::string& path,
                            std::span<const std::string> overrides,
                            Scope scope) {
  SW_ASSIGN_OR_RETURN(const fs::path caller, CallerFolder());
  const bool has_file = !path.empty() || scope == Scope::kEngine;
  const fs::path file = has_file ? config::ResolvePath(caller, path) : "";
  Node root{.kind = Node::Kind::kMap,
            .source = std::make_shared<config::Source>()};
  if (has_file) {
    SW_ASSIGN_OR_RETURN(root, config::ReadDocument(file, path));
  }
  if (root.kind != Node::Kind::kMap) {
    return WithKeyName(root, "the config",
                       config::Mismatch(root, "lines such as 'steps: 100'"));
  }
  for (const std::string& assignment : overrides) {
    SW_RETURN_IF_ERROR(config::ApplyOverride(assignment, caller, root));
  }
  SW_RETURN_IF_ERROR(ChooseLength(root));

  Config config{.path = file};
  config::CommandLineKeys on_command_line;
  SW_RETURN_IF_ERROR(ReadSection(root, "", scope, config, on_command_line));
  // An adapter by itself stands for the base that it names.
  if (config.model.from.empty()) config.model.from.swap(config.model.adapter);
  if (scope == Scope::kEngine)
    config.output.export_type = Config::Export::kNone;
  SW_RETURN_IF_ERROR(config::Import(on_command_line, caller, config));
  if (!has_file) {
    SW_RETURN_IF_ERROR(config::ApplyCommandDefaults(on_command_line, config));
  }
  for (const Key& key : Schema()) {
    SW_RETURN_IF_ERROR(WithKeyOrigin(config, key.Check(config)));
  }
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, CheckOptions(config.engine)));
  if (config.output.dir.empty()) {
    config.output.dir =
        caller / "runs" /
        (has_file ? file.stem().native() : config::NameRun(config));
  }
  return config;
}

}  // namespace

absl::StatusOr<EngineOptions> LoadEngineOptions(
    const std::string& path, std::span<const std::string> overrides,
    std::ostream& warnings) {
  SW_ASSIGN_OR_RETURN(const Config config,
                      Load(path, overrides, Scope::kEngine));
  for (const std::string& line : DescribeImports(config))
    warnings << line << '\n';
  for (const std::string& warning : Warnings(config)) {
    warnings << "warning: " << warning << '\n';
  }
  return config.engine;
}

absl::StatusOr<Config> LoadConfigWithoutData(
    const std::string& path, std::span<const std::string> overrides) {
  SW_ASSIGN_OR_RETURN(Config config, Load(path, overrides, Scope::kAll));
  if (config.model.from.empty() && config.model.config.empty()) {
    return Invalid(path, path.empty() ? "" : ": ",
                   "there is no model; set model.from to a name on the hub or "
                   "a Hugging Face folder, or model.config to the fields of a "
                   "config.json");
  }
  return config;
}

absl::StatusOr<Config> LoadConfig(const std::string& path,
                                  std::span<const std::string> overrides) {
  SW_ASSIGN_OR_RETURN(Config config, LoadConfigWithoutData(path, overrides));
  if (config.data.train.empty()) {
    return Invalid(path, path.empty() ? "" : ": ",
                   "there is no data; set data.train to a file, a glob or a "
                   "list of them");
  }
  return config;
}

bool NamesConfigFile(const std::string& argument) {
  const size_t equals = argument.find('=');
  std::error_code error;
  if (equals == std::string::npos ||
      fs::exists(ResolveArgument(argument).value_or(""), error)) {
    return true;
  }
  // A missing file gets the error of a file, and a mistyped key that of a key.
  const std::string key = argument.substr(0, equals);
  return absl::StrContains(key, '/') ||
         (config::FindKey(key) == nullptr &&
          (argument.ends_with(".yaml") || argument.ends_with(".yml")));
}

absl::StatusOr<Config::Model> ResolveModelArgument(
    const std::string& argument) {
  SW_ASSIGN_OR_RETURN(const fs::path caller, CallerFolder());
  Config::Model model{.from = argument};
  if (const auto name = hub::NameUnlessPath(argument, caller)) {
    model.from = name->ToString();
  } else if (!argument.starts_with(hub::kScheme)) {
    model.from = config::ResolvePath(caller, argument);
  }
  model.as_path = OtherReading(argument, caller, model.from);
  return model;
}

absl::StatusOr<std::string> ResolveArgument(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const fs::path caller, CallerFolder());
  return config::ResolvePath(caller, path).string();
}

}  // namespace shardwright
