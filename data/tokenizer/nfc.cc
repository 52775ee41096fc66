#include "shardwright/data/tokenizer/nfc.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardwright/data/tokenizer/utf8.h"
#include "utf8proc.h"

namespace shardwright::text {
namespace {

struct Range {
  int32_t first;
  int32_t last;
};

// `tokenizers` normalizes by Unicode 9, and so leaves later characters alone.
// These ranges hold all that utf8proc's Unicode 17 would move or change.
constexpr auto kAfterUnicode9 = std::to_array<Range>({
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},
    {0x09FE, 0x09FE},   {0x0C3C, 0x0C3C},   {0x0D3B, 0x0D3C},
    {0x0EBA, 0x0EBA},   {0x1715, 0x1715},   {0x1ABF, 0x1AFF},
    {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C0, 0x105FF},
    {0x10D00, 0x10FFF}, {0x11070, 0x11070}, {0x1133B, 0x1133B},
    {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x11AFF},
    {0x11D00, 0x11FFF}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F},
    {0x16FF0, 0x16FF1}, {0x1E08F, 0x1E6FF},
});
// Hangul composes by arithmetic, which the tables do not show.
constexpr Range kHangulVowels = {0x1161, 0x1175};
constexpr Range kHangulFinals = {0x11A8, 0x11C2};
// Every character outside is stable.
constexpr Range kMayBeUnstable = {0x0300, 0x2FFFF};

bool Contains(Range range, int32_t code_point) {
  return range.first <= code_point && code_point <= range.last;
}

bool IsAfterUnicode9(int32_t code_point) {
  return std::ranges::any_of(
      kAfterUnicode9, [&](Range range) { return Contains(range, code_point); });
}

int CombiningClass(int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

void AppendDecomposed(int32_t code_point, std::vector<int32_t>& points) {
  std::array<int32_t, 4> parts{};  // No canonical decomposition is longer.
  const utf8proc_ssize_t count = utf8proc_decompose_char(
      code_point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  points.insert(points.end(), parts.begin(), parts.begin() + count);
}

// Puts decomposed `points` in NFC. utf8proc's own sort is quadratic.
void Compose(std::vector<int32_t>& points) {
  for (auto mark = points.begin(); mark != points.end();) {
    const auto end = std::ranges::find(mark, points.end(), 0, CombiningClass);
    if (end - mark > 1) std::ranges::stable_sort(mark, end, {}, CombiningClass);
    mark = end == points.end() ? end : end + 1;
  }
  points.resize(utf8proc_normalize_utf32(
      points.data(), std::ssize(points),
      // NOLINTNEXTLINE(*EnumCastOutOfRange): the options are flags.
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
}

using Table = std::bitset<kMayBeUnstable.last + 1>;

Table FindUnstable() {
  Table unstable;
  std::vector<int32_t> points;
  for (int32_t c = kMayBeUnstable.first; c <= kMayBeUnstable.last; ++c) {
    const utf8proc_property_t& property = *utf8proc_get_property(c);
    bool changes = property.combining_class != 0 || property.comb_issecond ||
                   Contains(kHangulVowels, c) || Contains(kHangulFinals, c);
    if (!changes && property.decomp_seqindex != UINT16_MAX) {
      points.clear();
      AppendDecomposed(c, points);
      Compose(points);
      changes = points.size() != 1 || points[0] != c;
    }
    unstable[c] = changes && !IsAfterUnicode9(c);
  }
  return unstable;
}

bool IsStable(std::string_view character) {
  if (character.size() == 1) return true;
  static const Table unstable = FindUnstable();
  const int32_t code_point = CodePoint(character);
  return !Contains(kMayBeUnstable, code_point) || !unstable[code_point];
}

// The first character from `at` on that is stable, or is not; else the end.
size_t FindChar(std::string_view text, size_t at, bool stable) {
  while (at < text.size()) {
    const std::string_view character = CharAt(text, at);
    if (IsStable(character) == stable) break;
    at += character.size();
  }
  return at;
}

}  // namespace

bool IsNfcStable(std::string_view text) {
  return FindChar(text, 0, /*stable=*/false) == text.size();
}

std::string_view ToNfc(std::string_view text, std::string& buffer,
                       std::vector<Edit>* edits) {
  size_t begin = FindChar(text, 0, /*stable=*/false);
  if (begin == text.size()) return text;
  buffer.clear();
  std::vector<int32_t> points;
  size_t done = 0;
  while (begin < text.size()) {
    const size_t end = FindChar(text, begin, /*stable=*/true);
    const std::string_view base = CharBefore(text, begin);
    if (!base.empty() && !IsAfterUnicode9(CodePoint(base))) {
      begin -= base.size();
    }
    buffer.append(text, done, begin - done);
    points.clear();
    for (size_t at = begin; at < end; at += CharAt(text, at).size()) {
      AppendDecomposed(CodePoint(CharAt(text, at)), points);
    }
    Compose(points);
    const size_t start = buffer.size();
    for (const int32_t point : points) AppendUtf8(point, buffer);
    if (edits != nullptr && std::string_view(buffer).substr(start) !=
                                text.substr(begin, end - begin)) {
      edits->push_back({{begin, end}, {start, buffer.size()}});
    }
    done = end;
    begin = FindChar(text, end, /*stable=*/false);
  }
  return buffer.append(text, done);
}

}  // namespace shardwright::text
