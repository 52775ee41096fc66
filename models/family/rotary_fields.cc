#include "shardwright/models/family/rotary_fields.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "shardwright/io/json.h"
#include "shardwright/models/family/config_document.h"

namespace shardwright {
namespace {

using hf::ConfigDocument;

constexpr const char* kOriginal = "original_max_position_embeddings";
constexpr const char* kPartial = "partial_rotary_factor";

// The value of rope_scaling.
io::Json DescribeScaling(const nn::RotaryScaling& scaling) {
  if (const auto* s = std::get_if<nn::LinearScaling>(&scaling)) {
    return {{"rope_type", "linear"}, {"factor", s->factor}};
  }
  if (const auto* s = std::get_if<nn::DynamicScaling>(&scaling)) {
    return {{"rope_type", "dynamic"}, {"factor", s->factor}};
  }
  if (const auto* s = std::get_if<nn::YarnScaling>(&scaling)) {
    return {{"rope_type", "yarn"},
            {"factor", s->factor},
            {kOriginal, s->original_max_position_embeddings},
            {"attention_factor", s->attention_factor},
            {"beta_fast", s->beta_fast},
            {"beta_slow", s->beta_slow},
            {"truncate", s->truncate}};
  }
  if (const auto* s = std::get_if<nn::Llama3Scaling>(&scaling)) {
    return {{"rope_type", "llama3"},
            {"factor", s->factor},
            {"low_freq_factor", s->low_freq_factor},
            {"high_freq_factor", s->high_freq_factor},
            {kOriginal, s->original_max_position_embeddings}};
  }
  return {{"rope_type", "default"}};
}

// Published configs often leave max_position_embeddings as it was before the
// scaling.
int64_t ScaledPositions(const nn::RotaryScaling& scaling, int64_t positions) {
  double scaled = 0;
  if (const auto* linear = std::get_if<nn::LinearScaling>(&scaling)) {
    scaled = linear->factor * static_cast<double>(positions);
  } else if (const auto* yarn = std::get_if<nn::YarnScaling>(&scaling)) {
    scaled = yarn->factor *
             static_cast<double>(yarn->original_max_position_embeddings);
  }
  return std::max<int64_t>(positions,
                           std::llround(std::min<double>(scaled, kMaxInt)));
}

// Of the two spellings transformers prefers the older. An override of either
// beats the file, unless all it held was rope_theta.
std::string RopeField(ConfigDocument& fields) {
  const bool has_old = !fields.Get("rope_scaling").empty();
  const bool has_new = !fields.Get("rope_parameters").empty();
  const bool overrides_old = fields.IsOverride("rope_scaling");
  const bool overrides_new = fields.IsOverride("rope_parameters") && has_new;
  const bool old = overrides_old == overrides_new ? has_old : overrides_old;
  return old ? "rope_scaling" : "rope_parameters";
}

class ScalingReader {
 public:
  ScalingReader(ConfigDocument& fields, int64_t positions)
      : fields_(fields),
        name_(RopeField(fields)),
        rope_(fields.Get(name_)),
        positions_(positions) {}

  nn::RotaryScaling Read() {
    if (rope_.is_null()) return {};
    if (!rope_.is_object() ||
        std::ranges::any_of(rope_, &io::Json::is_object)) {
      fields_.Fail(name_, "and must be one map of settings for all layers");
      return {};
    }
    const nn::RotaryScaling scaling = ReadType();
    const io::Json known = DescribeScaling(scaling);
    for (const auto& item : rope_.items()) {
      if (known.contains(item.key()) || item.key() == "type" ||
          item.key().starts_with("mscale")) {
        continue;
      }
      fields_.WarnIfSet(name_ + "." + item.key(),
                        "transformers does not read it for this rope_type");
    }
    return scaling;
  }

