#include "shardwright/app/trainer/preview.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/app/trainer/data_report.h"
#include "shardwright/app/trainer/data_setup.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/first_samples.h"

namespace shardwright::trainer {
namespace {

// What opens and closes a run of targets.
struct TargetMarks {
  std::string_view open = "⟦";
  std::string_view close = "⟧";
};

TargetMarks MarksForOutput() {
  const char* no_color = std::getenv("NO_COLOR");
  if (isatty(STDOUT_FILENO) == 0 || (no_color != nullptr && *no_color != '\0'))
    return {};
  return {"\x1B[1;32m⟦", "⟧\x1B[0m"};
}

// Data must not be able to command the terminal, so control characters and
// bytes that are not UTF-8 are spelled out.
std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t valid = std::min(text::FindInvalidUtf8(text), text.size());
    for (size_t i = 0; i < valid; ++i) {
      const auto byte = static_cast<uint8_t>(text[i]);
      if (byte == 0xC2 && static_cast<uint8_t>(text[i + 1]) < 0xA0) {
        absl::StrAppendFormat(&shown, "\\u%04x",
                              static_cast<uint8_t>(text[++i]));
      } else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F) {
        absl::StrAppendFormat(&shown, "\\x%02x", byte);
      } else {
        shown += text[i];
      }
    }
    if (valid < text.size())
      absl::StrAppendFormat(&shown, "\\x%02x",
                            static_cast<uint8_t>(text[valid]));
    text.remove_prefix(std::min(valid + 1, text.size()));
  }
  return shown;
}

// Nothing predicts the first token, whatever its label.
bool IsPredicted(const data::Record& record, size_t place) {
  return place > 0 && record.labels[place] != data::kMasked;
}

// Shows ids as numbers if there is no tokenizer for them.
std::string MarkTargets(const data::Record& record,
                        const text::Tokenizer* tokenizer) {
  const TargetMarks marks = MarksForOutput();
  std::string shown;
  for (size_t place = 0; place < record.ids.size();) {
    const bool is_target = IsPredicted(record, place);
    std::string run;
    for (; place < record.ids.size() && IsPredicted(record, place) == is_target;
         ++place) {
      const std::string token =
          tokenizer == nullptr ? "" : tokenizer->Decode(record.ids[place]);
      run += token.empty() ? absl::StrCat("<", record.ids[place], ">") : token;
    }
    absl::StrAppend(&shown, is_target ? marks.open : "", Printable(run),
                    is_target ? marks.close : "");
  }
  return shown;
}

class Previewer {
 public:
  Previewer(const DataSetup& setup, bool as_json)
      : setup_(setup), as_json_(as_json) {}

  absl::StatusOr<data::ColumnUsage> Show(const data::FileGroup& group,
                                         std::optional<int64_t> count) const {
    const data::DataOptions& options = setup_.options;
    const int64_t length =
        group.has_rows() ? std::max(options.cut.length, options.max_length)
                         : options.cut.length;
    int64_t number = 0;
    SW_ASSIGN_OR_RETURN(
        data::ColumnUsage usage,
        data::ForFirstSamples(group, setup_.encoding, length, count,
                              [&](const data::Record& record) {
                                const std::string name =
                                    absl::StrCat(group.entries.front().name,
                                                 ", sample ", ++number);
                                return Print(Format(name, record, length));
                              }));
    if (number > 0) return usage;
    return Invalid(group.entries.front().pattern, ": there is no sample",
                   group.has_rows() ? ""
                                    : absl::StrCat(" of data.sequence_length (",
                                                   length, ")"));
  }

 private:
  // A pair is one line of JSON, or two samples of text.
  std::string Format(const std::string& name, const data::Record& record,
                     int64_t length) const {
    if (!record.is_pair()) {
      return FormatSequence(name, record, length) + (as_json_ ? "\n" : "");
    }
    const std::vector<data::Record> sides = record.Sides();
    const std::string chosen =
        FormatSequence(name + ", chosen", sides[0], length);
    const std::string rejected =
        FormatSequence(name + ", rejected", sides[1], length);
    if (!as_json_) return chosen + rejected;
    return absl::StrCat(R"({"chosen": )", chosen, R"(, "rejected": )", rejected,
                        "}\n");
  }

  std::string FormatSequence(std::string_view name, data::Record record,
                             int64_t length) const {
    const int64_t whole = std::ssize(record.ids);
    record.ids.resize(std::min(whole, length + 1));
    record.labels.resize(record.ids.size());
    return as_json_ ? AsJson(record) : AsText(name, record, whole);
  }

  static std::string AsJson(const data::Record& record) {
    return absl::StrCat(R"({"input_ids": [)", absl::StrJoin(record.ids, ", "),
                        R"(], "labels": [)", absl::StrJoin(record.labels, ", "),
                        "]}");
  }

  std::string AsText(std::string_view name, const data::Record& record,
                     int64_t whole) const {
    int64_t targets = 0;
    for (size_t i = 0; i < record.ids.size(); ++i)
      targets += IsPredicted(record, i) ? 1 : 0;
    const absl::StatusOr<text::Tokenizer>& tokenizer =
        setup_.encoding.tokenizer;
    return absl::StrCat(
        "--- ", Printable(name), ": ", Plural(std::ssize(record.ids), "token"),
        whole > std::ssize(record.ids) ? absl::StrCat(" (cut from ", whole, ")")
                                       : "",
        ", with ", Plural(targets, "target"), " in ⟦ ⟧\n",
        MarkTargets(record, tokenizer.ok() ? &*tokenizer : nullptr), "\n");
  }

  const DataSetup& setup_;
  bool as_json_;
};

absl::Status ShowSamples(const Config& config, std::optional<int64_t> count,
                         bool as_json) {
  SW_ASSIGN_OR_RETURN(const hf::ModelSource source,
                      OpenModelSource(config.model, ModelParts::kNoWeights));
  SW_ASSIGN_OR_RETURN(const DataSetup setup, SetUpData(config, source, {}));
  SW_ASSIGN_OR_RETURN(const data::Corpus corpus,
                      data::FindCorpus(setup.options, setup.encoding.version));
  data::ColumnUsage usage;
  for (const data::FileGroup& group : corpus.train) {
    const absl::StatusOr<data::ColumnUsage> read =
        Previewer(setup, as_json).Show(group, count);
    if (absl::IsInvalidArgument(read.status()))
      return WithContext(read.status(), "data.train");
    SW_RETURN_IF_ERROR(read.status());
    usage.Add(*read);
    if (const auto columns = DescribeColumns(
            *read, corpus.train.size() > 1 ? group.entries.front().name : ""))
      Log(*columns);
  }
  for (const std::string& warning : RowWarnings(usage)) Warn(warning);
  // Rows that were not shown may have the column.
  if (const absl::Status used = usage.CheckUsed(config.data.columns);
      !used.ok())
    Warn(used.message());
  return absl::OkStatus();
}

}  // namespace

absl::Status Preview(const Config& config, std::optional<int64_t> count,
                     bool as_json) {
  constexpr int64_t kFew = 3;
  if (!count && !as_json) count = kFew;
  return WithKeyOrigin(config, ShowSamples(config, count, as_json));
}

}  // namespace shardwright::trainer
