#include "shardwright/data/tokenizer/bpe.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <compare>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

// One cache line. A word evicts any other with the same slot.
struct alignas(64) CachedWord {
  uint32_t serial = 0;
  uint32_t ends = 0;  // Has the bit of each offset at which a token ends.
  uint8_t size = 0;
  std::array<char, 23> bytes{};
  std::array<int32_t, 8> ids{};
};

constexpr size_t kCachedWords = size_t{1} << 15;
constexpr size_t kShortWord = 64;  // Is merged without allocating.

constexpr int kFilterBits = 21;

size_t FilterSlot(std::string_view before, std::string_view after) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const uint64_t pair = static_cast<uint64_t>(CodePoint(before)) << 32 |
                        static_cast<uint64_t>(CodePoint(after));
  return pair * kGoldenRatio >> (64 - kFilterBits);
}

// A token in the linked list of a word.
struct Symbol {
  int32_t id;
  int64_t previous;
  int64_t next;
  size_t end;  // Its offset in the word.
};

// A merge of the symbol at `left` with the next. Either may have changed since.
struct Candidate {
  int32_t rank;
  int32_t id;
  int64_t left;

  auto operator<=>(const Candidate&) const = default;
};

using Pair = std::pair<std::string_view, std::string_view>;

// Reads a merge that is written as "a b" or as ["a", "b"].
std::optional<Pair> AsPair(const Json& merge) {
  if (merge.is_string()) {
    const std::string_view text = merge.get_ref<const std::string&>();
    if (std::ranges::count(text, ' ') != 1) return std::nullopt;
    const size_t blank = text.find(' ');
    return Pair(text.substr(0, blank), text.substr(blank + 1));
  }
  if (!merge.is_array() || merge.size() != 2 || !merge[0].is_string() ||
      !merge[1].is_string()) {
    return std::nullopt;
  }
  return Pair(merge[0].get_ref<const std::string&>(),
              merge[1].get_ref<const std::string&>());
}

// Old files do not name their model's type, so their members must show it.
Json ModelType(const Json& model) {
  if (model.contains("type")) return Member(model, "type");
  if (model.contains("merges")) return "BPE";
  if (Member(model, "vocab").is_array()) return "Unigram";
  if (model.contains("max_input_chars_per_word")) return "WordPiece";
  return Member(model, "unk_token").is_string() ? "WordLevel" : "BPE";
}

}  // namespace

