#include "shardwright/models/hf/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/sentencepiece.h"

namespace shardwright::hf {
namespace {

constexpr const char* kDecoder = "added_tokens_decoder";
constexpr const char* kPrefixSpace = "add_prefix_space";
constexpr const char* kNeutralClass = "PreTrainedTokenizerFast";
// In the order in which transformers adds those that are missing.
constexpr std::array kRoles = {"bos_token", "eos_token", "unk_token",
                               "sep_token", "pad_token", "cls_token",
                               "mask_token"};

absl::StatusOr<io::Json> ParseObject(std::string_view text,
                                     const std::filesystem::path& path,
                                     int unique_depth) {
  absl::StatusOr<io::Json> json =
      io::ParseJson(text, io::kMaxJsonDepth, unique_depth);
  if (json.ok() && !json->is_object()) json = Invalid("is not a JSON object");
  SW_RETURN_IF_ERROR(WithContext(json.status(), path.native()));
  return json;
}

// An empty object if there is no such file.
absl::StatusOr<io::Json> ParseCompanion(const Companions& companions,
                                        const std::filesystem::path& folder,
                                        const char* name) {
  const auto file = companions.find(name);
  if (file == companions.end()) return io::Json::object();
  return ParseObject(file->second, folder / name, /*unique_depth=*/0);
}

std::string Dump(const io::Json& json, int indent) {
  return json.dump(indent, ' ', false, io::Json::error_handler_t::replace) +
         "\n";
}

// A token is written as its text, or as an object with that and its flags.
std::string ContentOf(const io::Json& token) {
  const io::Json& content =
      token.is_object() ? io::Member(token, "content") : token;
  return content.is_string() ? content.get<std::string>() : "";
}

bool FlagOf(const io::Json& object, const char* name, bool absent) {
  const io::Json& value = io::Member(object, name);
  return value.is_boolean() ? value.get<bool>() : absent;
}

// The added tokens of a tokenizer.json.
class AddedTokenList {
 public:
  explicit AddedTokenList(io::Json& tokenizer)
      : vocabulary_(io::Member(io::Member(tokenizer, "model"), "vocab")),
        entries_(tokenizer["added_tokens"]),
        next_id_(std::ssize(vocabulary_)) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      places_[ContentOf(entries_[i])] = i;
      next_id_ = std::max(next_id_, IdOf(entries_[i]) + 1);
    }
  }

  bool changed() const { return changed_; }
  bool Has(const std::string& content) const {
    return places_.contains(content);
  }

  // One more than the largest id.
  int64_t Size() const {
    int64_t size = next_id_;
    for (const io::Json& id : vocabulary_)
      size = std::max(size, AsTokenId(id) + 1);
    return size;
  }

  // `content` must be one of the tokens.
  int64_t Find(const std::string& content) const {
    return IdOf(entries_[places_.at(content)]);
  }

  // A token that is already there keeps its other flags.
  void AddSpecial(const std::string& content) {
    Add(Has(content) ? entries_[places_.at(content)] : io::Json(content),
        /*special=*/true);
  }

  // As in transformers, a new token takes the next id whatever its file says,
  // and a known one takes the new flags.
  void Add(const io::Json& token, bool special) {
    const std::string content = ContentOf(token);
    if (content.empty()) return;
    const auto flag = [&](const char* name, bool absent) {
      return FlagOf(token, name, absent);
    };
    special = special || flag("special", false);
    io::Json entry = {{"content", content},
                      {"single_word", flag("single_word", false)},
                      {"lstrip", flag("lstrip", false)},
                      {"rstrip", flag("rstrip", false)},
                      {"normalized", flag("normalized", !special)},
                      {"special", special}};
    const auto [place, is_new] = places_.emplace(content, entries_.size());
    const io::Json& known = io::Member(vocabulary_, content);
    if (is_new) {
      entry["id"] = known.is_null() ? io::Json(next_id_++) : known;
    } else {
      entry["id"] = IdOf(entries_[place->second]);
    }
    changed_ |= std::exchange(entries_[place->second], entry) != entry;
  }

