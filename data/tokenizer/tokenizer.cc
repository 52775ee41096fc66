#include "shardwright/data/tokenizer/tokenizer.h"

#include <algorithm>
#include <array>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/tokenizer/added_tokens.h"
#include "shardwright/data/tokenizer/bpe.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/nfc.h"
#include "shardwright/data/tokenizer/post_processor.h"
#include "shardwright/data/tokenizer/pre_tokenizer.h"
#include "shardwright/data/tokenizer/utf8.h"
#include "shardwright/data/tokenizer/vocabulary.h"
#include "shardwright/io/json.h"
#include "xxhash.h"

namespace shardwright::text {
namespace {

constexpr int kByteValues = 256;

std::string Digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

// These sections may be absent, so a damaged name would quietly change the ids.
absl::Status CheckSectionNames(const Json& file) {
  const std::array<std::string, 3> sections = {"added_tokens", "normalizer",
                                               "post_processor"};
  for (const auto& [key, value] : file.get_ref<const Json::object_t&>()) {
    if (std::ranges::find(sections, key) != sections.end()) continue;
    const std::string hint = DidYouMean(key, sections);
    if (!hint.empty()) return Invalid("unknown key ", Quote(key), hint);
  }
  return absl::OkStatus();
}

// Whether `normalizer` is NFC. The only other choice is none.
absl::StatusOr<bool> ReadNormalizer(const Json& normalizer) {
  SW_ASSIGN_OR_RETURN(const std::vector<Step> steps,
                      ReadSteps(normalizer, "normalizer", "normalizers"));
  for (const Step& step : steps) {
    if (step.type != "NFC") {
      return Unsupported("the normalizer ", Quote(step.type));
    }
  }
  return !steps.empty();
}

}  // namespace

// The stages, in the order in which a text meets them.
struct Tokenizer::State {
  absl::Status Read(std::string_view text);
  absl::Status Encode(std::string_view text, TokenSink& sink) const;
  // Whether every stage treats the two sides of `at` as texts of their own.
  bool CanCut(std::string_view text, size_t at) const;

