#include "shardwright/data/corpus.h"

#include <algorithm>
#include <span>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

// Returns the length of the folder that all the patterns are in.
size_t CommonFolder(std::span<const std::string> patterns) {
  std::string_view common = patterns.front();
  for (const std::string_view pattern : patterns) {
    // A pattern that ends in a slash keeps its last name.
    const std::string_view named = pattern.substr(0, pattern.size() - 1);
    common = common.substr(
        0, std::ranges::mismatch(common, named).in1 - common.begin());
  }
  return common.rfind('/') + 1;
}

// Takes out of `train` what a glob matched of the validation files.
void HoldOut(std::vector<DataFile>& train, Corpus& corpus) {
  std::erase_if(train, [&](const DataFile& data) {
    const bool validates =
        std::ranges::any_of(corpus.validation, [&](const FileGroup& group) {
          return std::ranges::any_of(group.files, [&](const DataFile& other) {
            return other.file.IsSameFile(data.file);
          });
        });
    if (validates)
      (data.is_named ? corpus.shared : corpus.held_out)
          .push_back(data.file.path());
    return validates && !data.is_named;
  });
}

absl::Status CheckOneKind(std::span<const DataFile> files) {
  const auto has_rows = [](const DataFile& data) {
    return data.format == Format::kRows;
  };
  const auto rows = std::ranges::find_if(files, has_rows);
  const auto other = std::ranges::find_if_not(files, has_rows);
  if (rows == files.end() || other == files.end()) return absl::OkStatus();
  return Invalid(rows->file.path(), " holds samples and ", other->file.path(),
                 " a stream of tokens; name files of one kind in each entry, "
                 "and list several entries to mix them");
}

// `corpus` has the validation files to leave out, if any.
absl::StatusOr<std::vector<FileGroup>> FindGroups(
    std::span<const std::string> patterns, std::span<const double> weights,
    std::span<const ColumnNames> columns, const DataOptions& options,
    Version version, Corpus& corpus) {
  std::vector<FileGroup> groups;
  if (patterns.empty()) return groups;
  const size_t folder = CommonFolder(patterns);
  for (size_t i = 0; i < patterns.size(); ++i) {
    SW_ASSIGN_OR_RETURN(
        std::vector<DataFile> files,
        FindFiles(patterns.subspan(i, 1), version, options.outputs));
    if (version != Version::k1) HoldOut(files, corpus);
    if (files.empty()) {
      if (weights.empty() && (!groups.empty() || i + 1 < patterns.size()))
        continue;
      return Invalid(patterns[i],
                     ": every file that it matches is in data.validation; name "
                     "other files there, or a fraction");
    }
    SW_RETURN_IF_ERROR(CheckOneKind(files));
    const bool has_rows = files.front().format == Format::kRows;
    const bool joins = !groups.empty() && weights.empty() &&
                       groups.back().has_rows() == has_rows &&
                       (!has_rows || version < Version::k3);
    FileGroup& group = joins ? groups.back() : groups.emplace_back();
    if (!weights.empty()) group.weight = weights[i];
    if (!columns.empty()) group.columns = columns[i];
    if (!has_rows && !group.columns.empty())
      return Invalid(patterns[i], ": has names of columns, and holds no rows");
    std::ranges::move(files, std::back_inserter(group.files));
    std::string name = patterns[i].substr(folder);
    if (std::ranges::count(patterns, patterns[i]) > 1)
      absl::StrAppend(&name, " (", i + 1, ")");
    group.entries.push_back({patterns[i], std::move(name), group.files.size()});
  }
  return groups;
}

}  // namespace

absl::StatusOr<Corpus> FindCorpus(const DataOptions& options, Version version) {
  if (options.validation_fraction && !options.validation.empty()) {
    return Invalid("data.validation: give files or a fraction, not both");
  }
  Corpus corpus;
  auto validation =
      FindGroups(options.validation, {}, {}, options, version, corpus);
  SW_RETURN_IF_ERROR(WithContext(validation.status(), "data.validation"));
  corpus.validation = *std::move(validation);
  auto train = FindGroups(options.train, options.weights, options.columns,
                          options, version, corpus);
  SW_RETURN_IF_ERROR(WithContext(train.status(), "data.train"));
  corpus.train = *std::move(train);
  return corpus;
}

}  // namespace shardwright::data
