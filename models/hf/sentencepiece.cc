#include "shardwright/models/hf/sentencepiece.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <exception>
#include <functional>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sentencepiece_model.pb.h"
#include "sentencepiece_processor.h"
#include "shardwright/base/status.h"

namespace shardwright::hf {
namespace {

using io::Json;
using sentencepiece::ModelProto;
using Piece = ModelProto::SentencePiece;

constexpr const char* kSpaceMark = "\u2581";
// Finding a piece's merges takes time in the square of its length.
constexpr size_t kMaxPieceBytes = 2048;

absl::Status Load(std::string_view model,
                  sentencepiece::SentencePieceProcessor& processor) {
  try {
    if (processor.LoadFromSerializedProto(model).ok()) return absl::OkStatus();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The library's trie throws on some damaged pieces.
  }
  return Invalid(
      "is not a SentencePiece model, or is damaged; download it again, or put "
      "the model's tokenizer.json beside it");
}

// What the model does that a tokenizer.json of ours cannot. Null for nothing.
const char* UnsupportedFeature(const ModelProto& model) {
  const sentencepiece::NormalizerSpec& normalizer = model.normalizer_spec();
  if (model.trainer_spec().model_type() != sentencepiece::TrainerSpec::BPE) {
    return "of a type other than BPE, such as Unigram,";
  }
  if (!normalizer.precompiled_charsmap().empty()) {
    return "with normalization rules, such as NFKC,";
  }
  if (normalizer.remove_extra_whitespaces()) {
    return "with remove_extra_whitespaces";
  }
  if (!normalizer.escape_whitespaces()) return "without escape_whitespaces";
  if (model.trainer_spec().treat_whitespace_as_suffix()) {
    return "with treat_whitespace_as_suffix";
  }
  return nullptr;
}

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// Every way to make a piece of two others. Among equal scores the longer parts
// go first, as in transformers.
Json MergesOf(const ModelProto& model) {
  struct Merge {
    std::tuple<float, ptrdiff_t, ptrdiff_t> priority;
    std::string_view left;
    std::string_view right;
  };
  std::unordered_set<std::string_view> known;
  for (const Piece& piece : model.pieces()) known.insert(piece.piece());
  std::vector<Merge> merges;
  for (const Piece& piece : model.pieces()) {
    const std::string_view text = piece.piece();
    for (size_t at = 1; at < text.size(); ++at) {
      const std::string_view left = text.substr(0, at);
      const std::string_view right = text.substr(at);
      if (!known.contains(left) || !known.contains(right)) continue;
      merges.push_back(
          {{piece.score(), std::ranges::count_if(left, StartsCharacter),
            std::ranges::count_if(right, StartsCharacter)},
           left,
           right});
    }
  }
  std::ranges::stable_sort(merges, std::greater(), &Merge::priority);
  Json list = Json::array();
  for (const Merge& merge : merges)
    list.push_back(Json::array({merge.left, merge.right}));
  return list;
}

Json ReplaceStep(const char* from, const char* to) {
  return {
      {"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

}  // namespace

absl::StatusOr<ConvertedTokenizer> ConvertSentencePiece(
    std::string_view model) {
  sentencepiece::SentencePieceProcessor processor;
  SW_RETURN_IF_ERROR(Load(model, processor));
  const ModelProto& proto = processor.model_proto();
  if (const char* feature = UnsupportedFeature(proto)) {
    return Invalid(
        "a SentencePiece model ", feature,
        " is not supported. Tokenize the text yourself, and give the "
        "tokens as `input_ids` in JSONL or as an llm.c .bin file");
  }
  Json vocabulary = Json::object();
  Json added = Json::array();
  for (int id = 0; id < proto.pieces_size(); ++id) {
    const Piece& piece = proto.pieces(id);
    if (piece.piece().size() > kMaxPieceBytes || std::isnan(piece.score())) {
      return Invalid("piece ", id, " is longer than ", kMaxPieceBytes,
                     " bytes, or has no score; download the file again");
    }
    vocabulary[piece.piece()] = id;
    const bool special =
        piece.type() == Piece::CONTROL || piece.type() == Piece::UNKNOWN;
    if (!special && piece.type() != Piece::USER_DEFINED) continue;
    added.push_back({{"id", id},
                     {"content", piece.piece()},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", false},
                     {"normalized", false},
                     {"special", special}});
  }
  ConvertedTokenizer converted{.prefix_space =
                                   proto.normalizer_spec().add_dummy_prefix()};
  for (const auto& [role, id] : {std::pair("bos_token", processor.bos_id()),
                                 std::pair("eos_token", processor.eos_id()),
                                 std::pair("unk_token", processor.unk_id()),
                                 std::pair("pad_token", processor.pad_id())}) {
    if (id >= 0) converted.roles[role] = processor.IdToPiece(id);
  }
  Json tokenizer = {{"version", "1.0"}};
  tokenizer["added_tokens"] = std::move(added);
  Json& bpe = tokenizer["model"];
  bpe = {{"type", "BPE"},
         {"fuse_unk", true},
         {"byte_fallback", proto.trainer_spec().byte_fallback()}};
  if (converted.roles.contains("unk_token"))
    bpe["unk_token"] = converted.roles["unk_token"];
  bpe["vocab"] = std::move(vocabulary);
  bpe["merges"] = MergesOf(proto);
  try {
    converted.json = tokenizer.dump();
  } catch (const Json::type_error&) {
    return Invalid("has a piece that is not valid UTF-8; download it again");
  }
  return converted;
}

void MarkSpaces(bool prefix_space, bool legacy, Json& tokenizer) {
  Json& normalizer = tokenizer["normalizer"] = nullptr;
  Json& pre_tokenizer = tokenizer["pre_tokenizer"] = nullptr;
  if (!prefix_space) {
    normalizer = ReplaceStep(" ", kSpaceMark);
  } else if (legacy) {
    const Json prepend = {{"type", "Prepend"}, {"prepend", kSpaceMark}};
    normalizer = {
        {"type", "Sequence"},
        {"normalizers", Json::array({prepend, ReplaceStep(" ", kSpaceMark)})}};
  } else {
    pre_tokenizer = {{"type", "Metaspace"},
                     {"replacement", kSpaceMark},
                     {"prepend_scheme", "first"},
                     {"split", false}};
  }
  Json decoders = Json::array({ReplaceStep(kSpaceMark, " ")});
  for (const char* type : {"ByteFallback", "Fuse"})
    decoders.push_back({{"type", type}});
  if (prefix_space) {
    decoders.push_back(
        {{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  tokenizer["decoder"] = {{"type", "Sequence"},
                          {"decoders", std::move(decoders)}};
}

}  // namespace shardwright::hf
