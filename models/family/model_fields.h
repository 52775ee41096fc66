#ifndef SHARDWRIGHT_MODELS_FAMILY_MODEL_FIELDS_H_
#define SHARDWRIGHT_MODELS_FAMILY_MODEL_FIELDS_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "shardwright/models/family/json_field.h"
#include "shardwright/models/family/limits.h"

namespace shardwright {

// The longest sequence that a model takes.
struct LengthLimit {
  enum class Kind : uint8_t {
    kFixed,          // The weights or the design set it.
    kRaisable,       // Raising `field` allows more with the same weights.
    kDynamicRotary,  // A longer row is fine if it is one sequence.
    kLongRope,       // It limits generation, and training may go to `longest`.
  };

  int64_t positions = 0;
  std::string field = "max_position_embeddings";  // Errors name it.
  Kind kind = Kind::kFixed;
  int64_t longest = 0;
};

// What the trainer must know of a model besides its network.
struct ModelTraits {
  // If a family sets none, max_position_embeddings is the limit, if it is
  // given.
  std::optional<LengthLimit> length_limit;
  // Whether the loss has a term for the load on experts, to which tokens
  // without a target contribute too.
  bool balances_experts = false;
  // Whether a token's result depends on the length of its sequence.
  bool counts_tokens = false;
};

// The fields of a config.json, with `model.config` applied, for a family to
// read. A bad value is reported with its place, and reads as absent meanwhile.
// A field in `model.config` that nobody asks for is an error.
//
// The fields that a family reads are the model's identity: a checkpoint resumes
// only if they have not changed. Ignore and Record adjust that.
class ModelFields {
 public:
  explicit ModelFields(hf::ConfigDocument& document) : document_(document) {}

  // These treat null as absent, and put the value they return into the export.
  // A size is at least 1, and a rate is from 0 to just below 1.
  int64_t Size(const std::string& name, int64_t absent,
               int64_t max = kMaxVocabulary);
  double Number(const std::string& name, double absent,
                double min = std::numeric_limits<float>::lowest(),
                double max = std::numeric_limits<float>::max());
  double Rate(const std::string& name, double absent);
  bool Flag(const std::string& name, bool absent = false);
  std::string Text(const std::string& name, const std::string& absent);
  // These are for a field in which null means "none", which need not be its
  // default.
  std::optional<int64_t> OptionalInteger(
      const std::string& name, int64_t min, int64_t max,
      std::optional<int64_t> absent = std::nullopt);
  std::optional<double> OptionalNumber(
      const std::string& name, double min, double max,
      std::optional<double> absent = std::nullopt);

  // Any field, such as a list or an object. It is null if it is absent.
  JsonField Get(const std::string& name);
  // Whether the field is there, even as null.
  bool Has(const std::string& name) const;

  // Moves the field `alias`, if it is there, to `name`.
  void Alias(const std::string& alias, const std::string& name);
  // Changes a field, for later readers and for the export.
  void Set(const std::string& name, const JsonValue& value);

  // The message is "<place>: <name> is <value>, " and then `problem`.
  void Refuse(const std::string& name, std::string_view problem);
  // Refuses any value but null and `only`, for a feature that the family lacks.
  void Require(const std::string& name, const JsonValue& only);
  // Warns, if `model.config` sets the field, that it "has no effect, as "
  // `reason`.
  void WarnIfSet(const std::string& name, std::string_view reason);

  // Accepts a field, and leaves it out of the identity even if it is read.
  void Ignore(const std::string& name);
  // Puts `value` into the identity, in place of any field of that name. It is
  // for a setting that can be spelled in several ways.
  void Record(const std::string& name, const JsonValue& value);
  // The identity so far, with each value as JSON.
  std::map<std::string, std::string> Identity() const;

  ModelTraits& traits() { return traits_; }

 private:
  friend class RotaryReader;

  // Notes that the family has read `name`, and returns it.
  const std::string& Note(const std::string& name);

  hf::ConfigDocument& document_;
  std::set<std::string> read_, ignored_;
  std::map<std::string, std::string> recorded_;
  ModelTraits traits_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_MODEL_FIELDS_H_
