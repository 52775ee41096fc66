#include "shardwright/app/trainer/data_report.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/text.h"
#include "shardwright/data/encoding/row_json.h"

namespace shardwright::trainer {
namespace {

// The names are the user's text, so they are quoted.
std::string ListColumns(const std::set<std::string>& names) {
  return absl::StrJoin(names, ", ",
                       [](std::string* out, const std::string& name) {
                         out->append(data::ShowValue(name));
                       });
}

// Weights are shares of the samples, which says little of the tokens where
// lengths differ. So both are shown.
void DescribeMixture(const data::Dataset& train,
                     std::vector<std::string>& lines) {
  const std::vector<data::Share> mixture = train.Mixture();
  std::vector<double> passes;
  std::vector<double> targets;
  double all_targets = 0;
  for (size_t i = 0; i < mixture.size(); ++i) {
    passes.push_back(static_cast<double>(mixture[i].draws) /
                     static_cast<double>(mixture[i].samples));
    targets.push_back(passes[i] *
                      static_cast<double>(train.sources()[i].counts().targets));
    all_targets += targets[i];
  }
  for (size_t i = 0; i < mixture.size(); ++i) {
    lines.push_back(
        absl::StrFormat("Mixing %s: %.3g%% of the samples and %.3g%% of the "
                        "targets, from %.3g passes an epoch over %s",
                        train.sources()[i].name,
                        100.0 * static_cast<double>(mixture[i].draws) /
                            static_cast<double>(train.samples()),
                        100 * targets[i] / all_targets, passes[i],
                        Plural(mixture[i].samples, "sample")));
  }
}

void NoteLostSamples(std::string_view what, const data::Dataset& dataset,
                     std::vector<std::string>& warnings) {
  const data::Counts counts = dataset.counts();
  if (counts.truncated > 0) {
    warnings.push_back(absl::StrCat(counts.truncated, " of ", counts.samples,
                                    " ", what,
                                    " are truncated to data.sequence_length (",
                                    dataset.sequence_length(), ")"));
  }
  if (counts.idle > 0) {
    warnings.push_back(absl::StrCat(
        counts.idle, " of ", counts.samples, " ", what,
        " have no unmasked target",
        dataset.has_pairs() ? ", and are left out of the loss" : ""));
  }
}

}  // namespace

std::optional<std::string> DescribeColumns(const data::ColumnUsage& usage,
                                           std::string_view source) {
  std::set<std::string> unread = usage.unread;
  std::erase_if(unread, [&](const std::string& name) {
    return usage.read.contains(name);
  });
  if (unread.empty() && !usage.has_chats && !usage.has_pairs)
    return std::nullopt;
  return absl::StrCat(
      "Reading ", ListColumns(usage.read), source.empty() ? "" : " of ", source,
      usage.has_pairs ? " as pairs for DPO" : "",
      usage.has_chats ? " through the chat template" : "",
      unread.empty() ? "" : ", and leaving out ", ListColumns(unread));
}

std::vector<std::string> DescribeData(const data::Datasets& datasets) {
  std::vector<std::string> lines;
  const std::vector<data::Source>& sources = datasets.train.sources();
  for (const data::Source& source : sources) {
    if (source.rows() == nullptr) continue;
    const std::optional<std::string> columns = DescribeColumns(
        source.rows()->usage(), sources.size() > 1 ? source.name : "");
    if (columns) lines.push_back(*columns);
  }
  DescribeMixture(datasets.train, lines);
  return lines;
}

std::vector<std::string> RowWarnings(const data::ColumnUsage& usage) {
  std::vector<std::string> warnings;
  if (usage.skips_chats) {
    warnings.emplace_back(
        "some rows have both plain text and a chat, and the text is what is "
        "read; for the chat, name its column, as in "
        "data.columns={messages: messages} or {output: output}");
  }
  if (!usage.other_roles.empty()) {
    warnings.push_back(absl::StrCat(
        "some messages have the roles ", ListColumns(usage.other_roles),
        ", which are not the assistant's; to learn such a message, give it the "
        "role assistant"));
  }
  if (usage.blank_answers > 0) {
    warnings.push_back(absl::StrCat(
        "the answer is empty in ", Plural(usage.blank_answers, "row"),
        ", which teaches the model to say nothing"));
  }
  return warnings;
}

std::vector<std::string> DataWarnings(const data::Datasets& datasets,
                                      std::string_view samples) {
  std::vector<std::string> warnings = datasets.unsplit;
  NoteLostSamples(samples, datasets.train, warnings);
  if (datasets.validation)
    NoteLostSamples("validation samples", *datasets.validation, warnings);
  if (!datasets.shared.empty()) {
    warnings.push_back(
        absl::StrCat("data.train names ", datasets.shared.front(),
                     ", which is in data.validation too, so that loss is of "
                     "data that the model has seen"));
  }
  std::ranges::move(RowWarnings(datasets.usage), std::back_inserter(warnings));
  return warnings;
}

}  // namespace shardwright::trainer
