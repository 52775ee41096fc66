#include "shardwright/data/datasets.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

constexpr std::string_view kTrain = "data.train";
constexpr std::string_view kValidation = "data.validation";

absl::Status InKey(std::string_view key, const absl::Status& status) {
  return absl::IsCancelled(status) ? status : WithContext(status, key);
}

// A group of files, once it is tokenized.
struct OpenGroup {
  const FileGroup* files;
  Source source;
};

std::string JoinEntries(std::span<const FileGroup::Entry> entries,
                        std::string FileGroup::Entry::* member) {
  return absl::StrJoin(entries, ", ",
                       [&](std::string* out, const FileGroup::Entry& entry) {
                         out->append(entry.*member);
                       });
}

absl::StatusOr<Source> OpenSource(const FileGroup& group,
                                  const DataOptions& options,
                                  const Encoding& encoding) {
  const std::string name = JoinEntries(group.entries, &FileGroup::Entry::name);
  if (!group.has_rows()) {
    SW_ASSIGN_OR_RETURN(
        TokenStream stream,
        TokenStream::Open(group.files, encoding, options.cache));
    return Source{name, std::move(stream), options.cut.length, group.weight};
  }
  const Cut cut{std::max(options.cut.length, options.max_length),
                options.cut.keeps_tail};
  SW_ASSIGN_OR_RETURN(SampleSet set,
                      SampleSet::Open(group.files, group.EncodingFrom(encoding),
                                      cut, options.cache));
  SW_RETURN_IF_ERROR(WithContext(set.usage().CheckUsed(group.columns), name));
  constexpr int64_t kTile = 64;
  const int64_t length = set.counts().targets == 0
                             ? cut.length
                             : std::clamp(RoundUp(set.longest(), kTile),
                                          options.cut.length, cut.length);
  return Source{name, std::move(set), length, group.weight};
}

absl::StatusOr<std::vector<OpenGroup>> OpenGroups(
    std::string_view key, std::span<const FileGroup> groups,
    const DataOptions& options, const Encoding& encoding) {
  std::vector<OpenGroup> opened;
  for (const FileGroup& group : groups) {
    absl::StatusOr<Source> source = OpenSource(group, options, encoding);
    SW_RETURN_IF_ERROR(InKey(key, source.status()));
    opened.push_back({&group, *std::move(source)});
  }
  return opened;
}

// Cuts a stream between its entries, wherever that leaves both sides `fewest`
// tokens.
void AppendByEntry(const OpenGroup& group, double fewest,
                   std::vector<Source>& sources) {
  const TokenStream& stream = *group.source.stream();
  const std::span<const FileGroup::Entry> entries = group.files->entries;
  int64_t begin = 0;
  for (size_t first = 0, last = 0; last < entries.size(); ++last) {
    const int64_t end = stream.EndOfFile(entries[last].end - 1);
    if (last + 1 < entries.size() &&
        static_cast<double>(std::min(end - begin, stream.size() - end)) <
            fewest)
      continue;
    Source& source = sources.emplace_back(group.source);
    source.name = JoinEntries(entries.subspan(first, last + 1 - first),
                              &FileGroup::Entry::name);
    source.content = stream.Slice(begin, end);
    begin = end;
    first = last + 1;
  }
}

// Gives the groups one length, and checks them. With a `scored_fraction`, each
// entry of a stream becomes a source if it is long enough for that much of it
// to be scored.
absl::StatusOr<std::vector<Source>> ToSources(
    std::string_view key, std::vector<OpenGroup> groups, int64_t length,
    std::optional<double> scored_fraction) {
  std::vector<Source> sources;
  for (OpenGroup& group : groups) {
    group.source.length = length;
    // A small file with nothing to learn must not stop a list that has enough.
    const bool is_spare =
        groups.size() > 1 && !group.source.weight &&
        group.source.rows() != nullptr && group.source.counts().targets == 0 &&
        std::ranges::any_of(groups, [](const OpenGroup& other) {
          return other.source.counts().targets > 0;
        });
    if (!is_spare) {
      SW_RETURN_IF_ERROR(WithContext(
          group.source.Check(),
          absl::StrCat(
              key, ": ",
              JoinEntries(group.files->entries, &FileGroup::Entry::pattern))));
    }
    if (group.source.stream() != nullptr && scored_fraction) {
      AppendByEntry(group, static_cast<double>(length + 1) / *scored_fraction,
                    sources);
    } else {
      sources.push_back(group.source);
    }
  }
  return sources;
}

// Moves the end of each source of `train` to `validation`. A source that is too
// small stays whole, as long as another is not.
absl::Status HoldOutFraction(double fraction, std::vector<Source>& train,
                             std::vector<Source>& validation,
                             std::vector<std::string>& unsplit) {
  absl::Status failure;
  for (Source& source : train) {
    absl::StatusOr<std::pair<Source, Source>> parts = source.Split(fraction);
    if (parts.ok()) {
      source = std::move(parts->first);
      validation.push_back(std::move(parts->second));
      continue;
    }
    if (!absl::IsInvalidArgument(parts.status())) return parts.status();
    failure.Update(parts.status());
    unsplit.push_back(absl::StrCat(
        source.name, " has no part in validation: ", parts.status().message()));
  }
  return validation.empty() ? failure : absl::OkStatus();
}

