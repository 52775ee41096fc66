#include "shardwright/data/encoding/token_columns.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

// Empty unless `value` is an integer that fits.
std::optional<int64_t> AsInteger(const RowJson& value) {
  const bool fits = value.is_number_integer() &&
                    (!value.is_number_unsigned() || value.get<int64_t>() >= 0);
  return fits ? std::optional(value.get<int64_t>()) : std::nullopt;
}

// Names of one thing. The first of the labels that a row has counts, and all
// of the masks and boundaries do. Version 1 reads only the first labels and the
// first two masks.
constexpr std::array kLabels = {"labels", "label_ids", "label"};
constexpr std::array kTargetMasks = {"completion_mask", "assistant_masks",
                                     "assistant_tokens_mask", "loss_mask"};
constexpr std::array kSequenceIds = {"attention_mask", "seq_idx"};
constexpr std::array kLengths = {"seq_lengths", "seq_lens"};
constexpr std::array kOffsets = {"cu_seq_lens_q", "cu_seq_lens_k", "cu_seqlens",
                                 "cu_seq_lens"};
constexpr const char* kPositions = "position_ids";
constexpr const char* kShiftedLabels = "shift_labels";

// An empty list says nothing either.
bool Gives(const Columns& row, std::string_view name) {
  return !row[name].empty();
}

// Each is from 0 to below `limit`, or else kMasked if `masks`.
absl::StatusOr<std::vector<int32_t>> ReadIds(Columns& row,
                                             std::string_view name,
                                             int64_t limit, bool masks) {
  const RowJson& list = row.Read(name);
  if (!list.is_array())
    return Invalid(name, " is ", ShowValue(list),
                   ", and must be a list of integers");
  std::vector<int32_t> ids;
  ids.reserve(list.size());
  for (const RowJson& item : list) {
    const int64_t id = AsInteger(item).value_or(-1);
    if ((id < 0 || id >= limit) && (!masks || id != kMasked)) {
      return Invalid(
          name, "[", ids.size(), "] is ", ShowValue(item), ", which is ",
          item.is_number_integer()
              ? absl::StrCat("outside the vocabulary (vocab_size is ", limit,
                             ")")
              : "not an integer",
          masks && id < 0 ? "; -100 masks a label" : "");
    }
    ids.push_back(static_cast<int32_t>(id));
  }
  return ids;
}

// All true if the row has no such column.
absl::StatusOr<std::vector<bool>> ReadMask(Columns& row, std::string_view name,
                                           size_t size) {
  const RowJson& mask = row.Read(name);
  std::vector<bool> bits(size, true);
  if (mask.is_null()) return bits;
  const auto is_bit = [](const RowJson& item) {
    return item.is_boolean() || item == 0 || item == 1;
  };
  if (!mask.is_array() || mask.size() != size ||
      !std::ranges::all_of(mask, is_bit)) {
    return Invalid(name, " must have a 0 or a 1 for each of the ", size,
                   " input_ids");
  }
  for (size_t i = 0; i < size; ++i) bits[i] = mask[i] == 1 || mask[i] == true;
  return bits;
}

// Empty if the row has no such column. With `each`, it has that many.
absl::StatusOr<std::vector<int64_t>> ReadCounts(Columns& row,
                                                std::string_view name,
                                                std::optional<size_t> each) {
  std::vector<int64_t> counts;
  const RowJson& list = row.Read(name);
  if (list.is_null()) return counts;
  for (const RowJson& item : list) {
    counts.push_back(item.is_boolean() ? int64_t{item == true}
                                       : AsInteger(item).value_or(-1));
    if (item == 0.0 || item == 1.0) counts.back() = item == 1.0 ? 1 : 0;
  }
  const auto is_count = [](int64_t count) {
    return count >= 0 && count <= std::numeric_limits<int32_t>::max();
  };
  if (list.is_array() && std::ranges::all_of(counts, is_count) &&
      counts.size() == each.value_or(counts.size())) {
    return counts;
  }
  return Invalid(
      name, " must be a list of whole numbers from 0",
      each ? absl::StrCat(", one for each of the ", *each, " input_ids") : "");
}

// What the columns say of each token.
class TokenTable {
 public:
  TokenTable(Columns& row, int64_t vocab_size, Version version)
      : row_(row),
        vocab_size_(vocab_size),
        reads_all_(version != Version::k1) {}

