#include "shardwright/models/hf/config_fields.h"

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

absl::StatusOr<ConfigFields> ConfigFields::Load(
    const std::string& path, std::span<const ConfigField> overrides) {
  ConfigFields config;
  config.path_ = path;
  if (!path.empty()) {
    SW_ASSIGN_OR_RETURN(config.fields_, io::ReadJsonObject(path));
    if (!config.fields_.contains("model_type") &&
        !config.fields_.contains("hidden_size")) {
      return Invalid(path, ": not a model's config.json: it has no model_type");
    }
    for (const auto& field : config.fields_.items()) {
      config.known_.insert(field.key());
    }
    // transformers then reads nothing of the newer spelling, not even its
    // theta.
    if (!io::Member(config.fields_, "rope_scaling").empty()) {
      config.fields_.erase("rope_parameters");
    }
    config.HoistRopeTheta();
  }
  for (const ConfigField& field : overrides) {
    config.origins_[field.name] = field.origin;
    absl::StatusOr<io::Json> value = io::ParseJson(field.json);
    if (!value.ok()) {
      return WithContext(value.status(), config.Describe(field.name));
    }
    config.fields_[field.name] = *std::move(value);
    config.HoistRopeTheta();
  }
  return config;
}

void ConfigFields::HoistRopeTheta() {
  for (const char* holder : {"rope_parameters", "rope_scaling"}) {
    const io::Json& theta =
        io::Member(io::Member(fields_, holder), "rope_theta");
    if (theta.is_null()) continue;
    fields_["rope_theta"] = theta;
    fields_[holder].erase("rope_theta");
    if (origins_.contains(holder)) origins_["rope_theta"] = origins_[holder];
  }
}

std::string ConfigFields::Describe(const std::string& name) const {
  const auto origin = origins_.find(name);
  if (origin != origins_.end()) {
    return absl::StrCat(At(origin->second), "model.config.", name);
  }
  return absl::StrCat(path_.empty() ? "model.config." : At(path_), name);
}

const io::Json& ConfigFields::Get(const std::string& name) {
  known_.insert(name);
  return io::Member(fields_, name);
}

void ConfigFields::Alias(const std::string& alias, const std::string& name) {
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

std::optional<int64_t> ConfigFields::OptionalInteger(const std::string& name,
                                                     int64_t min, int64_t max) {
  if (Get(name).is_null()) return std::nullopt;
  const double number = AsNumber(Get(name));
  if (number != std::floor(number) || number < static_cast<double>(min) ||
      number > static_cast<double>(max)) {
    Fail(name, absl::StrCat("and must be an integer from ", min, " to ", max));
    return std::nullopt;
  }
  fields_[name] = static_cast<int64_t>(number);
  return static_cast<int64_t>(number);
}

int64_t ConfigFields::Size(const std::string& name, int64_t absent,
                           int64_t max) {
  if (Get(name).is_null()) fields_[name] = absent;
  return OptionalInteger(name, 1, max).value_or(absent);
}

double ConfigFields::Number(const std::string& name, double absent, double min,
                            double max) {
  const double number = Get(name).is_null() ? absent : AsNumber(Get(name));
  if (std::isnan(number) || number < min || number > max) {
    Fail(name, absl::StrCat("and must be a number from ", min, " to ", max));
    return absent;
  }
  fields_[name] = number;
  return number;
}

double ConfigFields::Rate(const std::string& name, double absent) {
  const double rate = Number(name, absent, 0, 1);
  if (rate == 1) Fail(name, "and must be below 1");
  return rate;
}

bool ConfigFields::Flag(const std::string& name, bool absent) {
  if (Get(name).is_null()) fields_[name] = absent;
  if (!Get(name).is_boolean()) Fail(name, "and must be true or false");
  return Get(name) == true;
}

void ConfigFields::RequireNeutral(const std::string& name,
                                  const io::Json& neutral) {
  const io::Json& value = Get(name);
  if (value.is_null() || value == neutral ||
      (neutral.is_number() && AsNumber(value) == neutral)) {
    if (fields_.contains(name)) fields_[name] = neutral;
    return;
  }
  Fail(name, absl::StrCat("and only ", io::Show(neutral),
                          " is available in this version"));
}

void ConfigFields::Fail(const std::string& name, std::string_view problem) {
  status_.Update(
      Invalid(Describe(name), " is ", io::Show(Get(name)), ", ", problem));
}

void ConfigFields::NoteIdle(const std::string& name, std::string_view reason) {
  const std::string field = name.substr(0, name.find('.'));
  if (IsOverride(field) && !Get(field).is_null()) {
    warnings_.push_back(absl::StrCat(Describe(field), name.substr(field.size()),
                                     " has no effect, as ", reason));
  }
}

void ConfigFields::Warn(const std::string& name, std::string_view doubt) {
  warnings_.push_back(absl::StrCat(Describe(name), " ", doubt));
}

absl::StatusOr<io::Json> ConfigFields::Finish() && {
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
