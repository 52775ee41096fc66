#include "shardwright/app/trainer/reference.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/kept_models.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/progress.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/engine/weights.h"
#include "shardwright/io/append_log.h"
#include "shardwright/io/input.h"
#include "shardwright/io/output.h"
#include "shardwright/nn/preferences.h"

namespace shardwright::trainer {
namespace {

constexpr std::string_view kScoringPurpose = "scoring the reference";
// The file is a line with this and a digest of the reference, and then records.
constexpr std::string_view kScoresMagic = "shardwright reference scores ";

// Scores pairs in the very batches that will use them first. The sums then
// round alike, so the first step's margins are exactly 0.
class ReferenceScorer {
 public:
  ReferenceScorer(Engine& engine, ReferenceScores& scores)
      : engine_(engine), scores_(scores) {}

  // Notes those of `steps` steps from `position` that need scoring.
  absl::Status Want(const data::Dataset& dataset, const data::Sampler& sampler,
                    data::Position position, int64_t steps) {
    std::vector<bool> seen(dataset.samples());
    for (int64_t unseen = dataset.samples(); unseen > 0 && steps > 0; --steps) {
      std::vector<int64_t> indices = sampler.Take(position);
      const int64_t before = unseen;
      for (const int64_t index : indices) {
        if (!seen[index]) --unseen;
        seen[index] = true;
      }
      if (unseen == before) continue;
      if (!scores_.empty()) {
        SW_ASSIGN_OR_RETURN(const Batch batch, dataset.Read(indices));
        if (scores_.Covers(batch)) continue;
      }
      pairs_ += std::ssize(indices);
      wanted_.push_back({&dataset, std::move(indices)});
    }
    return absl::OkStatus();
  }

  // Notes the batches in which ScoreData reads a data set.
  absl::Status WantAll(const data::Dataset& whole,
                       std::span<const data::NamedDataset> parts) {
    for (const data::NamedDataset& part : parts)
      SW_RETURN_IF_ERROR(WantAll(part.data, {}));
    if (!parts.empty()) return absl::OkStatus();
    const data::Sampler sampler{.samples = whole.samples(),
                                .batch = engine_.options().batch.global,
                                .shuffle = false};
    return Want(whole, sampler, {}, sampler.StepsPerEpoch());
  }

  bool is_done() const { return wanted_.empty(); }

  // Calls `keep` with the records of each batch.
  absl::Status Score(const std::function<void(std::string_view)>& keep) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::seconds kInterval(30);
    Log(absl::StrCat("Scoring ", Plural(pairs_, "pair"),
                     " with the reference"));
    const Clock::time_point start = Clock::now();
    Clock::time_point shown = start;
    int64_t done = 0;
    for (const auto& [dataset, indices] : wanted_) {
      SW_RETURN_IF_ERROR(CheckStop(engine_.job()));
      const absl::StatusOr<Batch> batch = dataset->Read(indices);
      SW_RETURN_IF_ERROR(engine_.job().Agree(kScoringPurpose, batch.status()));
      SW_ASSIGN_OR_RETURN(const Outputs outputs,
                          engine_.Predict(*batch, kNoCallSite));
      keep(scores_.Add(*batch, outputs.at(std::string(
                                   nn::PreferenceModel::kLogProbabilities))));
      done += std::ssize(indices);
      if (Clock::now() - shown < kInterval) continue;
      shown = Clock::now();
      const std::chrono::duration<double> each =
          std::chrono::duration<double>(shown - start) / done;
      Log(absl::StrCat("Scored ", done, " of ", pairs_, " pairs, ",
                       FormatDuration((each * (pairs_ - done)).count()),
                       " left"));
    }
    return absl::OkStatus();
  }

 private:
  struct Wanted {
    const data::Dataset* dataset;
    std::vector<int64_t> indices;
  };

  Engine& engine_;
  ReferenceScores& scores_;
  std::vector<Wanted> wanted_;
  int64_t pairs_ = 0;
};

// Returns the file's first line, which differs if the scores would by more than
// the order of their sums.
std::string ScoresHeader(const Run& run) {
  data::Digest digest;
  for (const auto& [name, value] : run.inputs.facts) {
    if (name.starts_with("model.") || name == "data.sequence_length" ||
        (name == "seed" && !run.inputs.source.weights)) {
      digest.AddField(name);
      digest.AddField(value);
    }
  }
  digest.AddField(Settings(run.config).at("precision.compute"));
  if (run.config.engine.precision.matmul == EngineOptions::Matmul::kFp8)
    digest.AddField("fp8");
  return absl::StrCat(kScoresMagic, digest.Hex(), "\n");
}

// Returns the records that the file has for this reference, if any.
absl::StatusOr<std::string> ReadScoresFile(const std::filesystem::path& path,
                                           const std::string& header) {
  if (std::error_code error; !std::filesystem::exists(path, error)) return "";
  SW_ASSIGN_OR_RETURN(const io::InputFile file, io::InputFile::Open(path));
  SW_ASSIGN_OR_RETURN(const std::string start,
                      file.ReadUpTo(0, std::ssize(header)));
  if (start == header)
    return file.ReadUpTo(std::ssize(header), file.size() - std::ssize(header));
  if (start.empty() || start.starts_with(kScoresMagic)) return "";
  return Invalid("output.dir: ", path.string(),
                 " was not written by a run, and this one would write over "
                 "it; rename that, or choose another folder");
}

// Gives the weights that train the values that they had before step 1.
absl::Status RestoreInitialWeights(Run& run) {
  const nn::Model& model = *run.inputs.model;
  const WeightSource initial =
      run.inputs.source.weights ? run.inputs.source.weights
                                : RandomWeights(model, run.config.engine.seed);
  for (const nn::Parameter* parameter : model.parameters()) {
    if (parameter->frozen()) continue;
    std::vector<float> values(Elements(parameter->shape()));
    SW_RETURN_IF_ERROR(run.engine.job().Agree(
        kScoringPurpose, initial(parameter->name(), 0, values)));
    SW_RETURN_IF_ERROR(
        run.engine.WriteParameter(parameter->name(), values, kNoCallSite));
  }
  return absl::OkStatus();
}

absl::Status WantRest(const Run& run, ReferenceScorer& scorer) {
  const data::Datasets& datasets = run.inputs.datasets;
  // A run that has taken all its steps checks its weights on one more batch.
  const int64_t steps =
      std::max<int64_t>(1, run.config.engine.steps - run.step());
  SW_RETURN_IF_ERROR(scorer.Want(datasets.train,
                                 SamplerOf(run.config, datasets.train),
                                 run.position, steps));
  if (!datasets.validation) return absl::OkStatus();
  return scorer.WantAll(*datasets.validation, datasets.validation_sources);
}

}  // namespace

