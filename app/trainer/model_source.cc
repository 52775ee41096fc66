#include "shardwright/app/trainer/model_source.h"

#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/checksums.h"
#include "shardwright/app/trainer/hub_model.h"
#include "shardwright/app/trainer/kept_models.h"
#include "shardwright/app/trainer/rounded_base.h"
#include "shardwright/app/trainer/saved_model.h"
#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/engine/weights.h"
#include "shardwright/hub/name.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::trainer {
namespace {

constexpr const char* kNameTheBase =
    "; name the base in model.from and the adapter in model.adapter (for "
    "`export`, --base), or correct base_model_name_or_path";

// Does for `from` what LocateModel says.
absl::StatusOr<Config::Model> LocateFrom(Config::Model model, ModelParts parts,
                                         const std::stop_token& stop) {
  if (model.from.empty() || !model.snapshot.empty()) return model;
  if (model.from.starts_with(hub::kScheme)) {
    return DownloadModel(std::move(model), parts, stop);
  }
  if (std::error_code error;
      !std::filesystem::exists(model.from, error) && !error) {
    return Invalid(model.from,
                   ": No such file or directory; this is taken for a path, and "
                   "a model on the hub would be ",
                   hub::kScheme, "ORG/NAME");
  }
  SW_ASSIGN_OR_RETURN(model.from, ChooseSavedModel(model.from));
  return model;
}

// Locates the base that the adapter in `folder` names.
absl::StatusOr<Config::Model> LocateBase(const std::string& folder,
                                         ModelParts parts,
                                         const std::stop_token& stop = {}) {
  SW_ASSIGN_OR_RETURN(const hf::AdapterConfig config,
                      hf::ReadAdapterConfig(folder));
  const hf::AdapterBase& base = config.base;
  if (base.name.empty()) {
    if (base.seed) return Config::Model();
    return Invalid("the adapter in ", folder, " names no base", kNameTheBase);
  }
  SW_ASSIGN_OR_RETURN(Config::Model named,
                      ResolveModelArgument(FollowKeptModel(base.name, folder)));
  if (named.from.starts_with(hub::kScheme) && !base.revision.empty())
    absl::StrAppend(&named.from, "@", base.revision);
  absl::StatusOr<Config::Model> located = LocateFrom(named, parts, stop);
  if (located.ok() && hf::IsAdapterFolder(located->from))
    located = Invalid(located->from, " is an adapter too");
  if (!absl::IsInvalidArgument(located.status())) return located;
  return Invalid("the base of the adapter in ", folder, ": ",
                 located.status().message(), kNameTheBase);
}

absl::StatusOr<hf::ModelSource> OpenLocated(const Config::Model& model,
                                            ModelParts parts) {
  hf::ModelOptions options{model.snapshot.empty() ? model.from : model.snapshot,
                           model.config, model.add_tokens};
  if (parts == ModelParts::kConfig) {
    SW_ASSIGN_OR_RETURN(hf::ModelConfig config, hf::ReadModelConfig(options));
    return hf::ModelSource{std::move(config)};
  }
  const std::filesystem::path folder = options.from;
  if (std::error_code error; std::filesystem::is_directory(folder, error)) {
    if (IsCheckpoint(folder)) {
      return OpenCheckpointModel(options, parts == ModelParts::kAll);
    }
    if (parts != ModelParts::kAll) options.from = folder / hf::kConfigFile;
  }
  return hf::OpenModel(options);
}

// An adapter's own tokenizer, template and generation settings come before its
// base's.
absl::Status TakeCompanions(const std::filesystem::path& folder,
                            hf::ModelSource& source) {
  SW_ASSIGN_OR_RETURN(hf::Companions files, ReadSavedCompanions(folder));
  if (files.contains(hf::kTokenizerFile) ||
      files.contains(hf::kSentencePieceFile)) {
    hf::DropTokenizer(source.companions);
    source.folder = folder;
  }
  const bool has_stops = files.contains(hf::kGenerationFile);
  files.merge(source.companions);
  source.companions = std::move(files);
  if (!has_stops) return absl::OkStatus();
  for (const int64_t id : hf::StopTokens(source)) {
    if (id >= 0 && id < source.config.vocab_size())
      hf::AdoptEndToken(static_cast<int32_t>(id), /*replaced=*/false, source);
  }
  return absl::OkStatus();
}

// Gives `source` the adapter's weights too, and has the adapter describe
// `base`. A user who names a base may mean to move the adapter to it.
absl::Status JoinWeights(const std::string& folder, const Config::Model& base,
                         bool is_named, hf::ModelSource& source,
                         hf::Adapter& adapter) {
  hf::AdapterBase& recorded = adapter.config.base;
  const std::optional<uint64_t> seed =
      source.weights ? std::nullopt : recorded.seed;
  if (seed) source.weights = RandomWeights(*source.config.Build(1), *seed);
  if (!source.weights) {
    return Invalid("the adapter in ", folder,
                   " needs the weights of its base, and ", base.from,
                   " is only a config");
  }
  SW_ASSIGN_OR_RETURN(hf::AdapterBase found, DescribeBase(base, source));
  if (!recorded.fingerprint.empty() &&
      recorded.fingerprint != found.fingerprint) {
    const std::string problem =
        absl::StrCat("the adapter in ", folder,
                     " was trained on other weights than those of ", base.from);
    if (!is_named) return Invalid(problem, ", which has changed", kNameTheBase);
    WarnOnce(problem);
  }
  found.seed = seed;
  found.is_nf4 = recorded.is_nf4;
  recorded = std::move(found);
  source.weights = [own = adapter.weights, rest = std::move(source.weights)](
                       std::string_view name, int64_t offset,
                       std::span<float> values) {
    return (nn::IsAdapterParameter(name) ? own : rest)(name, offset, values);
  };
  return absl::OkStatus();
}

absl::StatusOr<hf::ModelSource> OpenAdapted(const Config::Model& model,
                                            ModelParts parts) {
  const bool names_base = !model.adapter.empty();
  const std::string& folder = names_base ? model.adapter : model.from;
  SW_ASSIGN_OR_RETURN(hf::Adapter adapter,
                      OpenSavedAdapter(folder, parts == ModelParts::kAll));
  Config::Model base = model;
  if (!names_base) {
    SW_ASSIGN_OR_RETURN(base, LocateBase(folder, parts));
  }
  base.config = adapter.config.base.config;
  base.config.insert(base.config.end(), model.config.begin(),
                     model.config.end());
  SW_ASSIGN_OR_RETURN(hf::ModelSource source, OpenLocated(base, parts));
  if (const absl::Status fits = hf::FitAdapter(source.config, adapter);
      !fits.ok()) {
    return Invalid("the adapter in ", folder, " is for another model than ",
                   base.from, ": ", fits.message());
  }
  if (parts != ModelParts::kConfig)
    SW_RETURN_IF_ERROR(TakeCompanions(folder, source));
  if (parts == ModelParts::kAll)
    SW_RETURN_IF_ERROR(JoinWeights(folder, base, names_base, source, adapter));
  source.adapter = std::move(adapter);
  return source;
}

}  // namespace

