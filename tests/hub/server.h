// An HTTP server on loopback, for tests.

#ifndef SHARDWRIGHT_TESTS_HUB_SERVER_H_
#define SHARDWRIGHT_TESTS_HUB_SERVER_H_

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace shardwright::testing {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;  // The names are in lower case.
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  // Only so many bytes of the body are sent. The connection then closes, or if
  // the reply `stalls`, stays silent until the client closes it.
  size_t cut = std::string::npos;
  bool stalls = false;
};

// Answers one request at a time, each on its own connection.
class Server {
 public:
  explicit Server(std::function<Reply(const Request&)> answer);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  std::string url() const;
  // Returns the requests since the last call.
  std::vector<Request> TakeRequests();

 private:
  void Serve(int connection);

  std::function<Reply(const Request&)> answer_;
  int socket_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_HUB_SERVER_H_
