cmake_minimum_required(VERSION 3.18...3.31)
project(samepage LANGUAGES CXX)

find_program(GO go REQUIRED)
find_program(MAKE make REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

set(C_BINDING ${PROJECT_SOURCE_DIR}/../c)
add_custom_target(library ALL COMMAND ${MAKE} -C ${C_BINDING} library GO=${GO} BUILD=${PROJECT_BINARY_DIR}/c VERBATIM)

include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION) # inlines nanobind's accessors

# It is not linked to the library, which would start Go's runtime on import.
nanobind_add_module(_native NOMINSIZE native/module.cpp)
target_include_directories(_native PRIVATE ${C_BINDING})
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)

install(TARGETS _native LIBRARY DESTINATION samepage)
install(FILES ${PROJECT_BINARY_DIR}/c/libsamepage.so.1 DESTINATION samepage)