absl::Status Bpe::CheckKind(const Json& model) {
  if (const Json type = ModelType(model); type != "BPE") {
    return Unsupported("the model ", Show(type));
  }
  const Json& dropout = Member(model, "dropout");
  if (!dropout.is_null() && dropout != 0) {
    return Unsupported("BPE with dropout ", Show(dropout));
  }
  for (const std::string_view key :
       {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& affix = Member(model, key);
    if (!affix.is_null() && !(affix.is_string() && affix == Json(""))) {
      return Unsupported("BPE with the ", key, " ", Show(affix));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Bpe> Bpe::Read(const Json& model, const Vocabulary& vocabulary) {
  static std::atomic<uint32_t> models = 0;
  Bpe bpe;
  bpe.serial_ = ++models;
  SW_ASSIGN_OR_RETURN(bpe.alphabet_, Alphabet::Read(model, vocabulary));
  bpe.isolates_unknown_ = bpe.alphabet_.falls_back();
  if (!vocabulary.is_byte_level()) bpe.joined_.resize(size_t{1} << kFilterBits);
  SW_RETURN_IF_ERROR(bpe.ReadMerges(Member(model, "merges"), vocabulary));
  SW_ASSIGN_OR_RETURN(const bool ignore_merges,
                      ReadFlag(model, "model", "ignore_merges", false));
  if (ignore_merges) {
    if (!vocabulary.is_byte_level()) {
      return Unsupported("ignore_merges without a ByteLevel pre-tokenizer");
    }
    for (const auto& [spelling, id] : vocabulary.ids()) {
      if (std::optional<std::string> bytes = Unspell(spelling)) {
        bpe.whole_words_.emplace(*std::move(bytes), id);
      }
    }
  }
  return bpe;
}

absl::Status Bpe::ReadMerges(const Json& merges, const Vocabulary& vocabulary) {
  if (!merges.is_array()) return Malformed("model.merges", "a list", merges);
  merges_ = MergeTable(merges.size());
  int32_t rank = 0;
  for (const Json& merge : merges) {
    // The first line of a merges.txt.
    if (merge.is_string() &&
        merge.get_ref<const std::string&>().starts_with("#version")) {
      continue;
    }
    const std::optional<Pair> pair = AsPair(merge);
    if (!pair.has_value() || pair->first.empty() || pair->second.empty()) {
      return Invalid("the merge ", Show(merge), " is not two tokens");
    }
    const std::string joined = absl::StrCat(pair->first, pair->second);
    const std::array<std::string_view, 3> tokens = {pair->first, pair->second,
                                                    joined};
    std::array<int32_t, 3> ids{};
    for (size_t i = 0; i < tokens.size(); ++i) {
      ids[i] = vocabulary.Find(tokens[i]).value_or(-1);
      if (ids[i] < 0) {
        return Invalid("the merge ", Show(merge), " needs ", Quote(tokens[i]),
                       ", which is not in 'model.vocab'");
      }
    }
    merges_.Set(ids[0], ids[1], {rank++, ids[2]});
    if (joined_.empty()) continue;
    const auto [left, right] = *pair;
    joined_[FilterSlot(CharBefore(left, left.size()), CharAt(right, 0))] = true;
    if (FallbackByte(left) || FallbackByte(right)) isolates_unknown_ = false;
  }
  return absl::OkStatus();
}

bool Bpe::Separates(std::string_view before, std::string_view after) const {
  return !joined_.empty() && !joined_[FilterSlot(before, after)] &&
         (isolates_unknown_ || (alphabet_.Has(before) && alphabet_.Has(after)));
}

void Bpe::Encode(const Piece& word, TokenSink& sink) const {
  size_t begin = 0;
  if (!joined_.empty()) {
    std::string_view before = CharAt(word.text, 0);
    for (size_t at = before.size(); at < word.text.size();
         at += before.size()) {
      const std::string_view after = CharAt(word.text, at);
      if (Separates(std::exchange(before, after), after)) {
        EncodeCached(word.Sub(std::exchange(begin, at), at), sink);
      }
    }
  }
  EncodeCached(word.Sub(begin, word.text.size()), sink);
}

void Bpe::EncodeCached(const Piece& word, TokenSink& sink) const {
  const std::string_view text = word.text;
  size_t begin = word.offset;
  const auto add = [&](int32_t id, size_t end) {
    end += word.offset;
    sink.Add(id, std::exchange(begin, end), end);
  };
  if (text.size() > sizeof(CachedWord::bytes)) {
    EncodeUncached(text, add);
    return;
  }
  thread_local std::vector<CachedWord> cache(kCachedWords);
  CachedWord& slot = cache[absl::HashOf(text) % kCachedWords];
  if (slot.serial == serial_ &&
      text == std::string_view(slot.bytes.data(), slot.size)) {
    const int32_t* id = slot.ids.data();
    for (uint32_t ends = slot.ends; ends != 0; ends &= ends - 1) {
      add(*id++, std::countr_zero(ends));
    }
    return;
  }
  CachedWord made{.serial = serial_, .size = static_cast<uint8_t>(text.size())};
  size_t count = 0;
  EncodeUncached(text, [&](int32_t id, size_t end) {
    add(id, end);
    if (count < made.ids.size()) made.ids[count] = id;
    made.ends |= uint32_t{1} << end;
    ++count;
  });
  if (count > made.ids.size()) return;
  std::ranges::copy(text, made.bytes.begin());
  slot = made;
}

void Bpe::EncodeUncached(std::string_view word, OnToken on_token) const {
  if (const auto whole = whole_words_.find(word); whole != whole_words_.end()) {
    on_token(whole->second, word.size());
    return;
  }

  absl::InlinedVector<Symbol, kShortWord> symbols;
  symbols.reserve(word.size());
  alphabet_.Split(word, [&](int32_t id, size_t token_end) {
    const int64_t at = std::ssize(symbols);
    symbols.push_back({id, at - 1, at + 1, token_end});
  });
  const int64_t end = std::ssize(symbols);

  absl::InlinedVector<Candidate, kShortWord> heap;
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || symbols[left].next == end) return nullptr;
    return merges_.Find(symbols[left].id, symbols[symbols[left].next].id);
  };
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) {
      heap.push_back({merge->rank, merge->id, left});
      std::ranges::push_heap(heap, std::greater());
    }
  };
  for (int64_t at = 0; at < end; ++at) offer(at);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const Candidate best = heap.back();
    heap.pop_back();
    const Merge* merge = merge_at(best.left);
    if (merge == nullptr || merge->id != best.id) continue;
    Symbol& left = symbols[best.left];
    Symbol& right = symbols[left.next];
    left.id = best.id;
    left.end = right.end;
    // With no successor, `right` voids the candidates that begin at it.
    left.next = std::exchange(right.next, end);
    if (left.next != end) symbols[left.next].previous = best.left;
    offer(left.previous);
    offer(best.left);
  }
  for (int64_t at = 0; at != end; at = symbols[at].next) {
    on_token(symbols[at].id, symbols[at].end);
  }
}

}  // namespace shardwright::text
