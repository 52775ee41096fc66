#include "shardwright/data/token_stream.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/files/token_file.h"
#include "shardwright/io/spool.h"

namespace shardwright::data {
namespace {

constexpr int64_t kTokenBytes = sizeof(int32_t);

// The tokens of one file.
struct Part {
  std::optional<TokenFile> file;  // Empty if they are in the spool.
  int64_t spooled_at = 0;
  int64_t size = 0;
};

absl::StatusOr<Part> OpenPart(const DataFile& data, const Encoding& encoding,
                              bool is_last, io::Spool& spool) {
  const bool is_text = data.format == Format::kText;
  if (!is_text || (encoding.tokenizer.ok() && encoding.tokenizer->is_bytes())) {
    SW_ASSIGN_OR_RETURN(const TokenFile file,
                        (is_text ? TokenFile::OfBytes : TokenFile::OfTokens)(
                            data.file, encoding.vocab_size));
    return Part{.file = file, .size = file.size()};
  }
  const int64_t start = spool.size();
  SW_RETURN_IF_ERROR(EncodeFile(data.file, encoding, is_last,
                                [&](std::span<const int32_t> ids) {
                                  return spool.Append(std::as_bytes(ids));
                                }));
  return Part{.spooled_at = start,
              .size = (spool.size() - start) / kTokenBytes};
}

}  // namespace

struct TokenStream::Files {
  std::vector<Part> parts;
  std::vector<int64_t> ends;  // The tokens up to the end of each part.
  io::Spool spool;
  bool has_text = false;
  bool ends_texts = false;
};

TokenStream::TokenStream(std::shared_ptr<const Files> files, int64_t begin,
                         int64_t size)
    : files_(std::move(files)), begin_(begin), size_(size) {}

absl::StatusOr<TokenStream> TokenStream::Open(std::span<const DataFile> files,
                                              const Encoding& encoding) {
  auto all = std::make_shared<Files>();
  int64_t size = 0;
  for (const DataFile& file : files) {
    const bool is_last = &file == &files.back();
    SW_ASSIGN_OR_RETURN(all->parts.emplace_back(),
                        OpenPart(file, encoding, is_last, all->spool));
    size += all->parts.back().size;
    all->ends.push_back(size);
    all->has_text |= file.format == Format::kText;
    all->ends_texts |= file.format == Format::kText && !is_last;
  }
  return TokenStream(std::move(all), 0, size);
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
    SW_RETURN_IF_ERROR(
        part.file ? part.file->Read(first, piece)
                  : files_->spool.Read(part.spooled_at + (first * kTokenBytes),
                                       std::as_writable_bytes(piece)));
    tokens = tokens.subspan(piece.size());
    position += std::ssize(piece);
  }
  return absl::OkStatus();
}

}  // namespace shardwright::data