absl::Status PrepareReference(Run& run,
                              const std::optional<Checkpoint>& resumed) {
  if (!run.inputs.datasets.train.has_pairs()) return absl::OkStatus();
  if (run.config.lora.dropout > 0)
    Warn("lora.dropout has no effect, as DPO trains without dropout");
  Job& job = run.engine.job();
  const std::filesystem::path path =
      std::filesystem::path(run.config.output.dir) / kReferenceFile;
  const std::string header = ScoresHeader(run);
  const absl::StatusOr<std::string> found =
      job.leads() ? ReadScoresFile(path, header) : "";
  SW_RETURN_IF_ERROR(job.Agree(kScoringPurpose, found.status()));
  SW_ASSIGN_OR_RETURN(std::string records,
                      job.Broadcast(kScoringPurpose, *found));
  records.resize(run.reference.Load(records));

  ReferenceScorer scorer(run.engine, run.reference);
  SW_RETURN_IF_ERROR(job.Agree(kScoringPurpose, WantRest(run, scorer)));
  if (scorer.is_done()) return absl::OkStatus();
  // The scores can be made again, so a file that fails loses only time.
  absl::Status written =
      job.leads() ? io::WriteFile(path, header + records) : absl::OkStatus();
  io::AppendLog file(path);
  if (resumed) SW_RETURN_IF_ERROR(RestoreInitialWeights(run));
  SW_RETURN_IF_ERROR(scorer.Score([&](std::string_view more) {
    if (job.leads() && written.ok()) written = file.Append(more);
  }));
  if (job.leads() && written.ok()) written = io::Sync(path);
  if (!written.ok()) {
    Warn(absl::StrCat(written.message(),
                      "; a resumed run will score the reference again"));
  }
  if (!resumed) return absl::OkStatus();
  return resumed->LoadInto(run.engine, OmittedFromCheckpoints(run.inputs));
}

absl::StatusOr<ReferenceScores> ScoreAsReference(
    Engine& engine, const data::Datasets& datasets) {
  ReferenceScores scores;
  ReferenceScorer scorer(engine, scores);
  SW_RETURN_IF_ERROR(
      scorer.WantAll(datasets.train, datasets.validation_sources));
  SW_RETURN_IF_ERROR(scorer.Score([](std::string_view /*records*/) {}));
  return scores;
}

std::optional<Reference> FindReference(const Config& config,
                                       const Inputs& inputs) {
  const Config::Model& model = config.model;
  // A run's model is one level inside its folder, and a checkpoint two.
  const std::filesystem::path result =
      model.adapter.empty() ? model.from : model.adapter;
  Config reference = config;
  for (const std::filesystem::path& folder :
       {std::filesystem::path(config.output.dir), result, result.parent_path(),
        result.parent_path().parent_path()}) {
    if (folder.empty() || !IsRunFolder(folder)) continue;
    const absl::StatusOr<Config> run = LoadConfig(folder / kConfigFile, {});
    if (!run.ok() || run->objective.type != Config::ObjectiveType::kDpo)
      continue;
    Log(absl::StrCat("The reference is the model that the run in ",
                     folder.string(), " started from"));
    reference.model = run->model;
    reference.model.from = FollowKeptModel(run->model.from, folder);
    reference.model.adapter = FollowKeptModel(run->model.adapter, folder);
    reference.lora = run->lora;
    reference.origins = run->origins;
    reference.engine.seed = run->engine.seed;
    reference.data.tokenizer = run->data.tokenizer;
    reference.data.chat_template = run->data.chat_template;
    Job::Facts fingerprints = RecordedInputs(folder);
    std::erase_if(fingerprints, [](const auto& fact) {
      return fact.first != "model.from" && fact.first != "model.adapter";
    });
    return Reference{reference, fingerprints};
  }
  const std::optional<hf::Adapter>& adapter = inputs.source.adapter;
  if (!adapter || !adapter->weights) return std::nullopt;
  Log("The reference is the model without its adapter");
  // The `lora` section stays, and gives a new adapter, which adds nothing.
  const hf::AdapterBase& base = adapter->config.base;
  reference.model =
      base.name.empty()
          ? Config::Model()
          : ResolveModelArgument(base.name).value_or(Config::Model());
  if (!base.revision.empty())
    absl::StrAppend(&reference.model.from, "@", base.revision);
  reference.model.config = base.config;
  reference.model.quantize = model.quantize;
  reference.engine.seed = base.seed.value_or(config.engine.seed);
  reference.data.tokenizer = inputs.resolved_data.tokenizer;
  return Reference{.config = reference};
}

}  // namespace shardwright::trainer
