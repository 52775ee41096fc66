#include "shardwright/models/family/model_fields.h"

#include "shardwright/io/json.h"
#include "shardwright/models/family/config_document.h"

namespace shardwright {

int64_t ModelFields::Size(const std::string& name, int64_t absent,
                          int64_t max) {
  return document_.Size(Note(name), absent, max);
}

double ModelFields::Number(const std::string& name, double absent, double min,
                           double max) {
  return document_.Number(Note(name), absent, min, max);
}

double ModelFields::Rate(const std::string& name, double absent) {
  const double rate = Number(name, absent, 0, 1);
  if (rate == 1) Refuse(name, "and must be below 1");
  return rate;
}

bool ModelFields::Flag(const std::string& name, bool absent) {
  return document_.Flag(Note(name), absent);
}

std::string ModelFields::Text(const std::string& name,
                              const std::string& absent) {
  if (Get(name).is_null()) Set(name, absent);
  return Get(name).Text().value_or(absent);
}

std::optional<int64_t> ModelFields::OptionalInteger(
    const std::string& name, int64_t min, int64_t max,
    std::optional<int64_t> absent) {
  if (!Has(name) && absent) Set(name, *absent);
  return document_.OptionalInteger(Note(name), min, max);
}

std::optional<double> ModelFields::OptionalNumber(
    const std::string& name, double min, double max,
    std::optional<double> absent) {
  if (!Has(name) && absent) Set(name, *absent);
  if (Get(name).is_null()) return std::nullopt;
  return Number(name, min, min, max);
}

JsonField ModelFields::Get(const std::string& name) {
  return {document_, name, "", document_.Get(Note(name)).dump()};
}

bool ModelFields::Has(const std::string& name) const {
  return document_.Has(name);
}

void ModelFields::Alias(const std::string& alias, const std::string& name) {
  document_.Alias(alias, name);
}

void ModelFields::Set(const std::string& name, const JsonValue& value) {
  document_.Set(name, io::Json::parse(value.text()));
}

void ModelFields::Refuse(const std::string& name, std::string_view problem) {
  document_.Fail(name, problem);
}

void ModelFields::Require(const std::string& name, const JsonValue& only) {
  document_.Require(name, io::Json::parse(only.text()));
}

void ModelFields::WarnIfSet(const std::string& name, std::string_view reason) {
  document_.WarnIfSet(name, reason);
}

void ModelFields::Ignore(const std::string& name) {
  document_.Get(name);
  ignored_.insert(name);
}

void ModelFields::Record(const std::string& name, const JsonValue& value) {
  recorded_[name] = value.text();
}

std::map<std::string, std::string> ModelFields::Identity() const {
  std::map<std::string, std::string> identity = recorded_;
  for (const std::string& name : read_) {
    if (!ignored_.contains(name))
      identity.emplace(name, document_.Get(name).dump());
  }
  return identity;
}

const std::string& ModelFields::Note(const std::string& name) {
  return *read_.insert(name).first;
}

}  // namespace shardwright
