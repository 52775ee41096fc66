// Numbers, written for people.

#ifndef SHARDWRIGHT_APP_REPORT_FORMAT_H_
#define SHARDWRIGHT_APP_REPORT_FORMAT_H_

#include <cstdint>
#include <string>

namespace shardwright::report {

double Ratio(int64_t part, int64_t whole);

// Returns text such as "640", "52.4K" or "8.03B".
std::string FormatCount(double count);

// Returns text such as "40%", "<1%" or ">99%". Only an exact share is "all" or
// "none".
std::string FormatShare(int64_t part, int64_t whole);

// Returns text such as "850 us", "12.3 ms" or "4.56 s".
std::string FormatSeconds(double seconds);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_FORMAT_H_
