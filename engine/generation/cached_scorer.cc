#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/engine/generation/chunk_graph.h"
#include "shardwright/engine/generation/chunk_plan.h"
#include "shardwright/engine/generation/scorer.h"
#include "shardwright/engine/weights.h"
#include "shardwright/ir/linear_attention.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/runtime/executor.h"

namespace shardwright::generate {
namespace {

bool AllFit(DType dtype, std::span<const float> values) {
  return std::ranges::all_of(
      values, [=](float x) { return Widen(dtype, Narrow(dtype, x)) == x; });
}

// Guesses from their first values which weights fit 16 bits, as those of most
// published models do. Reading them is most of a token's time.
absl::StatusOr<NarrowWeights> GuessNarrow(const Graph& chunk,
                                          const WeightSource& source) {
  constexpr int64_t kProbed = 4096;
  const std::vector<std::string> names = FindNarrowable(chunk);
  NarrowWeights narrow;
  for (const Node& node : chunk.nodes()) {
    const auto weight = AsParameter(node);
    if (!weight || std::ranges::count(names, weight->name) == 0) continue;
    std::vector<float> first(
        std::min(kProbed, chunk.type(weight->value).elements()));
    SW_RETURN_IF_ERROR(source(weight->name, 0, first));
    for (const DType dtype : {DType::kBF16, DType::kF16}) {
      if (AllFit(dtype, first)) narrow.emplace(weight->name, dtype);
    }
  }
  return narrow;
}

// The inputs of one run of a ChunkProgram.
struct Chunk {
  Tokens tokens, rows, positions, scored;
  std::vector<size_t> ended;  // The text that each of `scored` ends.
};

class CachedScorer : public Scorer {
 public:
  explicit CachedScorer(const GeneratorOptions& options)
      : options_(options), known_(options.batch) {}

