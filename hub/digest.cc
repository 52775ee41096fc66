#include "shardwright/hub/digest.h"

#include <fstream>
#include <memory>
#include <string>
#include <system_error>

#include "absl/strings/escaping.h"
#include "openssl/evp.h"
#include "shardwright/base/status.h"
#include "shardwright/hub/name.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::hub {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

struct CryptoLibrary : SharedLibrary {
  CryptoLibrary()
      : SharedLibrary("libcrypto.so.3", "/usr/local/lib", "EVP_MD_CTX_new") {}

  SW_IMPORT(EVP_DigestFinal_ex);
  SW_IMPORT(EVP_DigestInit_ex);
  SW_IMPORT(EVP_DigestUpdate);
  SW_IMPORT(EVP_MD_CTX_free);
  SW_IMPORT(EVP_MD_CTX_new);
  SW_IMPORT(EVP_sha1);
  SW_IMPORT(EVP_sha256);
};

// Returns the hash of `prefix` and the file's bytes, in hexadecimal.
absl::StatusOr<std::string> HashFile(const CryptoLibrary& crypto,
                                     const EVP_MD* kind,
                                     std::string_view prefix,
                                     const std::filesystem::path& path) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(
      crypto.EVP_MD_CTX_new(), crypto.EVP_MD_CTX_free);
  if (!context || crypto.EVP_DigestInit_ex(context.get(), kind, nullptr) != 1) {
    return Internal("libcrypto cannot hash ", path.native());
  }
  crypto.EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
  std::ifstream file(path, std::ios::binary);
  std::string piece(size_t{1} << 20, '\0');
  while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
    crypto.EVP_DigestUpdate(context.get(), piece.data(), file.gcount());
  }
  if (!file.eof()) return Internal("cannot read ", path.native());
  unsigned size = 0;
  crypto.EVP_DigestFinal_ex(
      context.get(), reinterpret_cast<unsigned char*>(piece.data()), &size);
  return absl::BytesToHexString(piece.substr(0, size));
}

}  // namespace

bool IsDigest(std::string_view etag) {
  return IsHex(etag, kSha1Digits) || IsHex(etag, kSha256Digits);
}

absl::StatusOr<bool> HasDigest(const std::filesystem::path& file,
                               std::string_view etag) {
  SW_ASSIGN_OR_RETURN(const CryptoLibrary* const crypto,
                      SharedLibrary::Get<CryptoLibrary>());
  if (etag.size() == kSha1Digits) {
    std::error_code error;
    std::string header =
        absl::StrCat("blob ", std::filesystem::file_size(file, error));
    header.push_back('\0');
    SW_ASSIGN_OR_RETURN(const std::string of_blob,
                        HashFile(*crypto, crypto->EVP_sha1(), header, file));
    if (of_blob == etag) return true;
  }
  // A mirror that is not a git server may give the SHA-1 of the bytes alone.
  const EVP_MD* const kind =
      etag.size() == kSha1Digits ? crypto->EVP_sha1() : crypto->EVP_sha256();
  SW_ASSIGN_OR_RETURN(const std::string plain,
                      HashFile(*crypto, kind, "", file));
  return plain == etag;
}

}  // namespace shardwright::hub
