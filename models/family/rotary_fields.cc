#include "shardwright/models/family/rotary_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/io/json.h"
#include "shardwright/models/family/config_document.h"

namespace shardwright {
namespace {

using hf::ConfigDocument;

constexpr const char* kOriginal = "original_max_position_embeddings";
constexpr const char* kPartial = "partial_rotary_factor";
// These share the rotations among the axes of an image. A text has the same
// position on every axis, so they only go into the export.
constexpr std::array kImageSettings = {"mrope_section", "mrope_interleaved"};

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
  if (const auto* s = std::get_if<nn::LongRopeScaling>(&scaling)) {
    return {{"rope_type", "longrope"},
            {"short_factor", s->short_factor},
            {"long_factor", s->long_factor},
            {kOriginal, s->original_max_position_embeddings},
            {"attention_factor", s->attention_factor}};
  }
  if (const auto* s = std::get_if<nn::ProportionalScaling>(&scaling)) {
    io::Json rope = {{"rope_type", "proportional"},
                     {kPartial, s->partial_rotary_factor}};
    // transformers applies this member, but warns of it.
    if (s->factor != 1) rope["factor"] = s->factor;
    return rope;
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
  ScalingReader(ConfigDocument& fields, const RotaryDefaults& defaults,
                int64_t positions)
      : fields_(fields),
        defaults_(defaults),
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
      const std::string& key = item.key();
      if (known.contains(key) || key == "type" || key.starts_with("mscale") ||
          (defaults_.longrope && key == "factor") ||
          (defaults_.partial_rotary_factor &&
           (key == kPartial || key.starts_with("mrope_")))) {
        continue;
      }
      fields_.WarnIfSet(name_ + "." + key,
                        "transformers does not read it for this rope_type");
    }
    return scaling;
  }

 private:
  nn::RotaryScaling ReadType() {
    const io::Json& type =
        io::Member(rope_, rope_.contains("rope_type") ? "rope_type" : "type");
    if (type.is_null() || type == "default") return {};
    if (!defaults_.partial_rotary_factor) RequireWholeHead();
    if (defaults_.longrope) {
      // The first of Phi's configs gave it the other two names.
      if (type == "longrope" || type == "su" || type == "yarn")
        return ReadLongRope();
      fields_.Fail(name_, "and this family's only rotary scaling is longrope");
      return {};
    }
    if (type == "linear") return nn::LinearScaling{Positive("factor")};
    if (type == "dynamic") {
      return nn::DynamicScaling{Positive("factor"), positions_};
    }
    if (type == "yarn") return ReadYarn();
    if (type == "llama3") return ReadLlama3();
    fields_.Fail(name_,
                 "and the kinds of rotary scaling available for this family "
                 "are linear, dynamic, yarn and llama3");
    return {};
  }

