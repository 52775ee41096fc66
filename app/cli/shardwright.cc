#include "shardwright/app/cli/main.h"

int main(int argc, char** argv) { return shardwright::cli::Main(argc, argv); }