  io::Json ToDecoder() const {
    io::Json decoder = io::Json::object();
    for (io::Json entry : entries_) {
      const int64_t id = IdOf(entry);
      entry.erase("id");
      decoder[absl::StrCat(id)] = std::move(entry);
    }
    return decoder;
  }

 private:
  static int64_t AsTokenId(const io::Json& id) {
    return static_cast<int32_t>(io::AsInteger(id).value_or(0));
  }

  static int64_t IdOf(const io::Json& entry) {
    return AsTokenId(io::Member(entry, "id"));
  }

  const io::Json& vocabulary_;
  io::Json& entries_;
  int64_t next_id_;
  std::map<std::string, size_t> places_;
  bool changed_ = false;
};

// Every special token that the config names, in transformers' order.
std::vector<io::Json> SpecialTokensOf(const io::Json& config) {
  std::vector<io::Json> tokens;
  tokens.reserve(kRoles.size());
  for (const char* role : kRoles) tokens.push_back(io::Member(config, role));
  for (const auto& [key, value] : config.items()) {
    if (key.ends_with("_token")) tokens.push_back(value);
  }
  for (const char* key :
       {"extra_special_tokens", "additional_special_tokens"}) {
    for (const io::Json& token : io::Member(config, key))
      tokens.push_back(token);
  }
  return tokens;
}

// The older files count only if the config does not list the added tokens.
void AddListedTokens(const io::Json& special_map, const io::Json& added_file,
                     io::Json& config, AddedTokenList& added) {
  std::multimap<int64_t, io::Json> listed;
  if (config.contains(kDecoder)) {
    for (const auto& [key, token] : config[kDecoder].items()) {
      if (int64_t id = 0; absl::SimpleAtoi(key, &id)) listed.emplace(id, token);
    }
    for (const auto& [id, token] : listed) added.Add(token, /*special=*/false);
    return;
  }
  config.update(special_map);
  const std::vector<io::Json> specials = SpecialTokensOf(config);
  for (const auto& [content, id] : added_file.items()) {
    if (!added.Has(content))
      listed.emplace(io::AsInteger(id).value_or(0), content);
  }
  for (const auto& [id, token] : listed) {
    added.Add(token,
              std::ranges::count(specials, ContentOf(token), ContentOf) > 0);
  }
}

// Writes out the names that a class would give by default, since the export
// names no class. GPT-2's own files name neither a class nor a token.
void NameDefaultTokens(const AddedTokenList& added, io::Json& config) {
  const auto name = [&](const char* role, const char* content) {
    if (!config.contains(role) && added.Has(content)) config[role] = content;
  };
  const std::string type = ContentOf(io::Member(config, "tokenizer_class"));
  if (type.empty() || type.starts_with("GPT2")) {
    name("bos_token", "<|endoftext|>");
    name("unk_token", "<|endoftext|>");
  } else if (type.starts_with("Qwen2")) {
    name("pad_token", "<|endoftext|>");
    name("unk_token", "<|endoftext|>");
  } else if (type.starts_with("Llama")) {
    name("bos_token", "<s>");
    name("unk_token", "<unk>");
    config.emplace("padding_side", "left");
  } else if (type.starts_with("Gemma")) {
    name("bos_token", "<bos>");
    name("eos_token", "<eos>");
    name("pad_token", "<pad>");
    name("unk_token", "<unk>");
    config.emplace("padding_side", "left");
  }
  if (io::Member(config, "eos_token").is_null()) config.erase("eos_token");
  for (const char* usual : {"<|endoftext|>", "<|end_of_text|>", "</s>"}) {
    name("eos_token", usual);
  }
}

