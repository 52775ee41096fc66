#include "shardwright/data/token_stream.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/data/cache_key.h"
#include "shardwright/data/encoding/text_file.h"
#include "shardwright/data/files/token_file.h"
#include "shardwright/io/json.h"

namespace shardwright::data {
namespace {

constexpr int64_t kTokenBytes = sizeof(int32_t);

// The tokens of one file.
struct Part {
  std::optional<TokenFile> file;  // Empty if they are in the cache.
  int64_t cached_at = 0;          // An offset in tokens.
  int64_t size = 0;
};

bool NeedsTokenizing(const DataFile& data, const Encoding& encoding) {
  const bool is_bytes =
      encoding.tokenizer.ok() && encoding.tokenizer->is_bytes();
  return data.format == Format::kText &&
         (!is_bytes || data.compression != Compression::kNone);
}

// The summary lists where each file's tokens end.
absl::StatusOr<std::string> StoreTexts(std::span<const DataFile> texts,
                                       bool end_the_stream,
                                       const Encoding& encoding, Entry& entry) {
  io::Json ends = io::Json::array();
  const TokenSink sink = [&](std::span<const int32_t> ids, bool ends_file) {
    SW_RETURN_IF_ERROR(entry.Append(std::as_bytes(ids)));
    if (ends_file) ends.push_back(entry.size() / kTokenBytes);
    return absl::OkStatus();
  };
  Pipeline pipeline(encoding.threads);
  absl::Status reading;
  for (const DataFile& data : texts) {
    const bool is_last = end_the_stream && &data == &texts.back();
    if (reading.ok())
      reading = EncodeText(data, encoding, is_last, sink, pipeline);
  }
  SW_RETURN_IF_ERROR(pipeline.Finish(reading));
  return ends.dump();
}

}  // namespace

struct TokenStream::Files {
  // Returns the offset in `cached` at which each of the tokenized files ends.
  absl::StatusOr<std::vector<int64_t>> Tokenize(std::span<const DataFile> files,
                                                const Encoding& encoding,
                                                const Cache& cache) {
    std::vector<DataFile> texts;
    std::ranges::copy_if(
        files, std::back_inserter(texts),
        [&](const DataFile& data) { return NeedsTokenizing(data, encoding); });
    if (texts.empty()) return std::vector<int64_t>();
    SW_ASSIGN_OR_RETURN(const CacheKey key, KeyOf(texts, encoding, cache));
    const bool end_the_stream = NeedsTokenizing(files.back(), encoding);
    Digest name;
    name.Add(absl::StrCat(key.name, end_the_stream ? " last" : ""));
    identity = name.Hex();
    SW_ASSIGN_OR_RETURN(cached, key.cache.Get(name.Hex(), [&](Entry& entry) {
      return StoreTexts(texts, end_the_stream, encoding, entry);
    }));
    SW_ASSIGN_OR_RETURN(const io::Json summary,
                        io::ParseJson(cached->summary()));
    return summary.get<std::vector<int64_t>>();
  }

  absl::Status ReadCached(int64_t offset, std::span<int32_t> tokens) const {
    SW_RETURN_IF_ERROR(
        cached->Read(offset * kTokenBytes, std::as_writable_bytes(tokens)));
    const auto is_token = [this](int32_t id) {
      return id >= 0 && id < vocab_size;
    };
    return std::ranges::all_of(tokens, is_token) ? absl::OkStatus()
                                                 : cached->Damaged();
  }

  std::vector<Part> parts;
  std::vector<int64_t> ends;  // The tokens up to the end of each part.
  std::shared_ptr<const Entry> cached;
  int64_t vocab_size = 0;
  // These two say what the tokens are: how text was tokenized, and which files.
  std::string identity;
  std::optional<std::string> stamp;
  bool has_text = false;
  bool ends_texts = false;
};

TokenStream::TokenStream(std::shared_ptr<const Files> files, int64_t begin,
                         int64_t size)
    : files_(std::move(files)), begin_(begin), size_(size) {}

absl::StatusOr<TokenStream> TokenStream::Open(std::span<const DataFile> files,
                                              const Encoding& encoding,
                                              const Cache& cache) {
  auto all = std::make_shared<Files>();
  all->vocab_size = encoding.vocab_size;
  std::vector<io::InputFile> inputs;
  for (const DataFile& data : files) inputs.push_back(data.file);
  all->stamp = StampOf(inputs);
  SW_ASSIGN_OR_RETURN(const std::vector<int64_t> cached_ends,
                      all->Tokenize(files, encoding, cache));
  auto cached_end = cached_ends.begin();
  int64_t cached_at = 0;
  int64_t size = 0;
  for (const DataFile& data : files) {
    const bool is_text = data.format == Format::kText;
    if (NeedsTokenizing(data, encoding)) {
      all->parts.push_back(
          {.cached_at = cached_at, .size = *cached_end - cached_at});
      cached_at = *cached_end++;
    } else {
      SW_ASSIGN_OR_RETURN(const TokenFile file,
                          (is_text ? TokenFile::OfBytes : TokenFile::OfTokens)(
                              data.file, encoding.vocab_size));
      all->parts.push_back({.file = file, .size = file.size()});
    }
    size += all->parts.back().size;
    all->ends.push_back(size);
    all->has_text |= is_text;
    all->ends_texts |= is_text && &data != &files.back();
  }
  return TokenStream(std::move(all), 0, size);
}

int64_t TokenStream::EndOfFile(size_t file) const { return files_->ends[file]; }

std::optional<std::string> TokenStream::MemoKey() const {
  constexpr int64_t kFewestTokens = int64_t{1} << 22;
  if (!files_->stamp || size_ < kFewestTokens) return std::nullopt;
  Digest key;
  key.Add(absl::StrCat(files_->identity, " ", *files_->stamp, " ",
                       files_->vocab_size, " ", begin_, " ", size_));
  return key.Hex();
}

bool TokenStream::has_text() const { return files_->has_text; }

bool TokenStream::ends_texts() const { return files_->ends_texts; }

TokenStream TokenStream::Slice(int64_t begin, int64_t end) const {
  return {files_, begin_ + begin, end - begin};
}

absl::Status TokenStream::Read(int64_t offset,
                               std::span<int32_t> tokens) const {
  if (offset < 0 || std::ssize(tokens) > size_ - offset) {
    return Internal("cannot read ", tokens.size(), " tokens at ", offset,
                    " of a stream of ", size_);
  }
  int64_t position = begin_ + offset;
  auto end = std::ranges::upper_bound(files_->ends, position);
  for (; !tokens.empty(); ++end) {
    const Part& part = files_->parts[end - files_->ends.begin()];
    const int64_t left = *end - position;
    const int64_t first = part.size - left;
    const auto piece =
        tokens.first(std::min<int64_t>(left, std::ssize(tokens)));
    SW_RETURN_IF_ERROR(part.file
                           ? part.file->Read(first, piece)
                           : files_->ReadCached(part.cached_at + first, piece));
    tokens = tokens.subspan(piece.size());
    position += std::ssize(piece);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::data
