#include "shardwright/app/generate/generator.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"
#include "shardwright/engine/generation/chunk_graph.h"
#include "shardwright/engine/generation/scorer.h"

namespace shardwright::generate {
namespace {

absl::Status CheckRange(std::string_view name, int64_t value, int64_t most) {
  if (value >= 1 && value <= most) return absl::OkStatus();
  return Invalid(name, " is ", value, ", and must be from 1 to ", most);
}

absl::Status CheckSettings(const Settings& settings) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  SW_RETURN_IF_ERROR(settings.choice.Check());
  SW_RETURN_IF_ERROR(
      CheckRange("max_new_tokens", settings.max_new_tokens, kMost));
  SW_RETURN_IF_ERROR(
      CheckRange("max_length", settings.max_length.value_or(1), kMost));
  return CheckRange("vocabulary", settings.vocabulary.value_or(1), kMost);
}

}  // namespace

// A text that has a row of the cache.
struct Generator::Running {
  size_t prompt = 0;
  Tokens tokens;
  int64_t added = 0;
};

absl::StatusOr<Generator> Generator::Compile(const NetworkFactory& build,
                                             const WeightSource& weights,
                                             const GeneratorOptions& options) {
  constexpr int64_t kMostTexts = 1 << 16;
  constexpr int64_t kLongestContext = 1 << 24;
  if (!build || !weights)
    return Invalid("a generator needs both a network and its weights");
  SW_RETURN_IF_ERROR(CheckRange("the batch", options.batch, kMostTexts));
  SW_RETURN_IF_ERROR(
      CheckRange("the context", options.context, kLongestContext));
  if (options.cache) {
    const absl::Status cacheable = CheckCacheable(build);
    if (cacheable.ok()) {
      SW_ASSIGN_OR_RETURN(std::unique_ptr<Scorer> scorer,
                          MakeCachedScorer(build, weights, options));
      return Generator(std::move(scorer), options);
    }
    WarnOnce(
        absl::StrCat("the model cannot use a KV cache, so each token runs "
                     "the whole text: ",
                     cacheable.message()));
  }
  GeneratorOptions uncached = options;
  uncached.cache = false;
  return Generator(MakeUncachedScorer(build, weights, options), uncached);
}

Generator::Generator(std::unique_ptr<Scorer> scorer,
                     const GeneratorOptions& options)
    : scorer_(std::move(scorer)), options_(options) {}
Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

absl::StatusOr<std::vector<Tokens>> Generator::Generate(
    std::span<const Tokens> prompts, const Settings& settings,
    const Listener& listener) {
  SW_RETURN_IF_ERROR(CheckSettings(settings));
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (prompts[i].empty()) return Invalid("prompt ", i, " has no token");
  }
  std::vector<Tokens> results(prompts.size());
  std::map<int64_t, Running> running;  // By row.
  for (size_t next = 0; next < prompts.size() || !running.empty();) {
    for (int64_t row = 0; row < options_.batch && next < prompts.size();
         ++row) {
      if (running.contains(row)) continue;
      running[row] = {next, prompts[next]};
      ++next;
    }
    std::vector<Scorer::Text> texts;
    texts.reserve(running.size());
    for (const auto& [row, text] : running)
      texts.push_back({row, Visible(text.tokens)});
    SW_ASSIGN_OR_RETURN(std::vector<Scorer::Scores> scores,
                        scorer_->Score(texts));
    for (size_t i = 0; i < texts.size(); ++i) {
      Running& text = running.at(texts[i].row);
      SW_ASSIGN_OR_RETURN(const bool ended, Advance(text, scores[i], settings));
      results[text.prompt].push_back(text.tokens.back());
      if (listener)
        SW_RETURN_IF_ERROR(listener(text.prompt, text.tokens.back()));
      if (ended) running.erase(texts[i].row);
    }
  }
  return results;
}

absl::StatusOr<std::vector<float>> Generator::Score(
    std::span<const int32_t> text) {
  if (text.empty()) return Invalid("the text has no token");
  const Scorer::Text only{0, Visible(text)};
  SW_ASSIGN_OR_RETURN(std::vector<Scorer::Scores> scores,
                      scorer_->Score({&only, 1}));
  return std::move(scores.front());
}

int64_t Generator::tokens_read() const { return scorer_->tokens_read(); }

absl::StatusOr<bool> Generator::Advance(Running& text, std::span<float> scores,
                                        const Settings& settings) {
  if (settings.vocabulary && *settings.vocabulary < std::ssize(scores))
    scores = scores.first(*settings.vocabulary);
  settings.choice.Penalize(text.tokens, scores);
  SW_ASSIGN_OR_RETURN(const int32_t token,
                      settings.choice.Pick(scores, text.added,
                                           static_cast<uint32_t>(text.prompt)));
  text.tokens.push_back(token);
  ++text.added;
  return text.added == settings.max_new_tokens ||
         std::ssize(text.tokens) >= settings.max_length.value_or(INT64_MAX) ||
         std::ranges::count(settings.stop_tokens, token) > 0;
}

std::span<const int32_t> Generator::Visible(
    std::span<const int32_t> text) const {
  return text.last(std::min(std::ssize(text), options_.context));
}

}  // namespace shardwright::generate
