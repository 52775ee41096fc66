#include "shardwright/app/trainer/hub_model.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/app/trainer/download_progress.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/repository.h"
#include "shardwright/models/hf/companions.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::trainer {
namespace {

using Need = hub::Repository::Need;

absl::Status FetchCompanions(hub::Repository& repository) {
  std::vector<std::string> files = hf::CompanionNames();
  const auto knows = std::bind_front(&hub::Repository::Knows, &repository);
  // The extra templates are fetched first. A cache that knows all the other
  // files then has them too, and needs no listing.
  if (!std::ranges::all_of(files, knows)) {
    SW_ASSIGN_OR_RETURN(std::vector<std::string> templates,
                        repository.List(hf::kTemplateFolder));
    std::erase_if(templates, [](const std::string& file) {
      return !file.ends_with(".jinja");
    });
    SW_RETURN_IF_ERROR(repository.Fetch(templates, Need::kRequired));
  }
  // With this file, OpenModel refuses to pass the base model off as the whole.
  files.emplace_back(hf::kAdapterConfig);
  return repository.Fetch(files, Need::kOptional);
}

// Refuses a cached copy that lacks a tokenizer only because none was ever
// downloaded. Text would otherwise be taken as bytes.
absl::Status CheckTokenizerCached(hub::Repository& repository) {
  if (repository.Knows(hf::kTokenizerFile) ||
      repository.Has(hf::kTokenizerConfig)) {
    return absl::OkStatus();
  }
  const std::string file = hf::kTokenizerFile;
  return repository.Fetch({&file, 1}, Need::kRequired);
}

absl::Status FetchWeights(hub::Repository& repository) {
  for (const hf::WeightFormat& format : hf::kWeightFormats) {
    const std::string single(format.single_file);
    const std::string index(format.index_file);
    SW_RETURN_IF_ERROR(repository.Fetch({&single, 1}, Need::kOptional));
    if (repository.Has(single)) return absl::OkStatus();
    SW_RETURN_IF_ERROR(repository.Fetch({&index, 1}, Need::kOptional));
    if (!repository.Has(index)) continue;
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> shards,
                        hf::ListIndexedFiles(repository.folder() / index));
    return repository.Fetch(shards, Need::kRequired);
  }
  if (!repository.unreachable().ok()) {
    return Invalid("its weights are not in the cache, and ",
                   repository.unreachable().message());
  }
  return Invalid(
      "it has neither model.safetensors nor pytorch_model.bin, whole or with "
      "an index, and no other weights can be read; load it with transformers, "
      "and save it with save_pretrained");
}

// Opens the repository that `model` names, and has `fetch` download from it.
absl::StatusOr<Config::Model> WithRepository(
    Config::Model model, const std::stop_token& stop, bool completes,
    const std::function<absl::Status(hub::Repository&)>& fetch) {
  const std::optional<hub::Name> name = hub::Name::Parse(model.from);
  if (!name) return Invalid(model.from, " is not a name that the hub can have");
  SW_ASSIGN_OR_RETURN(const hub::Settings settings,
                      hub::Settings::FromEnvironment());
  DownloadProgress progress(name->repository, !settings.shows_progress, stop);
  hub::Repository repository(*name, settings, progress);
  absl::Status status = repository.Open(std::string(hf::kConfigFile));
  if (absl::IsNotFound(status)) {
    status =
        Invalid(status.message(), model.as_path.empty()
                                      ? ""
                                      : ". As a path, it is " + model.as_path +
                                            ": No such file or directory");
  }
  if (status.ok()) {
    status = fetch(repository);
    if (!status.ok() && repository.Reconnect()) status = fetch(repository);
  }
  SW_RETURN_IF_ERROR(
      WithContext(status, "the hub's model " + name->repository));
  repository.Remember(completes);
  model.from = repository.name().ToString();
  model.snapshot = repository.folder();
  return model;
}

}  // namespace

absl::StatusOr<Config::Model> DownloadModel(Config::Model model,
                                            ModelParts parts,
                                            const std::stop_token& stop) {
  const std::vector<hf::ConfigField> overrides = model.config;
  const auto fetch = [&](hub::Repository& repository) -> absl::Status {
    if (parts == ModelParts::kConfig) return absl::OkStatus();
    // A model that cannot be trained is refused before its weights come.
    SW_RETURN_IF_ERROR(
        hf::ModelConfig::Read(repository.folder() / hf::kConfigFile, overrides)
            .status());
    SW_RETURN_IF_ERROR(FetchCompanions(repository));
    return parts == ModelParts::kAll ? FetchWeights(repository)
                                     : CheckTokenizerCached(repository);
  };
  return WithRepository(std::move(model), stop, parts == ModelParts::kAll,
                        fetch);
}

absl::StatusOr<std::string> DownloadTokenizer(const Config::Model& model) {
  const auto fetch = [](hub::Repository& repository) {
    SW_RETURN_IF_ERROR(FetchCompanions(repository));
    return CheckTokenizerCached(repository);
  };
  SW_ASSIGN_OR_RETURN(const Config::Model located,
                      WithRepository(model, {}, /*completes=*/false, fetch));
  return located.snapshot;
}

}  // namespace shardwright::trainer