absl::StatusOr<Config::Model> LocateModel(Config::Model model, ModelParts parts,
                                          const std::stop_token& stop) {
  SW_ASSIGN_OR_RETURN(model, LocateFrom(std::move(model), parts, stop));
  if (!hf::IsAdapterFolder(model.from)) return model;
  if (!model.adapter.empty()) {
    return Invalid(model.from,
                   " is an adapter, and model.adapter names one too; set "
                   "model.adapter=null, or name the base");
  }
  SW_RETURN_IF_ERROR(LocateBase(model.from, parts, stop).status());
  return model;
}

bool NamesAdapter(const Config::Model& model) {
  return !model.adapter.empty() || LeadsToAdapter(model.from);
}

absl::StatusOr<hf::ModelSource> OpenUnmerged(const Config::Model& model,
                                             ModelParts parts) {
  absl::StatusOr<Config::Model> located = LocateModel(model, parts);
  SW_RETURN_IF_ERROR(WithContext(located.status(), "model.from"));
  if (model.adapter.empty()) {
    return (hf::IsAdapterFolder(located->from) ? OpenAdapted : OpenLocated)(
        *located, parts);
  }
  SW_ASSIGN_OR_RETURN(located->adapter, ChooseSavedModel(model.adapter));
  if (!hf::IsAdapterFolder(located->adapter)) {
    return Invalid("model.adapter: ", located->adapter,
                   " is not an adapter's folder, which has ",
                   hf::kAdapterConfig, " and no model's weights");
  }
  return OpenAdapted(*located, parts);
}

absl::StatusOr<hf::ModelSource> OpenModelSource(const Config::Model& model,
                                                ModelParts parts) {
  SW_ASSIGN_OR_RETURN(hf::ModelSource source, OpenUnmerged(model, parts));
  if (source.adapter && source.weights) {
    // The adapter has learned to make up for the rounding of its base.
    if (source.adapter->config.base.is_nf4) {
      SW_ASSIGN_OR_RETURN(source.weights,
                          RoundedThroughNf4(source.config, source.weights));
    }
    source.weights = hf::MergeAdapter(source.config, std::move(source.weights),
                                      *source.adapter);
    source.weight_type = DType::kF32;
  }
  source.adapter.reset();
  return source;
}

absl::StatusOr<hf::AdapterBase> DescribeBase(const Config::Model& model,
                                             const hf::ModelSource& source) {
  hf::AdapterBase base{.name = model.from, .config = model.config};
  if (const auto name = hub::Name::Parse(model.from);
      name && model.from.starts_with(hub::kScheme)) {
    base.name = name->repository;
    base.revision = name->commit;
  }
  if (source.weights) {
    SW_ASSIGN_OR_RETURN(base.fingerprint, Fingerprint(source));
  }
  return base;
}

}  // namespace shardwright::trainer
