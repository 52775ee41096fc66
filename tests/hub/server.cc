#include "shardwright/tests/hub/server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"

namespace shardwright::testing {
namespace {

Request ReadRequest(int connection) {
  std::string text;
  for (char c = 0;
       !text.ends_with("\r\n\r\n") && read(connection, &c, 1) > 0;) {
    text += c;
  }
  Request request;
  std::istringstream lines(text);
  lines >> request.method >> request.path;
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) continue;
    request.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
        absl::StripAsciiWhitespace(line.substr(colon + 1));
  }
  return request;
}

}  // namespace

Server::Server(std::function<Reply(const Request&)> answer)
    : answer_(std::move(answer)),
      socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  REQUIRE(bind(socket_, generic, size) == 0);
  REQUIRE(listen(socket_, SOMAXCONN) == 0);
  REQUIRE(getsockname(socket_, generic, &size) == 0);
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    while (true) {
      const int connection = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
      if (connection < 0) return;
      Serve(connection);
      close(connection);
    }
  });
}

Server::~Server() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::string Server::url() const {
  return absl::StrCat("http://127.0.0.1:", port_);
}

std::vector<Request> Server::TakeRequests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void Server::Serve(int connection) {
  const Request request = ReadRequest(connection);
  {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
  }
  Reply reply = answer_(request);
  reply.headers.emplace("Content-Length", absl::StrCat(reply.body.size()));
  std::string text =
      absl::StrCat("HTTP/1.1 ", reply.status, " -\r\nConnection: close\r\n");
  for (const auto& [name, value] : reply.headers) {
    absl::StrAppend(&text, name, ": ", value, "\r\n");
  }
  absl::StrAppend(
      &text, "\r\n",
      request.method == "HEAD" ? "" : reply.body.substr(0, reply.cut));
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  for (char c = 0; reply.stalls && read(connection, &c, 1) > 0;) continue;
}

}  // namespace shardwright::testing
