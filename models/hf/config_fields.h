#ifndef SHARDWRIGHT_MODELS_HF_CONFIG_FIELDS_H_
#define SHARDWRIGHT_MODELS_HF_CONFIG_FIELDS_H_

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
#include "shardwright/models/hf/config.h"

namespace shardwright::hf {

// The fields of a config.json with its overrides applied, for a model family to
// read. It keeps the first error, which names where the field was given. After
// an error a reader still returns its default, so that reading can go on.
class ConfigFields {
 public:
  // `path` may be empty. Wherever rope_theta is nested, it is moved to the top.
  static absl::StatusOr<ConfigFields> Load(
      const std::string& path, std::span<const ConfigField> overrides);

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
  // From 0 to just below 1.
  double Rate(const std::string& name, double absent);
  bool Flag(const std::string& name, bool absent = false);

  // Refuses any value but null and `neutral`, for a feature that we lack.
  void RequireNeutral(const std::string& name, const io::Json& neutral);

  // The message is "<place>: <name> is <value>, " and then `problem`.
  void Fail(const std::string& name, std::string_view problem);

  // Warns if a field that has no effect was set by an override. "a.b" names a
  // member of a field.
  void NoteIdle(const std::string& name, std::string_view reason);
  // The message is "<place>: <name> " and then `doubt`.
  void Warn(const std::string& name, std::string_view doubt);
  const std::vector<std::string>& warnings() const { return warnings_; }

  // The fields, unless there was an error or an override has an unknown name.
  absl::StatusOr<io::Json> Finish() &&;

 private:
  ConfigFields() = default;

  void HoistRopeTheta();
  std::string Describe(const std::string& name) const;

  std::string path_;
  io::Json fields_ = io::Json::object();
  std::map<std::string, std::string> origins_;  // Of the overrides.
  std::set<std::string> known_;
  std::vector<std::string> warnings_;
  absl::Status status_;
};

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_CONFIG_FIELDS_H_
