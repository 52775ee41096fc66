#include "shardwright/train/data/token_stream.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <system_error>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/train/data/token_file.h"
#include "shardwright/train/files/input.h"

namespace shardwright::data {
namespace {

absl::StatusOr<std::vector<TokenFile>> OpenFiles(
    std::span<const std::string> patterns, int64_t vocab_size) {
  if (patterns.empty()) return Invalid("no file is given");
  std::vector<TokenFile> opened;
  for (const std::string& pattern : patterns) {
    if (std::error_code error; std::filesystem::is_directory(pattern, error)) {
      return Invalid(pattern,
                     ": is a folder; name its files with a glob, as in ",
                     (std::filesystem::path(pattern) / "*.txt").native());
    }
    SW_ASSIGN_OR_RETURN(const auto paths, files::ExpandGlob(pattern));
    for (const std::string& path : paths) {
      SW_ASSIGN_OR_RETURN(TokenFile file, TokenFile::Open(path, vocab_size));
      opened.push_back(std::move(file));
    }
  }
  return opened;
}

absl::Status Scan(std::span<const TokenFile> files, int64_t budget) {
  int64_t total = 0;
  for (const TokenFile& file : files) total += file.size() * file.token_bytes();
  const int64_t share = total <= budget ? budget : budget / std::ssize(files);
  for (const TokenFile& file : files) {
    SW_RETURN_IF_ERROR(file.Scan(share / file.token_bytes()));
  }
  return absl::OkStatus();
}

}  // namespace

struct TokenStream::Files {
  std::vector<TokenFile> files;
  std::vector<int64_t> ends;  // The tokens up to the end of each file.
};

TokenStream::TokenStream(std::shared_ptr<const Files> files, int64_t begin,
                         int64_t size)
    : files_(std::move(files)), begin_(begin), size_(size) {}

absl::StatusOr<TokenStream> TokenStream::Open(
    std::span<const std::string> patterns, int64_t vocab_size,
    int64_t scan_bytes) {
  auto all = std::make_shared<Files>();
  SW_ASSIGN_OR_RETURN(all->files, OpenFiles(patterns, vocab_size));
  SW_RETURN_IF_ERROR(Scan(all->files, scan_bytes));
  int64_t size = 0;
  for (const TokenFile& file : all->files) {
    size += file.size();
    all->ends.push_back(size);
  }
  return TokenStream(std::move(all), 0, size);
}

bool TokenStream::has_text() const {
  return std::ranges::any_of(files_->files, &TokenFile::is_text);
}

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
    const TokenFile& file = files_->files[end - files_->ends.begin()];
    const int64_t left = *end - position;
    const int64_t count = std::min<int64_t>(left, std::ssize(tokens));
    SW_RETURN_IF_ERROR(file.Read(file.size() - left, tokens.first(count)));
    tokens = tokens.subspan(count);
    position += count;
  }
  return absl::OkStatus();
}

}  // namespace shardwright::data
