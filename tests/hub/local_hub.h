#ifndef SHARDWRIGHT_TESTS_HUB_LOCAL_HUB_H_
#define SHARDWRIGHT_TESTS_HUB_LOCAL_HUB_H_

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "shardwright/tests/hub/server.h"

namespace shardwright::testing {

// A hub with the one model org/tiny. As the real one does, it redirects a
// request for a small file to another path, and one for weights to a CDN.
class LocalHub {
 public:
  using Files = std::map<std::string, std::string>;
  using Fault = std::function<void(const Request&, Reply&)>;

  LocalHub();

  // Adds a commit, moves `branch` to it, and returns its hash.
  std::string Commit(const Files& files, const std::string& branch = "main");
  // From now on `fault` may change each reply of the hub and of the CDN.
  void SetFault(Fault fault);

  // Returns the names of the files whose content was asked for since the last
  // call, each with its range if it had one. It takes both servers' requests.
  std::vector<std::string> TakeDownloads();

  // The variables that lead a program here, with its cache in `home`/hub.
  std::map<std::string, std::string> Environment(const std::string& home) const;

  Server& hub() { return hub_; }
  Server& cdn() { return cdn_; }

 private:
  Reply Answer(const Request& request);
  Reply Resolve(const std::string& revision, const std::string& file) const;
  Reply List(const std::string& commit, const std::string& folder) const;

  std::mutex mutex_;
  std::map<std::string, Files> commits_;
  std::map<std::string, std::string> branches_;
  Fault fault_;
  Server hub_;
  Server cdn_;
};

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_HUB_LOCAL_HUB_H_
