#include "shardwright/app/generate/generation_config.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/io/json.h"

namespace shardwright::generate {
namespace {

// These choose no token.
constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"_from_model_config", "_commit_hash", "transformers_version",
     "bos_token_id", "pad_token_id", "use_cache", "cache_implementation",
     "compile_config", "disable_compile", "output_attentions",
     "output_hidden_states", "output_scores", "output_logits",
     "return_dict_in_generate", "renormalize_logits"});

// Whether a setting of transformers does nothing at this value.
bool IsNeutral(const std::string& key, const io::Json& value) {
  constexpr auto kNeutralAtOne = std::to_array<std::string_view>(
      {"num_beams", "num_beam_groups", "num_return_sequences", "typical_p",
       "length_penalty", "encoder_repetition_penalty", "guidance_scale"});
  if (value.is_null() || std::ranges::count(kBookkeeping, key) > 0) return true;
  if (std::ranges::count(kNeutralAtOne, key) > 0) return value == 1;
  return value == 0 || value == false ||
         (value.is_structured() && value.empty());
}

bool ReadCount(const io::Json& value, int64_t least,
               std::optional<int64_t>& to) {
  const int64_t count = io::AsInteger(value).value_or(-1);
  if (count < least || count > std::numeric_limits<int32_t>::max())
    return false;
  to = count;
  return true;
}

bool ReadNumber(const io::Json& value, double Choice::* member,
                std::optional<double>& to) {
  if (!value.is_number()) return false;
  Choice choice;
  choice.*member = value.get<double>();
  if (!choice.Check().ok()) return false;
  to = choice.*member;
  return true;
}

// Returns whether the setting is applied, or would do nothing.
bool ReadSetting(const std::string& key, const io::Json& value,
                 GenerationConfig& config) {
  GivenSettings& given = config.given;
  if (value.is_null()) return true;
  if (key == "do_sample") {
    config.do_sample = value == true;
    return value.is_boolean();
  }
  if (key == "temperature")
    return ReadNumber(value, &Choice::temperature, given.temperature);
  if (key == "top_p") return ReadNumber(value, &Choice::top_p, given.top_p);
  if (key == "repetition_penalty") {
    return ReadNumber(value, &Choice::repetition_penalty,
                      given.repetition_penalty);
  }
  // Servers such as vLLM write -1 for no limit.
  if (key == "top_k")
    return ReadCount(value == -1 ? io::Json(0) : value, 0, given.top_k);
  // models/hf/ reads the end tokens. A number iterates as a list of itself.
  if (key == "eos_token_id")
    return std::ranges::all_of(value, &io::Json::is_number_integer);
  if (key == "max_new_tokens") return ReadCount(value, 1, given.max_new_tokens);
  if (key == "max_length") return ReadCount(value, 1, config.max_length);
  return IsNeutral(key, value);
}

}  // namespace

GenerationConfig GenerationConfig::Parse(std::string_view json) {
  GenerationConfig config;
  const absl::StatusOr<io::Json> file = io::ParseJson(json);
  if (!file.ok() || !file->is_object()) {
    config.warnings.push_back(absl::StrCat(
        "generation_config.json is not applied: ",
        file.ok() ? "it is no JSON object" : file.status().message()));
    return config;
  }
  std::vector<std::string> left_out;
  for (const auto& [key, value] : file->items()) {
    if (!ReadSetting(key, value, config))
      left_out.push_back(absl::StrCat(io::Show(key), ": ", io::Show(value)));
  }
  if (!left_out.empty()) {
    config.warnings.push_back(absl::StrCat(
        "generation_config.json has settings that are not valid or not "
        "supported, and have no effect: ",
        absl::StrJoin(left_out, ", ")));
  }
  return config;
}

Settings GenerationConfig::Apply(const GivenSettings& overrides,
                                 int64_t default_new_tokens) const {
  // A file that asks for draws was written with transformers' default in mind.
  constexpr int64_t kTopKOfTransformers = 50;
  const auto choose = [&](auto member, auto absent) {
    return (overrides.*member).value_or((given.*member).value_or(absent));
  };
  Settings settings;
  if (do_sample || overrides.temperature || overrides.asks_for_draws())
    settings.choice.temperature = choose(&GivenSettings::temperature, 1.0);
  settings.choice.top_k =
      choose(&GivenSettings::top_k, do_sample ? kTopKOfTransformers : 0);
  settings.choice.top_p = choose(&GivenSettings::top_p, 1.0);
  settings.choice.repetition_penalty =
      choose(&GivenSettings::repetition_penalty, 1.0);
  settings.choice.seed = overrides.seed.value_or(0);
  settings.max_new_tokens =
      choose(&GivenSettings::max_new_tokens, default_new_tokens);
  if (!overrides.max_new_tokens && !given.max_new_tokens)
    settings.max_length = max_length;
  return settings;
}

}  // namespace shardwright::generate
