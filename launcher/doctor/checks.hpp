// From findings to checks. Nothing here has a socket or a clock, and only the programs' scripts
// are read.
#pragma once

#include "launcher/doctor/check_list.hpp"

namespace xrun::doctor {

std::vector<Check> make_checks(const Plan& plan, const Examination& found);
bool job_can_run(const std::vector<Check>& checks);

// Its parts, each in a file of its own.
void check_starts(CheckList& checks);
void check_network(CheckList& checks);
void check_gpus(CheckList& checks);
void check_limits(CheckList& checks);
void check_programs(CheckList& checks);
void check_watch(CheckList& checks);
void check_allreduce(CheckList& checks);

// Of a program, in the report and in its JSON.
inline constexpr const char* words_for_script =
    "is a script; name the program that it runs to have that examined";
inline constexpr const char* words_for_static_program = "is linked statically";

// "1024", "unlimited"
std::string limit_text(uint64_t limit);
// "64 KiB", "unlimited"
std::string size_text(uint64_t bytes);

}  // namespace xrun::doctor