  absl::Status Start(const NetworkFactory& build, const WeightSource& source) {
    SW_ASSIGN_OR_RETURN(RunSetup setup,
                        Resolve(EngineOptionsOf(options_), /*to_run=*/true));
    const Target target = setup.machine.target;
    SW_ASSIGN_OR_RETURN(programs_, TraceChunks(build, options_, target.device));
    const Graph& graph = programs_.front().graph;
    vocabulary_ = IndexLimit(graph, nn::LanguageModel::kTokens);
    rewinds_ = std::ranges::none_of(graph.nodes(), IsRecurrent);
    SW_ASSIGN_OR_RETURN(backends_,
                        FindPlatform(target.device)
                            ->Open(target, Seconds(setup.options.timeout)));
    SW_RETURN_IF_ERROR(FitToFreeMemory(setup));
    NarrowWeights narrow;
    if (setup.options.precision.compute == DType::kF32) {
      SW_ASSIGN_OR_RETURN(narrow, GuessNarrow(graph, source));
    }
    for (size_t guessed = SIZE_MAX; narrow.size() != guessed;) {
      guessed = narrow.size();
      SW_RETURN_IF_ERROR(Load(setup, source, narrow));
    }
    for (const ChunkProgram& chunk : programs_) {
      SW_ASSIGN_OR_RETURN(executors_.emplace_back(),
                          Executor::Bind(chunk.program, *rank_, {}));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Scores>> Score(
      std::span<const Text> texts) override {
    for (const Text& text : texts) SW_RETURN_IF_ERROR(CheckIds(text.tokens));
    int64_t unread = 0;
    for (const Text& text : texts) {
      Tokens& known = known_[text.row];
      // The last token is read in any case, for its scores.
      const auto head = text.tokens.first(text.tokens.size() - 1);
      const auto stale = std::ranges::mismatch(known, head).in1;
      if (stale != known.end())
        known.erase(rewinds_ ? stale : known.begin(), known.end());
      unread += std::ssize(text.tokens) - std::ssize(known);
    }
    std::vector<Scores> scores(texts.size());
    while (unread > 0) {
      size_t size = programs_.size() - 1;
      while (programs_[size].least_tokens > unread) --size;
      const Chunk chunk = NextChunk(texts, programs_[size].tokens);
      SW_RETURN_IF_ERROR(Run(chunk, size, scores));
      unread -= std::ssize(chunk.tokens);
    }
    return scores;
  }

  int64_t tokens_read() const override { return tokens_read_; }

 private:
  absl::Status CheckIds(std::span<const int32_t> tokens) const {
    for (const int32_t id : tokens) {
      if (id >= 0 && id < vocabulary_) continue;
      return Invalid("a text has the token ", id, ", and the model takes 0 to ",
                     vocabulary_ - 1);
    }
    return absl::OkStatus();
  }

  // Allocates the state and fills in the weights. Those that turn out not to
  // fit are taken out of `narrow`, and then it must be called again.
  absl::Status Load(const RunSetup& setup, const WeightSource& source,
                    NarrowWeights& narrow) {
    rank_.reset();
    SW_ASSIGN_OR_RETURN(const TrainingPlan plan,
                        PlanChunks(setup, options_, narrow, programs_));
    SW_ASSIGN_OR_RETURN(
        RankResources rank,
        RankResources::Create(backends_.front(), {.bytes = plan.arena_bytes}));
    rank_ = std::make_unique<RankResources>(std::move(rank));
    // Nothing reads the weights back, so they need no unrounded copy.
    const WeightSource checked = Lasting(
        [&](std::string_view name, int64_t offset, std::span<float> values) {
          SW_RETURN_IF_ERROR(source(name, offset, values));
          const auto stored = narrow.find(name);
          if (stored != narrow.end() && !AllFit(stored->second, values))
            narrow.erase(stored);
          return absl::OkStatus();
        });
    SW_ASSIGN_OR_RETURN(const Weights weights,
                        Weights::Locate(plan, /*first_rank=*/0, checked));
    return weights.Initialize(*rank_, checked);
  }

  // Takes up to `room` of the tokens that the cache lacks, text after text.
  Chunk NextChunk(std::span<const Text> texts, int64_t room) const {
    Chunk chunk;
    for (size_t i = 0; i < texts.size(); ++i) {
      const auto [row, tokens] = texts[i];
      for (size_t position = known_[row].size();
           position < tokens.size() && std::ssize(chunk.tokens) < room;
           ++position) {
        if (position + 1 == tokens.size()) {
          chunk.scored.push_back(static_cast<int32_t>(chunk.tokens.size()));
          chunk.ended.push_back(i);
        }
        chunk.tokens.push_back(tokens[position]);
        chunk.rows.push_back(static_cast<int32_t>(row));
        chunk.positions.push_back(static_cast<int32_t>(position));
      }
    }
    return chunk;
  }

  absl::Status Run(const Chunk& chunk, size_t size,
                   std::vector<Scores>& scores) {
    Executor& executor = *executors_[size];
    const auto feed = [&](std::string_view name, Tokens values, int32_t gap) {
      const std::span<std::byte> to = executor.Input(name);
      values.resize(to.size() / sizeof(int32_t), gap);
      std::ranges::copy(std::as_bytes(std::span(values)), to.begin());
    };
    feed(nn::LanguageModel::kTokens, chunk.tokens, 0);
    feed(nn::LanguageModel::kPositions, chunk.positions, 0);
    feed(kRowsInput, chunk.rows, -1);
    feed(kScoredInput, chunk.scored, 0);
    SW_RETURN_IF_ERROR(executor.Run(/*micro_steps=*/1));

    for (size_t i = 0; i < chunk.tokens.size(); ++i)
      known_[chunk.rows[i]].push_back(chunk.tokens[i]);
    tokens_read_ += std::ssize(chunk.tokens);
    const std::span<const std::byte> all = executor.Output(kScoresOutput);
    const size_t bytes =
        all.size() / (executor.Input(kScoredInput).size() / sizeof(int32_t));
    for (size_t i = 0; i < chunk.ended.size(); ++i) {
      Scores& own = scores[chunk.ended[i]];
      own.resize(bytes / sizeof(float));
      std::memcpy(own.data(), all.subspan(i * bytes).data(), bytes);
    }
    return absl::OkStatus();
  }

  GeneratorOptions options_;
  std::vector<Tokens> known_;  // The tokens that each row has read.
  // Whether a row can forget just its last tokens, which a recurrent state
  // cannot.
  bool rewinds_ = true;
  int64_t vocabulary_ = 0;
  int64_t tokens_read_ = 0;
  // Each of these refers to those before it.
  std::vector<ChunkProgram> programs_;
  std::vector<Backend> backends_;
  std::unique_ptr<RankResources> rank_;
  std::vector<std::unique_ptr<Executor>> executors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scorer>> MakeCachedScorer(
    const NetworkFactory& build, const WeightSource& weights,
    const GeneratorOptions& options) {
  auto scorer = std::make_unique<CachedScorer>(options);
  SW_RETURN_IF_ERROR(scorer->Start(build, weights));
  return scorer;
}

}  // namespace shardwright::generate
