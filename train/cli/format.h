// Numbers, written for people.

#ifndef SHARDWRIGHT_TRAIN_CLI_FORMAT_H_
#define SHARDWRIGHT_TRAIN_CLI_FORMAT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace shardwright::cli {

double Ratio(int64_t part, int64_t whole);

// "1 sample", "2 samples".
std::string Plural(int64_t count, std::string_view noun);

// "640", "52.4K", "8.03B".
std::string FormatCount(double count);

// "40%", "<1%", ">99%". Only an exact share is "all" or "none".
std::string FormatShare(int64_t part, int64_t whole);

// "850 us", "12.3 ms", "4.56 s".
std::string FormatSeconds(double seconds);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_FORMAT_H_