  absl::StatusOr<Record> Read() {
    SW_ASSIGN_OR_RETURN(
        ids_, ReadIds(row_, "input_ids", vocab_size_, /*masks=*/false));
    starts_.assign(ids_.size(), false);
    SW_RETURN_IF_ERROR(ReadLabels());
    SW_ASSIGN_OR_RETURN(attended_,
                        ReadCounts(row_, "attention_mask", ids_.size()));
    if (reads_all_) {
      SW_RETURN_IF_ERROR(MarkSequenceIds());
      SW_RETURN_IF_ERROR(MarkPositions());
      SW_RETURN_IF_ERROR(MarkLengths());
    }
    Record record;
    bool starts = false;  // A sequence's start carries over padding.
    for (size_t i = 0; i < ids_.size(); ++i) {
      starts = (starts || starts_[i]) && !record.ids.empty();
      if (IsPadding(i)) continue;
      if (starts) record.breaks.push_back(std::ssize(record.ids));
      record.ids.push_back(ids_[i]);
      record.labels.push_back(std::exchange(starts, false) ? kMasked
                                                           : labels_[i]);
    }
    return record;
  }

 private:
  bool IsPadding(size_t i) const {
    return !attended_.empty() && attended_[i] == 0;
  }

  absl::Status ReadLabels() {
    labels_ = ids_;
    const bool shifted = reads_all_ && Gives(row_, kShiftedLabels);
    const auto names =
        std::span(kLabels).first(reads_all_ ? kLabels.size() : 1);
    const auto name = std::ranges::find_if(names, [&](std::string_view name) {
      const RowJson& value = row_[name];
      // A `label` that is no list is a class, or a verdict on the sample.
      return name == "label" ? value.is_array() : !value.is_null();
    });
    if (shifted || name != names.end()) {
      SW_ASSIGN_OR_RETURN(
          labels_, ReadIds(row_, shifted ? kShiftedLabels : *name, vocab_size_,
                           /*masks=*/true));
    }
    if (labels_.size() != ids_.size()) {
      return Invalid("there are ", ids_.size(), " input_ids and ",
                     labels_.size(),
                     " labels; give one label for each, unshifted");
    }
    if (shifted) {
      if (labels_.back() != kMasked) {
        return Invalid(kShiftedLabels,
                       " must end with -100; add its last target to input_ids");
      }
      std::ranges::rotate(labels_, labels_.end() - 1);
    }
    for (const char* mask :
         std::span(kTargetMasks).first(reads_all_ ? kTargetMasks.size() : 2)) {
      SW_ASSIGN_OR_RETURN(const auto counts, ReadMask(row_, mask, ids_.size()));
      for (size_t i = 0; i < ids_.size(); ++i) {
        if (!counts[i]) labels_[i] = kMasked;
      }
    }
    return absl::OkStatus();
  }

  // Reads columns that number each token's sequence, as in 1, 1, 2, 2, 2, 0.
  absl::Status MarkSequenceIds() {
    for (const char* name : kSequenceIds) {
      SW_ASSIGN_OR_RETURN(const auto owners,
                          ReadCounts(row_, name, ids_.size()));
      std::optional<int64_t> previous;
      for (size_t i = 0; i < owners.size(); ++i) {
        if (IsPadding(i)) continue;
        if (std::exchange(previous, owners[i]) != owners[i]) starts_[i] = true;
      }
    }
    return absl::OkStatus();
  }

  // Reads positions that restart at 0, as in 0, 1, 0, 1, 2.
  absl::Status MarkPositions() {
    SW_ASSIGN_OR_RETURN(const auto positions,
                        ReadCounts(row_, kPositions, ids_.size()));
    int64_t next = 0;
    for (size_t i = 0; i < positions.size(); ++i) {
      if (IsPadding(i)) continue;
      if (positions[i] == 0) {
        starts_[i] = true;
      } else if (positions[i] != next) {
        return Invalid(kPositions, "[", i, "] is ", positions[i],
                       ", and positions must count up from 0 in each sequence");
      }
      next = positions[i] + 1;
    }
    return absl::OkStatus();
  }

