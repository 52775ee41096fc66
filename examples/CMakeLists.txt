# Builds the examples against the unpacked archive. See docs/linking.md.
cmake_minimum_required(VERSION 3.20)
project(examples CXX)

find_package(Shardwright 0.1 REQUIRED)

foreach(name spirals transformer simpo custom_op custom_pass custom_trainer)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE Shardwright::shardwright)
endforeach()
