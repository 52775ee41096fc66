// A timed step, written out.

#ifndef SHARDWRIGHT_APP_REPORT_STEP_TRACE_H_
#define SHARDWRIGHT_APP_REPORT_STEP_TRACE_H_

#include <string>

#include "shardwright/engine/timeline.h"

namespace shardwright::report {

// Writes the JSON trace format that Perfetto and chrome://tracing open: a
// process for each rank, and a thread for each stream.
std::string ToTraceEvents(const Timeline& timeline);

// Measured against predicted time, by stream and op, as the mean over the
// ranks. The longest comes first.
std::string ToOpTable(const Timeline& timeline);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_STEP_TRACE_H_
