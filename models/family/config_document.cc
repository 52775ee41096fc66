#include "shardwright/models/family/config_document.h"

#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::hf {
namespace {

// NaN for anything else, which no range holds.
double AsNumber(const io::Json& value) {
  if (value.is_number()) return value.get<double>();
  double number = 0;
  const bool quoted =
      value.is_string() && absl::SimpleAtod(value.get<std::string>(), &number);
  return quoted ? number : NAN;
}

std::string At(std::string_view place) {
  return place.empty() ? "" : absl::StrCat(place, ": ");
}

}  // namespace

absl::StatusOr<int64_t> IntegerWithin(const io::Json& value, int64_t min,
                                      int64_t max) {
  std::optional<int64_t> integer = io::AsInteger(value);
  // A double holds every integer up to this exactly.
  constexpr double kExact = 0x1p53;
  if (const double number = AsNumber(value);
      !integer && number == std::floor(number) && std::abs(number) <= kExact) {
    integer = static_cast<int64_t>(number);
  }
  if (integer && *integer >= min && *integer <= max) return *integer;
  return Invalid("and must be an integer from ", min, " to ", max);
}

absl::StatusOr<double> NumberWithin(const io::Json& value, double min,
                                    double max) {
  const double number = AsNumber(value);
  if (number >= min && number <= max) return number;
  return Invalid("and must be a number from ", min, " to ", max);
}

absl::StatusOr<ConfigDocument> ConfigDocument::Load(
    const std::string& path, std::span<const ConfigField> overrides) {
  ConfigDocument config;
  config.path_ = path;
  if (!path.empty()) {
    SW_ASSIGN_OR_RETURN(config.fields_, io::ReadJsonObject(path));
    if (!config.fields_.contains("model_type") &&
        !config.fields_.contains("hidden_size")) {
      return Invalid(path, ": not a model's config.json: it has no model_type");
    }
  }
  SW_RETURN_IF_ERROR(config.Apply(overrides));
  return config;
}

absl::StatusOr<ConfigDocument> ConfigDocument::Nested(
    const std::string& name, std::span<const ConfigField> overrides) const {
  ConfigDocument config;
  config.path_ = path_;
  config.prefix_ = absl::StrCat(prefix_, name, ".");
  if (const io::Json& object = io::Member(fields_, name); object.is_object())
    config.fields_ = object;
  SW_RETURN_IF_ERROR(config.Apply(overrides));
  return config;
}

absl::Status ConfigDocument::Apply(std::span<const ConfigField> overrides) {
  for (const auto& field : fields_.items()) known_.insert(field.key());
  // Given the older spelling, transformers reads nothing of the newer one.
  CopyRopeTheta(io::Member(fields_, "rope_scaling").empty() ? "rope_parameters"
                                                            : "rope_scaling");
  for (const ConfigField& field : overrides) {
    origins_[field.name] = field.origin;
    absl::StatusOr<io::Json> value = io::ParseJson(field.json);
    if (!value.ok()) return WithContext(value.status(), Describe(field.name));
    fields_[field.name] = *std::move(value);
    if (field.name == "rope_parameters" || field.name == "rope_scaling")
      CopyRopeTheta(field.name);
  }
  return absl::OkStatus();
}

void ConfigDocument::CopyRopeTheta(const std::string& holder) {
  const io::Json& theta = io::Member(io::Member(fields_, holder), "rope_theta");
  if (theta.is_null()) return;
  fields_["rope_theta"] = theta;
  if (IsOverride(holder)) origins_["rope_theta"] = origins_[holder];
}

std::string ConfigDocument::Describe(const std::string& name) const {
  const auto origin = origins_.find(name);
  if (origin != origins_.end()) {
    return absl::StrCat(At(origin->second), "model.config.", name);
  }
  return absl::StrCat(path_.empty() ? "model.config." : At(path_) + prefix_,
                      name);
}