// A family's class puts the config's setting into a pre-tokenizer that is one
// ByteLevel. transformers 4 does so for any class, so the two are made to
// agree. Returns whether that changes the tokenizer.
bool SettlePrefixSpace(io::Json& tokenizer, io::Json& config) {
  const io::Json own =
      io::Member(io::Member(tokenizer, "pre_tokenizer"), kPrefixSpace);
  if (!own.is_boolean()) return false;
  const io::Json& type = io::Member(config, "tokenizer_class");
  if (type == kNeutralClass || type == "TokenizersBackend" ||
      !io::Member(config, kPrefixSpace).is_boolean()) {
    config[kPrefixSpace] = own;
  }
  tokenizer["pre_tokenizer"][kPrefixSpace] = config[kPrefixSpace];
  return config[kPrefixSpace] != own;
}

// Llama's class rebuilds the steps that mark spaces, in transformers 4 as well
// as 5, if the config sets add_prefix_space. Returns whether it does.
bool SettleSpaceMarks(const io::Json& config, io::Json& tokenizer) {
  if (!ContentOf(io::Member(config, "tokenizer_class")).starts_with("Llama") ||
      !io::Member(config, kPrefixSpace).is_boolean() ||
      io::Member(io::Member(tokenizer, "model"), "byte_fallback") != true ||
      io::Member(io::Member(tokenizer, "decoder"), "type") == "ByteLevel") {
    return false;
  }
  MarkSpaces(config[kPrefixSpace], FlagOf(config, "legacy", true), tokenizer);
  return true;
}

// The post-processor that add_bos_token and add_eos_token stand for.
io::Json TemplateOf(const io::Json& config, const AddedTokenList& added) {
  io::Json processor = {{"type", "TemplateProcessing"},
                        {"special_tokens", io::Json::object()}};
  const auto append = [&](const char* list, const char* text, int type) {
    const auto append_token = [&](const char* flag, bool absent,
                                  const char* role) {
      const std::string token = ContentOf(io::Member(config, role));
      if (!FlagOf(config, flag, absent) || !added.Has(token)) return;
      processor[list].push_back(
          {{"SpecialToken", {{"id", token}, {"type_id", type}}}});
      processor["special_tokens"][token] = {
          {"id", token},
          {"ids", io::Json::array({added.Find(token)})},
          {"tokens", io::Json::array({token})}};
    };
    append_token("add_bos_token", true, "bos_token");
    processor[list].push_back(
        {{"Sequence", {{"id", text}, {"type_id", type}}}});
    append_token("add_eos_token", false, "eos_token");
  };
  append("single", "A", 0);
  append("pair", "A", 0);
  append("pair", "B", 1);
  return processor;
}

// Parses the tokenizer.json, or else converts the tokenizer.model. That also
// gives `config` the tokens that it does not name.
absl::StatusOr<io::Json> ReadTree(const Companions& companions,
                                  const std::filesystem::path& path,
                                  io::Json& config) {
  if (companions.contains(kTokenizerFile)) {
    return ParseObject(companions.at(kTokenizerFile), path, io::kMaxJsonDepth);
  }
  if (!companions.contains(kSentencePieceFile)) {
    return Invalid(
        path.parent_path().native(), " has a tokenizer, but no ",
        kTokenizerFile, " or ", kSentencePieceFile,
        "; save one there with transformers, or give the data as input_ids in "
        "JSONL or as llm.c .bin files");
  }
  const absl::StatusOr<ConvertedTokenizer> converted =
      ConvertSentencePiece(companions.at(kSentencePieceFile));
  SW_RETURN_IF_ERROR(WithContext(converted.status(), path.native()));
  for (const auto& [role, token] : converted->roles)
    config.emplace(role, token);
  io::Json tokenizer = io::Json::parse(converted->json);
  MarkSpaces(FlagOf(config, kPrefixSpace, converted->prefix_space),
             FlagOf(config, "legacy", true), tokenizer);
  return tokenizer;
}