 private:
  nn::RotaryScaling ReadType() {
    const io::Json& type =
        io::Member(rope_, rope_.contains("rope_type") ? "rope_type" : "type");
    if (type.is_null() || type == "default") return {};
    // Without scaling, transformers rotates the whole head whatever this says.
    const io::Json& partial = io::Member(rope_, kPartial);
    if (partial.is_null()) {
      fields_.Require(kPartial, 1.0);
    } else if (partial != 1) {
      fields_.Fail(name_, absl::StrCat("and its ", kPartial,
                                       " is not available in this version"));
    }
    if (type == "linear") return nn::LinearScaling{Positive("factor")};
    if (type == "dynamic") {
      return nn::DynamicScaling{Positive("factor"), positions_};
    }
    if (type == "yarn") return ReadYarn();
    if (type == "llama3") return ReadLlama3();
    fields_.Fail(name_,
                 "and the kinds of rotary scaling available in this version "
                 "are linear, dynamic, yarn and llama3");
    return {};
  }

  // Without a default, the member must be there.
  double Positive(const char* key, std::optional<double> absent = {}) {
    const io::Json& value = io::Member(rope_, key);
    if (absent && value.is_null()) return *absent;
    if (value.is_number() && value > 0) return value.get<double>();
    fields_.Fail(name_, absl::StrCat("and needs a positive ", key));
    return 1;
  }

  // For a member that transformers takes as absent if it is 0.
  double PositiveOr(const char* key, double absent) {
    return io::Member(rope_, key) == 0 ? absent : Positive(key, absent);
  }

  // The config's own field beats the member.
  int64_t Original() {
    const double member = Positive(kOriginal, static_cast<double>(positions_));
    return fields_.OptionalInteger(kOriginal, 1, kMaxInt)
        .value_or(std::llround(std::min<double>(member, kMaxInt)));
  }

  nn::YarnScaling ReadYarn() {
    const int64_t original = Original();
    const double factor = Positive("factor", static_cast<double>(positions_) /
                                                 static_cast<double>(original));
    const auto growth = [&](double weight) {
      return 1 + (0.1 * weight * std::log(std::max(1.0, factor)));
    };
    const double mscale = PositiveOr("mscale", 0);
    const double all = PositiveOr("mscale_all_dim", 0);
    const double suggested =
        mscale > 0 && all > 0 ? growth(mscale) / growth(all) : growth(1);
    return {
        factor,
        original,
        Positive("attention_factor", suggested),
        PositiveOr("beta_fast", 32),
        PositiveOr("beta_slow", 1),
        !rope_.contains("truncate") || io::Member(rope_, "truncate") == true};
  }

  nn::Llama3Scaling ReadLlama3() {
    const nn::Llama3Scaling scaling{Positive("factor"),
                                    Positive("low_freq_factor"),
                                    Positive("high_freq_factor"), Original()};
    if (scaling.high_freq_factor <= scaling.low_freq_factor) {
      fields_.Fail(name_, "and needs a high_freq_factor above low_freq_factor");
    }
    return scaling;
  }

  ConfigDocument& fields_;
  std::string name_;
  io::Json rope_;
  int64_t positions_;
};

// Leaves only the scaling in the two fields. Their theta is at the top already.
void KeepOnlyScaling(ConfigDocument& fields) {
  if (!fields.Get("rope_scaling").empty() &&
      !fields.IsOverride("rope_parameters")) {
    fields.Drop("rope_parameters");
  }
  for (const char* holder : {"rope_parameters", "rope_scaling"}) {
    io::Json rope = fields.Get(holder);
    if (rope.is_object() && rope.erase("rope_theta") > 0)
      fields.Set(holder, rope);
  }
}

std::optional<LengthLimit> LimitOf(const nn::RotaryScaling& scaling,
                                   std::optional<int64_t> positions) {
  if (const auto* dynamic = std::get_if<nn::DynamicScaling>(&scaling)) {
    return LengthLimit{.positions = dynamic->max_position_embeddings,
                       .kind = LengthLimit::Kind::kDynamicRotary};
  }
  if (!positions) return std::nullopt;
  return LengthLimit{.positions = ScaledPositions(scaling, *positions),
                     .kind = LengthLimit::Kind::kRaisable};
}

// Copies the theta of one type of layer to the field `name`, unless only the
// latter is an override.
void LiftTheta(ConfigDocument& fields, const io::Json& rope,
               const std::string& name) {
  const io::Json& theta = io::Member(rope, "rope_theta");
  if (!theta.is_null() &&
      (fields.IsOverride("rope_parameters") || !fields.IsOverride(name))) {
    fields.Set(name, theta);
  }
}

}  // namespace

// It works on the document behind ModelFields, as it must tell an override from
// the file's value to settle between the spellings.
class RotaryReader {
 public:
  explicit RotaryReader(ModelFields& fields)
      : fields_(fields), document_(fields.document_) {}

