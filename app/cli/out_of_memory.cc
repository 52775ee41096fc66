#include "shardwright/app/cli/out_of_memory.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <string_view>
#include <system_error>
#include <tuple>

namespace shardwright::cli {
namespace {

std::terminate_handler standard_terminate = nullptr;

[[noreturn]] void ExitForMemory() {
  constexpr std::string_view kLine =
      "error: the host is out of memory; set a lower memory.device or "
      "memory.host, or raise the process's limits\n";
  std::ignore = write(STDERR_FILENO, kLine.data(), kLine.size());
  _exit(1);
}

// A thread's stack is memory too.
bool IsOutOfMemory(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    return true;
  } catch (const std::system_error& error) {
    return error.code() == std::errc::resource_unavailable_try_again ||
           error.code() == std::errc::not_enough_memory;
  } catch (...) {
    return false;
  }
  return false;
}

[[noreturn]] void OnTerminate() {
  if (IsOutOfMemory(std::current_exception())) ExitForMemory();
  standard_terminate();
  std::abort();
}

// oneDNN uses the null pointer of an allocation that has failed.
void OnSegmentationFault(int number) {
  if (errno == ENOMEM) ExitForMemory();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void ReportOutOfMemory() {
  standard_terminate = std::set_terminate(OnTerminate);
  std::signal(SIGSEGV, OnSegmentationFault);
}

}  // namespace shardwright::cli
