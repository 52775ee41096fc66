// Reads and builds the families that a program has registered.

#include <limits>
#include <string>

#include "shardwright/models/hf/family.h"

namespace shardwright::hf {
namespace {

// Checks each field as it is asked for, and notes its value.
class CheckedFields : public ModelFields {
 public:
  explicit CheckedFields(ConfigFields& fields) : fields_(fields) {}

  int64_t Size(const std::string& name, int64_t absent) override {
    return Note(name, fields_.Size(name, absent, kMaxVocabulary));
  }
  double Number(const std::string& name, double absent) override {
    constexpr double kMost = std::numeric_limits<float>::max();
    return Note(name, fields_.Number(name, absent, -kMost, kMost));
  }
  bool Flag(const std::string& name, bool absent) override {
    return Note(name, fields_.Flag(name, absent));
  }
  void Refuse(const std::string& name, std::string_view problem) override {
    fields_.Fail(name, problem);
  }

  const io::Json& values() const { return values_; }

 private:
  template <typename T>
  T Note(const std::string& name, T value) {
    values_[name] = value;
    return value;
  }

  ConfigFields& fields_;
  io::Json values_ = io::Json::object();
};

// Gives those values again.
class NotedFields : public ModelFields {
 public:
  explicit NotedFields(const CustomConfig& config)
      : values_(Describe(config)) {}

  int64_t Size(const std::string& name, int64_t absent) override {
    return values_.value(name, absent);
  }
  double Number(const std::string& name, double absent) override {
    return values_.value(name, absent);
  }
  bool Flag(const std::string& name, bool absent) override {
    return values_.value(name, absent);
  }
  void Refuse(const std::string& /*name*/,
              std::string_view /*problem*/) override {}

 private:
  io::Json values_;
};

}  // namespace

Architecture ReadCustom(const ModelFamily& family, ConfigFields& fields) {
  CheckedFields checked(fields);
  if (family.build(checked, /*length=*/1, nn::Row::kSequence) == nullptr) {
    fields.Fail("model_type", "and that family built no model");
  } else if (!checked.values().contains("vocab_size")) {
    fields.Fail("model_type", "and that family does not read vocab_size");
  }
  return CustomConfig{.vocab_size = checked.values().value("vocab_size", 1),
                      .fields = checked.values().dump()};
}

std::unique_ptr<nn::LanguageModel> BuildCustom(const ModelFamily& family,
                                               const CustomConfig& config,
                                               int64_t length, nn::Row row) {
  NotedFields fields(config);
  return family.build(fields, length, row);
}

io::Json Describe(const CustomConfig& config) {
  return io::Json::parse(config.fields);
}

}  // namespace shardwright::hf