  nn::Rotary Read(const RotaryDefaults& defaults) {
    KeepOnlyScaling(document_);
    const std::optional<int64_t> positions =
        document_.OptionalInteger("max_position_embeddings", 1, kMaxInt);
    const nn::Rotary rotary{
        fields_.Number("rope_theta", defaults.rope_theta, 1, kMaxTheta),
        ScalingReader(document_,
                      positions.value_or(defaults.max_position_embeddings))
            .Read()};
    fields_.traits().length_limit = LimitOf(rotary.scaling, positions);
    // transformers 4 and 5 treat these two differently, so the export has
    // neither.
    if (document_.Get(kPartial) != 1) {
      document_.WarnIfSet(kPartial, "this family rotates the whole head");
    }
    document_.Drop(kPartial);
    document_.Drop(kOriginal);
    // transformers 4 reads the first of these and rope_theta, and 5 the second.
    io::Json rope = DescribeScaling(rotary.scaling);
    fields_.recorded_["rope_scaling"] = rope.dump();
    const bool scales = !std::holds_alternative<std::monostate>(rotary.scaling);
    document_.Set("rope_scaling", scales ? rope : io::Json());
    rope["rope_theta"] = rotary.theta;
    document_.Set("rope_parameters", rope);
    return rotary;
  }

  RotaryByLayerType ReadByLayerType(const RotaryDefaults& defaults,
                                    const std::string& sliding_field,
                                    double sliding_theta) {
    CheckLayerTypes();
    const io::Json nested = document_.Get("rope_parameters");
    LiftTheta(document_, io::Member(nested, kSliding), sliding_field);
    const double theta =
        fields_.Number(sliding_field, sliding_theta, 1, kMaxTheta);

    // The members of a file's rope_scaling update those for full attention.
    io::Json full = io::Member(nested, kFull);
    const io::Json scaling = document_.Get("rope_scaling");
    if (!scaling.contains("rope_theta"))
      LiftTheta(document_, full, "rope_theta");
    document_.Set("rope_parameters", full);
    if (full.is_object() && scaling.is_object() &&
        !document_.IsOverride("rope_scaling") &&
        !document_.IsOverride("rope_parameters")) {
      full.update(scaling);
      document_.Set("rope_scaling", full);
    }
    const nn::Rotary rotary = Read(defaults);
    document_.Set(
        "rope_parameters",
        {{kFull, document_.Get("rope_parameters")},
         {kSliding, {{"rope_type", "default"}, {"rope_theta", theta}}}});
    return {rotary, {theta}};
  }

 private:
  static constexpr double kMaxTheta = 1e30;
  static constexpr const char* kFull = "full_attention";
  static constexpr const char* kSliding = "sliding_attention";

  void CheckLayerTypes() {
    fields_.Ignore("rope_parameters");
    const JsonField nested = fields_.Get("rope_parameters");
    for (const std::string& key : nested.Keys()) {
      if (key != kFull && key != kSliding) {
        nested.Refuse(
            "and must be a map for full_attention and one for "
            "sliding_attention");
      }
    }
    for (const char* key : {"rope_type", "type"}) {
      const JsonField type = nested[kSliding][key];
      if (type.Text().value_or("default") != "default") {
        type.Refuse(
            "and only layers with full attention can be scaled in this "
            "version");
      }
    }
  }

  ModelFields& fields_;
  ConfigDocument& document_;
};

nn::Rotary ReadRotary(ModelFields& fields, const RotaryDefaults& defaults) {
  return RotaryReader(fields).Read(defaults);
}

RotaryByLayerType ReadRotaryByLayerType(ModelFields& fields,
                                        const RotaryDefaults& defaults,
                                        const std::string& sliding_field,
                                        double sliding_theta) {
  return RotaryReader(fields).ReadByLayerType(defaults, sliding_field,
                                              sliding_theta);
}

}  // namespace shardwright