  // Without scaling, transformers rotates the whole head whatever this says.
  void RequireWholeHead() {
    const io::Json& partial = io::Member(rope_, kPartial);
    if (partial.is_null()) {
      fields_.Require(kPartial, 1.0);
    } else if (partial != 1) {
      fields_.Fail(name_, absl::StrCat("and its ", kPartial,
                                       " is not available for this family"));
    }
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

  std::vector<double> PositiveList(const char* key) {
    const io::Json& list = io::Member(rope_, key);
    const auto is_positive = [](const io::Json& item) {
      return item.is_number() && item > 0;
    };
    if (list.is_array() && std::ranges::all_of(list, is_positive))
      return list.get<std::vector<double>>();
    fields_.Fail(name_,
                 absl::StrCat("and needs a list of positive numbers in ", key));
    return {};
  }

  nn::LongRopeScaling ReadLongRope() {
    const int64_t original = Original();
    const auto context = static_cast<double>(original);
    const double factor =
        Positive("factor", static_cast<double>(positions_) / context);
    const double suggested =
        factor <= 1 ? 1 : std::sqrt(1 + (std::log(factor) / std::log(context)));
    return {PositiveList("short_factor"), PositiveList("long_factor"), original,
            Positive("attention_factor", suggested)};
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
  RotaryDefaults defaults_;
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
  if (const auto* longrope = std::get_if<nn::LongRopeScaling>(&scaling)) {
    const int64_t original = longrope->original_max_position_embeddings;
    return LengthLimit{.positions = original,
                       .kind = LengthLimit::Kind::kLongRope,
                       .longest = std::max(original, positions.value_or(0))};
  }
  if (!positions) return std::nullopt;
  return LengthLimit{.positions = ScaledPositions(scaling, *positions),
                     .kind = LengthLimit::Kind::kRaisable};
}

// A member of the rotary settings. An override of rope_scaling alone leaves the
// other members of the file's rope_parameters in force.
io::Json RopeMember(ConfigDocument& fields, const char* key) {
  const io::Json& member = io::Member(fields.Get(RopeField(fields)), key);
  return member.is_null() && fields.IsOverride("rope_scaling")
             ? io::Member(fields.Get("rope_parameters"), key)
             : member;
}

// transformers 4 refuses Phi's rope_scaling if it has more than three members,
// so the export has others only where they were `given`.
io::Json ShortLongRope(const io::Json& described, const io::Json& given) {
  io::Json rope = {{"type", "longrope"},
                   {"short_factor", described.at("short_factor")},
                   {"long_factor", described.at("long_factor")}};
  for (const char* key : {"factor", "attention_factor"}) {
    if (!io::Member(given, key).is_null()) rope[key] = given.at(key);
  }
  return rope;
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
    const double fraction = ReadFraction(defaults);
    io::Json carried = io::Json::object();
    for (const char* key : kImageSettings) {
      const io::Json member = RopeMember(document_, key);
      if (defaults.partial_rotary_factor && !member.is_null())
        carried[key] = member;
    }
    KeepOnlyScaling(document_);
    if (defaults.longrope) {
      document_.Size(kOriginal, defaults.max_position_embeddings, kMaxInt);
    }
    const std::optional<int64_t> positions =
        document_.OptionalInteger("max_position_embeddings", 1, kMaxInt);
    const nn::Rotary rotary{
        fields_.Number("rope_theta", defaults.rope_theta, 1, kMaxTheta),
        ScalingReader(document_, defaults,
                      positions.value_or(defaults.max_position_embeddings))
            .Read(),
        fraction};
    fields_.traits().length_limit = LimitOf(rotary.scaling, positions);
    fields_.traits().counts_tokens =
        std::holds_alternative<nn::LongRopeScaling>(rotary.scaling);
    Export(rotary, defaults, carried);
    return rotary;
  }

  RotaryByLayerType ReadByLayerType(const RotaryDefaults& defaults,
                                    const std::string& sliding_field,
                                    double sliding_theta) {
    CheckLayerTypes();
    RefuseScaledWindows();
    const io::Json nested = document_.Get("rope_parameters");
    const double theta = ReadSlidingTheta(sliding_field, sliding_theta);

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

  RotaryByLayerType ReadProportional(const RotaryByLayerType& absent) {
    CheckLayerTypes();
    fields_.Require("rope_scaling", nullptr);
    const RotaryByLayerType rotary = {
        ReadMember(kFull, absent.full_attention),
        ReadMember(kSliding, absent.sliding_attention)};
    const auto describe = [](const nn::Rotary& own) {
      io::Json rope = DescribeScaling(own.scaling);
      rope["rope_theta"] = own.theta;
      return rope;
    };
    const io::Json nested = {{kFull, describe(rotary.full_attention)},
                             {kSliding, describe(rotary.sliding_attention)}};
    document_.Set("rope_parameters", nested);
    fields_.recorded_["rope_parameters"] = nested.dump();
    fields_.traits().length_limit = LimitOf(
        {}, document_.OptionalInteger("max_position_embeddings", 1, kMaxInt));
    return rotary;
  }

 private:
  static constexpr double kMaxTheta = 1e30;
  static constexpr const char* kFull = "full_attention";
  static constexpr const char* kSliding = "sliding_attention";

  // The member beats the config's own field, unless that is an override.
  double ReadFraction(const RotaryDefaults& defaults) {
    if (!defaults.partial_rotary_factor) return 1;
    const io::Json member = RopeMember(document_, kPartial);
    if (!member.is_null() && !document_.IsOverride(kPartial))
      document_.Set(kPartial, member);
    return fields_.Number(kPartial, *defaults.partial_rotary_factor, 0, 1);
  }

  // Writes both spellings, with the members of `carried` in them.
  void Export(const nn::Rotary& rotary, const RotaryDefaults& defaults,
              const io::Json& carried) {
    // Where the family does not use these two, transformers 4 and 5 treat them
    // differently, so the export does not have them.
    if (!defaults.partial_rotary_factor) {
      if (document_.Get(kPartial) != 1)
        document_.WarnIfSet(kPartial, "this family rotates the whole head");
      document_.Drop(kPartial);
    }
    if (!defaults.longrope) document_.Drop(kOriginal);

    io::Json rope = DescribeScaling(rotary.scaling);
    fields_.recorded_["rope_scaling"] = rope.dump();
    rope.update(carried);
    io::Json scaling;
    if (std::holds_alternative<nn::LongRopeScaling>(rotary.scaling)) {
      scaling = ShortLongRope(rope, document_.Get(RopeField(document_)));
    } else if (!std::holds_alternative<std::monostate>(rotary.scaling)) {
      scaling = rope;
    }
    // transformers 4 reads the first of these and rope_theta, and 5 the second.
    document_.Set("rope_scaling", scaling);
    rope["rope_theta"] = rotary.theta;
    if (defaults.partial_rotary_factor) rope[kPartial] = rotary.fraction;
    document_.Set("rope_parameters", rope);
  }

  double ReadSlidingTheta(const std::string& field, double absent) {
    if (!field.empty()) {
      const io::Json nested = document_.Get("rope_parameters");
      LiftTheta(document_, io::Member(nested, kSliding), field);
      return fields_.Number(field, absent, 1, kMaxTheta);
    }
    const double theta = fields_.Get("rope_parameters")[kSliding]["rope_theta"]
                             .Number(1, kMaxTheta)
                             .value_or(absent);
    fields_.Record("sliding_rope_theta", theta);
    return theta;
  }

  nn::Rotary ReadMember(const char* layer_type, const nn::Rotary& absent) {
    const JsonField rope = fields_.Get("rope_parameters")[layer_type];
    if (rope.is_null()) return absent;
    nn::Rotary rotary = {
        rope["rope_theta"].Number(1, kMaxTheta).value_or(absent.theta)};
    const JsonField type =
        rope[rope["rope_type"].is_null() ? "type" : "rope_type"];
    if (type.Is("proportional")) {
      rotary.scaling = nn::ProportionalScaling{
          rope[kPartial].Number(0, 1).value_or(1),
          rope["factor"].Number(1 / kMaxTheta, kMaxTheta).value_or(1)};
    } else if (!type.is_null() && !type.Is("default")) {
      type.Refuse("and must be default or proportional for this family");
    }
    return rotary;
  }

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
  }

  void RefuseScaledWindows() {
    for (const char* key : {"rope_type", "type"}) {
      const JsonField type = fields_.Get("rope_parameters")[kSliding][key];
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

RotaryByLayerType ReadProportionalRotary(ModelFields& fields,
                                         const RotaryByLayerType& absent) {
  return RotaryReader(fields).ReadProportional(absent);
}

}  // namespace shardwright