  AddedTokens added;
  bool nfc = false;
  PreTokenizer pre_tokenizer;
  Vocabulary vocabulary;
  Bpe bpe;
  Affixes affixes;
  std::string identity;
};

absl::Status Tokenizer::State::Read(std::string_view text) {
  if (std::cmp_greater(text.size(), kMaxTokenizerBytes)) {
    return Invalid("is larger than ", FormatBytes(kMaxTokenizerBytes));
  }
  SW_ASSIGN_OR_RETURN(const Json json, io::ParseJson(text));
  const Json& model = Member(json, "model");
  if (!model.is_object()) {
    return Invalid("is not a tokenizer.json: it has no 'model' object");
  }
  // The model goes first, as it says most about what kind of tokenizer this is.
  SW_RETURN_IF_ERROR(Bpe::CheckKind(model));
  SW_RETURN_IF_ERROR(CheckSectionNames(json));
  SW_ASSIGN_OR_RETURN(nfc, ReadNormalizer(Member(json, "normalizer")));
  SW_ASSIGN_OR_RETURN(pre_tokenizer,
                      PreTokenizer::Read(Member(json, "pre_tokenizer")));
  SW_ASSIGN_OR_RETURN(vocabulary, Vocabulary::Read(Member(model, "vocab")));
  SW_ASSIGN_OR_RETURN(bpe, Bpe::Read(model, vocabulary));
  SW_ASSIGN_OR_RETURN(
      added, AddedTokens::Read(Member(json, "added_tokens"), nfc, vocabulary));
  SW_ASSIGN_OR_RETURN(affixes, ReadPostProcessor(Member(json, "post_processor"),
                                                 vocabulary.size()));
  return absl::OkStatus();
}

absl::Status Tokenizer::State::Encode(std::string_view text,
                                      TokenSink& sink) const {
  if (ValidUtf8Size(text) < text.size()) return Invalid("not valid UTF-8");
  const auto encode_word = [&](const Piece& word) { bpe.Encode(word, sink); };
  const auto encode_words = [&](const Piece& piece) {
    return pre_tokenizer.Split(piece, sink, encode_word);
  };
  std::string buffer;
  std::vector<Edit> edits;
  return added.raw.Split({text}, sink, [&](const Piece& piece) {
    if (!nfc) return added.normalized.Split(piece, sink, encode_words);
    edits.clear();
    const size_t first = sink.span_count();
    SW_RETURN_IF_ERROR(added.normalized.Split(
        {ToNfc(piece.text, buffer, &edits)}, sink, encode_words));
    sink.MapBack(first, piece, edits);
    return absl::OkStatus();
  });
}

bool Tokenizer::State::CanCut(std::string_view text, size_t at) const {
  if (!pre_tokenizer.Separates(CharBefore(text, at), CharAt(text, at)) ||
      added.raw.Binds(text, at)) {
    return false;
  }
  if (nfc) {
    // The later stages see normalized text, so all that they are asked about
    // must be the same in both forms. One more stable character after it rules
    // out a mark that would change its end.
    const size_t reach = std::max<size_t>(added.normalized.longest(), 1);
    size_t begin = at - std::min(at, reach);
    while (IsContinuation(text[begin])) --begin;
    size_t end = at + reach;
    while (end < text.size() && IsContinuation(text[end])) ++end;
    if (end >= text.size()) return false;
    end += CharAt(text, end).size();
    if (!IsNfcStable(text.substr(begin, end - begin))) return false;
  }
  return !added.normalized.Binds(text, at);
}

Tokenizer Tokenizer::Bytes() { return Tokenizer(nullptr); }

absl::StatusOr<Tokenizer> Tokenizer::Parse(std::string_view json,
                                           std::string_view path) {
  auto state = std::make_shared<State>();
  SW_RETURN_IF_ERROR(WithContext(state->Read(json), path));
  state->identity = Digest(json);
  return Tokenizer(std::move(state));
}

int64_t Tokenizer::size() const {
  return is_bytes() ? kByteValues : state_->vocabulary.size();
}

absl::Status Tokenizer::Encode(std::string_view text,
                               std::vector<int32_t>& ids) const {
  if (is_bytes()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    ids.insert(ids.end(), bytes, bytes + text.size());
    return absl::OkStatus();
  }
  const size_t before = ids.size();
  TokenSink sink(ids, nullptr);
  absl::Status status = state_->Encode(text, sink);
  if (!status.ok()) ids.resize(before);
  return status;
}

absl::Status Tokenizer::EncodeWithOffsets(std::string_view text,
                                          std::vector<int32_t>& ids,
                                          std::vector<ByteSpan>& spans) const {
  if (is_bytes()) {
    for (size_t at = 0; at < text.size(); ++at) spans.push_back({at, at + 1});
    return Encode(text, ids);
  }
  const size_t ids_before = ids.size();
  const size_t spans_before = spans.size();
  TokenSink sink(ids, &spans);
  absl::Status status = state_->Encode(text, sink);
  if (!status.ok()) {
    ids.resize(ids_before);
    spans.resize(spans_before);
  }
  return status;
}

std::span<const int32_t> Tokenizer::prefix() const {
  if (is_bytes()) return {};
  return state_->affixes.prefix;
}

std::span<const int32_t> Tokenizer::suffix() const {
  if (is_bytes()) return {};
  return state_->affixes.suffix;
}

size_t Tokenizer::SafeCut(std::string_view text) const {
  if (is_bytes()) return text.size();
  const size_t valid = ValidUtf8Size(text);
  // Nothing that follows can mend this, so the caller need not read on.
  if (text.size() - valid >= kMaxCharBytes) return valid + 1;
  text = text.substr(0, valid);
  for (size_t at = valid; at-- > 1;) {
    if (!IsContinuation(text[at]) && state_->CanCut(text, at)) return at;
  }
  return 0;
}

std::string Tokenizer::Decode(int32_t id) const {
  if (!is_bytes()) return std::string(state_->vocabulary.Bytes(id));
  if (id < 0 || id >= kByteValues) return "";
  return {static_cast<char>(id)};
}

std::optional<int32_t> Tokenizer::Find(std::string_view token) const {
  if (is_bytes()) return std::nullopt;
  const auto found = state_->added.ids.find(token);
  if (found == state_->added.ids.end()) return std::nullopt;
  return found->second;
}

bool Tokenizer::IsSpecial(int32_t id) const {
  return !is_bytes() && std::ranges::binary_search(state_->added.special, id);
}

const std::string& Tokenizer::identity() const {
  static const absl::NoDestructor<std::string> bytes(Digest("bytes"));
  return is_bytes() ? *bytes : state_->identity;
}

size_t FindInvalidUtf8(std::string_view text) {
  const size_t valid = ValidUtf8Size(text);
  return valid == text.size() ? std::string_view::npos : valid;
}

}  // namespace shardwright::text
