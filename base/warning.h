#ifndef SHARDWRIGHT_BASE_WARNING_H_
#define SHARDWRIGHT_BASE_WARNING_H_

#include <string>

namespace shardwright {

// Writes "warning: <message>" to standard error, unless this process has
// written it before. It is for a slower way that was taken in place of an
// error.
void WarnOnce(const std::string& message);

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_WARNING_H_