  // Reads the sequences' lengths, as in 2, 3, or their offsets, as in 0, 2, 5.
  absl::Status MarkLengths() {
    for (const char* name : kLengths) {
      SW_ASSIGN_OR_RETURN(auto ends, ReadCounts(row_, name, std::nullopt));
      std::partial_sum(ends.begin(), ends.end(), ends.begin());
      SW_RETURN_IF_ERROR(MarkEnds(name, ends));
    }
    for (const char* name : kOffsets) {
      SW_ASSIGN_OR_RETURN(const auto ends,
                          ReadCounts(row_, name, std::nullopt));
      SW_RETURN_IF_ERROR(MarkEnds(name, ends));
    }
    return absl::OkStatus();
  }

  absl::Status MarkEnds(std::string_view name, std::span<const int64_t> ends) {
    if (ends.empty()) return absl::OkStatus();
    bool covers =
        std::ranges::is_sorted(ends) && ends.back() <= std::ssize(ids_);
    for (size_t i = ends.back(); covers && i < ids_.size(); ++i) {
      covers = IsPadding(i);
    }
    if (!covers) {
      return Invalid(name, " ends at ", ends.back(),
                     ", and must run in order through the ", ids_.size(),
                     " input_ids");
    }
    for (const int64_t end : ends) {
      if (end < std::ssize(ids_)) starts_[end] = true;
    }
    return absl::OkStatus();
  }

  Columns& row_;
  int64_t vocab_size_;
  bool reads_all_;
  std::vector<int32_t> ids_;
  std::vector<int32_t> labels_;
  std::vector<int64_t> attended_;  // Empty if every token is attended to.
  std::vector<bool> starts_;       // Whether each token starts a sequence.
};

absl::Status RefuseAny(const Columns& row, std::span<const char* const> names,
                       std::string_view reason) {
  for (const char* name : names) {
    if (Gives(row, name)) return Invalid("the row has ", name, ", ", reason);
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> TokenColumnNames() {
  std::vector<std::string> names = {"input_ids", kPositions, kShiftedLabels};
  for (const auto group : std::to_array<std::span<const char* const>>(
           {kLabels, kTargetMasks, kSequenceIds, kLengths, kOffsets})) {
    names.insert(names.end(), group.begin(), group.end());
  }
  return names;
}

absl::StatusOr<Record> ReadTokenColumns(Columns& row, int64_t vocab_size,
                                        Version version) {
  return TokenTable(row, vocab_size, version).Read();
}

absl::Status RefuseUnreadColumns(const Columns& row) {
  // With data.columns the user has said which side to learn.
  if (!row.HasRenamed()) {
    SW_RETURN_IF_ERROR(RefuseAny(
        row, std::array{"chosen_ids", "completions"},
        "which is no form of preferences that is read; give each row a chosen "
        "and a rejected answer, as text or as messages"));
  }
  SW_RETURN_IF_ERROR(RefuseAny(
      row,
      std::array{"image", "images", "pixel_values", "video", "videos",
                 "pixel_values_videos", "audio", "audios", "input_features",
                 "input_values", "inputs_embeds", "decoder_input_ids"},
      "which a model of text cannot take; remove that column"));
  SW_RETURN_IF_ERROR(
      RefuseAny(row, std::array{"loss_weight", "loss_weights", "sample_weight"},
                "and a weighted loss is not available in this version; remove "
                "that column"));
  const bool has_ids = !row["input_ids"].is_null();
  if (const RowJson& types = row["token_type_ids"]; std::ranges::any_of(
          types, [](const RowJson& type) { return type != 0; })) {
    return Invalid(
        "token_type_ids are not available in this version; remove that column");
  }
  if (has_ids) return absl::OkStatus();
  constexpr std::string_view kNeedsIds =
      "which applies to input_ids, and it has only text; give the ids too, or "
      "remove that column";
  SW_RETURN_IF_ERROR(RefuseAny(
      row, std::array{kLabels[0], kLabels[1], kShiftedLabels, kPositions},
      kNeedsIds));
  SW_RETURN_IF_ERROR(RefuseAny(row, kTargetMasks, kNeedsIds));
  SW_RETURN_IF_ERROR(RefuseAny(row, kSequenceIds, kNeedsIds));
  SW_RETURN_IF_ERROR(RefuseAny(row, kLengths, kNeedsIds));
  return RefuseAny(row, kOffsets, kNeedsIds);
}

}  // namespace shardwright::data
