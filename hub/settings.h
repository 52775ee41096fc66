#ifndef SHARDWRIGHT_HUB_SETTINGS_H_
#define SHARDWRIGHT_HUB_SETTINGS_H_

#include <chrono>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace shardwright::hub {

// Where the hub and its cache are. docs/hub.md lists the variables.
struct Settings {
  // Reads the variables that huggingface_hub reads, with its defaults.
  static absl::StatusOr<Settings> FromEnvironment();

  std::string endpoint;  // It does not end with a slash.
  std::filesystem::path cache;
  // It is a secret: only HttpClient may read it, to send it to `endpoint`.
  std::string token;
  bool offline = false;
  bool shows_progress = true;
  bool makes_links = true;
  // The first limits a request for a file's headers, and the second the silence
  // in a download.
  std::chrono::seconds metadata_timeout{10};
  std::chrono::seconds download_timeout{10};
  // The wait before the first retry. Each later one is twice as long.
  std::chrono::milliseconds retry_delay{500};
  // With neither of these, libcurl looks where it was built to.
  std::string certificate_file;
  std::string certificate_folder;
};

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_SETTINGS_H_
