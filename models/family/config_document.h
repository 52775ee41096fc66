#ifndef SHARDWRIGHT_MODELS_FAMILY_CONFIG_DOCUMENT_H_
#define SHARDWRIGHT_MODELS_FAMILY_CONFIG_DOCUMENT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/json.h"
#include "shardwright/models/family/config_field.h"

namespace shardwright::hf {

// `value` as a number in that range. Both take a number in quotes too. An error
// continues the sentence "<name> is <value>, ".
absl::StatusOr<int64_t> IntegerWithin(const io::Json& value, int64_t min,
                                      int64_t max);
absl::StatusOr<double> NumberWithin(const io::Json& value, double min,
                                    double max);

// A config.json with its overrides applied, which families read through
// ModelFields. It keeps the first error, which names where the field was given.
// After an error a reader still returns its default, so that reading can go on.
class ConfigDocument {
 public:
  // `path` may be empty. A rope_theta in rope_parameters or rope_scaling is
  // copied to the top, so that the one given last holds in any spelling.
  static absl::StatusOr<ConfigDocument> Load(
      const std::string& path, std::span<const ConfigField> overrides);

  // The object in the field `name` as a config of its own, with `overrides`.
  absl::StatusOr<ConfigDocument> Nested(
      const std::string& name, std::span<const ConfigField> overrides) const;

  // Null if absent. Asking for a field makes its name a known one.
  const io::Json& Get(const std::string& name);

  bool Has(const std::string& name) const { return fields_.contains(name); }
  bool IsOverride(const std::string& name) const {
    return origins_.contains(name);
  }
  void Set(const std::string& name, const io::Json& value) {
    fields_[name] = value;
  }
  // Leaves a field out of the export.
  void Drop(const std::string& name) {
    known_.insert(name);
    fields_.erase(name);
  }
  // Moves the field `alias`, if it is there, to `name`.
  void Alias(const std::string& alias, const std::string& name);

  // These take a number in quotes too, and write back the value they return.
  std::optional<int64_t> OptionalInteger(const std::string& name, int64_t min,
                                         int64_t max);
  int64_t Size(const std::string& name, int64_t absent, int64_t max);
  double Number(const std::string& name, double absent, double min, double max);
  bool Flag(const std::string& name, bool absent = false);

  // Refuses any value but null and `neutral`, for a feature that we lack.
  void Require(const std::string& name, const io::Json& neutral);

  // The message is "<place>: <name> is <value>, " and then `problem`.
  void Fail(const std::string& name, std::string_view problem);
  // The same for the `value` at `path` in the field, such as ".sizes[2]".
  void FailInside(const std::string& name, std::string_view path,
                  const io::Json& value, std::string_view problem);

  // Warns if a field that has no effect was set by an override. "a.b" names a
  // member of a field.
  void WarnIfSet(const std::string& name, std::string_view reason);
  // The message is "<place>: <name> " and then `doubt`.
  void Warn(const std::string& name, std::string_view doubt);
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The fields, unless there was an error or an override has an unknown name.
  absl::StatusOr<io::Json> Finish() &&;

 private:
  ConfigDocument() = default;

  absl::Status Apply(std::span<const ConfigField> overrides);
  void CopyRopeTheta(const std::string& holder);
  std::string Describe(const std::string& name) const;

  std::string path_;
  std::string prefix_;  // It leads from the top of the file to these fields.
  io::Json fields_ = io::Json::object();
  std::map<std::string, std::string> origins_;  // Of the overrides.
  std::set<std::string> known_;
  std::vector<std::string> warnings_;
  absl::Status status_;
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_FAMILY_CONFIG_DOCUMENT_H_
