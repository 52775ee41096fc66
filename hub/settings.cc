#include "shardwright/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "shardwright/base/status.h"

namespace shardwright::hub {
namespace {

// Returns the first of the variables that is not empty.
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool IsOn(std::initializer_list<const char*> names) {
  const std::string value = absl::AsciiStrToUpper(Variable(names));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::filesystem::path HomeFolder() {
  if (std::string home = Variable({"HOME"}); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user == nullptr ? "/" : user->pw_dir;
}

// Expands $NAME and ${NAME}. One that is not set stays, as it does in Python.
std::string ExpandVariables(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const bool braced = text.substr(at).starts_with("${");
    const size_t start = at + (braced ? 2 : 1);
    size_t end = start;
    while (text[at] == '$' && end < text.size() &&
           (absl::ascii_isalnum(text[end]) || text[end] == '_')) {
      ++end;
    }
    const char* value =
        std::getenv(std::string(text.substr(start, end - start)).c_str());
    if (value == nullptr || (braced && !text.substr(end).starts_with('}'))) {
      result += text[at++];
    } else {
      result += value;
      at = end + (braced ? 1 : 0);
    }
  }
  return result;
}

std::filesystem::path PathIn(std::initializer_list<const char*> names,
                             const std::filesystem::path& otherwise) {
  std::string text = Variable(names);
  if (text.empty()) return otherwise;
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, HomeFolder());
  std::error_code error;
  return std::filesystem::absolute(ExpandVariables(text), error);
}

absl::Status ReadTimeout(const char* name, std::chrono::seconds& timeout) {
  // libcurl refuses a limit whose milliseconds overflow an int.
  constexpr int64_t kLongest = 86'400;
  const std::string text = Variable({name});
  int64_t seconds = 0;
  if (!text.empty() && (!absl::SimpleAtoi(text, &seconds) || seconds < 0)) {
    return Invalid(name, " is '", text, "', and must be a count of seconds");
  }
  if (seconds > 0) timeout = std::chrono::seconds(std::min(seconds, kLongest));
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadToken(const std::filesystem::path& home) {
  if (IsOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::string source = "HF_TOKEN";
  if (token.empty()) {
    source = PathIn({"HF_TOKEN_PATH"}, home / "token");
    std::getline(std::ifstream(source) >> std::ws, token);
  }
  absl::StripAsciiWhitespace(&token);
  // A line break would end the header that carries it.
  if (std::ranges::all_of(token, absl::ascii_isgraph)) return token;
  return Invalid(source,
                 " has a space or another character that no token has; copy "
                 "the token again");
}

// The libcurl of a package knows only the folder that it was built in.
std::string SystemCertificates() {
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt",
                           "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return "";
}

}  // namespace

absl::StatusOr<Settings> Settings::FromEnvironment() {
  const std::filesystem::path home =
      PathIn({"HF_HOME"}, PathIn({"XDG_CACHE_HOME"}, HomeFolder() / ".cache") /
                              "huggingface");
  Settings settings{
      .endpoint = Variable({"HF_ENDPOINT"}),
      .cache = PathIn({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .offline = IsOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .shows_progress = !IsOn({"HF_HUB_DISABLE_PROGRESS_BARS"}),
      .makes_links = !IsOn({"HF_HUB_DISABLE_SYMLINKS"}),
      .certificate_file =
          Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
      .certificate_folder = Variable({"SSL_CERT_DIR"})};

  std::string& endpoint = settings.endpoint;
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    return Invalid(
        "HF_ENDPOINT must be an address that begins with https:// "
        "or http://");
  }
  // REQUESTS_CA_BUNDLE may name a folder.
  if (std::error_code error;
      std::filesystem::is_directory(settings.certificate_file, error)) {
    settings.certificate_folder = std::exchange(settings.certificate_file, "");
  }
  if (settings.certificate_file.empty()) {
    settings.certificate_file = SystemCertificates();
  }
  SW_RETURN_IF_ERROR(
      ReadTimeout("HF_HUB_ETAG_TIMEOUT", settings.metadata_timeout));
  SW_RETURN_IF_ERROR(
      ReadTimeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout));
  SW_ASSIGN_OR_RETURN(settings.token, ReadToken(home));
  return settings;
}

}  // namespace shardwright::hub
