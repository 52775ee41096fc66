#ifndef SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_
#define SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_

#include <chrono>
#include <iostream>
#include <string>
#include <thread>

namespace shardwright::trainer {

// Reports every few seconds, for as long as it lives, that some work goes on.
// Of a launcher's processes only the first reports, even if the command does
// not join them in a job.
class Heartbeat {
 public:
  // `work` opens each line, as in "Planning: 4 s so far". Work that ends before
  // `first` is silent.
  explicit Heartbeat(std::string work, std::ostream& out = std::cerr,
                     std::chrono::seconds first = std::chrono::seconds(2));

 private:
  std::jthread thread_;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_