absl::Status CheckNewToken(const std::string& token) {
  // Dumping replaces what is not UTF-8.
  if (!token.empty() && io::Json::parse(Dump(token, -1)) == token)
    return absl::OkStatus();
  return Invalid("model.add_tokens has ", io::Show(token),
                 "; a token must be UTF-8 text, and not empty");
}

// The one class that takes a tokenizer.json as it is. Others put tokens round a
// text, or rebuild its pipeline, and differently in each version.
void NameNeutralClass(io::Json& config) {
  config["tokenizer_class"] = kNeutralClass;
  for (const char* key :
       {"add_bos_token", "add_eos_token", "auto_map", "from_slow"}) {
    config.erase(key);
  }
  // In version 4 it would add token_type_ids, which `generate` refuses.
  config.emplace("model_input_names",
                 io::Json::array({"input_ids", "attention_mask"}));
}

}  // namespace

absl::StatusOr<MergedTokenizer> MergeTokenizerFiles(
    Companions companions, const std::filesystem::path& path,
    std::span<const std::string> new_tokens) {
  const std::filesystem::path folder = path.parent_path();
  const bool is_converted = !companions.contains(kTokenizerFile);
  const auto parse = [&](const char* name) {
    return ParseCompanion(companions, folder, name);
  };
  SW_ASSIGN_OR_RETURN(io::Json config, parse(kTokenizerConfig));
  SW_ASSIGN_OR_RETURN(io::Json tokenizer, ReadTree(companions, path, config));
  SW_ASSIGN_OR_RETURN(const io::Json special_map, parse(kSpecialTokensFile));
  SW_ASSIGN_OR_RETURN(const io::Json added_file, parse(kAddedTokensFile));
  if (const io::Json& list = io::Member(tokenizer, "added_tokens");
      !list.is_null() &&
      !(list.is_array() && std::ranges::all_of(list, &io::Json::is_object))) {
    return Invalid(path.native(), ": 'added_tokens' must be a list of objects");
  }
  if (io::Member(config, "split_special_tokens") == true) {
    return Invalid((folder / kTokenizerConfig).native(),
                   ": split_special_tokens is not available in this version; "
                   "set it to false, or give the data as input_ids");
  }

  AddedTokenList added(tokenizer);
  AddListedTokens(special_map, added_file, config, added);
  for (const io::Json& token : SpecialTokensOf(config)) {
    if (!added.Has(ContentOf(token))) added.Add(token, /*special=*/true);
  }
  NameDefaultTokens(added, config);
  if (is_converted) tokenizer["post_processor"] = TemplateOf(config, added);
  const int64_t old_size = added.Size();
  for (const std::string& token : new_tokens) {
    SW_RETURN_IF_ERROR(CheckNewToken(token));
    added.AddSpecial(token);
  }
  // transformers may prefer this file, which cannot take new tokens.
  if (!new_tokens.empty()) companions.erase(kTekkenFile);
  config[kDecoder] = added.ToDecoder();
  // transformers 4 takes an object here only with a "__type".
  for (const char* role : kRoles) {
    if (io::Member(config, role).is_object())
      config[role] = ContentOf(config[role]);
  }
  if (config.contains("additional_special_tokens")) {
    for (io::Json& token : config["additional_special_tokens"]) {
      token = ContentOf(token);
    }
  }
  if (SettleSpaceMarks(config, tokenizer) ||
      SettlePrefixSpace(tokenizer, config) || added.changed() || is_converted) {
    companions[kTokenizerFile] = Dump(tokenizer, -1);
  }
  NameNeutralClass(config);
  companions[kTokenizerConfig] = Dump(config, 2);
  MergedTokenizer merged{.files = std::move(companions),
                         .old_size = old_size,
                         .size = added.Size()};
  merged.tree = std::move(tokenizer);
  if (std::string eos = ContentOf(io::Member(config, "eos_token"));
      !eos.empty()) {
    merged.eos_token = std::move(eos);
  }
  return merged;
}

}  // namespace shardwright::hf
