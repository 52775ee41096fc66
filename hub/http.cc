#include "shardwright/hub/http.h"

#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "curl/curl.h"
#include "shardwright/base/status.h"
#include "shardwright/base/version.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::hub {
namespace {

struct CurlLibrary : SharedLibrary {
  CurlLibrary()
      : SharedLibrary("libcurl.so.4", "/usr/local/lib", "curl_easy_init") {}

  SW_IMPORT(curl_easy_cleanup);
  SW_IMPORT(curl_easy_getinfo);
  SW_IMPORT(curl_easy_init);
  SW_IMPORT(curl_easy_perform);
  SW_IMPORT(curl_easy_reset);
  SW_IMPORT(curl_easy_setopt);
  SW_IMPORT(curl_easy_strerror);
  SW_IMPORT(curl_slist_append);
  SW_IMPORT(curl_slist_free_all);
};

// What libcurl's callbacks share during one request.
struct Transfer {
  const HttpRequest& request;
  HttpResponse& response;
  absl::Status received;
};

size_t OnHeader(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  HttpResponse& response = transfer->response;
  // A proxy's answer, or an interim one, comes before the last status line.
  if (line.starts_with("HTTP/")) {
    std::erase_if(response.headers, [](const auto& header) {
      return !header.first.starts_with("x-");
    });
    const std::string_view code = line.substr(line.find(' ') + 1, 3);
    if (!absl::SimpleAtoi(code, &response.status)) response.status = 0;
  } else if (const size_t colon = line.find(':');
             colon != std::string_view::npos) {
    response.headers.emplace(
        absl::AsciiStrToLower(line.substr(0, colon)),
        absl::StripAsciiWhitespace(line.substr(colon + 1)));
  }
  return size;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  if (!transfer->response.ok() || !transfer->request.receive) return size;
  transfer->received =
      transfer->request.receive(transfer->response, {data, size});
  return transfer->received.ok() ? size : 0;
}

// Returns "https://host:port" as `url` spells it.
std::string_view OriginOf(std::string_view url) {
  return url.substr(0, url.find_first_of("/?#", url.find("//") + 2));
}

absl::Status ExplainFailure(CURLcode code, std::string_view url,
                            std::string_view detail) {
  const std::string message =
      absl::StrCat("the connection to ", HostOf(url), " failed (", detail, ")");
  if (code == CURLE_PEER_FAILED_VERIFICATION ||
      code == CURLE_SSL_CACERT_BADFILE) {
    return Invalid(message,
                   "; set SSL_CERT_FILE to the certificates that you trust");
  }
  return absl::UnavailableError(message);
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  constexpr int kMaxRedirects = 10;
  HttpResponse response;
  std::string url = request.url;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    std::string next;
    SW_RETURN_IF_ERROR(SendTo(url, request, response, next));
    if (next.empty() || (request.is_final && request.is_final(response))) {
      return response;
    }
    if (!next.starts_with("https://") &&
        !(next.starts_with("http://") && url.starts_with("http://"))) {
      return Internal(HostOf(url),
                      " redirects to an address that is not HTTPS");
    }
    url = std::move(next);
  }
  return Internal(HostOf(request.url), " redirects more than ", kMaxRedirects,
                  " times");
}

absl::Status HttpClient::SendTo(const std::string& url,
                                const HttpRequest& request,
                                HttpResponse& response, std::string& redirect) {
  SW_ASSIGN_OR_RETURN(const CurlLibrary* const curl,
                      SharedLibrary::Get<CurlLibrary>());
  if (!handle_) handle_.reset(curl->curl_easy_init(), curl->curl_easy_cleanup);
  if (!handle_) return Internal("libcurl cannot start");
  CURL* const handle = handle_.get();
  curl->curl_easy_reset(handle);
  // The parentheses keep curl.h's macro of this name from applying.
  const auto set = [&](CURLoption option, auto value) {
    (curl->curl_easy_setopt)(handle, option, value);
  };

  std::vector<std::string> lines = {
      absl::StrCat("User-Agent: shardwright/", kVersion),
      // Sizes and offsets must be those of the file itself.
      "Accept-Encoding: identity"};
  if (request.offset > 0) {
    lines.push_back(absl::StrCat("Range: bytes=", request.offset, "-"));
  }
  if (!settings_.token.empty() &&
      OriginOf(url) == OriginOf(settings_.endpoint)) {
    lines.push_back("Authorization: Bearer " + settings_.token);
  }
  curl_slist* headers = nullptr;
  for (const std::string& line : lines) {
    headers = curl->curl_slist_append(headers, line.c_str());
  }

  Transfer transfer{request, response};
  std::array<char, CURL_ERROR_SIZE> detail = {};
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_ERRORBUFFER, detail.data());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_HEADERFUNCTION, OnHeader);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, OnBody);
  set(CURLOPT_WRITEDATA, &transfer);
  if (request.receive) {
    set(CURLOPT_BUFFERSIZE, 512L << 10);
    set(CURLOPT_CONNECTTIMEOUT, settings_.download_timeout.count());
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, settings_.download_timeout.count());
  } else {
    set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_TIMEOUT, settings_.metadata_timeout.count());
  }
  if (!settings_.certificate_file.empty()) {
    set(CURLOPT_CAINFO, settings_.certificate_file.c_str());
    set(CURLOPT_PROXY_CAINFO, settings_.certificate_file.c_str());
  }
  if (!settings_.certificate_folder.empty()) {
    set(CURLOPT_CAPATH, settings_.certificate_folder.c_str());
    if (settings_.certificate_file.empty()) set(CURLOPT_CAINFO, nullptr);
  }

  const CURLcode code = curl->curl_easy_perform(handle);
  const char* location = nullptr;
  (curl->curl_easy_getinfo)(handle, CURLINFO_REDIRECT_URL, &location);
  if (location != nullptr) redirect = location;
  curl->curl_easy_reset(handle);  // It points into this frame.
  curl->curl_slist_free_all(headers);
  SW_RETURN_IF_ERROR(transfer.received);
  if (code == CURLE_OK) return absl::OkStatus();
  return ExplainFailure(
      code, url,
      detail[0] == '\0' ? curl->curl_easy_strerror(code) : detail.data());
}

std::string HostOf(std::string_view url) {
  const std::string_view origin = OriginOf(url);
  return std::string(origin.substr(origin.find_last_of("/@") + 1));
}

std::string EscapeForUrl(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c) ||
        absl::StrContains(kept, c)) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace shardwright::hub
