#ifndef SHARDWRIGHT_APP_CLI_MAIN_H_
#define SHARDWRIGHT_APP_CLI_MAIN_H_

namespace shardwright::cli {

// The `shardwright` command, with whatever the program has registered. Returns
// its exit status. It takes over SIGINT and SIGTERM for the whole process.
int Main(int argc, const char* const* argv);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_APP_CLI_MAIN_H_