std::vector<NamedDataset> PartsOf(const Dataset& dataset) {
  std::vector<NamedDataset> parts;
  if (dataset.sources().size() == 1) return parts;
  for (const Source& source : dataset.sources()) {
    if (source.counts().targets > 0)
      parts.push_back({source.name, Dataset({source}, dataset.packs())});
  }
  return parts;
}

void AddTraits(std::span<const Source> sources, Datasets& datasets) {
  for (const Source& source : sources) {
    if (const TokenStream* stream = source.stream()) {
      datasets.has_text |= stream->has_text();
      datasets.ends_texts |= stream->ends_texts();
      continue;
    }
    const ColumnUsage& usage = source.rows()->usage();
    datasets.has_rows = true;
    datasets.usage.Add(usage);
    datasets.has_text |= usage.has_text || usage.has_chats;
    datasets.ends_texts |= usage.has_text;
  }
}

// Refuses sources that need different objectives.
absl::Status CheckOneObjective(std::vector<Source> sources,
                               std::span<const Source> more,
                               const Encoding& encoding) {
  sources.insert(sources.end(), more.begin(), more.end());
  const auto pairs = std::ranges::find_if(sources, &Source::has_pairs);
  const auto other = std::ranges::find_if(sources, [](const Source& source) {
    return !source.has_pairs() && source.counts().samples > 0;
  });
  if (other == sources.end()) return absl::OkStatus();
  if (pairs != sources.end()) {
    return Invalid(pairs->name, " holds preference pairs, and ", other->name,
                   " does not; a run has one objective, so give only one kind "
                   "of data, for training and for validation");
  }
  if (encoding.pairs != true) return absl::OkStatus();
  return Invalid("objective.type is dpo, and ", other->name,
                 " is a stream of tokens; DPO needs rows with chosen and "
                 "rejected");
}

// With no `corpus.train`, the validation data stands in for it.
absl::StatusOr<Datasets> OpenCorpus(const Corpus& corpus,
                                    const DataOptions& options,
                                    const Encoding& encoding) {
  SW_ASSIGN_OR_RETURN(auto train_groups,
                      OpenGroups(kTrain, corpus.train, options, encoding));
  SW_ASSIGN_OR_RETURN(
      auto validation_groups,
      OpenGroups(kValidation, corpus.validation, options, encoding));
  int64_t length = 0;
  bool packs = false;
  for (const auto* groups : {&train_groups, &validation_groups}) {
    for (const OpenGroup& group : *groups) {
      length = std::max(length, group.source.length);
      packs |= group.files->has_rows();
    }
  }
  const bool splits_streams = encoding.version >= Version::k3;
  std::optional<double> smaller_part;
  if (const std::optional<double> fraction = options.validation_fraction;
      fraction && splits_streams) {
    smaller_part = std::min(*fraction, 1 - *fraction);
  }
  SW_ASSIGN_OR_RETURN(
      std::vector<Source> train,
      ToSources(kTrain, std::move(train_groups), length, smaller_part));
  SW_ASSIGN_OR_RETURN(
      std::vector<Source> validation,
      ToSources(kValidation, std::move(validation_groups), length,
                splits_streams ? std::optional(1.0) : std::nullopt));
  SW_RETURN_IF_ERROR(CheckOneObjective(train, validation, encoding));
  std::vector<std::string> unsplit;
  if (options.validation_fraction) {
    SW_RETURN_IF_ERROR(HoldOutFraction(*options.validation_fraction, train,
                                       validation, unsplit));
  }
  Datasets datasets{.train = Dataset(train.empty() ? validation : train, packs),
                    .held_out = corpus.held_out,
                    .shared = corpus.shared,
                    .unsplit = std::move(unsplit)};
  AddTraits(train, datasets);
  if (!options.validation_fraction) AddTraits(validation, datasets);
  if (!validation.empty()) {
    datasets.validation_sources =
        PartsOf(datasets.validation.emplace(std::move(validation), packs));
  }
  return datasets;
}

}  // namespace

absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      const Encoding& encoding) {
  if (options.train.empty()) return Invalid(kTrain, ": no file is given");
  SW_ASSIGN_OR_RETURN(const Corpus corpus,
                      FindCorpus(options, encoding.version));
  return OpenCorpus(corpus, options, encoding);
}

absl::StatusOr<Datasets> OpenForEvaluation(const DataOptions& options,
                                           const Encoding& encoding) {
  DataOptions needed = options;
  if (options.validation.empty() && options.train.empty())
    return Invalid(kTrain, ": no file is given");
  if (!options.validation.empty()) needed.train.clear();
  SW_ASSIGN_OR_RETURN(const Corpus corpus,
                      FindCorpus(needed, encoding.version));
  SW_ASSIGN_OR_RETURN(Datasets datasets, OpenCorpus(corpus, needed, encoding));
  // Each sample is scored once, whatever its source's weight.
  std::vector<Source> sources =
      datasets.validation.value_or(datasets.train).sources();
  for (Source& source : sources) source.weight.reset();
  datasets.train = Dataset(std::move(sources), datasets.train.packs());
  datasets.validation.reset();
  datasets.validation_sources = PartsOf(datasets.train);
  return datasets;
}

}  // namespace shardwright::data
