#include "shardwright/app/config/key_values.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/str_join.h"
#include "shardwright/app/config/profile.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/name.h"
#include "shardwright/planner/gpu_profiles.h"

namespace shardwright::config {

Codec<std::vector<hf::ConfigField>> ModelFields() {
  using Fields = std::vector<hf::ConfigField>;
  return {[](const Node& node) -> absl::StatusOr<Fields> {
            Fields fields;
            if (IsNothing(node)) return fields;
            if (node.kind != Node::Kind::kMap) {
              return Mismatch(node,
                              "a map of config.json fields; the path of a "
                              "file goes in model.from");
            }
            for (const Node& field : node.children) {
              const absl::StatusOr<std::string> json = ToJson(field);
              if (!json.ok()) {
                return Invalid("has '", field.key, "' (", field.Origin(),
                               "), which ", json.status().message());
              }
              fields.push_back({field.key, *json, field.Origin()});
            }
            return fields;
          },
          [](const Fields& fields) {
            std::string text;
            for (const hf::ConfigField& field : fields) {
              absl::StrAppend(&text, text.empty() ? "" : ",", "\n    ",
                              Quote(field.name), ": ", field.json);
            }
            return absl::StrCat("{", text, "}");
          }};
}

Codec<Config::Validation> FilesOrFraction() {
  return {[](const Node& node) -> absl::StatusOr<Config::Validation> {
            Config::Validation validation;
            if (!LooksNumeric(node)) {
              SW_ASSIGN_OR_RETURN(validation.files, ListOf(Path()).read(node));
              return validation;
            }
            SW_ASSIGN_OR_RETURN(const double fraction, Real().read(node));
            if (fraction < 0 || fraction >= 1) {
              return Mismatch(node, "files, or a fraction below 1 like 0.05");
            }
            if (fraction > 0) validation.fraction = fraction;
            return validation;
          },
          [](const Config::Validation& validation) {
            return validation.fraction ? Real().write(*validation.fraction)
                                       : ListOf(Path()).write(validation.files);
          }};
}

Codec<std::string> BytesOrPath() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (Is(node, Config::kBytes)) return std::string(Config::kBytes);
            return Path().read(node);
          },
          [](const std::string& value) {
            return value == Config::kBytes ? value : Path().write(value);
          }};
}

Codec<std::string> PathOrHubName() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (IsNothing(node)) return "";
            if (const auto name =
                    hub::NameUnlessPath(node.text, node.source->folder)) {
              return name->ToString();
            }
            if (!node.text.starts_with(hub::kScheme)) return Path().read(node);
            return Mismatch(node, "hf://ORG/NAME or hf://ORG/NAME@REVISION");
          },
          Path().write};
}

Codec<std::string> Text() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (node.kind == Node::Kind::kScalar) return node.text;
            return Mismatch(node, "text; put it in quotes");
          },
          Quote};
}

Codec<double> RealThat(bool (*holds)(double), std::string_view expected) {
  return {[=](const Node& node) -> absl::StatusOr<double> {
            SW_ASSIGN_OR_RETURN(const double value, Real().read(node));
            if (!holds(value)) return Mismatch(node, expected);
            return value;
          },
          Real().write};
}

Codec<MachineProfile> NamedProfile() {
  return {
      [](const Node& node) -> absl::StatusOr<MachineProfile> {
        const std::vector<std::string> names = GpuProfileNames();
        for (const std::string& name : names) {
          if (Is(node, name)) return *FindGpuProfile(name);
        }
        const std::string path = Path().read(node).value_or("");
        if (std::error_code error; !std::filesystem::exists(path, error)) {
          return Mismatch(
              node, absl::StrCat("auto, ", absl::StrJoin(names, ", "),
                                 " or a profile from `shardwright calibrate`",
                                 path.empty() ? "" : "; there is no ", path));
        }
        absl::StatusOr<MachineProfile> profile = LoadProfile(path);
        if (profile.ok()) return profile;
        return Invalid("names a faulty profile: ", profile.status().message());
      },
      [](const MachineProfile& profile) { return Quote(profile.name); }};
}

Codec<std::string> ImportedFile() {
  return {Path().read, [](const std::string& /*path*/) { return "null"; }};
}

}  // namespace shardwright::config
