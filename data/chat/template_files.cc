#include "shardwright/data/chat/template_files.h"

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/renderer.h"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"

namespace shardwright::chat {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultFile = "chat_template.jinja";
constexpr const char* kNamedFolder = "additional_chat_templates/";
constexpr const char* kConfigFile = "tokenizer_config.json";
constexpr const char* kProcessorFile = "chat_template.json";
constexpr const char* kTokensFile = "special_tokens_map.json";

std::string PathIn(std::string_view folder, std::string_view name) {
  return fs::path(folder) / name;
}

// A file that is missing counts as an empty object.
absl::StatusOr<io::Json> ParseObject(const Files& files, const char* name,
                                     const std::string& place) {
  const auto file = files.find(name);
  if (file == files.end()) return io::Json::object();
  auto json =
      io::ParseJson(file->second, io::kMaxJsonDepth, /*unique_depth=*/0);
  if (!json.ok()) return WithContext(json.status(), place);
  if (!json->is_object()) return Invalid(place, ": expected a JSON object");
  return json;
}

// The templates under "chat_template" in the JSON file `name`.
absl::StatusOr<TemplateSources> TemplatesInJson(const Files& files,
                                                const char* name,
                                                const std::string& place) {
  SW_ASSIGN_OR_RETURN(const io::Json config, ParseObject(files, name, place));
  const io::Json& value = io::Member(config, "chat_template");
  TemplateSources sources;
  const auto add = [&](const io::Json& key, const io::Json& text) {
    if (!key.is_string() || !text.is_string()) return false;
    if (text.get_ref<const std::string&>().empty()) return true;
    sources[key.get<std::string>()] = {
        .place = absl::StrCat(place, " (chat_template)"),
        .text = text.get<std::string>()};
    return true;
  };
  bool valid = true;
  if (value.is_array()) {
    for (const io::Json& entry : value) {
      valid &= add(io::Member(entry, "name"), io::Member(entry, "template"));
    }
  } else if (value.is_object()) {
    for (const auto& [key, text] : value.items()) valid &= add(key, text);
  } else if (!value.is_null()) {
    valid = add("default", value);
  }
  if (!valid) {
    return Invalid(place,
                   ": chat_template must be a string, or a list of objects "
                   "with a name and a template");
  }
  return sources;
}

// A token is its text, or an object with that text as its content.
void CollectTokens(const io::Json& object,
                   std::map<std::string, std::string>& tokens) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    if (!key.ends_with("_token")) continue;
    const io::Json& text =
        value.is_object() ? io::Member(value, "content") : value;
    if (text.is_string()) tokens[key] = text.get<std::string>();
  }
}

absl::StatusOr<TemplateSources> ReadFolder(const fs::path& folder) {
  Files files;
  std::vector<std::string> names = {kDefaultFile, kConfigFile, kProcessorFile};
  std::error_code error;
  for (const fs::path& path :
       fs::directory_iterator(folder / kNamedFolder, error)) {
    if (path.extension() == ".jinja") {
      names.push_back(kNamedFolder + path.filename().string());
    }
  }
  for (const std::string& name : names) {
    if (!fs::exists(fs::symlink_status(folder / name, error))) continue;
    SW_ASSIGN_OR_RETURN(files[name],
                        io::ReadText(folder / name, io::kMaxJsonBytes));
  }
  return FindTemplates(files, folder.string());
}

absl::StatusOr<TemplateSources> ReadTemplates(const fs::path& path) {
  if (std::error_code error; fs::is_directory(path, error)) {
    return ReadFolder(path);
  }
  SW_ASSIGN_OR_RETURN(std::string text, io::ReadText(path, io::kMaxJsonBytes));
  if (absl::AsciiStrToLower(path.extension().string()) == ".json") {
    return TemplatesInJson({{kConfigFile, std::move(text)}}, kConfigFile, path);
  }
  return TemplateSources{{"default", {path, std::move(text)}}};
}

bool IsFileName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  });
}

}  // namespace

absl::StatusOr<TemplateSources> FindTemplates(const Files& files,
                                              std::string_view folder) {
  TemplateSources sources;
  for (const auto& [path, text] : files) {
    std::string_view name = path;
    if (path == kDefaultFile) {
      name = "default";
    } else if (!absl::ConsumePrefix(&name, kNamedFolder) ||
               !absl::ConsumeSuffix(&name, ".jinja")) {
      continue;
    }
    sources.emplace(name, TemplateSource{PathIn(folder, path), text});
  }
  for (const char* name : {kConfigFile, kProcessorFile}) {
    if (!sources.empty()) break;
    SW_ASSIGN_OR_RETURN(sources,
                        TemplatesInJson(files, name, PathIn(folder, name)));
  }
  return sources;
}

absl::StatusOr<std::map<std::string, std::string>> FindSpecialTokens(
    const Files& files, std::string_view folder) {
  SW_ASSIGN_OR_RETURN(
      const io::Json config,
      ParseObject(files, kConfigFile, PathIn(folder, kConfigFile)));
  std::map<std::string, std::string> tokens;
  CollectTokens(config, tokens);
  CollectTokens(io::Member(config, "extra_special_tokens"), tokens);
  // transformers reads the older file only beside an older config.
  if (!config.contains("added_tokens_decoder")) {
    SW_ASSIGN_OR_RETURN(
        const io::Json older,
        ParseObject(files, kTokensFile, PathIn(folder, kTokensFile)));
    CollectTokens(older, tokens);
  }
  return tokens;
}

absl::Status ReplaceTemplate(const fs::path& path, Files& files) {
  SW_ASSIGN_OR_RETURN(const TemplateSources sources, ReadTemplates(path));
  if (sources.empty()) return Invalid(path.string(), " has no chat template");
  Files replacements;
  for (const auto& [name, source] : sources) {
    if (!IsFileName(name)) {
      return Invalid(source.place, ": the template name ", io::Show(name),
                     " cannot be a file's name");
    }
    // A mistake is found here, while the error can still name the user's file.
    if (name == "default" || name == "tool_use") {
      SW_RETURN_IF_ERROR(ParseTemplate(source).status());
    }
    replacements[name == "default" ? kDefaultFile
                                   : absl::StrCat(kNamedFolder, name,
                                                  ".jinja")] = source.text;
  }
  // Some servers read the config first, so the old template must leave it.
  SW_ASSIGN_OR_RETURN(const io::Json config,
                      ParseObject(files, kConfigFile, kConfigFile));
  if (config.contains("chat_template")) {
    Json in_order = Json::parse(files[kConfigFile]);
    in_order.erase("chat_template");
    files[kConfigFile] = in_order.dump(2) + "\n";
  }
  std::erase_if(files, [](const auto& file) {
    return file.first == kDefaultFile || file.first == kProcessorFile ||
           file.first.starts_with(kNamedFolder);
  });
  files.merge(replacements);
  return absl::OkStatus();
}

}  // namespace shardwright::chat
