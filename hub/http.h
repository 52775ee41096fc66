// HTTP requests through libcurl, which is opened at the first of them.

#ifndef SHARDWRIGHT_HUB_HTTP_H_
#define SHARDWRIGHT_HUB_HTTP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/hub/settings.h"

namespace shardwright::hub {

struct HttpResponse {
  int status = 0;
  // The names are in lower case. The hub's own headers on a redirect, which
  // begin with "x-", carry over to the response that follows it.
  std::map<std::string, std::string> headers;

  bool ok() const { return status / 100 == 2; }
  std::string Header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  int64_t offset = 0;  // The server may ignore it, and answer with status 200.
  // It takes the body of a successful response, in pieces. An error ends the
  // request. Without it the request is a HEAD.
  std::function<absl::Status(const HttpResponse&, std::string_view)> receive;
  // It says whether a redirect is itself the answer, and so is not followed.
  std::function<bool(const HttpResponse&)> is_final;
};

// A client keeps its connections open between requests. It sends the token only
// to the scheme, host and port of the endpoint, wherever a redirect leads.
class HttpClient {
 public:
  explicit HttpClient(Settings settings) : settings_(std::move(settings)) {}

  // Any status that a server gives is a response. A failure of the network,
  // which may pass, is kUnavailable.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

 private:
  // Makes one request, and sets `redirect` to where it points, if anywhere.
  absl::Status SendTo(const std::string& url, const HttpRequest& request,
                      HttpResponse& response, std::string& redirect);

  Settings settings_;
  std::shared_ptr<void> handle_;
};

// Returns the host and port of `url`. Messages show no more of an address,
// since the rest may hold a password or a signature.
std::string HostOf(std::string_view url);

// Percent-encodes all but unreserved characters and those in `kept`.
std::string EscapeForUrl(std::string_view text, std::string_view kept = "");

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_HTTP_H_
