#include "shardwright/data/files/decompressor.h"

#include <algorithm>
#include <limits>

#include "shardwright/base/status.h"
#include "shardwright/data/files/limits.h"
#include "zlib.h"
#include "zstd.h"

namespace shardwright::data {
namespace {

class GzipDecompressor final : public Decompressor {
 public:
  ~GzipDecompressor() override { inflateEnd(&stream_); }

  bool Start() {
    constexpr int kWithGzipHeader = 16;
    return inflateInit2(&stream_, MAX_WBITS + kWithGzipHeader) == Z_OK;
  }

  absl::StatusOr<bool> Step(std::string_view& input,
                            std::span<char>& output) override {
    const auto clamp = [](size_t size) -> uInt {
      return std::min<size_t>(size, std::numeric_limits<uInt>::max());
    };
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = clamp(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = clamp(output.size());
    const int code = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(clamp(input.size()) - stream_.avail_in);
    output = output.subspan(clamp(output.size()) - stream_.avail_out);
    if (code == Z_OK || code == Z_BUF_ERROR) return false;
    if (code != Z_STREAM_END) {
      return Invalid(stream_.msg != nullptr ? stream_.msg : zError(code));
    }
    inflateReset(&stream_);
    return true;
  }

 private:
  z_stream stream_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  ~ZstdDecompressor() override { ZSTD_freeDCtx(context_); }

  bool Start() {
    return context_ != nullptr &&
           ZSTD_isError(ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax,
                                               kMaxDecoderBytesLog2)) == 0;
  }

  absl::StatusOr<bool> Step(std::string_view& input,
                            std::span<char>& output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t code = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_isError(code) != 0) return Invalid(ZSTD_getErrorName(code));
    input.remove_prefix(from.pos);
    output = output.subspan(to.pos);
    return code == 0;
  }

 private:
  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

template <typename Kind>
absl::StatusOr<std::unique_ptr<Decompressor>> StartDecompressor() {
  auto decompressor = std::make_unique<Kind>();
  if (!decompressor->Start()) return Internal("cannot start a decompressor");
  return decompressor;
}

}  // namespace

std::string_view NameOf(Compression compression) {
  return compression == Compression::kGzip ? "gzip" : "zstd";
}

absl::StatusOr<std::unique_ptr<Decompressor>> Decompressor::Create(
    Compression compression) {
  return compression == Compression::kGzip
             ? StartDecompressor<GzipDecompressor>()
             : StartDecompressor<ZstdDecompressor>();
}

}  // namespace shardwright::data