const io::Json& ConfigDocument::Get(const std::string& name) {
  known_.insert(name);
  return io::Member(fields_, name);
}

void ConfigDocument::Alias(const std::string& alias, const std::string& name) {
  const io::Json value = Get(alias);
  const bool overrides = IsOverride(alias);
  if (!value.is_null() && (overrides || !IsOverride(name))) {
    if (overrides == IsOverride(name) && Has(name) && Get(name) != value) {
      Fail(alias, absl::StrCat("and its other name, ", name, ", is ",
                               io::Show(Get(name))));
    }
    fields_[name] = value;
    if (overrides) origins_[name] = origins_[alias];
  }
  fields_.erase(alias);
}

std::optional<int64_t> ConfigDocument::OptionalInteger(const std::string& name,
                                                       int64_t min,
                                                       int64_t max) {
  if (Get(name).is_null()) return std::nullopt;
  const absl::StatusOr<int64_t> integer = IntegerWithin(Get(name), min, max);
  if (!integer.ok()) {
    Fail(name, integer.status().message());
    return std::nullopt;
  }
  fields_[name] = *integer;
  return *integer;
}

int64_t ConfigDocument::Size(const std::string& name, int64_t absent,
                             int64_t max) {
  if (Get(name).is_null()) fields_[name] = absent;
  return OptionalInteger(name, 1, max).value_or(absent);
}

double ConfigDocument::Number(const std::string& name, double absent,
                              double min, double max) {
  const absl::StatusOr<double> number = NumberWithin(
      Get(name).is_null() ? io::Json(absent) : Get(name), min, max);
  if (!number.ok()) {
    Fail(name, number.status().message());
    return absent;
  }
  fields_[name] = *number;
  return *number;
}

bool ConfigDocument::Flag(const std::string& name, bool absent) {
  if (Get(name).is_null()) fields_[name] = absent;
  if (!Get(name).is_boolean()) Fail(name, "and must be true or false");
  return Get(name) == true;
}

void ConfigDocument::Require(const std::string& name, const io::Json& neutral) {
  const io::Json& value = Get(name);
  if (value.is_null() || value == neutral ||
      (neutral.is_number() && AsNumber(value) == neutral)) {
    if (fields_.contains(name)) fields_[name] = neutral;
    return;
  }
  Fail(name, absl::StrCat("and only ", io::Show(neutral),
                          " is available in this version"));
}

void ConfigDocument::Fail(const std::string& name, std::string_view problem) {
  FailInside(name, "", Get(name), problem);
}

void ConfigDocument::FailInside(const std::string& name, std::string_view path,
                                const io::Json& value,
                                std::string_view problem) {
  status_.Update(
      Invalid(Describe(name), path, " is ", io::Show(value), ", ", problem));
}

void ConfigDocument::WarnIfSet(const std::string& name,
                               std::string_view reason) {
  const std::string field = name.substr(0, name.find('.'));
  if (IsOverride(field) && !Get(field).is_null()) {
    warnings_.push_back(absl::StrCat(Describe(field), name.substr(field.size()),
                                     " has no effect, as ", reason));
  }
}

void ConfigDocument::Warn(const std::string& name, std::string_view doubt) {
  warnings_.push_back(absl::StrCat(Describe(name), " ", doubt));
}

absl::StatusOr<io::Json> ConfigDocument::Finish() && {
  // A mistyped name comes first, as the default it leaves may be the other
  // error's cause. Another family's fields are not mistyped, though.
  const std::vector<std::string> known(known_.begin(), known_.end());
  for (const auto& [name, origin] : origins_) {
    if (known_.contains(name)) continue;
    const std::string hint = DidYouMean(name, known);
    if (status_.ok() || !hint.empty()) {
      return Invalid(At(origin), "unknown key 'model.config.", name, "'", hint);
    }
  }
  SW_RETURN_IF_ERROR(status_);
  return std::move(fields_);
}

}  // namespace shardwright::hf
