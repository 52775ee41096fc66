#ifndef SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_
#define SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_

#include <string>
#include <thread>

namespace shardwright::trainer {

// Says every few seconds, for as long as it lives, that some work goes on. Work
// of under two seconds is silent.
class Heartbeat {
 public:
  // `work` opens each line, as in "Planning: 4 s".
  explicit Heartbeat(std::string work);

 private:
  std::jthread thread_;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_HEARTBEAT_H_
