#include "shardwright/data/encoding/encoding.h"

#include <algorithm>
#include <string>

#include "shardwright/base/status.h"
#include "shardwright/base/version.h"

namespace shardwright::data {

absl::Status Encoding::Encode(std::string_view text,
                              std::vector<int32_t>& ids) const {
  SW_RETURN_IF_ERROR(tokenizer.status());
  const size_t before = ids.size();
  SW_RETURN_IF_ERROR(tokenizer->Encode(text, ids));
  return CheckVocabulary(std::span(ids).subspan(before));
}

absl::Status Encoding::CheckVocabulary(std::span<const int32_t> ids) const {
  const auto outside = std::ranges::find_if(
      ids, [this](int32_t id) { return id >= vocab_size; });
  if (outside == ids.end()) return absl::OkStatus();
  return Invalid("token ", *outside,
                 " is outside the vocabulary (vocab_size is ", vocab_size,
                 "); ",
                 tokenizer->is_bytes() ? "text is read as bytes, which need "
                                       : "this tokenizer needs ",
                 tokenizer->size());
}

absl::Status Encoding::Report(const io::InputFile& file, int64_t done) const {
  return progress ? progress(file, done) : absl::OkStatus();
}

void OpenText(const text::Tokenizer& tokenizer, std::vector<int32_t>& ids) {
  const std::span<const int32_t> prefix = tokenizer.prefix();
  if (std::ranges::mismatch(prefix, ids).in1 != prefix.end()) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
}

void CloseText(const text::Tokenizer& tokenizer,
               std::optional<int32_t> end_token, std::vector<int32_t>& ids) {
  const std::span<const int32_t> suffix = tokenizer.suffix();
  if (ids.size() < suffix.size() ||
      !std::equal(suffix.rbegin(), suffix.rend(), ids.rbegin())) {
    ids.insert(ids.end(), suffix.begin(), suffix.end());
  }
  if (end_token && (ids.empty() || ids.back() != *end_token))
    ids.push_back(*end_token);
}

std::string Encoding::Identity(Format format) const {
  // Raise this with any change that gives other tokens for the same files and
  // settings, or lays them out otherwise in the cache.
  constexpr int kRevision = 4;
  std::string identity;
  const auto add = [&](const auto& value) {
    const std::string text = absl::StrCat(value);
    absl::StrAppend(&identity, text.size(), ":", text);
  };
  add(kVersion);
  add(kRevision);
  add(static_cast<int>(format));
  add(static_cast<int>(version));
  add(vocab_size);
  add(tokenizer.ok() ? tokenizer->identity() : "");
  add(end_token.value_or(-1));
  if (format != Format::kRows) return identity;
  add(static_cast<int>(train_on));
  add(pairs ? static_cast<int>(*pairs) : -1);
  add(chat.ok() ? chat->identity() : "");
  add(chat.ok() && chat->reads_clock() ? date : "");
  for (const auto& [ours, theirs] : columns) {
    add(ours);
    add(theirs);
  }
  return identity;
}

}  // namespace shardwright::data
